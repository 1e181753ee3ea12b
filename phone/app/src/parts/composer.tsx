// Fields for typing, which keep their drafts.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { isSendable } from "../model/draft-files";
import type { Draft } from "../model/drafts";
import type { Attachment } from "../protocol";
import {
  attachPasted,
  type AttachTarget,
  CameraButton,
  DropZone,
  LongTextOffer,
  PickerButton,
  Tray,
} from "./attach";
import { Icon } from "./icon";
import { runAction } from "./overlays";

interface FieldProps {
  draft: Draft;
  label: string;
  focused?: boolean;
  onKeyDown?: (event: KeyboardEvent) => void;
  onPaste?: (event: ClipboardEvent) => void;
}

/** A text area that grows with its draft. */
export function DraftField({ draft, label, focused, onKeyDown, onPaste }: FieldProps) {
  const area = useRef<HTMLTextAreaElement>(null);
  const text = draft.text.value;
  useLayoutEffect(() => {
    if (!area.current) return;
    area.current.style.height = "auto";
    area.current.style.height = `${area.current.scrollHeight}px`;
  }, [text]);
  useLayoutEffect(() => {
    if (focused) area.current?.focus();
  }, [focused]);
  return (
    <textarea
      ref={area}
      class="field"
      rows={1}
      dir="auto"
      aria-label={label}
      placeholder={label}
      value={text}
      onInput={(event) => draft.set(event.currentTarget.value)}
      onKeyDown={onKeyDown}
      onPaste={onPaste}
    />
  );
}

const hasMouse = matchMedia("(hover: hover) and (pointer: fine)");

/** With a mouse, Enter sends; on a touch screen it makes a new line. */
function isSendKey(event: KeyboardEvent): boolean {
  // Safari ends the composition before this event, so only the key code shows that there was one.
  // eslint-disable-next-line @typescript-eslint/no-deprecated
  if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return false;
  return event.ctrlKey || event.metaKey || (hasMouse.matches && !event.shiftKey);
}

export function Composer({
  draft,
  target,
  focused,
  send,
}: {
  draft: Draft;
  target: AttachTarget;
  focused?: boolean;
  send: (text: string, files: Attachment[]) => Promise<unknown>;
}) {
  const canSend = () => {
    const { all } = target.files;
    return (draft.text.value.trim() !== "" || all.length > 0) && all.every(isSendable);
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (canSend()) runAction(() => draft.submit((text) => target.files.submit((files) => send(text, files))));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (isSendKey(event)) submit(event);
  };
  return (
    <>
      <DropZone target={target} />
      <LongTextOffer draft={draft} target={target} />
      <Tray files={target.files} />
      <form class="composer" onSubmit={submit}>
        <PickerButton target={target} />
        <DraftField
          draft={draft}
          label="Message"
          focused={focused ?? hasMouse.matches}
          onKeyDown={onKeyDown}
          onPaste={(event) => attachPasted(target, event)}
        />
        {!hasMouse.matches && <CameraButton target={target} />}
        {/* The button takes no focus, so that the keyboard stays up. */}
        <button
          class="send"
          aria-label="Send"
          disabled={!canSend()}
          onMouseDown={(event) => event.preventDefault()}
        >
          <Icon name="send" />
        </button>
      </form>
    </>
  );
}

/** Replaces the composer, and says why there is none. */
export function NoComposer({ children }: { children: ComponentChildren }) {
  return <div class="composer closed">{children}</div>;
}
