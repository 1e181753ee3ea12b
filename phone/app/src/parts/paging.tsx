// Loading things only when they are about to be seen.
import type { RefObject } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Unreachable } from "../link/link";
import type { Workspace } from "../model/workspace";
import { explain } from "./overlays";

/** Calls `near` when the element comes near the visible part of its scroller, and anew when `inputs` change. */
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

/** Stands for messages that are not in memory, up to `through`, and fetches them. */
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
    <p ref={target} class="gap">
      {failure === undefined ? (
        <span class="late">Loading…</span>
      ) : (
        <button onClick={load}>
          {failure instanceof Unreachable ? "Not on this device yet." : explain(failure)} Try again
        </button>
      )}
    </p>
  );
}
