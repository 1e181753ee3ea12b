// Unified diffs, coloured by line.
import type { ComponentChildren } from "preact";
import { escapeInvisible } from "./invisible";

const LINE_CLASSES: Partial<Record<string, string>> = {
  "+": "added",
  "-": "removed",
  "@": "hunk",
  "\\": "hunk",
};

/** One file's hunks in a frame. Its caption is `children`, and the counts of lines. */
export function Diff({ diff, children }: { diff: string; children: ComponentChildren }) {
  const count = (sign: string) => diff.split("\n").filter((it) => it.startsWith(sign)).length;
  return (
    <figure class="diff">
      <figcaption>
        <span>{children}</span>
        <LineCounts added={count("+")} removed={count("-")} />
      </figcaption>
      {diff && <DiffLines diff={diff} />}
    </figure>
  );
}

export function LineCounts({ added, removed }: { added: number; removed: number }) {
  return (
    <>
      {added > 0 && <span class="line-count added">+{added}</span>}
      {removed > 0 && <span class="line-count removed">−{removed}</span>}
    </>
  );
}

/** Draws an element for each line, so pass a long diff in pages. */
export function DiffLines({ diff }: { diff: string }) {
  const lines = escapeInvisible(diff).replace(/\n$/, "").split("\n");
  return (
    <pre class="diff-lines">
      {lines.map((line, index) => (
        <span key={index} class={LINE_CLASSES[line.charAt(0)]}>
          {line}
        </span>
      ))}
    </pre>
  );
}
