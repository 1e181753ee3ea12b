// The threads that the operator has put away.
import { useState } from "preact/hooks";
import { workspaces } from "../model/hosts";
import { newestThreads } from "../model/lists";
import { Bar, Empty } from "../parts/frame";
import { ROWS_PER_PAGE, ThreadList } from "../parts/threads";

export function Archive() {
  const [count, setCount] = useState(ROWS_PER_PAGE);
  const threads = newestThreads(workspaces.value, ({ archived }) => archived, count);
  return (
    <section class="screen" aria-label="Archive">
      <Bar>
        <h1>Archive</h1>
      </Bar>
      <div class="scroller">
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
