// The app's sealing against the vectors that the host's passes too.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "@playwright/test";
import { fromBase64, toBase64 } from "../src/link/base64";
import { chunkTopic, Reassembler, split } from "../src/link/chunks";
import { Handshake } from "../src/link/handshake";
import { type Direction, Key } from "../src/link/seal";

type Case<Field extends string> = Record<Field, string> & { direction: Direction };

const vectors = JSON.parse(
  readFileSync(new URL("../../../protocol/vectors/sealing.json", import.meta.url), "utf8"),
) as {
  sealed: Case<"secret" | "key_id" | "topic" | "nonce" | "plain" | "sealed">[];
  chunked: (Case<"secret" | "topic" | "text"> & { repeat: number; sha256: string[] })[];
  refused: Case<"why" | "secret" | "topic" | "sealed">[];
  pairing: Case<"invitation" | "device_private" | "device_public" | "host_public" | "secret">[];
};
const hex = (text: string) => Buffer.from(text, "hex");

test("seals and opens the shared vectors", () => {
  expect(vectors.sealed).not.toEqual([]);
  for (const { secret, key_id, direction, topic, nonce, plain, sealed } of vectors.sealed) {
    const key = new Key(fromBase64(secret));
    expect(key.id).toBe(key_id);
    expect(Buffer.from(key.seal("whole", direction, topic, Buffer.from(plain), hex(nonce)))).toEqual(
      hex(sealed),
    );
    expect(key.open(direction, topic, hex(sealed))).toEqual({
      form: "whole",
      plain: new TextEncoder().encode(plain),
    });
  }
});

test("splits and seals the shared chunks, and joins them in any order", () => {
  expect(vectors.chunked).not.toEqual([]);
  for (const { secret, direction, topic, text, repeat, sha256 } of vectors.chunked) {
    const [key, payload] = [new Key(fromBase64(secret)), new TextEncoder().encode(text.repeat(repeat))];
    const chunks = split(payload) ?? [];
    const sealed = chunks.map((chunk, index) =>
      key.seal("chunk", direction, chunkTopic(topic, index), chunk, new Uint8Array(24).fill(index)),
    );
    expect(sealed.map((it) => createHash("sha256").update(it).digest("hex"))).toEqual(sha256);

    const reassembler = new Reassembler();
    const results = [...chunks.slice(1), ...chunks.toReversed()].map((it) => reassembler.insert(topic, it));
    expect(results.pop()).toEqual(payload);
    expect(results.filter(Boolean)).toEqual([]);
  }
});

test("refuses the shared forgeries", () => {
  expect(vectors.refused).not.toEqual([]);
  for (const { why, secret, direction, topic, sealed } of vectors.refused)
    expect(new Key(fromBase64(secret)).open(direction, topic, hex(sealed)), why).toBeUndefined();
});

test("pairing reaches the shared secret, but not from a low-order point", () => {
  expect(vectors.pairing).not.toEqual([]);
  for (const { invitation, device_private, device_public, host_public, secret } of vectors.pairing) {
    const handshake = new Handshake(fromBase64(device_private));
    expect(toBase64(handshake.publicKey)).toBe(device_public);
    expect(toBase64(handshake.finish(fromBase64(invitation), fromBase64(host_public)))).toBe(secret);
    expect(() => handshake.finish(fromBase64(invitation), new Uint8Array(32))).toThrow();
  }
});
