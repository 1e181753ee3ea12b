// Shows a message's Markdown, or its plain text while the renderer is not loaded.
import { useLayoutEffect, useRef } from "preact/hooks";
import { lazyModule } from "./lazy";

const renderer = lazyModule(() => import("./markdown-renderer"));

export function Markdown({ text }: { text: string }) {
  const target = useRef<HTMLDivElement>(null);
  const render = renderer.value?.renderMarkdown;
  useLayoutEffect(() => {
    const plain = Object.assign(document.createElement("p"), { className: "verbatim", textContent: text });
    target.current?.replaceChildren(render?.(text) ?? plain);
  }, [text, render]);
  return <div ref={target} class="markdown" dir="auto" />;
}

/** A line of Markdown without its commonest marks, for a list. */
export function stripMarkdown(line: string): string {
  return line.replace(/^(#{1,6}|>) |\*\*|`/g, "");
}
