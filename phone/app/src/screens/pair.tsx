// Pairs this device. A link fills the code in but does not redeem it: on iOS it is needed in the installed app.
import { useState } from "preact/hooks";
import { readInvitation } from "../link/invitation";
import { hosts, pair } from "../model/hosts";
import { inIosBrowser, pushUnavailableReason } from "../model/push";
import { toSentence } from "../parts/overlays";
import { back, replace } from "../parts/router";
import { HOME, PAIR } from "../paths";

const deviceName = /iPhone|iPad|Android/.exec(navigator.userAgent)?.[0] ?? "Browser";

export function Pair({ code: linked }: { code: string }) {
  const [code, setCode] = useState(linked);
  const [name, setName] = useState(deviceName);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  const invitation = readInvitation(code);
  const replaced = hosts.value.find(({ id }) => id === invitation?.host_id);
  const submit = (event: Event) => {
    event.preventDefault();
    setBusy(true);
    pair(code, name.trim() || deviceName).then(
      () => replace(HOME),
      (cause: unknown) => {
        setError(toSentence(cause));
        setBusy(false);
      },
    );
  };
  return (
    <main class="pair">
      <form onSubmit={submit}>
        <img src="icon.svg" alt="" width={72} height={72} />
        <h1>Pair this device</h1>
        <p>
          Run <code>mship pair</code> on your computer, then scan, type or paste what it shows.
        </p>
        {!isSecureContext && <p class="banner">{pushUnavailableReason()}</p>}
        {isSecureContext && inIosBrowser && (
          <p class="banner">
            For notifications, install the app first: tap Share, then Add to Home Screen. Open it from there
            and enter this code, or paste the link.
          </p>
        )}
        <label>
          <span class="heading">Pairing code</span>
          <input
            class={invitation ? "field" : "field pairing-code"}
            required
            autocomplete="one-time-code"
            autocapitalize="characters"
            spellcheck={false}
            placeholder="XXXX-XXXX-XXXX"
            value={code}
            onInput={(event) => setCode(event.currentTarget.value.split(PAIR).at(-1)?.trimStart() ?? "")}
          />
        </label>
        {invitation && (
          <p class={replaced ? "banner" : "hint"}>
            Through the broker at {new URL(invitation.broker).host}.
            {replaced &&
              ` This replaces the pairing with ${replaced.name}, so use only a link that you made there.`}
          </p>
        )}
        <label>
          <span class="heading">Device name</span>
          <input
            class="field"
            maxLength={40}
            value={name}
            onInput={(event) => setName(event.currentTarget.value)}
          />
        </label>
        {error && (
          <p class="banner bad" role="alert">
            {error}
          </p>
        )}
        <button class="button primary" disabled={busy}>
          Pair
        </button>
        {hosts.value.length > 0 && (
          <button type="button" class="button" onClick={back}>
            Cancel
          </button>
        )}
      </form>
    </main>
  );
}
