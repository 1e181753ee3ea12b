// Pairs with the host that served this page.
import { randomId, type WireError } from "../protocol";
import { DEADLINE_MS, NO_ANSWER } from "./deadline";
import { HostError, UnreachableError } from "./errors";
import type { Credential } from "./transport";

export async function redeem(code: string, name: string): Promise<{ id: string; credential: Credential }> {
  const response = await fetch("pair", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ code, name }),
    signal: AbortSignal.timeout(DEADLINE_MS),
  }).catch(() => {
    throw new UnreachableError(NO_ANSWER);
  });
  // A static web server has no such route.
  if ([404, 405].includes(response.status))
    throw new HostError("paste the whole link that mship pair shows", "bad_pairing_code");
  if (!response.ok) {
    const { error, code } = (await response.json().catch(() => ({}))) as Partial<WireError>;
    if (typeof error === "string") throw new HostError(error, code);
    // A proxy or tunnel has answered in the host's place.
    if (response.status >= 500) throw new UnreachableError(NO_ANSWER);
    throw new Error(`the host, or a proxy in front of it, refused the request (HTTP ${response.status})`);
  }
  const { host_id, username, password } = (await response.json()) as Record<
    "host_id" | "username" | "password",
    string
  >;
  const url = new URL("mqtt", location.href).href.replace(/^http/, "ws");
  return { id: host_id, credential: { url, username, password, client: randomId() } };
}
