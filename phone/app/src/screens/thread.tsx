// One thread: its conversation, and the composer.
import { Fragment } from "preact";
import { useEffect, useState } from "preact/hooks";
import { isOutcomeNote } from "../model/cards";
import { DraftFiles } from "../model/draft-files";
import { draftAt, newThread } from "../model/drafts";
import { inView } from "../model/visibility";
import type { Workspace } from "../model/workspace";
import { ThreadAgent } from "../parts/agents";
import { HostBanner } from "../parts/banners";
import { OutgoingBubble, StoredBubble } from "../parts/bubbles";
import { Card } from "../parts/card";
import { NoComposer } from "../parts/composer";
import { Bar, Empty, Presence } from "../parts/frame";
import { Icon, IconButton } from "../parts/icon";
import { chosenHit, type Hit, Marked, MarkedWords } from "../parts/marks";
import { nameOf } from "../parts/names";
import { runAction, confirm, showToast } from "../parts/overlays";
import { Gap } from "../parts/paging";
import { Reply } from "../parts/reply";
import { leave, replace } from "../parts/router";
import { useThreadScroll } from "../parts/thread-scroll";
import { day } from "../parts/time";
import { NEW_THREAD } from "../paths";
import type { Thread } from "../protocol";
import { subjectOf } from "../storage/outgoing";

interface Props {
  workspace: Workspace;
  thread: Thread;
}

export function Conversation({ workspace, id }: { workspace: Workspace; id: string }) {
  const thread = workspace.thread(id);
  const messages = workspace.history(id).messages.value;
  const unsent = workspace.outbox
    .of(id)
    .filter(({ submission }) => !messages.some((it) => it.id === submission.id));
  const isOpening = workspace.outbox.queued.value.some(({ submission }) => submission.id === id);

  const hit = useHit(workspace, id);
  const latest = thread ? workspace.history(id).at(thread.last)?.seq : undefined;
  const { scroller, atEnd, isLatestInView, toEnd } = useThreadScroll(
    latest,
    unsent.length,
    hit?.seq !== undefined,
  );
  useMarkSeen(workspace, thread, isLatestInView);

  return (
    <section class="screen conversation" aria-label="Thread">
      <Bar>
        <div class="titles">
          <h1 class="one-line" dir="auto">
            <Marked text={(thread?.subject ?? subjectOf(unsent)) || "Thread"} words={hit?.words} />
          </h1>
          <p class="one-line">
            {nameOf(workspace)}{" "}
            {!workspace.agents.infoOf(thread?.agent) && <Presence workspace={workspace} />}
          </p>
        </div>
        {thread && <Actions workspace={workspace} thread={thread} />}
      </Bar>
      {thread && <ThreadAgent workspace={workspace} thread={thread} />}
      <HostBanner host={workspace.host} />
      <div class="scroller" {...scroller}>
        <div class="messages" role="log" aria-label="Messages">
          {thread && <StoredMessages workspace={workspace} thread={thread} hit={hit} />}
          {!thread && !isOpening && <Empty title={missingThreadReason(workspace, thread)} />}
          {unsent.map((it) => (
            <OutgoingBubble key={it.submission.id} workspace={workspace} outgoing={it} />
          ))}
          {thread && unsent.length === 0 && <Progress workspace={workspace} thread={thread} />}
        </div>
      </div>
      <div class="dock">
        {!atEnd && (
          <button
            class={thread?.unseen ? "to-end news" : "to-end"}
            aria-label="Go to the latest message"
            onClick={toEnd}
          >
            <Icon name="down" />
          </button>
        )}
        {!thread && !isOpening ? (
          (thread === null || workspace.isComplete.value) && <OrphanedDraft workspace={workspace} id={id} />
        ) : (
          <Reply workspace={workspace} id={id} onSend={toEnd} />
        )}
      </div>
    </section>
  );
}

/** The search result that led to this thread, if one did. Loads its message. */
function useHit(workspace: Workspace, id: string): Hit | undefined {
  const [hit, setHit] = useState(() =>
    chosenHit.peek()?.path === workspace.pathOf(id) ? chosenHit.peek() : undefined,
  );
  useEffect(() => {
    chosenHit.value = undefined;
    if (hit?.seq === undefined) return;
    workspace
      .history(id)
      .load(hit.seq)
      .catch(() => {
        showToast({ text: "The message that matched could not be loaded." });
        setHit(undefined);
      });
  }, []);
  return hit;
}

