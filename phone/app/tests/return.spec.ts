// How many round trips the app needs when it comes back into view.
import type { Page, WebSocketRoute } from "@playwright/test";
import { generate, type IPublishPacket, type Packet } from "mqtt-packet";
import { decode } from "../src/link/payload";
import { Key } from "../src/link/seal";
import type { Request } from "../src/protocol";
import { expect, Phone, test } from "./harness";
import { brokerTest } from "./harness/broker";
import type { Host } from "./harness/host";
import { prepareReturn, whenShown } from "./harness/return";
import { onPacket } from "./harness/strict-broker";

/** Passes on each flight of one connection only when it is told to. CONNECT and CONNACK are the first round trip. */
class Gate {
  /** What the app has published and the server has not been given. */
  readonly held: IPublishPacket[] = [];
  readonly #server: WebSocketRoute;
  /** What the server has sent since CONNACK, until the first `release`. */
  #unread?: Packet[] = [];

  constructor(private readonly app: WebSocketRoute) {
    this.#server = app.connectToServer();
    onPacket(app, (packet) => {
      if (packet.cmd === "publish") this.held.push(packet);
      else this.#server.send(generate(packet));
      return true;
    });
    onPacket(this.#server, (packet) => {
      if (this.#unread && packet.cmd !== "connack") this.#unread.push(packet);
      else app.send(generate(packet));
      return true;
    });
  }

  /** Makes one round trip: the held publishes go to the server, and all that it sends goes to the app. */
  release(): void {
    for (const packet of this.held.splice(0)) this.#server.send(generate(packet));
    for (const packet of this.#unread ?? []) this.app.send(generate(packet));
    this.#unread = undefined;
  }
}

async function expectThreeRoundTrips(host: Host, page: Page): Promise<void> {
  let relay = (app: WebSocketRoute): unknown => app.connectToServer();
  await page.routeWebSocket(/mqtt$/, (app) => void relay(app));
  const phone = new Phone(page);
  const makeNews = await prepareReturn(host, phone);
  const [pairing] = await phone.storedIn<{ credential: { sealed?: { secret: string } } }>("hosts");
  const secret = pairing?.credential.sealed?.secret;
  const key = secret && new Key(Buffer.from(secret, "base64url"));

  // The app gets a connection that leads nowhere, and no timeout makes it try again or stop waiting.
  await page.evaluate(() => {
    const original = setTimeout;
    Object.assign(window, {
      setTimeout: (callback: () => void, ms = 0) => (ms < 1_000 ? original(callback, ms) : 0),
    });
  });
  await new Promise((resolve) => {
    relay = resolve;
    void phone.setInView(true);
  });
  const news = await makeNews();
  const gate = await new Promise<Gate>((resolve) => {
    relay = (app) => resolve(new Gate(app));
    void phone.setInView(true);
  });

  const heldRequests = () =>
    gate.held.map(({ topic, payload }) => {
      const plain = key ? key.open("to_host", topic, Buffer.from(payload))?.plain : Buffer.from(payload);
      const { op } = decode(plain ?? new Uint8Array()).payload as Request;
      return op === "hello" ? op : `${op} ${topic.split("/")[1]}`;
    });
  for (const flight of [
    ["hello", "sync api", "sync web"],
    ["agents api", "messages api", "messages web"],
  ]) {
    await expect.poll(heldRequests).toEqual(expect.arrayContaining(flight));
    gate.release();
  }
  await whenShown(phone, news);
}

test("back in view, the app is up to date after three round trips", ({ host, page }) =>
  expectThreeRoundTrips(host, page));

brokerTest("the same holds through a broker", ({ host, page }) => expectThreeRoundTrips(host, page));
