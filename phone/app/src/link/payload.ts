// A payload is JSON. A request or response may go on with one NUL byte and raw bytes: its body.
import { concatBytes } from "@noble/hashes/utils.js";

export function encode(payload: object, body?: Uint8Array): Uint8Array {
  // Half a surrogate pair has no UTF-8 form, and would make the whole payload unreadable.
  const text = JSON.stringify(payload, (_key, value: unknown) =>
    typeof value === "string" ? value.toWellFormed() : value,
  );
  const json = new TextEncoder().encode(text);
  return body ? concatBytes(json, Uint8Array.of(0), body) : json;
}

/** A `payload` of null is a cleared retained message. `body` is empty if there is none. */
export function decode(bytes: Uint8Array): { payload: unknown; body: Uint8Array<ArrayBuffer> } {
  const nul = bytes.indexOf(0);
  const end = nul === -1 ? bytes.length : nul;
  const payload: unknown = end > 0 ? JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))) : null;
  return { payload, body: new Uint8Array(bytes.subarray(end + 1)) };
}
