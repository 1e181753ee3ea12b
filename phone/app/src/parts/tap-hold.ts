// Cards move when one appears, disappears or changes. A tap that was meant for one must not answer another.
import { signal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";

const HOLD_MS = 500;
let release: ReturnType<typeof setTimeout> | undefined;

export const tapsHeld = signal(false);

function hold(): void {
  tapsHeld.value = true;
  clearTimeout(release);
  release = setTimeout(() => (tapsHeld.value = false), HOLD_MS);
}

/** Ignores taps on all cards for a moment when the caller mounts or unmounts, and when `shape` changes. */
export function useTapHold(shape: unknown): void {
  useLayoutEffect(() => {
    hold();
    return hold;
  }, [shape]);
}
