// All paired hosts: where the screens get their data.
import { computed, signal } from "@preact/signals";
import { readReplicas } from "../storage/replica";
import { watchStore, type Pairing } from "../storage/database";
import { readOutbox } from "../storage/outbox";
import { uploadIdOf } from "../storage/outgoing";
import { readPairings, removePairing } from "../storage/pairings";
import { dropUnusedFiles } from "./draft-files";
import { dropDrafts } from "./drafts";
import { firstThreads } from "./first-threads";
import type { Host } from "./host";
import { allOutgoing } from "./outbox";
import { Session } from "./session";
import { inView } from "./visibility";

const sessions = signal<Session[]>([]);
export const hosts = computed(() => sessions.value.map(({ host }) => host));
export const workspaces = computed(() => sessions.value.flatMap((session) => session.workspaces.value));

/** Resolves when what this device has stored can be shown. The links come up afterwards. */
export async function start(): Promise<void> {
  await watchStore("outbox", loadOutbox);
  await watchStore("hosts", loadHosts);
  const uploadIds = computed(() => allOutgoing.value.flatMap((it) => uploadIdOf(it) ?? []).join());
  uploadIds.subscribe(() => void dropUnusedFiles());

  const reconnect = () => {
    // A suspended page misses the broadcast when the push worker queues a message.
    void loadOutbox();
    for (const host of hosts.value) host.link.open();
  };
  addEventListener("online", reconnect);
  document.addEventListener("visibilitychange", () => {
    if (inView.value) reconnect();
    else for (const host of hosts.value) host.reportViewing();
  });
}

/** Closes the host's link, and removes all that this device has stored about it. */
export async function forget(host: Host): Promise<void> {
  sessionOf(host.pairing.value)?.close();
  await host.push.unregister();
  dropDrafts(host.id);
  await removePairing(host.id);
  await dropUnusedFiles();
}

async function loadOutbox(): Promise<void> {
  allOutgoing.value = await readOutbox();
}

async function loadHosts(): Promise<void> {
  const stored = await Promise.all(
    (await readPairings()).map(
      async (it) => [it, sessionOf(it) ? [] : await readReplicas(it.id, firstThreads)] as const,
    ),
  );
  const before = sessions.value;
  sessions.value = stored.map(([pairing, replicas]) => {
    const session = sessionOf(pairing) ?? new Session(pairing, replicas);
    session.host.pairing.value = pairing;
    session.host.sharesName.value = stored.some(([it]) => it !== pairing && it.name === pairing.name);
    return session;
  });
  for (const session of before) if (!sessions.value.includes(session)) session.close();
}

/** The session that uses this credential. Each pairing has a `client` of its own. */
function sessionOf({ credential }: Pairing): Session | undefined {
  return sessions.value.find(({ host }) => host.pairing.value.credential.client === credential.client);
}
