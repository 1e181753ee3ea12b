// The messages of a conversation, with their receipts.
import type { ComponentChildren } from "preact";
import { draftAt, newThread } from "../model/drafts";
import type { Workspace } from "../model/workspace";
import { NEW_THREAD } from "../paths";
import type { Message, Thread } from "../protocol";
import type { Outgoing } from "../storage/database";
import { removeOutgoing, threadOf } from "../storage/outbox";
import { Icon, type IconName } from "./icon";
import { Markdown } from "./markdown";
import { runAction, toSentence } from "./overlays";
import { replace } from "./router";
import { timeOfDay } from "./time";

const RECEIPTS = {
  Queued: "clock",
  "Queued on this phone": "clock",
  "Waiting at the broker": "clock",
  Stored: "check",
  Shown: "checks",
  Answered: "checks",
  "Not sent": "alert",
} satisfies Record<string, IconName>;

interface BubbleProps {
  text: string;
  time: string;
  /** Only the operator's messages have one. */
  receipt?: keyof typeof RECEIPTS;
  children?: ComponentChildren;
}

function Bubble({ text, time, receipt, children }: BubbleProps) {
  return (
    <article
      class={receipt ? "message mine" : "message"}
      aria-label={receipt ? "You" : "Agent"}
      data-receipt={receipt}
    >
      <div class="bubble">
        <Markdown text={text} />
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

export function StoredBubble({ thread, message }: { thread: Thread; message: Message }) {
  const { role, seq, text, created_at } = message;
  const receipt = seq <= thread.answered ? "Answered" : seq <= thread.shown ? "Shown" : "Stored";
  return <Bubble text={text} time={created_at} receipt={role === "human" ? receipt : undefined} />;
}

export function OutgoingBubble({ workspace, outgoing }: { workspace: Workspace; outgoing: Outgoing }) {
  const { display, createdAt, error, submission } = outgoing;
  // A message that only lacks a feature can be edited or discarded. It is sent if the host is updated first.
  const { host } = workspace;
  const reason = error ?? (host.updateNeeded() ? undefined : host.updateNeeded(outgoing.needs));
  if (reason === undefined) {
    const retryError = workspace.outbox.retryError.value;
    return (
      <Bubble text={display} time={createdAt} receipt={workspace.outbox.queueStatus(outgoing)}>
        {retryError && <p class="rejection">{toSentence(retryError)} Trying again.</p>}
      </Bubble>
    );
  }

  const discard = () => runAction(() => removeOutgoing([outgoing]));
  const edit = () => {
    if (workspace.thread(threadOf(outgoing))) {
      draftAt(...workspace.key, threadOf(outgoing)).append(display);
    } else {
      newThread.text.append(display);
      if (submission.subject) newThread.subject.set(submission.subject);
      replace(NEW_THREAD);
    }
    discard();
  };
  return (
    <Bubble text={display} time={createdAt} receipt="Not sent">
      <p class="rejection" role="alert">
        {toSentence(reason)}
      </p>
      <div class="remedies">
        <button onClick={edit}>Edit</button>
        <button onClick={discard}>Discard</button>
      </div>
    </Bubble>
  );
}
