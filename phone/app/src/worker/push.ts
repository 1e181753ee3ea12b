// The service worker that shows one host's notifications and sends what their buttons answer.
import { pathOfTag, tagOf } from "../attention";
import { Link } from "../link/link";
import { subscribe } from "../link/subscribe";
import { outdatedSide, updateAdvice } from "../link/version";
import { HOME } from "../paths";
import { type MessagePush, type Push, type Receipt, WHOLE_HOST } from "../protocol";
import type { Pairing, WorkspaceKey } from "../storage/database";
import { enqueue, markRejected, readOutbox, removeOutgoing } from "../storage/outbox";
import { queuedFor, sendable } from "../storage/outgoing";
import { readPairings, updateNotified, updatePairing } from "../storage/pairings";
import { setBadge } from "./badge";

declare const self: ServiceWorkerGlobalScope;

/** Browsers stop a worker about 30 seconds after its event. */
const RECEIPT_TIMEOUT_MS = 20_000;
/** The scope is `push/<host id>/`. */
const hostId = self.registration.scope.split("/").at(-2) ?? "";
const appUrl = new URL(".", self.location.href).href;

self.addEventListener("install", (event) => event.waitUntil(self.skipWaiting()));
self.addEventListener("push", (event) => event.waitUntil(show(read(event.data))));
self.addEventListener("pushsubscriptionchange", (event) => event.waitUntil(resubscribe()));
self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  const push = event.notification.data as Push;
  const isAnswer = event.action && push.thread_id !== undefined;
  event.waitUntil(
    isAnswer ? answer(push, Number(event.action)) : Promise.all([open(pathOf(push)), record(push, false)]),
  );
});
self.addEventListener("notificationclose", (event) =>
  event.waitUntil(record(event.notification.data as Push, false)),
);

/** Never fails: Safari withdraws the permission after a push that shows nothing. */
function read(data: PushMessageData | null): Push {
  const fallback = { host_id: hostId, title: "mship", body: "Open the app to see what is new." };
  try {
    return { ...fallback, ...(data?.json() as object | undefined) };
  } catch {
    return fallback;
  }
}

function pathOf(push: Push): string {
  return push.thread_id === undefined ? HOME : pathOfTag(tagOf(push));
}

async function show(push: Push): Promise<void> {
  const card = push.thread_id !== undefined && push.kind !== "note" ? push : undefined;
  const tag = push.thread_id === undefined ? HOME : tagOf(push);
  const options = {
    body: push.body,
    icon: `${appUrl}icon-192.png`,
    badge: `${appUrl}badge.png`,
    data: push,
    tag,
    // Where this is supported, a tap goes there with no `notificationclick`.
    navigate: appUrl + pathOf(push),
    renotify: true,
    actions: card?.actions.map(({ label }, index) => ({ action: String(index), title: label })) ?? [],
  };
  // On iOS a tag replaces nothing. In a browser that has `renotify` it does, and closing the old one could close the new.
  if (!("renotify" in Notification.prototype))
    for (const old of await self.registration.getNotifications({ tag }).catch(() => [])) old.close();
  await self.registration.showNotification(push.title, options);
  await record(push, true);
  if (push.thread_id === undefined && push.test) await confirmTest(push.test);
}

/** `mship setup` waits for this, since a push service cannot tell whether a push arrived. */
function confirmTest(test: string): Promise<void> {
  return withLink((link) => link.request(WHOLE_HOST, "push_shown", { test }));
}

/** Stores whether the push's notification is showing, or with undefined that it is dealt with, and sets the badge. */
async function record(push: Push, isShowing: boolean | undefined): Promise<void> {
  if (push.thread_id === undefined) return;
  await updateNotified(hostId, { [tagOf(push)]: isShowing });
  await setBadge();
}

async function open(path: string): Promise<void> {
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const app = windows.find(({ url }) => url.startsWith(appUrl));
  app?.postMessage(path);
  await (app ? app.focus() : self.clients.openWindow(appUrl + path));
}

/** The answer goes through the outbox, so the app sends it later if this cannot. */
async function answer(push: MessagePush, index: number): Promise<void> {
  const action = push.actions[index];
  if (!action) return open(pathOf(push));
  const key: WorkspaceKey = [hostId, push.workspace];
  const content = {
    thread_id: push.thread_id,
    after: push.seq,
    answer: { card: push.id, options: action.options },
  };
  const outgoing = await enqueue(key, content, action.label).catch(() => undefined);
  if (!outgoing)
    return show({ ...push, body: "Your answer could not be saved. Open the app to answer.", actions: [] });
  if (String(outgoing.submission.answer?.options) !== String(action.options)) {
    const body = `This was not sent: the app has already queued the answer “${outgoing.display}”. Open the app to take that back.`;
    return show({ ...push, body, actions: [] });
  }
  await record(push, undefined);

  const pairing = await readPairing();
  const { receipt, version } = await deliver(pairing, key, outgoing.submission.id);
  if (receipt?.status === "stored") return removeOutgoing([outgoing]);
  const outdated = outdatedSide(version);
  let body = `Your answer is not sent yet. ${outdated ? updateAdvice(outdated, pairing.name) : "Open the app to send it."}`;
  if (receipt && !receipt.retry) {
    await markRejected(outgoing, receipt);
    body = `Your answer did not count: ${receipt.code === "card_closed" ? "the card had already closed." : receipt.error}`;
  }
  await show({ ...push, body, actions: [] });
}

/** Sends all that is queued for the workspace, to keep its order, and waits for the receipt of `id`. */
async function deliver(pairing: Pairing, key: WorkspaceKey, id: string) {
  const queued = queuedFor(key, await readOutbox());
  const { promise, resolve } = Promise.withResolvers<Receipt | undefined>();
  const link: Link = new Link(pairing, {
    changed(status) {
      if (status === "connecting") return;
      const submissions = status === "online" ? sendable(queued, link.version) : [];
      for (const submission of submissions) link.submit(key[1], submission);
      if (!submissions.some((it) => it.id === id)) resolve(undefined);
    },
    versionChanged: (version) => void updatePairing(hostId, { version }),
    received({ channel, payload }) {
      if (channel === "receipt" && payload.id === id) resolve(payload);
    },
  });
  link.open();
  setTimeout(() => resolve(undefined), RECEIPT_TIMEOUT_MS);
  const receipt = await promise;
  link.close();
  return { receipt, version: link.version };
}

function resubscribe(): Promise<void> {
  return withLink((link) => subscribe(link, self.registration.pushManager));
}

async function withLink(use: (link: Link) => Promise<unknown>): Promise<void> {
  const link = new Link(await readPairing());
  link.open();
  await use(link).finally(() => link.close());
}

async function readPairing(): Promise<Pairing> {
  const pairing = (await readPairings()).find(({ id }) => id === hostId);
  if (!pairing) throw new Error("the host is no longer paired");
  return pairing;
}
