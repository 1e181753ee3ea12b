// The Markdown that agents' messages are read as. Where the standard would take characters out of a path,
// a formula or a range, they stay text.
import { Marked, Tokenizer, type Tokens } from "marked";

export const FOLLOWABLE = /^(?:https?:\/\/|mailto:)/i;

const standard = Tokenizer.prototype;

/**
 * Whether the marks belong to a word, a path or a pattern, as in `2*3*4`, `__init__` and `*.min.*`.
 * The host has the same rule for notifications, and both are tested against `protocol/vectors/emphasis.json`.
 */
function isInsideText({ raw, text }: Tokens.Em | Tokens.Strong, before: string, after: string): boolean {
  return (
    /[\w/\\.]/.test(before) ||
    /^(?:[\w/*]|\.\w)/.test(after) ||
    raw.startsWith("__") ||
    /^[./\\](?:.*[./\\])?$/.test(text) ||
    /^\*[./\\]/.test(raw)
  );
}

function hasExtraCells({ raw, header }: Tokens.Table): boolean {
  const cellsOf = (row: string) =>
    row
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  return raw.split("\n").some((row) => cellsOf(row).length > header.length);
}

function escapeHtml(text: string): string {
  return text.replace(/[&<>]/g, (it) => `&#${it.charCodeAt(0)};`);
}

// A tokenizer that returns undefined leaves the characters as text, and one that returns false uses the standard rule.
export const marked = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    def: () => undefined,
    br: (source) => (source.startsWith("\\") ? undefined : false),
    del: (source) => (source.startsWith("~~") ? false : undefined),
    emStrong(source, masked, before = "") {
      const token = standard.emStrong.call(this, source, masked, before);
      return token && !isInsideText(token, before, source.slice(token.raw.length)) ? token : undefined;
    },
    link(source) {
      const token = standard.link.call(this, source);
      return token && FOLLOWABLE.test(token.href) ? token : undefined;
    },
    table(source) {
      const token = standard.table.call(this, source);
      return token && !hasExtraCells(token) ? token : undefined;
    },
  },
  renderer: {
    // Backslashes and entities are shown as written.
    text(token) {
      if (token.type === "escape") return escapeHtml(token.raw);
      return token.tokens ? false : escapeHtml(token.raw);
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    image(image) {
      const text = `Image: ${image.text || image.href}`;
      return this.link({ ...image, type: "link", tokens: [{ type: "text", raw: text, text }] });
    },
  },
});
