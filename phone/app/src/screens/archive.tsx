// The threads that the operator has put away.
import { workspaces } from "../model/hosts";
import { newestThreads } from "../model/lists";
import { Bar, Empty } from "../parts/frame";
import { useKeptList } from "../parts/kept-list";
import { ThreadList } from "../parts/threads";

export function Archive() {
  const { count, setCount, scroller } = useKeptList();
  const threads = newestThreads(workspaces.value, ({ archived }) => archived, count);
  return (
    <section class="screen" aria-label="Archive">
      <Bar>
        <h1>Archive</h1>
      </Bar>
      <div class="scroller" {...scroller}>
        {threads.length === 0 && (
          <Empty title="Nothing is archived">
            An archived thread waits here until a new message brings it back.
          </Empty>
        )}
        <ThreadList threads={threads} count={count} setCount={setCount} />
      </div>
    </section>
  );
}
