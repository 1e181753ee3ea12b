// The outbox: what the operator wrote, from before it is first sent until the host has stored it.
import { type Feature, FILES, randomId, type Submission, TEXT_BYTES, type WireError } from "../protocol";
import { broadcastChange, type Outgoing, withDatabase, type WorkspaceKey } from "./database";
import { answerTo, isTooLong, opensThread, queuedFor, TOO_MANY_FILES, uploadIdOf } from "./outgoing";

export function readOutbox(): Promise<Outgoing[]> {
  return withDatabase((db) => db.getAll("outbox"));
}

/**
 * Resolves once the message is on disk. A second answer to one card returns the first.
 * `needs` names the features that `content` relies on: a host without them would silently ignore those fields.
 */
export async function enqueue(
  [host, workspace]: WorkspaceKey,
  content: Omit<Submission, "id">,
  display: string,
  needs?: Feature[],
): Promise<Outgoing> {
  // Past the packet limit a broker disconnects without a receipt, and the message would block all later ones.
  if (isTooLong(content.text ?? ""))
    throw new Error(`the text is too large: the limit is ${TEXT_BYTES / 1024} KiB`);
  if (content.files && content.files.length > FILES) throw new Error(TOO_MANY_FILES);
  const files = content.files?.length ? content.files : undefined;
  const outgoing: Outgoing = {
    host,
    workspace,
    submission: { ...content, files, id: randomId() },
    needs: files ? [...(needs ?? []), "files"] : needs,
    display: display.trim() || !files ? display : files.map(({ name }) => name).join(", "),
    createdAt: new Date().toISOString(),
    isUploading: files && true,
  };
  const stored = await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: "strict" });
    const queued = queuedFor([host, workspace], await tx.store.getAll());
    const earlier =
      queued.find(({ submission }) => submission.id === outgoing.submission.id) ??
      (content.answer && answerTo(content.answer.card, queued));
    if (earlier) return earlier;
    await Promise.all([tx.store.add(outgoing), tx.done]);
    return outgoing;
  });
  await broadcastChange("outbox");
  return stored;
}

/** Lets the message be sent. It goes behind those that have overtaken it, unless it opens its thread. */
export function finishUpload(id: string): Promise<boolean> {
  return endUpload(id, {});
}

/** Marks the message as not sent. Returns false if its upload had ended already. */
export function stopUpload(id: string, rejection: Pick<Outgoing, "error" | "code">): Promise<boolean> {
  return endUpload(id, rejection);
}

/** Like `stopUpload`, but also returns false if the message was ever sent. */
export function stopFirstUpload(id: string, rejection: WireError): Promise<boolean> {
  return endUpload(id, rejection, ({ wasSent }) => !wasSent);
}

async function endUpload(
  id: string,
  fields: Partial<Outgoing>,
  mayEnd: (outgoing: Outgoing) => boolean = () => true,
): Promise<boolean> {
  const wasUploading = await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: "strict" });
    for await (const row of tx.store) {
      const { value } = row;
      if (!value.isUploading || value.error !== undefined || uploadIdOf(value) !== id || !mayEnd(value))
        continue;
      const ended = { ...value, ...fields, isUploading: false };
      const writes = opensThread(value) ? [row.update(ended)] : [row.delete(), tx.store.add(ended)];
      await Promise.all([...writes, tx.done]);
      return true;
    }
    return false;
  });
  await broadcastChange("outbox");
  return wasUploading;
}

export function markRejected(outgoing: Outgoing, { error, code }: WireError): Promise<void> {
  return updateOutgoing([outgoing], { error, code });
}

export function updateOutgoing(entries: Outgoing[], fields: Partial<Outgoing>): Promise<void> {
  return rewrite(entries, fields);
}

/** Gives a message that the host has rejected a new id, under which it is sent again. */
export function renewId(outgoing: Outgoing): Promise<void> {
  return rewrite([outgoing], { submission: { ...outgoing.submission, id: randomId() } });
}

export function removeOutgoing(entries: Outgoing[]): Promise<void> {
  return rewrite(entries);
}

/** Sets `fields` in the entries, or without any, removes them. One that another tab has removed stays removed. */
async function rewrite(entries: Outgoing[], fields?: Partial<Outgoing>): Promise<void> {
  await withDatabase(async (db) => {
    const tx = db.transaction("outbox", "readwrite", { durability: fields ? "strict" : "default" });
    const writes = entries.map(async ({ submission }) => {
      const row = await tx.store.index("id").openCursor(submission.id);
      await (fields ? row?.update({ ...row.value, ...fields }) : row?.delete());
    });
    await Promise.all([...writes, tx.done]);
  });
  await broadcastChange("outbox");
}
