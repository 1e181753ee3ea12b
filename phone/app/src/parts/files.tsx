// A message's files: thumbnails of pictures, and a row for any other file. A tap opens or saves one.
import { signal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { decodePicture, pictureUrl, saveAs } from "../files/inert";
import { formatSize } from "../files/size";
import { canTransfer, fetchFile, readOwnFile } from "../model/transfers";
import type { Workspace } from "../model/workspace";
import type { Attachment } from "../protocol";
import { Icon } from "./icon";
import { escapeInvisible } from "./invisible";
import { toSentence } from "./overlays";
import { useNear } from "./paging";

/** A larger picture is fetched only after a tap. */
const THUMBNAIL_BYTES = 8 * 2 ** 20;
const SNIFFED_BYTES = 8 * 1024;

export interface ViewedFile {
  file: Attachment;
  content: Blob;
  kind: "picture" | "text";
}

/** What the viewer shows. */
export const viewedFile = signal<ViewedFile>();

/** Where a stored message is. The files of a draft or a queued message have no place. */
interface Place {
  workspace: Workspace;
  thread: string;
}

export function Files({ files, place }: { files?: Attachment[] | null; place?: Place }) {
  if (!files?.length) return null;
  return (
    <div class="files">
      {files.map((file) => (
        <FileButton key={file.id} file={file} place={place} />
      ))}
    </div>
  );
}

export function FileButton({ file, place, note }: { file: Attachment; place?: Place; note?: string }) {
  const { content, progress, failure, load, cancel } = useContent(file, place);
  const [isUndecodable, setUndecodable] = useState(false);
  const isPicture = file.type.startsWith("image/") && !isUndecodable;
  const hasThumbnail = isPicture && file.size <= THUMBNAIL_BYTES;
  const url = usePictureUrl(hasThumbnail ? content : undefined, file.type);
  const target = useNear<HTMLButtonElement>(() => hasThumbnail && !content && void load(), [content]);

  const onClick = async () => {
    if (progress !== undefined && !hasThumbnail) {
      cancel();
      return;
    }
    const loaded = content ?? (await load());
    if (loaded) await open(file, loaded);
  };
  const isWaiting = progress !== undefined && place && !canTransfer(place.workspace);
  const state = isWaiting
    ? "Waiting for the host"
    : progress !== undefined && `${formatSize(progress)} of ${formatSize(file.size)}`;
  const detail = failure ?? (state || [formatSize(file.size), note].filter(Boolean).join(" · "));
  return (
    <button
      ref={target}
      type="button"
      class={hasThumbnail ? "file picture" : "file"}
      onClick={() => void onClick()}
    >
      {url && hasThumbnail ? (
        <img src={url} alt="" onError={() => setUndecodable(true)} />
      ) : (
        <Icon name={progress !== undefined && !hasThumbnail ? "close" : isPicture ? "picture" : "file"} />
      )}
      <span class="caption">
        <span class="name one-line">{escapeInvisible(file.name)}</span>{" "}
        <span class={failure ? "detail bad" : "detail"}>{detail}</span>
      </span>
    </button>
  );
}

/** Loads a file's bytes on demand, until the component goes. `progress` is set meanwhile. */
function useContent(file: Attachment, place?: Place) {
  const [state, setState] = useState<{ content?: Blob; progress?: number; failure?: string }>({});
  const running = useRef<{ controller: AbortController; result: Promise<Blob | undefined> }>(undefined);

  const run = async (signal: AbortSignal) => {
    let isDone = false;
    const onProgress = (progress: number) => !signal.aborted && !isDone && setState({ progress });
    onProgress(0);
    try {
      const content = await (place
        ? fetchFile(place.workspace, place.thread, file, { signal, onProgress })
        : readOwnFile(file));
      signal.throwIfAborted();
      // A large file is not held in memory.
      setState(file.size <= THUMBNAIL_BYTES ? { content } : {});
      return content;
    } catch (error) {
      if (!signal.aborted) setState({ failure: toSentence(error) });
      return undefined;
    } finally {
      isDone = true;
      if (!signal.aborted) running.current = undefined;
    }
  };
  /** Resolves with undefined if it fails or is cancelled. */
  const load = () => {
    const controller = new AbortController();
    running.current ??= { controller, result: run(controller.signal) };
    return running.current.result;
  };
  const cancel = () => {
    running.current?.controller.abort();
    running.current = undefined;
    setState({});
  };
  useEffect(() => () => running.current?.controller.abort(), []);
  return { ...state, load, cancel };
}

export function usePictureUrl(content: Blob | undefined, type: string): string | undefined {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!content) return;
    const made = pictureUrl(content, type);
    void made.then(setUrl);
    return () => void made.then((it) => URL.revokeObjectURL(it));
  }, [content, type]);
  return content && url;
}

async function open(file: Attachment, content: Blob): Promise<void> {
  if (file.type.startsWith("image/") && (await decodePicture(content, file.type)))
    viewedFile.value = { file, content, kind: "picture" };
  else if (await isText(content)) viewedFile.value = { file, content, kind: "text" };
  else saveAs(file.name, content);
}

/** Goes by the content, since logs and source files mostly have no type, or a wrong one. */
async function isText(content: Blob): Promise<boolean> {
  const start = await content.slice(0, SNIFFED_BYTES).text();
  // The last character may be cut.
  return !/^%PDF-|\0|\uFFFD(?!$)/.test(start);
}
