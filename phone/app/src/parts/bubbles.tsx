// The messages of a conversation, with their receipts.
import type { ComponentChildren } from "preact";
import { endOf } from "../model/cards";
import type { Workspace } from "../model/workspace";
import { NEW_THREAD } from "../paths";
import type { Message, Thread } from "../protocol";
import type { Outgoing } from "../storage/database";
import { removeOutgoing } from "../storage/outbox";
import { threadOf } from "../storage/outgoing";
import { lateAnswerReason } from "./card";
import { Files } from "./files";
import { Icon, type IconName } from "./icon";
import { Markdown } from "./markdown";
import { runAction, toSentence } from "./overlays";
import { Byline } from "./report";
import { replace } from "./router";
import { timeOfDay } from "./time";
import { editAsNewThread, editInThread, isEditable, TakeBack, Upload } from "./unsent";

const RECEIPTS = {
  Queued: "clock",
  "Queued on this phone": "clock",
  "Waiting at the broker": "clock",
  "Waiting on this phone": "clock",
  "Waiting for the first message": "clock",
  Uploading: "clock",
  "Taking back": "clock",
  Stored: "check",
  Shown: "checks",
  Answered: "checks",
  "Not sent": "alert",
} satisfies Record<string, IconName>;

interface BubbleProps {
  text: string;
  files: ComponentChildren;
  time: string;
  /** Only the operator's messages have one. */
  receipt?: keyof typeof RECEIPTS;
  byline?: ComponentChildren;
  children?: ComponentChildren;
}

function Bubble({ text, files, time, receipt, byline, children }: BubbleProps) {
  return (
    <article
      class={receipt ? "message mine" : "message"}
      aria-label={receipt ? "You" : "Agent"}
      data-receipt={receipt}
    >
      <div class="bubble">
        {byline}
        {files}
        {text && <Markdown text={text} asTyped={receipt !== undefined} />}
        <footer>
          <time dateTime={time}>{timeOfDay(time)}</time>
          {receipt && (
            <span class="receipt">
              <Icon name={RECEIPTS[receipt]} />
              {receipt}
            </span>
          )}
        </footer>
      </div>
      {children}
    </article>
  );
}

export function StoredBubble({
  workspace,
  thread,
  message,
}: {
  workspace: Workspace;
  thread: Thread;
  message: Message;
}) {
  const { role, seq, text, created_at, approval } = message;
  const files = <Files files={message.files} place={{ workspace, thread: thread.id }} />;
  if (role === "agent")
    return (
      <Bubble
        text={text}
        files={files}
        time={created_at}
        byline={<Byline workspace={workspace} thread={thread} message={message} />}
      />
    );
  // An answer that a hook takes is not mail, so the thread's marks say nothing about it.
  const receipt =
    approval || seq > Math.max(thread.shown, thread.answered)
      ? "Stored"
      : seq > thread.answered
        ? "Shown"
        : "Answered";
  return <Bubble text={text} files={files} time={created_at} receipt={receipt} />;
}

export function OutgoingBubble({ workspace, outgoing }: { workspace: Workspace; outgoing: Outgoing }) {
  const { display, createdAt, error, submission } = outgoing;
  const text = submission.files ? (submission.text ?? "") : display;
  const files = <Files files={submission.files} />;
  // A message that only lacks a feature can be edited or discarded. It is sent if the host is updated first.
  const { host } = workspace;
  const reason = error ?? (host.updateNeeded() ? undefined : host.updateNeeded(outgoing.needs));
  if (reason === undefined) {
    const retryError = workspace.outbox.retryError.value;
    return (
      <Bubble text={text} files={files} time={createdAt} receipt={workspace.outbox.queueStatus(outgoing)}>
        {retryError && <p class="rejection">{toSentence(retryError)} Trying again.</p>}
        {outgoing.isUploading && !outgoing.isWithdrawn ? (
          <Upload workspace={workspace} outgoing={outgoing} />
        ) : (
          <TakeBack workspace={workspace} outgoing={outgoing} />
        )}
      </Bubble>
    );
  }

  const discard = () => runAction(() => removeOutgoing([outgoing]));
  const thread = workspace.thread(threadOf(outgoing));
  const end = thread && submission.answer && endOf(workspace, thread, submission.answer.card);
  const edit = () => {
    if (thread) {
      editInThread(outgoing, thread.id);
    } else {
      editAsNewThread(outgoing);
      replace(NEW_THREAD);
    }
    discard();
  };
  return (
    <Bubble text={text} files={files} time={createdAt} receipt="Not sent">
      <p class="rejection" role="alert">
        {end ? lateAnswerReason(end) : toSentence(reason)}
      </p>
      <div class="remedies">
        {isEditable(outgoing) && <button onClick={edit}>Edit</button>}
        <button onClick={discard}>Discard</button>
      </div>
    </Bubble>
  );
}
