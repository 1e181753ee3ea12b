// Loading things only when they are about to be seen.
import type { RefObject } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { UnreachableError } from "../link/errors";
import type { Workspace } from "../model/workspace";
import { toSentence } from "./overlays";

/** Calls `near` when the element comes near the visible part of its scroller, and again when `inputs` change. */
export function useNear<T extends Element>(near: () => void, inputs: unknown[]): RefObject<T | null> {
  const target = useRef<T>(null);
  useEffect(() => {
    if (!target.current) return;
    const observer = new IntersectionObserver(
      (entries) => {
        if (entries.some(({ isIntersecting }) => isIntersecting)) near();
      },
      { root: target.current.closest(".scroller"), rootMargin: "600px" },
    );
    observer.observe(target.current);
    return () => observer.disconnect();
  }, inputs);
  return target;
}

/** A placeholder for messages up to `through` that are not in memory. It loads them. */
export function Gap({
  workspace,
  thread,
  through,
  limit,
}: {
  workspace: Workspace;
  thread: string;
  through: number;
  limit?: number;
}) {
  const [failure, setFailure] = useState<unknown>();
  const load = () => {
    setFailure(undefined);
    workspace.history(thread).load(through, limit).catch(setFailure);
  };
  const target = useNear<HTMLParagraphElement>(load, [workspace, thread, through, workspace.reachable.value]);
  return (
    <p ref={target} class="gap missing">
      {failure === undefined ? (
        <span class="late">Loading…</span>
      ) : (
        <button onClick={load}>
          {failure instanceof UnreachableError ? "Not on this device yet." : toSentence(failure)} Try again
        </button>
      )}
    </p>
  );
}
