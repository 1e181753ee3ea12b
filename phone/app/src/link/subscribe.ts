// Gives a host a Web Push subscription made with its own key.
import { type Attempt, WHOLE_HOST } from "../protocol";
import { fromBase64 } from "./base64";
import { withDeadline } from "./deadline";
import type { Link } from "./link";

const SERVICE_DEADLINE_MS = 20_000;

/**
 * Returns the host's latest attempt to push to the subscription. Safe to repeat: a subscription is only replaced if
 * it has ended or the host's key changed.
 */
export async function subscribe(link: Link, manager: PushManager): Promise<Attempt | null> {
  const { key } = await withDeadline(link.request(WHOLE_HOST, "push_key", {}));
  const keyBytes = fromBase64(key);

  const old = await manager.getSubscription();
  const oldKey = old?.options.applicationServerKey;
  if (oldKey && new Uint8Array(oldKey).join() !== keyBytes.join()) await old.unsubscribe();

  const first = await register(link, manager, keyBytes);
  if (first.attempt?.outcome !== "gone") return first.attempt;
  // A browser can go on returning a subscription that its push service has ended.
  await (await manager.getSubscription())?.unsubscribe();
  const second = await register(link, manager, keyBytes);
  return second.endpoint === first.endpoint ? first.attempt : second.attempt;
}

async function register(link: Link, manager: PushManager, applicationServerKey: BufferSource) {
  const subscription = await withDeadline(
    manager.subscribe({ userVisibleOnly: true, applicationServerKey }),
    SERVICE_DEADLINE_MS,
    "the browser cannot reach its push service",
  );
  const { endpoint, keys } = subscription.toJSON();
  const { p256dh, auth } = keys ?? {};
  if (!endpoint || !p256dh || !auth) throw new Error("the browser made an incomplete push subscription");
  const request = link.request(WHOLE_HOST, "push_subscribe", { endpoint, keys: { p256dh, auth } });
  return { endpoint, attempt: await withDeadline(request) };
}
