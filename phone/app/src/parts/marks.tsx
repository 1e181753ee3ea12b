// Marks the words of a search.
import { signal } from "@preact/signals";
import { createContext } from "preact";
import { splitAtWords } from "../model/words";

/** A search result: the path of its thread, and the message that has the words. */
export interface Hit {
  path: string;
  seq?: number;
  words: string[];
}

/** The result that was just tapped, until its thread has opened. */
export const chosenHit = signal<Hit>();

/** The words to mark in the messages inside the provider. */
export const MarkedWords = createContext<string[] | undefined>(undefined);

export function Marked({ text, words }: { text: string; words?: string[] }) {
  if (!words) return <>{text}</>;
  return <>{splitAtWords(text, words).map((piece, index) => (index % 2 ? <mark>{piece}</mark> : piece))}</>;
}

/** The same for elements that Preact does not manage. */
export function markWords(root: Element, words: string[]): void {
  const mark = (textContent: string) => Object.assign(document.createElement("mark"), { textContent });
  for (const node of [...root.childNodes]) {
    if (node instanceof Text) {
      const pieces = splitAtWords(node.data, words);
      node.replaceWith(...pieces.map((piece, index) => (index % 2 ? mark(piece) : piece)));
    } else if (node instanceof Element && node.tagName !== "BUTTON") {
      markWords(node, words);
    }
  }
}
