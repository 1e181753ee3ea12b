// Toasts and confirmation dialogs.
import { signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";

interface Toast {
  text: string;
  title?: string;
  href?: string;
}

interface Question {
  title: string;
  detail: string;
  /** The label of the button that confirms. */
  verb: string;
}

const TOAST_MS = 5_000;
const toast = signal<Toast>();
const question = signal<Question & { resolve: (yes: boolean) => void }>();

export function showToast(content: Toast): void {
  toast.value = content;
}

export function confirm(asked: Question): Promise<boolean> {
  return new Promise((resolve) => (question.value = { ...asked, resolve }));
}

/** An error's message as a sentence. */
export function toSentence(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

/** Runs something that the operator asked for, and shows a toast if it fails. */
export function runAction(action: () => Promise<unknown>): void {
  action().catch((error: unknown) => showToast({ text: toSentence(error) }));
}

export function Toasts() {
  const content = toast.value;
  const hide = () => (toast.value = undefined);
  useEffect(() => {
    const timer = setTimeout(hide, TOAST_MS);
    return () => clearTimeout(timer);
  }, [content]);
  return (
    <div class="toasts" role="status">
      {content && (
        <a class="toast" href={content.href} onClick={hide}>
          {content.title && <strong class="one-line">{content.title}</strong>}
          <span>{content.text}</span>
        </a>
      )}
    </div>
  );
}

export function Confirmation() {
  const dialog = useRef<HTMLDialogElement>(null);
  const asked = question.value;
  useEffect(() => dialog.current?.showModal(), [asked]);
  if (!asked) return null;
  const answer = (yes: boolean) => {
    question.value = undefined;
    asked.resolve(yes);
  };
  return (
    <dialog ref={dialog} class="sheet" aria-labelledby="question" onCancel={() => answer(false)}>
      <h2 id="question">{asked.title}</h2>
      <p>{asked.detail}</p>
      <div class="buttons">
        <button class="button" onClick={() => answer(false)}>
          Cancel
        </button>
        <button class="button destructive" onClick={() => answer(true)}>
          {asked.verb}
        </button>
      </div>
    </dialog>
  );
}
