// What waits for the operator, across workspaces.
import type { Card, Thread } from "../protocol";
import type { Workspace } from "./workspace";

export interface WaitingCard {
  workspace: Workspace;
  thread: Thread;
  card: Card;
}

/** A workspace's open cards, also of archived threads, oldest first. */
export function openCards(workspace: Workspace): WaitingCard[] {
  return workspace.needingAttention.value
    .flatMap((thread) => thread.cards.map((card) => ({ workspace, thread, card })))
    .sort((a, b) => a.card.seq - b.card.seq);
}

/** When the card was written. Until its message is loaded, this is the time of its thread's latest message. */
export function waitingSince({ workspace, thread, card }: WaitingCard): string {
  return workspace.history(thread.id).at(card.seq)?.created_at ?? thread.updated_at;
}

/** All open cards. The oldest come first, so that a new one does not move a button that is about to be tapped. */
export function queueOf(workspaces: Workspace[]): WaitingCard[] {
  return workspaces
    .flatMap(openCards)
    .map((it) => ({ it, time: Date.parse(waitingSince(it)) }))
    .sort((a, b) => a.time - b.time)
    .map(({ it }) => it);
}

export function isUnread({ unseen, archived }: Thread): boolean {
  return unseen && !archived;
}

export function unreadCount(workspaces: Workspace[]): number {
  return workspaces.flatMap((it) => it.needingAttention.value.filter(isUnread)).length;
}
