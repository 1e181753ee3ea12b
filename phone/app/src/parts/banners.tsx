// Says what is wrong with a host, so that a broken link is not mistaken for an absence of messages.
import type { Host } from "../model/host";
import { PAIR, SETTINGS } from "../paths";
import { updatePairing } from "../storage/pairings";
import { runAction, toSentence } from "./overlays";

export function HostBanner({ host }: { host: Host }) {
  const advice = host.updateNeeded();
  if (advice && host.status.value !== "unpaired") {
    return (
      <p class="banner bad" role="alert">
        {advice} What you write is kept and sent after the update.
      </p>
    );
  }
  switch (host.status.value) {
    case "unpaired":
      return (
        <p class="banner bad" role="alert">
          <span>This device is no longer paired with {host.name}.</span>
          <a href={PAIR}>Pair again</a>
        </p>
      );
    case "offline":
      return (
        <p class="banner" role="alert">
          <span>{offlineReason(host)} What you write is kept and sent later.</span>
          <button onClick={() => host.link.open()}>Retry</button>
        </p>
      );
    case "connecting":
      return <p class="banner late">Connecting to {host.name}…</p>;
    case "online":
      return <OnlineBanner host={host} />;
  }
}

function offlineReason({ link, isBrokered, name }: Host): string {
  if (link.isLoginRejected) return `The broker of ${name} refuses this device's login.`;
  return isBrokered ? `Cannot reach the broker of ${name}.` : `Cannot reach ${name}.`;
}

function OnlineBanner({ host }: { host: Host }) {
  if (host.isReportedOffline)
    return <p class="banner">{host.name} is offline. What you write waits at the broker.</p>;
  if (host.syncError.value) {
    return (
      <p class="banner" role="alert">
        Cannot catch up with {host.name}. {toSentence(host.syncError.value)}
      </p>
    );
  }
  const { notice } = host.pairing.value;
  if (notice) {
    return (
      <p class="banner" role="alert">
        <span>{notice}</span>
        <button onClick={() => runAction(() => updatePairing(host.id, { notice: undefined }))}>OK</button>
      </p>
    );
  }
  const { wanted, problem } = host.push;
  if (!wanted || !problem) return null;
  return (
    <p class="banner" role="alert">
      <span>
        Notifications from {host.name} {problem.isTemporary ? "are delayed" : "have stopped"}.
      </span>
      <a href={SETTINGS}>Settings</a>
    </p>
  );
}
