// Notifications from one host. A subscription is tied to one key, so each host has a worker of its own.
import { type ReadonlySignal, signal } from "@preact/signals";
import { pathOfTag, tagOf } from "../attention";
import { NO_ANSWER, withDeadline } from "../link/deadline";
import { UnreachableError } from "../link/errors";
import type { Link, LinkStatus } from "../link/link";
import { subscribe } from "../link/subscribe";
import { type Attempt, type MessagePush, type Push, WHOLE_HOST } from "../protocol";
import type { Pairing } from "../storage/database";
import { readPairings, updateNotified, updatePairing } from "../storage/pairings";

/** Only Safari on iOS has `standalone`, and it is false in a browser tab. */
export const inIosBrowser =
  "standalone" in navigator && navigator.standalone === false && navigator.maxTouchPoints > 0;

const readPermission = () => ("Notification" in window ? Notification.permission : undefined);
/** It is changed in the browser's settings, so it is read again on each return to the app. */
const permission = signal(readPermission());
for (const event of ["visibilitychange", "focus"])
  addEventListener(event, () => (permission.value = readPermission()), { capture: true });

/** Why this browser cannot show notifications, if it cannot. */
export function pushUnavailableReason(): string | undefined {
  if (!isSecureContext)
    return "Notifications and opening offline need HTTPS, and this page came over plain HTTP. Run mship pair to see how to get an HTTPS address.";
  if (inIosBrowser)
    return "On iOS, notifications need the app on the Home Screen: tap Share, then Add to Home Screen, and pair there.";
  if (!("serviceWorker" in navigator && "PushManager" in window && permission.value))
    return "This browser has no Web Push.";
  if (permission.value === "denied")
    return "Notifications are blocked for this site. Allow them in the browser's settings.";
  return undefined;
}

/** Why notifications that were turned on do not arrive. */
export interface PushProblem {
  text: string;
  /** The host goes on trying, so they may only be late. */
  isTemporary?: boolean;
}

/** A little longer than the host waits for the push service. */
const TEST_DEADLINE_MS = 12_000;

export class HostPush {
  /** Whether `turnOn` is running. */
  readonly isTurningOn = signal(false);
  readonly #failure = signal<PushProblem>();

  constructor(
    private readonly pairing: ReadonlySignal<Pairing>,
    private readonly status: ReadonlySignal<LinkStatus>,
    private readonly link: Link,
  ) {}

  /** Undefined until the operator has chosen. */
  get wanted(): boolean | undefined {
    return this.pairing.value.push;
  }

  get problem(): PushProblem | undefined {
    if (this.status.value === "unpaired")
      return { text: "This device is no longer paired, so it gets no notifications. Pair it again." };
    const text = pushUnavailableReason();
    return text ? { text } : this.#failure.value;
  }

  /** Whether notifications are wanted, and nothing is known to stop them. */
  get isOn(): boolean {
    return this.wanted === true && (this.problem?.isTemporary ?? !this.problem);
  }

