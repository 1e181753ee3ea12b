// The network between phone and host: a TCP proxy that can stall, and keeps its port while `serve` restarts.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";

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
      from.on(
        "data",
        (bytes: Buffer) => passes() && to.write(direction === "down" ? this.#rewritten(bytes) : bytes),
      );
      from.on("close", () => passes() && to.end());
      from.on("error", () => undefined);
    }
  }
}
