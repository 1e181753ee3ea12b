// All paired hosts: where the screens get their data.
import { computed, signal } from "@preact/signals";
import { accept, readInvitation } from "../link/invitation";
import { randomId } from "../protocol";
import { readCopies } from "../storage/copy";
import { follow, type Pairing } from "../storage/database";
import { readOutbox } from "../storage/outbox";
import { addPairing, readPairings } from "../storage/pairings";
import { Host } from "./host";
import { allOutgoing } from "./outbox";
import { inView } from "./visibility";

export const hosts = signal<Host[]>([]);
export const workspaces = computed(() => hosts.value.flatMap((host) => host.workspaces.value));

/** Resolves when what this device has stored can be shown. The links come up afterwards. */
export async function start(): Promise<void> {
  await follow("outbox", loadOutbox);
  await follow("hosts", loadHosts);

  const reconnect = () => {
    // A frozen page hears nothing of what the push worker queued.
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
    ? { id: invitation.host_id, name: invitation.workspace, credential: await accept(invitation, name) }
    : await redeem(code, name);
  // A credential that this one replaces would stay valid with nobody to end it.
  await hosts.value
    .find(({ id }) => id === pairing.id)
    ?.revoke()
    .catch(() => undefined);
  await addPairing(pairing);
  // Asks the browser not to evict the outbox when the disk runs low.
  if (isSecureContext) void navigator.storage.persist();
}

async function redeem(code: string, name: string): Promise<Pairing> {
  const response = await fetch("pair", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ code, name }),
  }).catch(() => {
    throw new Error("the host cannot be reached: check that mship serve is running");
  });
  // A static host knows no such route.
  if ([404, 405].includes(response.status)) throw new Error("paste the whole link that mship pair shows");
  if (!response.ok) {
    const { error } = (await response.json().catch(() => ({}))) as { error?: string };
    throw new Error(error ?? `the host answered with status ${response.status}`);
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
    (await readPairings()).map(async (it) => [it, running(it) ? [] : await readCopies(it.id)] as const),
  );
  const before = hosts.value;
  hosts.value = stored.map(([pairing, copies]) => {
    const host = running(pairing) ?? new Host(pairing, copies);
    host.pairing.value = pairing;
    return host;
  });
  for (const host of before) if (!hosts.value.includes(host)) host.close();
}

/** The host that is running with this credential. Each pairing has a `client` of its own. */
function running({ credential }: Pairing): Host | undefined {
  return hosts.value.find((host) => host.pairing.value.credential.client === credential.client);
}
