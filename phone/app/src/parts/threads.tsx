// A list of threads that grows as it is scrolled.
import { DraftFiles } from "../model/draft-files";
import { draftAt } from "../model/drafts";
import { ROWS_PER_PAGE } from "../model/first-threads";
import { workspaces } from "../model/hosts";
import type { Listed } from "../model/lists";
import type { Workspace } from "../model/workspace";
import { subjectOf } from "../storage/outgoing";
import { Icon } from "./icon";
import { previewOf } from "./markdown";
import { chosenHit, Marked } from "./marks";
import { folderOf, originOf } from "./names";
import { useNear } from "./paging";
import { REPORTS, useLastReport } from "./report";
import { path } from "./router";
import { shortTime } from "./time";

/** `count` is how many threads were asked for. If `threads` has fewer, the list is complete. */
export function ThreadList({
  threads,
  count,
  setCount,
}: {
  threads: Listed[];
  count: number;
  setCount: (count: number) => void;
}) {
  const mayHaveMore = threads.length >= count;
  const end = useNear<HTMLDivElement>(() => setCount(count + ROWS_PER_PAGE), [count, mayHaveMore]);
  return (
    <>
      <ul class="threads" aria-label="Threads">
        {threads.map((it) => (
          <Row key={it.workspace.pathOf(it.id)} {...it} />
        ))}
      </ul>
      {mayHaveMore && <div ref={end} />}
    </>
  );
}

/** Steps of the golden angle keep the workspaces' colours far apart, however many there are. */
function hueOf(workspace: Workspace): number {
  return 270 + workspaces.value.indexOf(workspace) * 137.5;
}

function previewOfDraft(...path: string[]): string {
  return draftAt(...path).text.value || new DraftFiles(...path).all.map((it) => it.original.name).join(", ");
}

function Row({ workspace, id, thread, found }: Listed) {
  const href = workspace.pathOf(id);
  const isOpen = path.value === href;
  const unsent = workspace.outbox.of(id);
  const latest = unsent.at(-1);
  const draft = isOpen ? "" : previewOfDraft(...workspace.key, id);
  const rejected = unsent.findLast(({ error }) => error !== undefined);
  const [mark, text] = found?.excerpt
    ? [undefined, found.excerpt]
    : rejected
      ? ["Not sent", rejected.display]
      : draft
        ? ["Draft", draft]
        : latest
          ? [workspace.outbox.queueStatus(latest), latest.display]
          : [undefined, thread ? previewOf(thread) : ""];
  const origin = originOf(workspace, thread?.agent);
  const report = useLastReport(workspace, thread);
  const time = latest?.createdAt ?? thread?.updated_at;
  return (
    <li>
      <a
        class={thread?.unseen ? "row unread" : "row"}
        href={href}
        onClick={() => (chosenHit.value = found && { ...found, path: href })}
        aria-current={isOpen ? "page" : undefined}
      >
        <span class="avatar" style={{ "--hue": hueOf(workspace) }} aria-hidden="true">
          {Array.from(folderOf(workspace)).slice(0, 2)}
        </span>
        <span class="subject one-line" dir="auto">
          <Marked text={thread?.subject ?? subjectOf(unsent)} words={found?.words} />
        </span>
        <time dateTime={time}>{time && shortTime(time)}</time>
        <span class={found?.excerpt ? "preview found" : "preview one-line"}>
          {origin && <span class="where">{origin} </span>}
          {!mark && !found && report && <span class={`report ${report}`}>{REPORTS[report].label}: </span>}
          {mark && <span class={rejected ? "mark bad" : "mark"}>{mark}: </span>}
          <Marked text={text.slice(0, 400)} words={found?.words} />
        </span>
        <span class="flags">
          {thread && thread.cards.length > 0 && (
            <span class="asks" role="img" aria-label="Needs you">
              <Icon name="flag" />
            </span>
          )}
          {thread?.unseen && <span class="dot" role="img" aria-label="Unread" />}
        </span>
      </a>
    </li>
  );
}
