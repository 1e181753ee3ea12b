// All paired hosts: where the screens get their data.
import { computed, signal } from "@preact/signals";
import { HostError } from "../link/errors";
import { acceptInvitation, readInvitation } from "../link/invitation";
import { randomId, type WireError } from "../protocol";
import { readReplicas } from "../storage/replica";
import { watchStore, type Pairing } from "../storage/database";
import { readOutbox } from "../storage/outbox";
import { addPairing, readPairings, removePairing } from "../storage/pairings";
import { dropDrafts } from "./drafts";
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

/** Pairs with the host that an invitation names, or for a typed code with the one that served this page. */
export async function pair(code: string, name: string): Promise<void> {
  const invitation = readInvitation(code);
  const pairing = invitation
    ? {
        id: invitation.host_id,
        name: invitation.workspace,
        credential: await acceptInvitation(invitation, name),
      }
    : await redeem(code, name);
  // Revokes the credential that this one replaces, which would otherwise stay valid.
  await hosts.value
    .find(({ id }) => id === pairing.id)
    ?.revoke()
    .catch(() => undefined);
  await addPairing(pairing);
  // Asks the browser not to evict the outbox when the disk runs low.
  if (isSecureContext) void navigator.storage.persist();
}

/** Removes all that this device has stored about the host. */
export async function forget(host: Host): Promise<void> {
  sessionOf(host.pairing.value)?.close();
  await host.push.unregister();
  dropDrafts(host.id);
  await removePairing(host.id);
}

async function redeem(code: string, name: string): Promise<Pairing> {
  const response = await fetch("pair", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ code, name }),
  }).catch(() => {
    throw new Error("the host cannot be reached: check that mship serve is running");
  });
  // A static web server has no such route.
  if ([404, 405].includes(response.status)) throw new Error("paste the whole link that mship pair shows");
  if (!response.ok) {
    const { error, code } = (await response.json().catch(() => ({}))) as Partial<WireError>;
    throw new HostError(error ?? `the host answered with status ${response.status}`, code);
  }
  const { host_id, username, password } = (await response.json()) as Record<
    "host_id" | "username" | "password",
    string
  >;
  const url = new URL("mqtt", location.href).href.replace(/^http/, "ws");
  return {
    id: host_id,
    name: location.hostname,
    credential: { url, username, password, client: randomId() },
  };
}

async function loadOutbox(): Promise<void> {
  allOutgoing.value = await readOutbox();
}

async function loadHosts(): Promise<void> {
  const stored = await Promise.all(
    (await readPairings()).map(async (it) => [it, sessionOf(it) ? [] : await readReplicas(it.id)] as const),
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
