// The composer of a thread. Its text answers a card only while the box above it is ticked.
import { answerableCards, CardEntry, type CardInThread, isPermission } from "../model/cards";
import { DraftFiles } from "../model/draft-files";
import { draftAt } from "../model/drafts";
import type { Workspace } from "../model/workspace";
import type { Attachment } from "../protocol";
import { enqueue } from "../storage/outbox";
import { cardTitle } from "./card";
import { Composer } from "./composer";
import { tapsHeld } from "./tap-hold";

export function Reply({ workspace, id, onSend }: { workspace: Workspace; id: string; onSend: () => void }) {
  const thread = workspace.thread(id);
  const draft = draftAt(...workspace.key, id);
  const offers = (thread ? answerableCards(workspace, thread) : [])
    .map(offerFor)
    .filter(({ entry, options }) => entry.takesComment || options.length > 0);
  const target = offers.find(({ entry }) => entry.isComposerTarget);
  const offer = target ?? (draft.text.value ? offers.at(-1) : undefined);

  const sendMail = (text: string, files: Attachment[]) => {
    // On a host without `no_answer`, `after` still protects the cards that had not arrived here.
    const after = workspace.history(id).messages.value.at(-1)?.seq ?? 0;
    const content = { thread_id: id, text, files, after, no_answer: true };
    return enqueue(workspace.key, content, text, thread?.cards.length ? ["no_answer"] : undefined);
  };
  // Text that the card does not take follows its answer as a message. So do files: an answer does not wait for them.
  const send = async (text: string, files: Attachment[]) => {
    onSend();
    const comment = target?.entry.takesComment ? text : "";
    if (target && (comment || target.options.length > 0)) await target.entry.answer(target.options, comment);
    const rest = comment ? "" : text;
    if (rest || files.length > 0) await sendMail(rest, files);
  };

  return (
    <>
      {offer && (
        <label class={tapsHeld.value ? "answers held" : "answers"}>
          <input
            type="checkbox"
            checked={offer === target}
            onChange={(event) => (offer.entry.isComposerTarget = event.currentTarget.checked)}
          />
          <span>
            <strong class="one-line">{offer.label}</strong>
            <span class="one-line" dir="auto">
              {offer.title}
            </span>
          </span>
        </label>
      )}
      <Composer
        draft={draft}
        target={{ files: new DraftFiles(...workspace.key, id), host: workspace.host }}
        send={send}
      />
    </>
  );
}

/** How the composer's text would answer a card. Text never allows anything: it denies, and is the reason. */
function offerFor(place: CardInThread) {
  const { card } = place;
  const entry = new CardEntry(place);
  const title = cardTitle(card);
  if (isPermission(card)) {
    const deny = card.permission?.effects.findIndex(({ allows }) => !allows) ?? 1;
    return { entry, title, options: [deny], label: "Deny, with this as the reason" };
  }
  const ticked = entry.labelsOf(entry.ticks).join(", ");
  const label = ticked ? `Send with the answer: ${ticked}` : "Send as the answer to";
  return { entry, title, options: entry.ticks, label };
}
