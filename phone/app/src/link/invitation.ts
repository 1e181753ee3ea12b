// Pairs with a host through an external broker.
import { fromBase64, toBase64 } from "./base64";
import { Handshake } from "./handshake";
import { Link, Unreachable } from "./link";
import { Key } from "./seal";
import type { Credential } from "./transport";

/** What the link of `mship pair` carries when the host has a broker. */
export interface Invitation {
  broker: string;
  username: string | null;
  password: string | null;
  host_id: string;
  workspace: string;
  secret: string;
}

/** Both ids become parts of topics and addresses. */
const ID = /^[\w-]{1,64}$/;

/** Gives nothing for a code of the kind that is typed. */
export function readInvitation(code: string): Invitation | undefined {
  try {
    const it = JSON.parse(new TextDecoder().decode(fromBase64(code))) as Invitation;
    const hasIds = [it.host_id, it.workspace].every((id) => ID.exec(id)?.[0] === id);
    const isWhole =
      hasIds && /^wss?:$/.test(new URL(it.broker).protocol) && fromBase64(it.secret).length === 32;
    return isWhole ? it : undefined;
  } catch {
    return undefined;
  }
}

/** If a response was lost, the host answers again only to the same public key. */
const unfinished = new Map<string, Handshake>();

export async function accept(invitation: Invitation, name: string): Promise<Credential> {
  const { broker, username, password, host_id: host, workspace } = invitation;
  const credential = (secret: Uint8Array, device: string): Credential => ({
    url: broker,
    username: username ?? undefined,
    password: password ?? undefined,
    client: new Key(secret).id,
    sealed: { secret: toBase64(secret), host, workspace, device },
  });
  const secret = fromBase64(invitation.secret);
  const handshake = unfinished.get(invitation.secret) ?? new Handshake();
  unfinished.set(invitation.secret, handshake);

  const link = new Link(credential(secret, name));
  link.open();
  try {
    const paired = await link.request(workspace, "pair", { name, public_key: toBase64(handshake.publicKey) });
    unfinished.delete(invitation.secret);
    return credential(handshake.finish(secret, fromBase64(paired.public_key)), paired.device);
  } catch (error) {
    throw error instanceof Unreachable
      ? new Error(silence(link, new URL(broker).host), { cause: error })
      : error;
  } finally {
    link.close();
  }
}

function silence(link: Link, broker: string): string {
  if (link.status === "online")
    return "the host does not answer: check mship status, and get a new link with mship pair";
  if (link.isBarred) return `${broker} refuses the login: check --phone-user and its password on the host`;
  return `the broker at ${broker} cannot be reached`;
}
