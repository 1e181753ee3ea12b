// Whether the app is in view.
import { signal } from "@preact/signals";

export const inView = signal(!document.hidden);

document.addEventListener("visibilitychange", () => (inView.value = !document.hidden));

/** Resolves once the next frame is drawn, or at once if none is coming. */
export function afterNextFrame(): Promise<void> {
  return new Promise((resolve) => {
    if (document.hidden) resolve();
    else requestAnimationFrame(() => setTimeout(resolve));
  });
}
