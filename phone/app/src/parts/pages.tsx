// A paged result of the host, read as far as the operator scrolls.
import { useRef, useState } from "preact/hooks";
import type { Workspace } from "../model/workspace";
import { toSentence } from "./overlays";
import { useNear } from "./paging";

interface Page {
  next: unknown;
}

export interface Pages<T> {
  pages: T[];
  failure: unknown;
  loadNext: () => void;
}

/** `load` is given the page before, if there is one. For another result, give the component another key. */
export function usePages<T extends Page>(load: (previous?: T) => Promise<T>): Pages<T> {
  const [pages, setPages] = useState<T[]>([]);
  const [failure, setFailure] = useState<unknown>();
  const isLoading = useRef(false);
  const loadNext = () => {
    if (isLoading.current) return;
    isLoading.current = true;
    setFailure(undefined);
    load(pages.at(-1))
      .finally(() => (isLoading.current = false))
      .then((page) => setPages([...pages, page]), setFailure);
  };
  return { pages, failure, loadNext };
}

/** Stands after the last page, and loads the next when it comes near or the host comes back. */
export function NextPage({ workspace, of }: { workspace: Workspace; of: Pages<Page> }) {
  const { pages, failure, loadNext } = of;
  const target = useNear<HTMLParagraphElement>(loadNext, [pages.length, workspace.reachable.value]);
  if (pages.at(-1)?.next === null) return null;
  return (
    <p key={pages.length} ref={target} class="gap">
      {failure === undefined ? (
        <span class="late">Loading…</span>
      ) : (
        <>
          {toSentence(failure)} <button onClick={loadNext}>Try again</button>
        </>
      )}
    </p>
  );
}
