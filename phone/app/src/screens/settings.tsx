// The paired hosts, each with its notifications and the way to unpair.
import { useState } from "preact/hooks";
import type { Host } from "../model/host";
import { forget, hosts } from "../model/hosts";
import { allOutgoing } from "../model/outbox";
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
        <button class="line bad" onClick={() => runAction(() => unpair(host))}>
          Unpair
        </button>
      </div>
    </section>
  );
}

function Notifications({ host: { push } }: { host: Host }) {
  const [busy, setBusy] = useState(false);
  const unavailableReason = pushUnavailableReason();
  const problem = unavailableReason ?? push.error.value;
  const on = push.wanted === true;
  const toggle = () => {
    setBusy(true);
    runAction(() => (on ? push.turnOff() : push.turnOn()).finally(() => setBusy(false)));
  };
  const test = async () => {
    await push.test();
    showToast({ text: "A test notification is on its way." });
  };
  return (
    <>
      <div class="group">
        <label class="line">
          <span>Notifications</span>
          <input
            type="checkbox"
            role="switch"
            checked={on !== busy}
            disabled={busy || (!on && unavailableReason !== undefined)}
            onChange={toggle}
          />
        </label>
        <button class="line" disabled={!on} onClick={() => runAction(test)}>
          Send a test notification
        </button>
      </div>
      <p class="hint">
        {problem ? toSentence(problem) : "Replies and cards notify you while the app is not in view."}
      </p>
    </>
  );
}

async function unpair(host: Host): Promise<void> {
  const unsent = allOutgoing.value.filter((it) => it.host === host.id).length;
  const loss = unsent === 0 ? "" : ` ${unsent} unsent ${unsent === 1 ? "message" : "messages"} will be lost.`;
  const detail = `This device loses its access and its copy of the threads. They stay on the host.${loss}`;
  if (!(await confirm({ title: `Unpair from ${host.name}?`, detail, verb: "Unpair" }))) return;
  try {
    await host.revoke();
  } catch (error) {
    const command = `mship device revoke ${host.device}`;
    const rest = `${toSentence(error)} The credential stays valid until you run “${command}” on the host.`;
    if (!(await confirm({ title: "Forget the host anyway?", detail: rest, verb: "Forget" }))) return;
  }
  replace(HOME);
  await forget(host);
}
