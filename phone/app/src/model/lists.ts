// Lists of threads across workspaces.
import type { Thread } from "../protocol";
import { threadOf } from "../storage/outgoing";
import type { Workspace } from "./workspace";

export interface Listed {
  workspace: Workspace;
  id: string;
  /** Missing while the thread exists only in the outbox. */
  thread?: Thread;
  /** For a search result: its folded words, and the message that has them. */
  found?: { words: string[]; seq?: number; excerpt?: string };
}

/** The first `count` threads that pass `filter`. Each workspace keeps its own order, and the workspaces are merged by time. */
export function newestThreads(
  workspaces: Workspace[],
  filter: (thread: Thread, workspace: Workspace) => boolean,
  count: number,
): Listed[] {
  const queues = workspaces.map((workspace) => ({
    workspace,
    threads: firstMatches(workspace.threads.value, (it) => filter(it, workspace), count),
    at: 0,
  }));
  const time = ({ threads, at }: (typeof queues)[number]) =>
    Date.parse(threads[at]?.updated_at ?? "") || -Infinity;
  const listed: Listed[] = [];
  while (listed.length < count) {
    const [queue] = queues.sort((a, b) => time(b) - time(a));
    const thread = queue?.threads[queue.at++];
    if (!queue || !thread) break;
    listed.push({ workspace: queue.workspace, id: thread.id, thread });
  }
  return listed;
}

/** Like `filter`, but it stops at `count` matches. */
function firstMatches(threads: Thread[], filter: (thread: Thread) => boolean, count: number): Thread[] {
  const matches: Thread[] = [];
  for (const thread of threads) if (filter(thread) && matches.push(thread) === count) break;
  return matches;
}

/** Home's threads: those with something unsent, then all that are not archived. */
export function homeThreads(workspaces: Workspace[], count: number): Listed[] {
  const unsent = new Map(
    workspaces.map((it) => [it, new Set(it.outbox.entries.value.map(threadOf).reverse())]),
  );
  return [
    ...[...unsent].flatMap(([workspace, ids]) =>
      [...ids].map((id) => ({ workspace, id, thread: workspace.thread(id) ?? undefined })),
    ),
    ...newestThreads(
      workspaces,
      ({ id, archived }, workspace) => !archived && !unsent.get(workspace)?.has(id),
      count,
    ),
  ];
}

/** How many threads are unread or have an open card. */
export function attentionCount(workspaces: Workspace[]): number {
  return workspaces.reduce((sum, it) => sum + it.needingAttention.value.length, 0);
}
