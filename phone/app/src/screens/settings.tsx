// The paired hosts, each with its notifications and the way to unpair.
import { useState } from "preact/hooks";
import type { Host } from "../model/host";
import { hosts } from "../model/hosts";
import { allOutgoing } from "../model/outbox";
import { erase, withdrawAll } from "../model/pairing";
import { pushUnavailableReason } from "../model/push";
import { Bar } from "../parts/frame";
import { runAction, confirm, toSentence, showToast } from "../parts/overlays";
import { replace } from "../parts/router";
import { HOME, PAIR } from "../paths";

const STATUS = {
  online: "Connected",
  connecting: "Connecting…",
  offline: "Cannot be reached",
  unpaired: "No longer paired",
};

export function Settings() {
  return (
    <section class="screen" aria-label="Settings">
      <Bar>
        <h1>Settings</h1>
      </Bar>
      <div class="scroller form">
        {hosts.value.map((host) => (
          <HostSettings key={host.id} host={host} />
        ))}
        <section>
          <h2 class="heading">More hosts</h2>
          <div class="group">
            <a class="line" href={PAIR}>
              Pair another host
            </a>
          </div>
        </section>
      </div>
    </section>
  );
}

function HostSettings({ host }: { host: Host }) {
  const [isUnpairing, setUnpairing] = useState(false);
  const facts = {
    Status: host.isReportedOffline ? "Offline" : STATUS[host.status.value],
    [host.isBrokered ? "Broker" : "Address"]: new URL(host.pairing.value.credential.url).host,
    "This device": host.device,
  };
  return (
    <section aria-label={host.name}>
      <h2 class="heading">{host.name}</h2>
      <dl class="group">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name} class="line">
            <dt>{name}</dt>
            <dd class="one-line">{value}</dd>
          </div>
        ))}
      </dl>
      <Notifications host={host} />
      <div class="group">
        <button
          class="line bad"
          disabled={isUnpairing}
          onClick={() => runAction(() => unpair(host, setUnpairing))}
        >
          {isUnpairing ? "Unpairing…" : "Unpair"}
        </button>
      </div>
    </section>
  );
}

function Notifications({ host: { push, status } }: { host: Host }) {
  const [isTesting, setTesting] = useState(false);
  const { isOn, wanted, problem } = push;
  const isTurningOn = push.isTurningOn.value;
  const isPossible = !pushUnavailableReason() && status.value !== "unpaired";
  const toggle = (event: Event) => {
    // The switch moves only when notifications really are on or off.
    event.preventDefault();
    runAction(() => (isOn ? push.turnOff() : push.turnOn()));
  };
  const test = async () => {
    setTesting(true);
    showToast({ text: await push.test().finally(() => setTesting(false)) });
  };
  return (
    <>
      <div class="group">
        <label class="line">
          <span>{isTurningOn ? "Turning on…" : "Notifications"}</span>
          <input
            type="checkbox"
            role="switch"
            checked={isOn}
            disabled={isTurningOn || !isPossible}
            onClick={toggle}
          />
        </label>
        <button class="line" disabled={!wanted || !isPossible || isTesting} onClick={() => runAction(test)}>
          {isTesting ? "Sending…" : "Send a test notification"}
        </button>
        {wanted && !isOn && (
          <button class="line" onClick={() => runAction(() => push.turnOff())}>
            Leave notifications off
          </button>
        )}
      </div>
      <p class={wanted && problem ? "hint bad" : "hint"}>
        {problem ? toSentence(problem.text) : "Replies and cards notify you while the app is not in view."}
      </p>
    </>
  );
}

async function unpair(host: Host, setBusy: (isBusy: boolean) => void): Promise<void> {
  const unsent = allOutgoing.value.filter((it) => it.host === host.id).length;
  const loss =
    unsent === 0
      ? ""
      : ` ${unsent} unsent ${unsent === 1 ? "message is" : "messages are"} taken back and lost.`;
  const detail = `This device loses its access, its drafts and its copy of the threads. The threads stay on the host.${loss}`;
  if (!(await confirm({ title: `Unpair from ${host.name}?`, detail, verb: "Unpair" }))) return;
  setBusy(true);
  try {
    const isWithdrawn = await withdrawAll(host);
    const failure = await host.revoke().catch(toSentence);
    if (failure) {
      const risk = isWithdrawn
        ? ""
        : " Until then, a message that has already left this device may still arrive.";
      const rest = `${failure} The credential stays valid until you run “mship device revoke ${host.device}” on the host.${risk}`;
      if (!(await confirm({ title: "Forget the host anyway?", detail: rest, verb: "Forget" }))) return;
    }
    replace(HOME);
    await erase(host);
  } finally {
    setBusy(false);
  }
}
