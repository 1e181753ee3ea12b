// Code that the first screen does not need. It is loaded once that screen is drawn, not at its first use:
// by then the network may be gone, or an update may have replaced this version's files.
import { effect, type ReadonlySignal, signal } from "@preact/signals";
import type { ComponentType } from "preact";

const isFirstScreenDrawn = signal(false);

export function loadLazyModules(): void {
  isFirstScreenDrawn.value = true;
}

/** Holds undefined until `load` has finished, and null if it failed. */
export function lazyModule<T>(load: () => Promise<T>): ReadonlySignal<T | null | undefined> {
  const module = signal<T | null>();
  effect(() => {
    if (!isFirstScreenDrawn.value) return;
    load().then(
      (loaded) => (module.value = loaded),
      () => (module.value = null),
    );
  });
  return module;
}

/** For example, `lazy(async () => (await import("./search")).Search)`. */
export function lazy<Props extends object>(load: () => Promise<ComponentType<Props>>): ComponentType<Props> {
  const module = lazyModule(load);
  return function Lazy(props: Props) {
    const Loaded = module.value;
    if (Loaded === undefined) return null;
    if (Loaded) return <Loaded {...props} />;
    // A browser remembers a failed import until the page is reloaded.
    return (
      <p class="gap">
        <button onClick={() => location.reload()}>This part of the app did not load. Reload</button>
      </p>
    );
  };
}
