// Stands in for the browser's push service: takes the host's real pushes, and hands them to the real worker.
import { createDecipheriv, createECDH, hkdfSync, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, type Page, type Worker } from "@playwright/test";
import type { Host } from "./host";
import { listen } from "./network";

/** The push worker's global scope, as far as the tests reach into it. */
interface Scope {
  PushEvent: new (type: string, init: object) => Event;
  registration: ServiceWorkerRegistration;
  NotificationEvent: new (type: string, init: object) => Event;
}

interface Shown {
  title: string;
  body: string;
  buttons: string[];
}

export class PushService {
  /** The decrypted payloads that the host has sent. */
  readonly received: string[] = [];
  /** What the service answers. */
  status = 201;
  /** The endpoint of each. */
  readonly endpoints: string[] = [];
  readonly #keys = createECDH("prime256v1");
  readonly #auth = randomBytes(16);
  readonly #server = createServer((request, response) => {
    void buffer(request).then((body) => {
      this.received.push(this.#decrypt(body));
      this.endpoints.push(request.url ?? "");
      response.writeHead(this.status).end();
    });
  });
  #delivered = 0;

  constructor(private readonly page: Page) {}

  /** Has pages subscribe here, and lets the hosts push here. Call it before the app is opened. Returns its origin. */
  async start(...hosts: Host[]): Promise<string> {
    const origin = `http://127.0.0.1:${await listen(this.#server)}`;
    for (const host of hosts) {
      host.flags = ["--push-allow", origin];
      await host.kill();
      await host.serve();
    }

    const subscription = {
      endpoint: `${origin}/push`,
      keys: { p256dh: this.#keys.generateKeys("base64url"), auth: this.#auth.toString("base64url") },
    };
    await this.page.context().grantPermissions(["notifications"]);
    await this.page.context().addInitScript((json) => {
      // As in a browser, the endpoint stays the same until the page unsubscribes.
      const subscription = {
        options: {},
        toJSON: () => ({
          ...json,
          endpoint: `${json.endpoint}/${localStorage.getItem("subscription") ?? 0}`,
        }),
        unsubscribe() {
          localStorage.setItem("subscription", crypto.randomUUID());
          return Promise.resolve(true);
        },
      } as unknown as PushSubscription;
      PushManager.prototype.getSubscription = () => Promise.resolve(subscription);
      PushManager.prototype.subscribe = async (options) => {
        // Throws, as a browser would, unless this is a P-256 public key.
        await crypto.subtle.importKey(
          "raw",
          options?.applicationServerKey as BufferSource,
          { name: "ECDSA", namedCurve: "P-256" },
          false,
          [],
        );
        return subscription;
      };
    }, subscription);
    return origin;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  /** Waits for the host's next push, and delivers it. */
  async deliverNext(): Promise<void> {
    await expect.poll(() => this.received.length).toBeGreaterThan(this.#delivered);
    await this.deliver(this.received[this.#delivered++] ?? "");
  }

  deliver(data: string): Promise<void> {
    return this.#worker.evaluate(async (data) => {
      const { PushEvent } = globalThis as unknown as Scope;
      await new Promise((waitUntil) =>
        dispatchEvent(Object.assign(new PushEvent("push", { data }), { waitUntil })),
      );
    }, data);
  }

  /** Taps the first notification, or its button with this index, and waits for the worker to finish. */
  tap(button?: number): Promise<void> {
    return this.#worker.evaluate(
      async (action) => {
        const { registration, NotificationEvent } = globalThis as unknown as Scope;
        const [notification] = await registration.getNotifications();
        const event = new NotificationEvent("notificationclick", { notification, action });
        await new Promise((waitUntil) => dispatchEvent(Object.assign(event, { waitUntil }))).catch(
          (error: unknown) => {
            // Only a real tap may focus a window.
            if ((error as Error).name !== "InvalidAccessError") throw error;
          },
        );
      },
      String(button ?? ""),
    );
  }

  /** Removes the first notification. On iOS a tap does that with no event. A swipe elsewhere sends `notificationclose`. */
  remove(how: "silently" | "by a swipe"): Promise<void> {
    return this.#worker.evaluate(async (how) => {
      const { registration, NotificationEvent } = globalThis as unknown as Scope;
      const [notification] = await registration.getNotifications();
      notification?.close();
      if (how === "silently") return;
      const event = new NotificationEvent("notificationclose", { notification });
      await new Promise((waitUntil) => dispatchEvent(Object.assign(event, { waitUntil })));
    }, how);
  }

  /** Returns a function that reads the number that the worker has since put on the app's icon. */
  async watchBadge(): Promise<() => Promise<number>> {
    const badge = await this.#worker.evaluateHandle(() => {
      const badge = { count: 0 };
      Object.assign(navigator, { setAppBadge: (count: number) => Promise.resolve((badge.count = count)) });
      return badge;
    });
    return () => badge.evaluate(({ count }) => count);
  }

  shown(): Promise<Shown[]> {
    return this.#worker.evaluate(async () => {
      const notifications = await (globalThis as unknown as Scope).registration.getNotifications();
      return (notifications as (Notification & { actions: { title: string }[] })[]).map(
        ({ title, body, actions }) => ({
          title,
          body,
          buttons: actions.map((it) => it.title),
        }),
      );
    });
  }

  get #worker(): Worker {
    const worker = this.page
      .context()
      .serviceWorkers()
      .findLast((it) => it.url().endsWith("/push.js"));
    if (!worker) throw new Error("no push worker is running");
    return worker;
  }

  /** RFC 8291, for a body of one record. */
  #decrypt(body: Buffer): string {
    const [salt, sender, sealed] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
    const info = Buffer.concat([Buffer.from("WebPush: info\0"), this.#keys.getPublicKey(), sender]);
    const secret = Buffer.from(hkdfSync("sha256", this.#keys.computeSecret(sender), this.#auth, info, 32));
    const derive = (name: string, length: number) =>
      Buffer.from(hkdfSync("sha256", secret, salt, `Content-Encoding: ${name}\0`, length));
    const decipher = createDecipheriv("aes-128-gcm", derive("aes128gcm", 16), derive("nonce", 12)).setAuthTag(
      sealed.subarray(-16),
    );
    const padded = Buffer.concat([decipher.update(sealed.subarray(0, -16)), decipher.final()]);
    return padded.subarray(0, padded.lastIndexOf(2)).toString();
  }
}
