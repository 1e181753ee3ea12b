// Shows a picture, a text or a patch over the whole screen.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { saveAs } from "../files/inert";
import { formatSize } from "../files/size";
import { DiffLines } from "./diff";
import { usePictureUrl, type ViewedFile, viewedFile } from "./files";
import { IconButton } from "./icon";
import { escapeInvisible } from "./invisible";
import { useNear } from "./paging";

const PAGE_CHARS = 32_000;

export function Viewer({ viewed }: { viewed: ViewedFile }) {
  const { file, content, kind } = viewed;
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => (viewedFile.value = undefined);
  return (
    <dialog ref={dialog} class="viewer" aria-labelledby="viewed-name" onClose={close}>
      <header class="bar">
        <IconButton name="close" label="Close" onClick={close} />
        <div class="titles">
          <h1 id="viewed-name" class="one-line">
            {escapeInvisible(file.name)}
          </h1>
          <p>{formatSize(file.size)}</p>
        </div>
        <IconButton name="save" label="Save" onClick={() => saveAs(file.name, content)} />
      </header>
      {kind === "picture" ? <Picture {...viewed} /> : <Text {...viewed} />}
    </dialog>
  );
}

/** Fits the screen. A tap shows it at its own size, with the tapped point in the middle. */
function Picture({ file, content }: ViewedFile) {
  const url = usePictureUrl(content, file.type);
  const frame = useRef<HTMLDivElement>(null);
  /** In fractions of the picture's width and height. */
  const [centre, setCentre] = useState<{ x: number; y: number }>();
  useLayoutEffect(() => {
    if (!frame.current || !centre) return;
    const { scrollWidth, scrollHeight, clientWidth, clientHeight } = frame.current;
    frame.current.scrollTo(
      centre.x * scrollWidth - clientWidth / 2,
      centre.y * scrollHeight - clientHeight / 2,
    );
  }, [centre]);
  const toggle = ({ offsetX, offsetY, currentTarget }: MouseEvent) => {
    const { width, height } = currentTarget as HTMLImageElement;
    setCentre(centre ? undefined : { x: offsetX / width, y: offsetY / height });
  };
  return (
    <div ref={frame} class={centre ? "frame zoomed" : "frame"}>
      {url && <img src={url} alt={file.name} onClick={toggle} />}
    </div>
  );
}

/** Adds a page whenever the end comes near, so that a long log opens at once. */
function Text({ file, content }: ViewedFile) {
  const [text, setText] = useState("");
  useEffect(() => void content.text().then(setText), [content]);
  const pages = useMemo(() => pagesOf(text), [text]);
  const [count, setCount] = useState(1);
  const end = useNear<HTMLDivElement>(() => setCount(count + 1), [count, pages]);
  const isPatch = /\.(patch|diff)$/i.test(file.name) || /^(diff --git |--- .*\r?\n\+\+\+ )/.test(text);
  return (
    <div class="scroller" tabIndex={0}>
      {pages.slice(0, count).map((page, index) => (
        <Page key={index} page={page} isPatch={isPatch} />
      ))}
      {count < pages.length && <div ref={end} />}
    </div>
  );
}

function Page({ page, isPatch }: { page: string; isPatch: boolean }) {
  return useMemo(() => {
    const lines = page.replaceAll("\r\n", "\n");
    return isPatch ? <DiffLines diff={lines} /> : <pre class="plain">{lines}</pre>;
  }, [page, isPatch]);
}

/** Cuts after whole lines, unless one line is longer than a page. */
function pagesOf(text: string): string[] {
  const pages: string[] = [];
  for (let start = 0; start < text.length;) {
    const longest = text.slice(start, start + PAGE_CHARS);
    const isLast = start + PAGE_CHARS >= text.length;
    const page = isLast
      ? longest
      : longest.slice(0, longest.lastIndexOf("\n") + 1) || longest.replace(/[\uD800-\uDBFF]$/, "");
    pages.push(page);
    start += page.length;
  }
  return pages;
}
