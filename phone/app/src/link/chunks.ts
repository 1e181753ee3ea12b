// Splits a payload that is too long for one packet into chunks, and puts them together again. See docs/sealing.md.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes } from "@noble/hashes/utils.js";
import { CHUNK_BYTES } from "../protocol";

const ID_BYTES = 16;
/** The payload's id, its length, the length of a full piece, and the chunk's index. */
const HEADER_BYTES = ID_BYTES + 8;
/** Past this many chunks of incomplete payloads, the payloads that have waited longest are dropped. */
const HELD_CHUNKS = 2048;

/** Returns the plaintext of each chunk, or undefined if the payload travels whole. */
export function split(payload: Uint8Array, size = CHUNK_BYTES): Uint8Array[] | undefined {
  if (payload.length <= size) return undefined;
  const header = new Uint8Array(HEADER_BYTES);
  const numbers = new DataView(header.buffer, ID_BYTES);
  header.set(sha256(payload).subarray(0, ID_BYTES));
  numbers.setUint32(0, payload.length);
  numbers.setUint16(4, size);
  return Array.from({ length: Math.ceil(payload.length / size) }, (_, index) => {
    numbers.setUint16(6, index);
    return concatBytes(header, payload.subarray(index * size, (index + 1) * size));
  });
}

/** The topic of a message's chunk. Each has its own, so that a broker can retain them all. */
export function chunkTopic(messageTopic: string, index: number): string {
  return index === 0 ? messageTopic : `${messageTopic}~${index}`;
}

/** Collects chunks, which may come in any order and more than once. */
export class Reassembler {
  /** The parts of each payload by index. The payload whose latest chunk is oldest comes first. */
  readonly #partials = new Map<string, Map<number, Uint8Array>>();

  /** Returns the payload if `chunk` completes it. */
  insert(topic: string, chunk: Uint8Array): Uint8Array | undefined {
    if (chunk.length <= HEADER_BYTES) return undefined;
    const numbers = new DataView(chunk.buffer, chunk.byteOffset + ID_BYTES);
    const [total, size, index] = [numbers.getUint32(0), numbers.getUint16(4), numbers.getUint16(6)];
    const data = chunk.subarray(HEADER_BYTES);
    if (data.length !== Math.min(total - index * size, size)) return undefined;

    const key = `${topic} ${bytesToHex(chunk.subarray(0, ID_BYTES))} ${total} ${size}`;
    const parts = (this.#partials.get(key) ?? new Map<number, Uint8Array>()).set(index, data);
    this.#partials.delete(key);
    if (parts.size * size < total) {
      this.#partials.set(key, parts);
      this.#trim();
      return undefined;
    }
    const payload = new Uint8Array(total);
    for (const [at, part] of parts) payload.set(part, at * size);
    return payload;
  }

  #trim(): void {
    let held = [...this.#partials.values()].reduce((sum, { size }) => sum + size, 0);
    for (const [key, { size }] of this.#partials) {
      if (held <= HELD_CHUNKS) return;
      this.#partials.delete(key);
      held -= size;
    }
  }
}
