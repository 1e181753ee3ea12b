// Finds the words of a search in a text, whatever their case, accents or Unicode form.
// The host folds in the same way. Both are tested against `protocol/vectors/folding.json`.

const ASCII = /^\p{ASCII}*$/u;
const ACCENTS = /[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]/g;
/** Unicode decomposes neither a letter with a stroke nor the quotes that a phone's keyboard types. */
const PLAIN_FORMS: Record<string, string> = {
  Đ: "D",
  Ł: "L",
  Ø: "O",
  "‘": "'",
  "’": "'",
  "“": '"',
  "”": '"',
};
const SPECIAL_FORMS = new RegExp(`[${Object.keys(PLAIN_FORMS).join("")}]`, "g");

export function fold(text: string): string {
  if (ASCII.test(text)) return text.toUpperCase();
  return text
    .normalize("NFKD")
    .replace(ACCENTS, "")
    .toLowerCase()
    .toUpperCase()
    .replace(SPECIAL_FORMS, (it) => PLAIN_FORMS[it] ?? it);
}

/** The folded words of a query. */
export function wordsOf(query: string): string[] {
  return [...new Set(fold(query).match(/\S+/g))];
}

/** Cuts `text` into pieces. Those at odd indexes match a word. */
export function splitAtWords(text: string, words: string[]): string[] {
  // A character keeps its combining marks, so that no piece begins with one.
  const characters = text.match(/\P{M}\p{M}*|\p{M}+/gu) ?? [];
  const foldedCharacters = characters.map(fold);
  const folded = foldedCharacters.join("");
  const isMatched = new Uint8Array(folded.length);
  for (const word of words) {
    for (let at = folded.indexOf(word); at >= 0; at = folded.indexOf(word, at + word.length))
      isMatched.fill(1, at, at + word.length);
  }

  const pieces: string[] = [];
  let piece = "";
  let offset = 0;
  for (const [index, character] of characters.entries()) {
    const end = offset + (foldedCharacters[index]?.length ?? 0);
    const isInMatch = pieces.length % 2 === 1;
    if (isMatched.subarray(offset, end).includes(1) !== isInMatch) {
      pieces.push(piece);
      piece = "";
    }
    piece += character;
    offset = end;
  }
  return [...pieces, piece];
}
