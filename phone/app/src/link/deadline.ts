// A limit on how long the operator is kept waiting for the host.
import { UnreachableError } from "./errors";

export const DEADLINE_MS = 8_000;
export const NO_ANSWER = "the host does not answer: check that it is awake and that mship serve is running";

/** Throws `UnreachableError` if `work` takes too long. The work itself goes on. */
export function withDeadline<T>(work: Promise<T>, ms = DEADLINE_MS, message = NO_ANSWER): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new UnreachableError(message)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
