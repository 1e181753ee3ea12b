// The device's half of the X25519 exchange at pairing.
import { x25519 } from "@noble/curves/ed25519.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";

export class Handshake {
  readonly publicKey: Uint8Array;
  readonly #privateKey: Uint8Array;

  constructor(privateKey: Uint8Array = randomBytes(32)) {
    this.#privateKey = privateKey;
    this.publicKey = x25519.getPublicKey(privateKey);
  }

  /** Returns the device's secret. Throws if `host` is a low-order point, which would make the secret guessable. */
  finish(invitation: Uint8Array, host: Uint8Array): Uint8Array {
    const info = concatBytes(utf8ToBytes("mship/1 device"), this.publicKey, host);
    return hkdf(sha256, x25519.getSharedSecret(this.#privateKey, host), invitation, info, 32);
  }
}