  /** Must be called straight from a tap, or Safari will not ask. */
  async turnOn(): Promise<void> {
    this.isTurningOn.value = true;
    try {
      permission.value = await Notification.requestPermission();
      if (permission.value !== "granted") throw new Error("notifications were not allowed");
      // The push service may accept a new subscription where it refused the old one.
      if (this.#failure.value)
        await (await (await this.#registration())?.pushManager.getSubscription())?.unsubscribe();
      await this.#subscribe();
      await updatePairing(this.pairing.value.id, { push: true });
    } finally {
      this.isTurningOn.value = false;
    }
  }

  /** Works offline too: the host drops a subscription once the push service says that it is gone. */
  async turnOff(): Promise<void> {
    await updatePairing(this.pairing.value.id, { push: false, notified: {} });
    await this.unregister();
    this.#failure.value = undefined;
    this.link.request(WHOLE_HOST, "push_unsubscribe", {}).catch(() => undefined);
  }

  /** Returns what became of the test, as a sentence. */
  async test(): Promise<string> {
    // The host has no subscription to test once the push service has ended it.
    await this.#subscribe();
    const attempt = await withDeadline(
      this.link.request(WHOLE_HOST, "push_test", { wait: true }),
      TEST_DEADLINE_MS,
    );
    if (!attempt)
      return "The push service has not confirmed the test. If none arrives, run mship doctor on the host.";
    this.#failure.value = problemOf(attempt);
    return (
      this.#failure.value?.text ?? "The push service has accepted the test. It should arrive in a moment."
    );
  }

  /** Browsers end subscriptions without notice, so this runs on each connection. */
  async renew(): Promise<void> {
    if (!this.wanted || pushUnavailableReason()) return;
    try {
      if (permission.value === "granted") await this.#subscribe();
      else
        this.#failure.value = { text: "The browser has reset its permission. Turn notifications on again." };
    } catch (error) {
      if (!(error instanceof UnreachableError)) this.#failure.value = { text: (error as Error).message };
    }
  }

  /** Unregisters the worker, which ends the subscription. */
  async unregister(): Promise<void> {
    await this.close(() => true);
    await (await this.#registration())?.unregister();
  }

  /** Closes the notifications that lead to `path`. */
  clear(path: string): Promise<void> {
    return this.close((push) => pathOfTag(tagOf(push)) === path);
  }

  /** Closes the notifications about messages that pass `filter`. */
  async close(filter: (push: MessagePush) => boolean): Promise<void> {
    const closing = (await this.#notifications()).filter(({ data }) => {
      const push = data as Push;
      return push.thread_id !== undefined && filter(push);
    });
    if (closing.length === 0) return;
    await this.#forget(closing.map(({ tag }) => tag));
    for (const notification of closing) notification.close();
  }

  /** Returns the tags of the notifications that have gone with no event in the worker, and forgets all that have gone. */
  async takeVanished(): Promise<string[]> {
    const { notified = {} } = (await readPairings()).find(({ id }) => id === this.pairing.value.id) ?? {};
    const showing = (await this.#notifications()).map(({ tag }) => tag);
    const gone = Object.keys(notified).filter((tag) => !showing.includes(tag));
    if (gone.length > 0) await this.#forget(gone);
    return gone.filter((tag) => notified[tag]);
  }

  #forget(tags: string[]): Promise<void> {
    return updateNotified(this.pairing.value.id, Object.fromEntries(tags.map((tag) => [tag, undefined])));
  }

  async #notifications(): Promise<Notification[]> {
    const registration = this.wanted ? await this.#registration() : undefined;
    return registration?.active ? registration.getNotifications() : [];
  }

  get #scope(): string {
    return new URL(`push/${this.pairing.value.id}/`, location.href).href;
  }

  async #registration(): Promise<ServiceWorkerRegistration | undefined> {
    if (!("serviceWorker" in navigator)) return undefined;
    return (await navigator.serviceWorker.getRegistrations()).find(({ scope }) => scope === this.#scope);
  }

  /** A new worker's script is fetched from the host that served the app. */
  async #register(): Promise<ServiceWorkerRegistration> {
    const registration = await navigator.serviceWorker
      .register("push.js", {
        scope: this.#scope,
        type: "module",
      })
      .catch((error: unknown) => {
        throw error instanceof TypeError ? new UnreachableError(NO_ANSWER) : error;
      });
    const starting = registration.installing ?? registration.waiting;
    while (!registration.active && starting && starting.state !== "redundant") {
      await new Promise((resolve) => starting.addEventListener("statechange", resolve, { once: true }));
    }
    return registration;
  }

  async #subscribe(): Promise<void> {
    const registration = await withDeadline(this.#register());
    this.#failure.value = problemOf(await subscribe(this.link, registration.pushManager));
    // No page is in this worker's scope, so no navigation ever checks for a newer one.
    registration.update().catch(() => undefined);
  }
}

function problemOf(attempt: Attempt | null): PushProblem | undefined {
  switch (attempt?.outcome) {
    case "delayed":
      return {
        text: `The push service did not take the last notification (${attempt.detail}). The host keeps trying with replies and cards. Send a test later.`,
        isTemporary: true,
      };
    case "refused":
      return {
        text: `The push service refused the last notification (${attempt.detail}). Turn notifications on again. If it still refuses, check the host's clock, and run mship doctor there.`,
      };
    case "gone":
      return { text: "The push service has ended this device's subscription. Turn notifications on again." };
    default:
      return undefined;
  }
}
