// Seals and opens payloads, as docs/sealing.md describes.
import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";

export const DIRECTIONS = { to_host: 1, to_device: 2 };
export type Direction = keyof typeof DIRECTIONS;

const MAGIC = Uint8Array.of(0xff, 1);
const NONCE_BYTES = 24;

export class Key {
  /** The key's public name, which is the last level of the device's topics. */
  readonly id: string;
  readonly #header: Uint8Array;
  readonly #cipher: Uint8Array;

  constructor(secret: Uint8Array) {
    const derive = (info: string, bytes: number) => hkdf(sha256, secret, undefined, utf8ToBytes(info), bytes);
    const id = derive("mship/1 id", 8);
    this.id = bytesToHex(id);
    this.#header = concatBytes(MAGIC, id);
    this.#cipher = derive("mship/1 cipher", 32);
  }

  seal(direction: Direction, topic: string, plain: Uint8Array, nonce: Uint8Array = randomBytes(NONCE_BYTES)) {
    return concatBytes(this.#header, nonce, this.#box(direction, topic, nonce).encrypt(plain));
  }

  /** Returns undefined unless the payload was sealed with this key, for this direction and this topic. */
  open(direction: Direction, topic: string, sealed: Uint8Array): Uint8Array | undefined {
    if (this.#header.some((byte, at) => byte !== sealed[at])) return undefined;
    const rest = sealed.subarray(this.#header.length);
    try {
      return this.#box(direction, topic, rest.subarray(0, NONCE_BYTES)).decrypt(rest.subarray(NONCE_BYTES));
    } catch {
      return undefined;
    }
  }

  #box(direction: Direction, topic: string, nonce: Uint8Array) {
    const data = concatBytes(this.#header, Uint8Array.of(DIRECTIONS[direction]), utf8ToBytes(topic));
    return xchacha20poly1305(this.#cipher, nonce, data);
  }
}
