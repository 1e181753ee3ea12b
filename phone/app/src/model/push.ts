// Notifications from one host. A subscription is tied to one key, so each host has a worker of its own.
import { signal } from "@preact/signals";
import { Unreachable } from "../link/link";
import { subscribe } from "../link/subscribe";
import { WHOLE_HOST } from "../protocol";
import { updatePairing } from "../storage/pairings";
import type { Host } from "./host";

/** Only Safari on iOS has `standalone`, and it is false in a browser tab. */
export const inIosBrowser =
  "standalone" in navigator && navigator.standalone === false && navigator.maxTouchPoints > 0;

/** Why this browser cannot show notifications, if it cannot. */
export function pushObstacle(): string | undefined {
  if (!isSecureContext)
    return "Notifications and opening offline need HTTPS, and this page came over plain HTTP. Run mship pair to see how to get an HTTPS address.";
  if (inIosBrowser)
    return "On iOS, notifications need the app on the Home Screen: tap Share, then Add to Home Screen, and pair there.";
  if (!("serviceWorker" in navigator && "PushManager" in window)) return "This browser has no Web Push.";
  if (Notification.permission === "denied")
    return "Notifications are blocked for this site. Allow them in the browser's settings.";
  return undefined;
}

export class HostPush {
  /** Why notifications that were turned on have stopped working. */
  readonly trouble = signal<string>();

  constructor(private readonly host: Host) {}

  /** Undefined until the operator has chosen. */
  get wanted(): boolean | undefined {
    return this.host.pairing.value.push;
  }

  /** Must be called straight from a tap, or Safari will not ask. */
  async turnOn(): Promise<void> {
    if ((await Notification.requestPermission()) !== "granted")
      throw new Error("notifications were not allowed");
    await this.#subscribe();
    await updatePairing(this.host.id, { push: true });
  }

  /** Works offline too: the host drops a subscription once the push service says that it is gone. */
  async turnOff(): Promise<void> {
    await updatePairing(this.host.id, { push: false });
    await this.unregister();
    this.trouble.value = undefined;
    this.host.link.request(WHOLE_HOST, "push_unsubscribe", {}).catch(() => undefined);
  }

  async test(): Promise<void> {
    await this.host.link.request(WHOLE_HOST, "push_test", {});
  }

  /** Browsers end subscriptions without a word, so each connection confirms this one. */
  async renew(): Promise<void> {
    if (!this.wanted) return;
    try {
      const obstacle = pushObstacle();
      if (obstacle) this.trouble.value = obstacle;
      else await this.#subscribe();
    } catch (error) {
      if (!(error instanceof Unreachable)) this.trouble.value = (error as Error).message;
    }
  }

  /** Ends the worker, and with it the subscription. */
  async unregister(): Promise<void> {
    await (await this.#registration())?.unregister();
  }

  /** Takes down the notifications that lead to `path`. */
  async clear(path: string): Promise<void> {
    if (!this.wanted) return;
    for (const notification of (await (await this.#registration())?.getNotifications()) ?? []) {
      if (notification.tag.startsWith(`${path}/`)) notification.close();
    }
  }

  get #scope(): string {
    return new URL(`push/${this.host.id}/`, location.href).href;
  }

  async #registration(): Promise<ServiceWorkerRegistration | undefined> {
    if (!("serviceWorker" in navigator)) return undefined;
    return (await navigator.serviceWorker.getRegistrations()).find(({ scope }) => scope === this.#scope);
  }

  async #subscribe(): Promise<void> {
    const registration = await navigator.serviceWorker.register("push.js", {
      scope: this.#scope,
      type: "module",
    });
    const starting = registration.installing ?? registration.waiting;
    while (!registration.active && starting && starting.state !== "redundant") {
      await new Promise((resolve) => starting.addEventListener("statechange", resolve, { once: true }));
    }
    await subscribe(this.host.link, registration.pushManager);
    this.trouble.value = undefined;
    // No page is in this worker's scope, so no navigation ever checks for a newer one.
    registration.update().catch(() => undefined);
  }
}