/** Tells the host that the latest message was read, once it is really on screen. */
function useMarkSeen(workspace: Workspace, thread: Thread | null | undefined, isOnScreen: boolean): void {
  const isRead = thread && isOnScreen && inView.value;
  const reachable = workspace.reachable.value;
  useEffect(() => {
    if (!isRead) return;
    // Failures are not reported: the thread stays unread, and this runs again when it is next viewed.
    void Promise.allSettled([
      workspace.host.push.clear(workspace.pathOf(thread.id)),
      thread.unseen && reachable && workspace.request("seen", { thread: thread.id, through: thread.last }),
    ]);
  }, [isRead, reachable, thread?.unseen, thread?.last]);
}

function missingThreadReason(workspace: Workspace, thread: null | undefined): string {
  if (thread === null) return "This thread was deleted";
  return workspace.isComplete.value && workspace.reachable.value
    ? "The host has no such thread"
    : "Waiting for the host…";
}

function StoredMessages({ workspace, thread, hit }: Props & { hit?: Hit }) {
  const history = workspace.history(thread.id);
  const messages = history.messages.value;
  const gap = (through: number) =>
    through > 0 && !history.at(through) && <Gap workspace={workspace} thread={thread.id} through={through} />;
  return (
    <>
      {messages.map((message, index) => {
        const before = messages[index - 1];
        const isHit = message.seq === hit?.seq;
        const date = day(message.created_at);
        return (
          <Fragment key={message.seq}>
            {gap(message.follows)}
            {(!before || day(before.created_at) !== date) && <h2 class="day">{date}</h2>}
            <div class={isHit ? "entry hit" : "entry"}>
              <MarkedWords.Provider value={isHit ? hit.words : undefined}>
                {message.kind === "note" ? (
                  !isOutcomeNote(message) && (
                    <StoredBubble workspace={workspace} thread={thread} message={message} />
                  )
                ) : (
                  <Card workspace={workspace} thread={thread} card={message} />
                )}
              </MarkedWords.Provider>
            </div>
          </Fragment>
        );
      })}
      {gap(thread.last)}
    </>
  );
}

/** What is happening to an unanswered message. */
function Progress({ workspace, thread }: Props) {
  if (!thread.awaiting_reply) return null;
  const agent = workspace.agents.infoOf(thread.agent);
  if (!agent && workspace.listener === "free" && thread.shown < thread.last) {
    return <p class="gap">No agent is listening. The next one to check gets this.</p>;
  }
  if ((agent?.state ?? workspace.listener) !== "working" || thread.shown <= thread.answered) return null;
  return (
    <p class="typing" role="img" aria-label="The agent is working on this">
      <i />
      <i />
      <i />
    </p>
  );
}

function Actions({ workspace, thread: { id, archived } }: Props) {
  const [isPending, setPending] = useState(false);
  const archive = async () => {
    setPending(true);
    try {
      await workspace.request("archive", { thread: id, archived: !archived });
    } finally {
      setPending(false);
    }
    showToast({ text: archived ? "Moved back to Home." : "Archived. A new message brings it back." });
    if (!archived) leave(workspace.pathOf(id));
  };
  const remove = async () => {
    const detail = "Its messages go from the host and from every device. This cannot be undone.";
    if (!(await confirm({ title: "Delete this thread for good?", detail, verb: "Delete" }))) return;
    await workspace.delete(id);
    leave(workspace.pathOf(id));
  };
  return (
    <>
      <IconButton
        name={archived ? "restore" : "archive"}
        label={archived ? "Unarchive" : "Archive"}
        disabled={isPending}
        onClick={() => runAction(archive)}
      />
      <IconButton name="trash" label="Delete thread" onClick={() => runAction(remove)} />
    </>
  );
}

/** Offers to keep the draft of a thread that no longer exists. */
function OrphanedDraft({ workspace, id }: { workspace: Workspace; id: string }) {
  const draft = draftAt(...workspace.key, id);
  const files = new DraftFiles(...workspace.key, id);
  if (!draft.text.value && files.all.length === 0) return null;
  const move = () => {
    newThread.text.append(draft.text.value);
    draft.set("");
    files.moveTo(new DraftFiles());
    replace(NEW_THREAD);
  };
  return (
    <NoComposer>
      <button onClick={move}>Move your draft to a new thread</button>
    </NoComposer>
  );
}
