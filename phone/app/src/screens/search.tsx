// Finds threads: at once by subject and preview on this device, and by all their text on the hosts.
import { signal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { workspaces } from "../model/hosts";
import { newestThreads, searchHost } from "../model/lists";
import type { Workspace } from "../model/workspace";
import { Bar, Empty } from "../parts/frame";
import { ROWS_PER_PAGE, ThreadList } from "../parts/threads";
import type { Thread } from "../protocol";

/** Kept outside the component, so that coming back from a result shows the results again. */
const query = signal("");
const TYPING_PAUSE_MS = 200;

interface Results {
  search: string;
  found: Map<Workspace, Set<string>>;
  state: "searching" | "complete" | "partial";
}

function useHostResults(search: string, count: number): Results {
  const [results, setResults] = useState<Results>();
  const all = workspaces.value;
  useEffect(() => {
    if (!search) return;
    const abort = new AbortController();
    const found = new Map(results?.search === search ? results.found : []);
    const run = async () => {
      const outcomes = await Promise.allSettled(
        all.map(async (workspace) => {
          for await (const ids of searchHost(workspace, search, count, abort.signal)) {
            found.set(workspace, new Set([...(found.get(workspace) ?? []), ...ids]));
            setResults({ search, found, state: "searching" });
          }
        }),
      );
      if (!abort.signal.aborted)
        setResults({
          search,
          found,
          state: outcomes.some(({ status }) => status === "rejected") ? "partial" : "complete",
        });
    };
    const timer = setTimeout(() => void run(), TYPING_PAUSE_MS);
    return () => {
      clearTimeout(timer);
      abort.abort();
    };
  }, [search, count, all]);
  return results?.search === search ? results : { search, found: new Map(), state: "searching" };
}

export function Search() {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => field.current?.focus(), []);
  const [count, setCount] = useState(ROWS_PER_PAGE);
  const search = query.value.trim().toLowerCase();
  const { found, state } = useHostResults(search, count);
  const matches = ({ id, subject, preview }: Thread, workspace: Workspace) =>
    found.get(workspace)?.has(id) === true || `${subject}\n${preview}`.toLowerCase().includes(search);
  const threads = search ? newestThreads(workspaces.value, matches, count) : [];
  return (
    <section class="screen" aria-label="Search">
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
      {state === "partial" && (
        <p class="banner">
          Not every host answered, so some threads were searched only by subject and latest message.
        </p>
      )}
      <div class="scroller">
        {!search && (
          <Empty title="Search every thread">Subjects and messages, in all workspaces and the archive.</Empty>
        )}
        {search && threads.length === 0 && (
          <Empty title={state === "searching" ? "Searching…" : "Nothing found"} />
        )}
        <ThreadList threads={threads} count={count} setCount={setCount} />
      </div>
    </section>
  );
}
