// The controls that answer an open card.
import { useState } from "preact/hooks";
import { CardEntry, type CardInThread, isPermission } from "../model/cards";
import { DraftField } from "./composer";
import { runAction } from "./overlays";
import { escapeInvisible } from "./invisible";
import { tapsHeld, useTapHold } from "./tap-hold";

export function Controls(place: CardInThread) {
  const { card, thread } = place;
  const { decision } = card;
  const entry = new CardEntry(place);
  const { ticks, hasComment } = entry;
  const [commenting, setCommenting] = useState(false);
  const commentName = isPermission(card) ? "Reason" : "Comment";
  const choose = (options: number[]) => runAction(() => entry.answer(options));
  useTapHold(thread.last);

  return (
    <div class={tapsHeld.value ? "controls held" : "controls"}>
      <div class="options">
        {decision?.options.map((option, index) => {
          const effect = card.permission?.effects[index];
          const isRecommended = index === decision.recommended;
          const label = (
            <>
              <span dir="auto">{option}</span>
              {isRecommended && <small>Recommended</small>}
              {effect?.grants?.map((it) => (
                <code key={it}>{escapeInvisible(it)}</code>
              ))}
            </>
          );
          const tone = isRecommended ? "recommended" : effect && (effect.allows ? "allows" : "denies");
          return decision.multi ? (
            <label key={index} class="option">
              <input type="checkbox" checked={ticks.includes(index)} onChange={() => entry.toggle(index)} />
              {label}
            </label>
          ) : (
            <button key={index} class={`option ${tone ?? ""}`} onClick={() => choose([index])}>
              {label}
            </button>
          );
        })}
      </div>
      {(commenting || hasComment) && (
        <div onInput={() => setCommenting(true)}>
          <DraftField draft={entry.comment} label={commentName} focused={commenting} />
        </div>
      )}
      {(!decision || decision.multi) && (
        <button
          class="button primary"
          disabled={decision?.multi && ticks.length === 0 && !hasComment}
          onClick={() => choose(ticks)}
        >
          {decision || hasComment ? "Send answer" : "Done"}
        </button>
      )}
      <footer>
        {entry.takesComment && !commenting && !hasComment && (
          <button onClick={() => setCommenting(true)}>Add a {commentName.toLowerCase()}</button>
        )}
        {hasComment && decision && !decision.multi && !isPermission(card) && (
          <button onClick={() => choose([])}>Send only the comment</button>
        )}
        <button class="dismiss" onClick={() => runAction(() => entry.dismiss())}>
          Dismiss
        </button>
      </footer>
    </div>
  );
}
