// Notifications from one host. A subscription is tied to one key, so each host has a worker of its own.
import { type ReadonlySignal, signal } from "@preact/signals";
import { UnreachableError } from "../link/errors";
import type { Link } from "../link/link";
import { subscribe } from "../link/subscribe";
import { WHOLE_HOST } from "../protocol";
import type { Pairing } from "../storage/database";
import { updatePairing } from "../storage/pairings";

/** Only Safari on iOS has `standalone`, and it is false in a browser tab. */
export const inIosBrowser =
  "standalone" in navigator && navigator.standalone === false && navigator.maxTouchPoints > 0;

/** Why this browser cannot show notifications, if it cannot. */
export function pushUnavailableReason(): string | undefined {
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
  readonly error = signal<string>();

  constructor(
    private readonly pairing: ReadonlySignal<Pairing>,
    private readonly link: Link,
  ) {}

  /** Undefined until the operator has chosen. */
  get wanted(): boolean | undefined {
    return this.pairing.value.push;
  }

  /** Must be called straight from a tap, or Safari will not ask. */
  async turnOn(): Promise<void> {
    if ((await Notification.requestPermission()) !== "granted")
      throw new Error("notifications were not allowed");
    await this.#subscribe();
    await updatePairing(this.pairing.value.id, { push: true });
  }

  /** Works offline too: the host drops a subscription once the push service says that it is gone. */
  async turnOff(): Promise<void> {
    await updatePairing(this.pairing.value.id, { push: false });
    await this.unregister();
    this.error.value = undefined;
    this.link.request(WHOLE_HOST, "push_unsubscribe", {}).catch(() => undefined);
  }

  async test(): Promise<void> {
    await this.link.request(WHOLE_HOST, "push_test", {});
  }

  /** Browsers end subscriptions without notice, so this runs on each connection. */
  async renew(): Promise<void> {
    if (!this.wanted) return;
    try {
      const unavailableReason = pushUnavailableReason();
      if (unavailableReason) this.error.value = unavailableReason;
      else await this.#subscribe();
    } catch (error) {
      if (!(error instanceof UnreachableError)) this.error.value = (error as Error).message;
    }
  }

  /** Unregisters the worker, which ends the subscription. */
  async unregister(): Promise<void> {
    await (await this.#registration())?.unregister();
  }

  /** Closes the notifications that lead to `path`. */
  async clear(path: string): Promise<void> {
    if (!this.wanted) return;
    for (const notification of (await (await this.#registration())?.getNotifications()) ?? []) {
      if (notification.tag.startsWith(`${path}/`)) notification.close();
    }
  }

  get #scope(): string {
    return new URL(`push/${this.pairing.value.id}/`, location.href).href;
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
    await subscribe(this.link, registration.pushManager);
    this.error.value = undefined;
    // No page is in this worker's scope, so no navigation ever checks for a newer one.
    registration.update().catch(() => undefined);
  }
}
