// Turns a message's Markdown into elements. Nothing in it can run, load or restyle anything.
import DOMPurify from "dompurify";
import { FOLLOWABLE, marked } from "./markdown-syntax";

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["href", "title", "align", "start", "class"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: FOLLOWABLE,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true as const,
};

/** Past these limits a text is shown unparsed: deep nesting is slow to parse, and short table rows are padded with cells. */
const PARSED_CHARS = 64_000;
const TABLE_CELLS = 100_000;

function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function parse(text: string): DocumentFragment | null {
  if (text.length > PARSED_CHARS) return null;
  const lines = text.split(/[\r\n]/);
  if (lines.some((line) => line.split("|").length * lines.length > TABLE_CELLS)) return null;
  try {
    return DOMPurify.sanitize(marked.parse(text, { async: false }), ALLOWED);
  } catch {
    // Thousands of nested quotes overflow the parser's stack.
    return null;
  }
}

/** Returns null for a text that is past the limits. */
export function renderMarkdown(text: string): Node | null {
  const content = parse(text);
  if (!content) return null;
  // The style sheet leaves room for the longest number.
  for (const list of content.querySelectorAll("ol"))
    list.style.setProperty("--digits", String(String(list.start + list.children.length - 1).length));
  for (const table of content.querySelectorAll("table")) table.tabIndex = 0;
  for (const pre of content.querySelectorAll("pre")) {
    const button = element("button", "copy", "Copy");
    button.onclick = () => void copy(pre, button);
    pre.tabIndex = 0;
    const language = pre.querySelector("code")?.className.replace("language-", "") ?? "";
    const block = element("div", "code", element("span", "language one-line", language), button);
    pre.replaceWith(block);
    block.append(pre);
  }
  return content;
}

async function copy(pre: HTMLElement, button: HTMLElement): Promise<void> {
  try {
    // Without the last line break, which would run a pasted command at once.
    await navigator.clipboard.writeText(pre.textContent.replace(/\n$/, ""));
    button.textContent = "Copied";
  } catch {
    // A page on plain HTTP has no clipboard.
    getSelection()?.selectAllChildren(pre);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2_000);
}
