// Seals and opens payloads, as docs/sealing.md describes.
import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";

export const DIRECTIONS = { to_host: 1, to_device: 2 };
export type Direction = keyof typeof DIRECTIONS;

/** What a sealed payload holds. It is the byte after `MAGIC`. */
const FORMS = { whole: 1, chunk: 2 };
export type Form = keyof typeof FORMS;

const MAGIC = 0xff;
const NONCE_BYTES = 24;

export class Key {
  /** The key's public name, which is the last level of the device's topics. */
  readonly id: string;
  readonly #headers: Record<Form, Uint8Array>;
  readonly #cipher: Uint8Array;

  constructor(secret: Uint8Array) {
    const derive = (info: string, bytes: number) => hkdf(sha256, secret, undefined, utf8ToBytes(info), bytes);
    const id = derive("mship/1 id", 8);
    this.id = bytesToHex(id);
    const header = (form: Form) => concatBytes(Uint8Array.of(MAGIC, FORMS[form]), id);
    this.#headers = { whole: header("whole"), chunk: header("chunk") };
    this.#cipher = derive("mship/1 cipher", 32);
  }

  seal(
    form: Form,
    direction: Direction,
    topic: string,
    plain: Uint8Array,
    nonce: Uint8Array = randomBytes(NONCE_BYTES),
  ) {
    return concatBytes(this.#headers[form], nonce, this.#box(form, direction, topic, nonce).encrypt(plain));
  }

  /** Returns undefined unless the payload was sealed with this key, for this direction and this topic. */
  open(
    direction: Direction,
    topic: string,
    sealed: Uint8Array,
  ): { form: Form; plain: Uint8Array } | undefined {
    const form = sealed[1] === FORMS.chunk ? "chunk" : "whole";
    if (this.#headers[form].some((byte, at) => byte !== sealed[at])) return undefined;
    const rest = sealed.subarray(this.#headers[form].length);
    try {
      const box = this.#box(form, direction, topic, rest.subarray(0, NONCE_BYTES));
      return { form, plain: box.decrypt(rest.subarray(NONCE_BYTES)) };
    } catch {
      return undefined;
    }
  }

  #box(form: Form, direction: Direction, topic: string, nonce: Uint8Array) {
    const data = concatBytes(this.#headers[form], Uint8Array.of(DIRECTIONS[direction]), utf8ToBytes(topic));
    return xchacha20poly1305(this.#cipher, nonce, data);
  }
}
