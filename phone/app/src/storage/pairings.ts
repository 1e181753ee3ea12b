// The hosts that this device is paired with.
import { dropReplica } from "./replica";
import { broadcastChange, type Pairing, withDatabase } from "./database";
import { readOutbox, removeOutgoing } from "./outbox";

export function readPairings(): Promise<Pairing[]> {
  return withDatabase((db) => db.getAll("hosts"));
}

/** Pairing again with a known host keeps its history, its outbox and its settings. */
export function addPairing(pairing: Pairing): Promise<void> {
  return rewrite(pairing.id, (old) => ({ ...old, ...pairing }));
}

export function updatePairing(id: string, fields: Partial<Pairing>): Promise<void> {
  return rewrite(id, (old) => old && { ...old, ...fields });
}

/** Records whether each of these notifications should be showing. Undefined forgets one. */
export function updateNotified(id: string, tags: Record<string, boolean | undefined>): Promise<void> {
  return rewrite(id, (old) => {
    const entries = Object.entries({ ...old?.notified, ...tags });
    const known = entries.filter((it): it is [string, boolean] => it[1] !== undefined);
    return old && { ...old, notified: Object.fromEntries(known) };
  });
}

export async function removePairing(id: string): Promise<void> {
  await dropReplica(id);
  await removeOutgoing((await readOutbox()).filter(({ host }) => host === id));
  await withDatabase((db) => db.delete("hosts", id));
  await broadcastChange("hosts");
}

async function rewrite(id: string, change: (old?: Pairing) => Pairing | undefined): Promise<void> {
  await withDatabase(async (db) => {
    const tx = db.transaction("hosts", "readwrite", { durability: "strict" });
    const pairing = change(await tx.store.get(id));
    await Promise.all([pairing && tx.store.put(pairing), tx.done]);
  });
  await broadcastChange("hosts");
}
