// Opens the thread of a notification that was tapped.
import { effect } from "@preact/signals";
import { pathOfTag } from "../attention";
import { hosts } from "../model/hosts";
import { inView } from "../model/visibility";
import { go, path } from "./router";

export function followNotificationTaps(): void {
  if (!("serviceWorker" in navigator)) return;
  // A push worker sends the path of the thread.
  navigator.serviceWorker.onmessage = ({ data }: MessageEvent<string>) => go(data);
  effect(() => {
    if (inView.value) queueMicrotask(() => void openVanished());
  });
}

/** iOS sends no `notificationclick` for an app that is running. The only sign of a tap is that one notification is gone. */
async function openVanished(): Promise<void> {
  const before = path.value;
  const tags = await Promise.all(hosts.value.map(({ push }) => push.takeVanished()));
  const [tapped, another] = new Set(tags.flat().map(pathOfTag));
  if (tapped && !another && path.value === before) go(tapped);
}
