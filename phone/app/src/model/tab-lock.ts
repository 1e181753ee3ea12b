// Keeps tabs from doing the same work at once.

/**
 * Runs `work` whenever this tab holds the lock `name`, until `signal` is aborted. With `steal`, it first takes the lock
 * from any other tab, whose `work` is then aborted. Over plain HTTP there are no locks, and every tab does the work.
 */
export async function whileHolding(
  name: string,
  { signal, steal }: { signal: AbortSignal; steal: boolean },
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  if (!("locks" in navigator)) return work(signal);
  const held = new AbortController();
  try {
    await navigator.locks.request(name, steal ? { steal } : { signal }, () =>
      work(AbortSignal.any([signal, held.signal])),
    );
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "AbortError")) throw error;
    held.abort();
    if (!signal.aborted) await whileHolding(name, { signal, steal: false }, work);
  }
}
