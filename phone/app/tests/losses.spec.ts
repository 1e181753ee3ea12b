// How the link notices what a broker has lost, on a simulated clock.
import { mock } from "node:test";
import { expect, test } from "@playwright/test";
import { SendQueue } from "../src/link/send-queue";
import { Unanswered } from "../src/link/unanswered";

/** Nothing else runs while the timers are replaced, since `scenario` is synchronous. */
function withMockTimers(scenario: () => void): void {
  mock.timers.enable({ apis: ["setTimeout"] });
  try {
    scenario();
  } finally {
    mock.timers.reset();
  }
}

test("a publish is given up when a later one is acknowledged, or none is", () => {
  const acks: (() => void)[] = [];
  const givenUp: string[] = [];
  withMockTimers(() => {
    const queue = new SendQueue((_, onAck) => acks.push(onAck));
    for (const topic of ["skipped", "acknowledged", "last"])
      queue.push({ topic, payload: new Uint8Array(), onNoAck: () => givenUp.push(topic) });
    acks[1]?.();
    givenUp.push("a minute passes");
    mock.timers.tick(60_000);
  });
  expect(givenUp).toEqual(["skipped", "a minute passes", "last"]);
});

test("a lost stop is noticed while a download goes on", () => {
  const lost: string[] = [];
  withMockTimers(() => {
    const unanswered = new Unanswered(({ id }) => lost.push(id));
    const add = (id: string, op: string) =>
      unanswered.add({ id, op, workspace: "api", bytes: 100, wasExcess: false });
    add("stop", "stop");
    for (let part = 0; part < 5; part++) {
      add(`part-${part}`, "download");
      mock.timers.tick(1_000);
      unanswered.onChunk();
      unanswered.onResponse(`part-${part}`);
    }
  });
  expect(lost).toEqual(["stop"]);
});
