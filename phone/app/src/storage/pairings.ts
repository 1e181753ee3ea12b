// The hosts that this device is paired with.
import { dropReplica } from "./replica";
import { broadcastChange, database, type Pairing } from "./database";
import { readOutbox, removeOutgoing } from "./outbox";

export async function readPairings(): Promise<Pairing[]> {
  return (await database()).getAll("hosts");
}

/** Pairing again with a known host keeps its history, its outbox and its settings. */
export async function addPairing(pairing: Pairing): Promise<void> {
  const tx = (await database()).transaction("hosts", "readwrite", { durability: "strict" });
  await Promise.all([tx.store.put({ ...(await tx.store.get(pairing.id)), ...pairing }), tx.done]);
  await broadcastChange("hosts");
}

export async function updatePairing(id: string, fields: Partial<Pairing>): Promise<void> {
  const tx = (await database()).transaction("hosts", "readwrite");
  const pairing = await tx.store.get(id);
  await Promise.all([pairing && tx.store.put({ ...pairing, ...fields }), tx.done]);
  await broadcastChange("hosts");
}

export async function removePairing(id: string): Promise<void> {
  await dropReplica(id);
  await removeOutgoing((await readOutbox()).filter(({ host }) => host === id));
  await (await database()).delete("hosts", id);
  await broadcastChange("hosts");
}
