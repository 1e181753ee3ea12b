// The outbox: what the operator wrote, from before it is first sent until the host has stored it.
import { randomId, type Submission, TEXT_BYTES } from "../protocol";
import { announce, database, type Outgoing, type WorkspaceKey } from "./database";

export async function readOutbox(): Promise<Outgoing[]> {
  return (await database()).getAll("outbox");
}

/** Resolves once the message is on disk. A second answer to one card gives back the first. */
export async function enqueue(
  [host, workspace]: WorkspaceKey,
  content: Omit<Submission, "id">,
  display: string,
): Promise<Outgoing> {
  // Past the packet limit a broker hangs up without a receipt, and the message would block all later ones.
  if (new Blob([JSON.stringify(content.text ?? "")]).size - '""'.length > TEXT_BYTES) {
    throw new Error(`the text is too large: the limit is ${TEXT_BYTES / 1024} KiB`);
  }
  const tx = (await database()).transaction("outbox", "readwrite", { durability: "strict" });
  const earlier =
    content.answer && answerTo(content.answer.card, queuedFor([host, workspace], await tx.store.getAll()));
  if (earlier) return earlier;

  const outgoing = {
    host,
    workspace,
    submission: { ...content, id: randomId() },
    display,
    createdAt: new Date().toISOString(),
  };
  await Promise.all([tx.store.add(outgoing), tx.done]);
  await announce("outbox");
  return outgoing;
}

export function markRejected(outgoing: Outgoing, error: string): Promise<void> {
  return rewrite([outgoing], { ...outgoing, error });
}

export function removeOutgoing(entries: Outgoing[]): Promise<void> {
  return rewrite(entries);
}

/** Replaces or removes entries. One that another tab has removed stays removed. */
async function rewrite(entries: Outgoing[], replacement?: Outgoing): Promise<void> {
  const tx = (await database()).transaction("outbox", "readwrite");
  const writes = entries.map(async ({ submission }) => {
    const row = await tx.store.index("id").openCursor(submission.id);
    await (replacement ? row?.update(replacement) : row?.delete());
  });
  await Promise.all([...writes, tx.done]);
  await announce("outbox");
}

/** The entries that wait to go to one workspace. */
export function queuedFor([host, workspace]: WorkspaceKey, outbox: Outgoing[]): Outgoing[] {
  return outbox.filter((it) => it.host === host && it.workspace === workspace && it.error === undefined);
}

export function answerTo(card: string, queued: Outgoing[]): Outgoing | undefined {
  return queued.find(({ submission }) => submission.answer?.card === card);
}

/** Has each message name the one before, so that the host stores them in this order however they travel. */
export function chained(queued: Outgoing[]): Submission[] {
  return queued.map(({ submission }, index) => ({ ...submission, prev: queued[index - 1]?.submission.id }));
}

export function threadOf({ submission }: Outgoing): string {
  return submission.thread_id ?? submission.id;
}
