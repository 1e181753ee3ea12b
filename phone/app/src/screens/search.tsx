// Finds threads: at once by subject and preview on this device, and by all their text on the hosts.
import { signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { HostError } from "../link/errors";
import { workspaces } from "../model/hosts";
import { type Listed, newestThreads } from "../model/lists";
import { foldAhead, hasAllWords, type Matches, searchHost } from "../model/search";
import { wordsOf } from "../model/words";
import type { Workspace } from "../model/workspace";
import { Bar, Empty } from "../parts/frame";
import { useKeptList } from "../parts/kept-list";
import { toSentence } from "../parts/overlays";
import { ThreadList } from "../parts/threads";
import type { Thread } from "../protocol";

interface Results {
  search: string;
  found: Map<Workspace, Matches>;
  isComplete?: boolean;
  /** Why a host gave no results. */
  failure?: unknown;
}

// Kept outside the component, so that coming back from a result shows the results again.
const query = signal("");
const results = signal<Results>();
const TYPING_PAUSE_MS = 200;

function useHostResults(search: string, count: number): Results {
  const all = workspaces.value;
  const reachable = all.filter((it) => it.reachable.value).length;
  const current = results.value?.search === search ? results.value : { search, found: new Map() };
  useEffect(() => {
    if (!search) return;
    const abort = new AbortController();
    const found = new Map<Workspace, Matches>(current.found);
    const searchIn = async (workspace: Workspace) => {
      const matches: Matches = new Map();
      const earlier = found.get(workspace) ?? [];
      for await (const page of searchHost(workspace, search, count, abort.signal)) {
        for (const [id, match] of page) if (!matches.has(id)) matches.set(id, match);
        found.set(workspace, new Map([...earlier, ...matches]));
        if (page.size > 0) results.value = { search, found };
      }
    };
    const run = async () => {
      const failed = (await Promise.allSettled(all.map(searchIn))).find((it) => it.status === "rejected");
      if (!abort.signal.aborted) results.value = { search, found, isComplete: true, failure: failed?.reason };
    };
    const timer = setTimeout(() => void run(), TYPING_PAUSE_MS);
    return () => {
      clearTimeout(timer);
      abort.abort();
    };
  }, [search, count, all, reachable]);
  return current;
}

/** The threads that a host found, and those whose subject and preview have the words. */
function listResults({ search, found }: Results, count: number): Listed[] {
  const words = wordsOf(search);
  const isResult = (thread: Thread, workspace: Workspace) =>
    found.get(workspace)?.has(thread.id) === true || hasAllWords(thread, words);
  return newestThreads(workspaces.value, isResult, count).map((it) => {
    const match = found.get(it.workspace)?.get(it.id);
    const seq = match ? (match.seq ?? undefined) : it.thread?.last;
    return { ...it, found: { words, seq, excerpt: match?.excerpt } };
  });
}

export function Search() {
  const { count, setCount, scroller } = useKeptList();
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    // The keyboard would cover the results that the operator has come back to.
    if (scroller.ref.current?.scrollTop === 0) field.current?.focus();
  }, []);
  useEffect(() => foldAhead(workspaces.value.flatMap(({ threads }) => threads.value)), []);
  const search = query.value.trim();
  const hostResults = useHostResults(search, count);
  const { isComplete, failure } = hostResults;
  const threads = search ? listResults(hostResults, count) : [];
  return (
    <section class="screen results" aria-label="Search">
      <Bar>
        <input
          ref={field}
          class="field"
          type="search"
          aria-label="Search messages"
          placeholder="Search messages"
          value={query.value}
          onInput={(event) => (query.value = event.currentTarget.value)}
        />
      </Bar>
      {failure !== undefined && (
        <p class="banner">
          {failure instanceof HostError
            ? toSentence(failure)
            : "Not every host answered, so some threads were searched only by subject and latest message."}
        </p>
      )}
      <div class="scroller" {...scroller}>
        {!search && (
          <Empty title="Search every thread">Subjects and messages, in all workspaces and the archive.</Empty>
        )}
        {search && threads.length === 0 && <Empty title={isComplete ? "Nothing found" : "Searching…"} />}
        <ThreadList threads={threads} count={count} setCount={setCount} />
      </div>
    </section>
  );
}
