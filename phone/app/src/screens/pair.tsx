// Pairs this device. A link fills the code in but does not redeem it: on iOS it is needed in the installed app.
import { useState } from "preact/hooks";
import { HostError } from "../link/errors";
import { readInvitation } from "../link/invitation";
import { hosts } from "../model/hosts";
import { pair, replacedBy } from "../model/pairing";
import { inIosBrowser, pushUnavailableReason } from "../model/push";
import { toSentence } from "../parts/overlays";
import { back, replace } from "../parts/router";
import { HOME, PAIR } from "../paths";

const deviceName = /iPhone|iPad|Android/.exec(navigator.userAgent)?.[0] ?? "Browser";

export function Pair({ code: linked }: { code: string }) {
  const [code, setCode] = useState(linked);
  /** What came before the code in a pasted link. */
  const [address, setAddress] = useState<string>();
  const [name, setName] = useState(deviceName);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  const invitation = readInvitation(code);
  const replaced = invitation && replacedBy(invitation);
  const submit = (event: Event) => {
    event.preventDefault();
    setBusy(true);
    setError(undefined);
    pair(code, name.trim() || deviceName).then(
      () => replace(HOME),
      (cause: unknown) => {
        setError(explain(cause, address));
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
            onInput={(event) => {
              const [typed = "", before] = event.currentTarget.value.trimStart().split(PAIR).reverse();
              setCode(typed);
              setAddress(before);
            }}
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
          {busy ? "Pairing…" : "Pair"}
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

/** A code goes to the host that served this page, which does not know those of other hosts. */
function explain(error: unknown, address?: string): string {
  if (!(error instanceof HostError && error.code === "bad_pairing_code")) return toSentence(error);
  const remedy = "To have several hosts in one app, connect them to an external broker.";
  if (address && !address.startsWith(`${location.origin}/`))
    return `This link is for ${address}, and pairs only in the app at that address. Open it in the browser. ${remedy}`;
  if (address || hosts.value.length === 0) return toSentence(error);
  return `${toSentence(error)} A short code works here only if it is from the host at ${location.host}. ${remedy}`;
}
