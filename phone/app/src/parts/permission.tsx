// What an approval card asks to allow. Every part is shown whole, since all of it is approved.
import type { FileChange, Permission, PermissionPart } from "../protocol";
import { Diff } from "./diff";
import { escapeInvisible } from "./invisible";
import { Markdown } from "./markdown";

const CHANGES = {
  create: "Create",
  edit: "Edit",
  overwrite: "Overwrite",
  delete: "Delete",
} satisfies Record<FileChange, string>;
const PART_TYPES: PermissionPart["type"][] = ["command", "diff", "plan", "description", "field"];

/** `text` is the card's own, which says the same in Markdown. It is shown if a newer host sends an unknown part. */
export function PermissionDetails({ permission, text }: { permission: Permission; text: string }) {
  const { parts, tool, folder, in_subagent, is_whole } = permission;
  if (parts.some(({ type }) => !PART_TYPES.includes(type))) return <Markdown text={escapeInvisible(text)} />;
  return (
    <div class="permission">
      {!is_whole && <p class="banner">This is too large to show whole, so only the terminal can allow it.</p>}
      {parts.map((part, index) => (
        <Part key={index} part={part} />
      ))}
      <p class="label">{escapeInvisible(`${tool}${in_subagent ? ", by a subagent," : ""} in ${folder}`)}</p>
    </div>
  );
}

function Part({ part }: { part: PermissionPart }) {
  if (part.type === "diff") {
    return (
      <Diff diff={part.diff}>
        <strong>{CHANGES[part.change]}</strong> {escapeInvisible(part.path)}
      </Diff>
    );
  }
  const text = escapeInvisible(part.text);
  switch (part.type) {
    case "command":
      return <pre>{text}</pre>;
    case "plan":
      return <Markdown text={text} />;
    case "description":
      return (
        <p class="description">
          <span class="label">The agent says: </span>
          {text}
        </p>
      );
    case "field":
      return (
        <div>
          <p class="label">{escapeInvisible(part.name)}</p>
          <pre>{text}</pre>
        </div>
      );
  }
}
