// Whether the app is in view.
import { signal } from "@preact/signals";

export const inView = signal(!document.hidden);

document.addEventListener("visibilitychange", () => (inView.value = !document.hidden));
