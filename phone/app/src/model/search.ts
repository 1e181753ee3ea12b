// Searches the threads on this device, and the messages on the hosts.
import type { Match, Thread } from "../protocol";
import { fold } from "./words";
import type { Workspace } from "./workspace";

/** By thread id. A host without the feature `search_words` does not say where it found the words. */
export type Matches = Map<string, Match | undefined>;

/** This many threads are folded in one task. */
const FOLDED_AT_ONCE = 250;
const foldedTexts = new WeakMap<Thread, string>();

function foldedTextOf(thread: Thread): string {
  let folded = foldedTexts.get(thread);
  if (folded === undefined) foldedTexts.set(thread, (folded = fold(`${thread.subject}\n${thread.preview}`)));
  return folded;
}

/** Whether the subject and preview have all the folded `words`. */
export function hasAllWords(thread: Thread, words: string[]): boolean {
  const folded = foldedTextOf(thread);
  return words.every((word) => folded.includes(word));
}

/** Folds the threads in the background, so that no keystroke has to. Returns a function that stops it. */
export function foldAhead(threads: Thread[]): () => void {
  const foldFrom = (start: number) => {
    for (const thread of threads.slice(start, start + FOLDED_AT_ONCE)) foldedTextOf(thread);
    if (start < threads.length) timer = setTimeout(() => foldFrom(start + FOLDED_AT_ONCE));
  };
  let timer = setTimeout(() => foldFrom(0));
  return () => clearTimeout(timer);
}

/** Yields the matches of each page, until it has the newest `count` threads, there are no more, or `abort` fires. */
export async function* searchHost(
  workspace: Workspace,
  search: string,
  count: number,
  abort: AbortSignal,
): AsyncGenerator<Matches> {
  // Newer threads can follow a backdated one, so those are not counted.
  const counted = new Set<string>();
  let through: number | undefined;
  do {
    const { threads, matches, next } = await workspace.request("threads", { search, through });
    if (abort.aborted) return;
    for (const { id, backdated } of threads) if (!backdated) counted.add(id);
    yield new Map(threads.map(({ id }, index) => [id, matches?.[index]]));
    through = next ?? undefined;
  } while (through !== undefined && counted.size < count);
}
