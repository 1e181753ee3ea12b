// Says what is wrong with a host, so that a broken link never looks like a quiet day.
import type { Host } from "../model/host";
import { PAIR, SETTINGS } from "../paths";
import { explain } from "./overlays";

export function HostBanner({ host }: { host: Host }) {
  switch (host.status.value) {
    case "refused":
      return (
        <p class="banner bad" role="alert">
          <span>This device is no longer paired with {host.name}.</span>
          <a href={PAIR}>Pair again</a>
        </p>
      );
    case "offline":
      return (
        <p class="banner" role="alert">
          <span>{obstacle(host)} What you write is kept and sent later.</span>
          <button onClick={() => host.link.open()}>Retry</button>
        </p>
      );
    case "connecting":
      return <p class="banner late">Connecting to {host.name}…</p>;
    case "online":
      return <Trouble host={host} />;
  }
}

function obstacle({ link, isBrokered, name }: Host): string {
  if (link.isBarred) return `The broker of ${name} refuses this device's login.`;
  return isBrokered ? `Cannot reach the broker of ${name}.` : `Cannot reach ${name}.`;
}

function Trouble({ host }: { host: Host }) {
  if (host.isAway) return <p class="banner">{host.name} is offline. What you write waits at the broker.</p>;
  if (host.trouble.value) {
    return (
      <p class="banner" role="alert">
        Cannot catch up with {host.name}. {explain(host.trouble.value)}
      </p>
    );
  }
  if (!host.push.trouble.value) return null;
  return (
    <p class="banner" role="alert">
      <span>Notifications from {host.name} have stopped.</span>
      <a href={SETTINGS}>Settings</a>
    </p>
  );
}
