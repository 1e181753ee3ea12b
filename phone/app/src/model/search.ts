// Searches the messages on the hosts.
import type { Match } from "../protocol";
import type { Workspace } from "./workspace";

/** By thread id. A host without the feature `search_words` does not say where it found the words. */
export type Matches = Map<string, Match | undefined>;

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
