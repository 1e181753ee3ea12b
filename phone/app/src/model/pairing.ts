// Pairing, pairing again, and unpairing.
import { effect } from "@preact/signals";
import { withDeadline } from "../link/deadline";
import { acceptInvitation, readInvitation } from "../link/invitation";
import { redeem } from "../link/redeem";
import type { Invitation } from "../protocol";
import type { Pairing } from "../storage/database";
import { updateOutgoing } from "../storage/outbox";
import { addPairing } from "../storage/pairings";
import { dropDrafts, moveDrafts, newThread } from "./drafts";
import type { Host } from "./host";
import { forget, hosts, workspaces } from "./hosts";
import { allOutgoing } from "./outbox";

const WITHDRAWAL_DEADLINE_MS = 3_000;

/** Pairs with the host that an invitation names, or for a typed code with the one that served this page. */
export async function pair(code: string, name: string): Promise<void> {
  const invitation = readInvitation(code);
  const pairing: Pairing = invitation
    ? {
        id: invitation.host_id,
        name: invitation.workspace,
        credential: await acceptInvitation(invitation, name),
      }
    : { name: location.hostname, ...(await redeem(code, name)) };

  const old = invitation ? replacedBy(invitation) : replacedAt(pairing);
  const notice = old && (await revokeOld(old, pairing));
  await addPairing({ ...pairing, push: old?.push.wanted, notice });
  if (old && old.id !== pairing.id) await handOver(old, pairing.id);
  // Asks the browser not to evict the outbox when the disk runs low.
  if ("storage" in navigator && "persist" in navigator.storage)
    navigator.storage.persist().catch(() => undefined);
}

/** A host whose store was reset has a new id. It is known by its workspace, which one host alone has at a broker. */
export function replacedBy({ host_id, broker, workspace }: Invitation): Host | undefined {
  const isThere = (host: Host) => host.pairing.value.credential.url === broker;
  return (
    hosts.value.find(({ id }) => id === host_id) ??
    workspaces.value.find(({ id, host }) => id === workspace && isThere(host))?.host
  );
}

/** The same for a direct link, where the host is known by its address. */
function replacedAt({ id, credential }: Pairing): Host | undefined {
  return (
    hosts.value.find((it) => it.id === id) ??
    hosts.value.find((it) => !it.isBrokered && it.pairing.value.credential.url === credential.url)
  );
}

/** Returns a notice if the old credential may still be valid. */
async function revokeOld(old: Host, { id, credential }: Pairing): Promise<string | undefined> {
  const command = `mship device revoke ${old.device}`;
  if (old.id !== id) {
    return `${old.name} has a new store. If you go back to the earlier one, run “${command}” there.`;
  }
  // A name is only given out again after it was revoked.
  if (old.device === (credential.sealed?.device ?? credential.username)) return undefined;
  // The old connection may look open and be dead.
  if (old.status.value !== "unpaired") old.link.open();
  return old.revoke().then(
    () => undefined,
    () => `This device's earlier pairing with ${old.name} may still be valid. Run “${command}” there.`,
  );
}

/** Keeps what the operator wrote for a store that is gone. Its messages were meant for other threads and agents. */
async function handOver(old: Host, id: string): Promise<void> {
  const unsent = allOutgoing.value.filter(({ host }) => host === old.id);
  await updateOutgoing(unsent, { host: id, error: "it was written before the host's store was reset" });
  moveDrafts(old.id, id);
  await forget(old);
}

/** Takes back the messages that are queued for the host. Returns whether none of them can reach it any more. */
export async function withdrawAll(host: Host): Promise<boolean> {
  const outboxes = workspaces.value.filter((it) => it.host === host).map(({ outbox }) => outbox);
  const queued = () => outboxes.flatMap((it) => it.queued.value);
  if (queued().length === 0) return true;
  if (host.updateNeeded(["withdraw"])) return false;
  await Promise.all(outboxes.map((it) => it.withdraw(it.queued.value)));
  if (host.status.value !== "online") return queued().length === 0;

  const { promise, resolve } = Promise.withResolvers<boolean>();
  const stop = effect(() => {
    if (outboxes.every((it) => it.isWithdrawnAtBroker)) resolve(true);
  });
  return withDeadline(promise, WITHDRAWAL_DEADLINE_MS)
    .catch(() => false)
    .finally(stop);
}

/** Removes the host and all that was written for it. */
export async function erase(host: Host): Promise<void> {
  if (hosts.value.length === 1) dropDrafts();
  else if (newThread.workspace.text.value.startsWith(`${host.id},`))
    for (const draft of Object.values(newThread)) draft.set("");
  await forget(host);
}
