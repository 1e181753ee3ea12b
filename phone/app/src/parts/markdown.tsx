// Shows a message's text: an agent's as Markdown, and the operator's as typed.
import { useContext, useLayoutEffect, useRef } from "preact/hooks";
import type { Thread } from "../protocol";
import { lazyModule } from "./lazy";
import { MarkedWords, markWords } from "./marks";

const renderer = lazyModule(() => import("./markdown-renderer"));

/** A web address, without the punctuation that follows it in a sentence. */
const ADDRESS = /\b(https?:\/\/[^\s<>"]*[\w/=#-])/;

/** The text is also shown as typed while the renderer is not loaded. */
export function Markdown({ text, asTyped = false }: { text: string; asTyped?: boolean }) {
  const target = useRef<HTMLDivElement>(null);
  const render = asTyped ? undefined : renderer.value?.renderMarkdown;
  const words = useContext(MarkedWords);
  useLayoutEffect(() => {
    if (!target.current) return;
    target.current.replaceChildren(render?.(text) ?? renderPlain(text));
    for (const link of target.current.querySelectorAll("a"))
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    if (words) markWords(target.current, words);
  }, [text, render, words]);
  return <div ref={target} class="markdown" dir="auto" />;
}

function renderPlain(text: string): Node {
  const paragraph = Object.assign(document.createElement("p"), { className: "verbatim" });
  for (const [index, piece] of text.split(ADDRESS).entries()) {
    paragraph.append(
      index % 2 ? Object.assign(document.createElement("a"), { href: piece, textContent: piece }) : piece,
    );
  }
  return paragraph;
}

/** A line of an agent's Markdown without its commonest marks, for a list. Only whole pairs are removed. */
export function stripMarkdown(line: string): string {
  return line.replace(
    /^#{1,6} |^```+\w*$|`([^`\n]+)`|(?<!\S)\*\*([\p{L}\p{N}][^*]*)\*\*(?![\w/])/gmu,
    "$1$2",
  );
}

/** The beginning of a thread's latest message. The operator's stays as typed. */
export function previewOf({ preview, awaiting_reply, answered, last }: Thread): string {
  return awaiting_reply || answered >= last ? preview : stripMarkdown(preview);
}
