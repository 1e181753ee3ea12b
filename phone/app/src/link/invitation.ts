// Pairs with a host through an external broker.
import type { Invitation } from "../protocol";
import { fromBase64, toBase64 } from "./base64";
import { withDeadline } from "./deadline";
import { UnreachableError } from "./errors";
import type { Handshake } from "./handshake";
import { Link } from "./link";
import { Key } from "./seal";
import type { Credential } from "./transport";

/** Both ids become parts of topics and addresses. */
const ID = /^[\w-]{1,64}$/;

/** Returns undefined for anything else, such as a short pairing code. */
export function readInvitation(code: string): Invitation | undefined {
  try {
    const it = JSON.parse(new TextDecoder().decode(fromBase64(code))) as Invitation;
    const hasIds = [it.host_id, it.workspace].every((id) => ID.exec(id)?.[0] === id);
    const isValid =
      hasIds && /^wss?:$/.test(new URL(it.broker).protocol) && fromBase64(it.secret).length === 32;
    return isValid ? it : undefined;
  } catch {
    return undefined;
  }
}

/** If a response was lost, the host answers again only to the same public key. */
const pendingHandshakes = new Map<string, Handshake>();

export async function acceptInvitation(invitation: Invitation, name: string): Promise<Credential> {
  const { broker, username, password, host_id: host, workspace } = invitation;
  if (isMixedContent(new URL(broker))) {
    throw new Error(
      `this app came over HTTPS, so the browser does not let it use ${broker}: give the host a wss:// address in --phone-broker`,
    );
  }
  const credential = (secret: Uint8Array, device: string): Credential => ({
    url: broker,
    username: username ?? undefined,
    password: password ?? undefined,
    client: new Key(secret).id,
    sealed: { secret: toBase64(secret), host, workspace, device },
  });
  const secret = fromBase64(invitation.secret);
  const { Handshake } = await import("./handshake");
  const handshake = pendingHandshakes.get(invitation.secret) ?? new Handshake();
  pendingHandshakes.set(invitation.secret, handshake);

  const link = new Link({ name: "the host", credential: credential(secret, name), isInvitation: true });
  link.open();
  try {
    const args = { name, public_key: toBase64(handshake.publicKey) };
    const paired = await withDeadline(link.request(workspace, "pair", args));
    pendingHandshakes.delete(invitation.secret);
    return credential(handshake.finish(secret, fromBase64(paired.public_key)), paired.device);
  } catch (error) {
    throw error instanceof UnreachableError
      ? new Error(timeoutReason(link, new URL(broker).host), { cause: error })
      : error;
  } finally {
    link.close();
  }
}

/** Browsers make an exception for this device's own addresses. */
function isMixedContent({ protocol, hostname }: URL): boolean {
  const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname);
  return location.protocol === "https:" && protocol === "ws:" && !isLoopback;
}

function timeoutReason(link: Link, broker: string): string {
  if (link.status === "online")
    return "the host does not answer: check mship status, and get a new link with mship pair";
  if (link.isLoginRejected)
    return `${broker} refuses the login: check --phone-user and its password on the host`;
  return `the broker at ${broker} cannot be reached`;
}
