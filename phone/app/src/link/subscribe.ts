// Gives a host a Web Push subscription made with its own key.
import { WHOLE_HOST } from "../protocol";
import { fromBase64 } from "./base64";
import type { Link } from "./link";

/** Safe to repeat: a subscription is only replaced if it is gone or the host's key changed. */
export async function subscribe(link: Link, manager: PushManager): Promise<void> {
  const { key } = await link.request(WHOLE_HOST, "push_key", {});
  const keyBytes = fromBase64(key);

  const old = await manager.getSubscription();
  const oldKey = old?.options.applicationServerKey;
  if (oldKey && new Uint8Array(oldKey).join() !== keyBytes.join()) await old.unsubscribe();

  const subscription = await manager.subscribe({ userVisibleOnly: true, applicationServerKey: keyBytes });
  const { endpoint, keys } = subscription.toJSON();
  const { p256dh, auth } = keys ?? {};
  if (!endpoint || !p256dh || !auth) throw new Error("the browser made an incomplete push subscription");
  await link.request(WHOLE_HOST, "push_subscribe", { endpoint, keys: { p256dh, auth } });
}
