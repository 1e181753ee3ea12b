// The network between phone and host: a TCP proxy that can stall or be slow, and keeps its port while `serve` restarts.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";

export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** For a program that cannot say which port it was given. */
export async function freePort(): Promise<number> {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), "close");
  return port;
}

type Direction = "up" | "down";

export class Network {
  /** The port of `serve`, while it runs. */
  target?: number;
  /** Replaces text in what the host sends. Both must have the same length, so that packets stay valid. */
  rewrite?: [from: string, to: string];
  /** Of each direction. `delayMs` is half the round trip. */
  speed?: { bytesPerSecond: number; delayMs: number };
  /** The bytes that were not dropped. */
  readonly carried = { up: 0, down: 0 };
  /** The most bytes that have waited at once because of `speed`. */
  readonly longestQueue = { up: 0, down: 0 };
  /** The network stalls, once, when it has carried this many bytes in both directions together. */
  stallsAt = Infinity;
  /** What new connections drop. */
  #dropped: Direction[] = [];
  readonly #connections = new Map<Socket, Direction[]>();
  readonly #server = createServer({ noDelay: true }, (phone) => this.#relay(phone));

  open(): Promise<number> {
    return listen(this.#server);
  }

  /** Open and new connections stay open, and silently lose what goes in these directions. */
  stall(directions: Direction[] = ["up", "down"]): void {
    this.#dropped = directions;
    for (const phone of this.#connections.keys()) this.#connections.set(phone, directions);
  }

  /** New connections work again. Stalled ones stay dead, as after a change of network. */
  recover(): void {
    this.#dropped = [];
  }

  /** Closes every connection, so that the phone knows. */
  cut(): void {
    for (const phone of this.#connections.keys()) phone.destroy();
  }

  close(): void {
    this.#server.close();
    this.cut();
  }

  #rewritten(bytes: Buffer): Buffer {
    return this.rewrite ? Buffer.from(bytes.toString("latin1").replaceAll(...this.rewrite), "latin1") : bytes;
  }

  /** Returns a function that passes bytes to `to`, or with none ends it, as fast as `speed` allows. */
  #pipeTo(to: Socket, direction: Direction): (bytes?: Buffer) => void {
    let [freeAt, queued, last] = [0, 0, Promise.resolve()];
    return (bytes) => {
      const write = () => (bytes ? to.write(bytes) : to.end());
      const length = bytes?.length ?? 0;
      this.carried[direction] += length;
      if (this.carried.up + this.carried.down >= this.stallsAt) {
        this.stallsAt = Infinity;
        this.stall();
      }
      if (!this.speed && queued === 0) {
        write();
        return;
      }
      const { bytesPerSecond = Infinity, delayMs = 0 } = this.speed ?? {};
      freeAt = Math.max(freeAt, performance.now()) + (1000 * length) / bytesPerSecond;
      const arrival = setTimeout(freeAt + delayMs - performance.now());
      queued += length;
      this.longestQueue[direction] = Math.max(this.longestQueue[direction], queued);
      last = Promise.all([last, arrival]).then(() => {
        queued -= length;
        write();
      });
    };
  }

  #relay(phone: Socket): void {
    if (this.target === undefined) {
      phone.destroy();
      return;
    }
    const host = connect({ port: this.target, host: "127.0.0.1", noDelay: true });
    this.#connections.set(phone, this.#dropped);
    phone.on("close", () => this.#connections.delete(phone));
    for (const [from, to, direction] of [
      [phone, host, "up"],
      [host, phone, "down"],
    ] as const) {
      const passes = () => !this.#connections.get(phone)?.includes(direction);
      const send = this.#pipeTo(to, direction);
      from.on(
        "data",
        (bytes: Buffer) => passes() && send(direction === "down" ? this.#rewritten(bytes) : bytes),
      );
      from.on("close", () => passes() && send());
      from.on("error", () => undefined);
    }
  }
}
