// What screens have in common: the bar on top, and what they say when there is nothing to show.
import type { ComponentChildren } from "preact";
import type { Workspace } from "../model/workspace";
import { IconButton } from "./icon";
import { back } from "./router";

export function Bar({ children }: { children: ComponentChildren }) {
  return (
    <header class="bar">
      <IconButton name="back" label="Back" onClick={back} />
      {children}
    </header>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

const PRESENCE = {
  listening: "listening",
  working: "working",
  free: "absent",
  offline: "offline",
  unknown: "not connected",
};

export function Presence({ workspace }: { workspace: Workspace }) {
  const state = workspace.listener ?? "unknown";
  return (
    <span class={`presence ${state}`}>
      <span>{PRESENCE[state]}</span>
    </span>
  );
}
