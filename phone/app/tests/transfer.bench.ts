// Prints how fast the app moves a file.
import { expect, type Phone, test } from "./harness";
import { brokerTest } from "./harness/broker";
import { choose, expectSame, fileButton, MIB, randomFile, received, replyWith, saved } from "./harness/files";
import type { Host } from "./harness/host";
import type { Network } from "./harness/network";
import { Table } from "./harness/report";

const table = new Table("20 MiB on a link of 20 Mbit/s and 100 ms", "Up", "Down");
test.afterAll(() => table.print());

async function measure(name: string, host: Host, network: Network, phone: Phone): Promise<void> {
  const thread = await host.open("Speed");
  await phone.open("Speed");
  const file = randomFile("large.bin", 20 * MIB);
  await choose(phone, [file]);
  await expect(phone.button("Send")).toBeEnabled();
  network.speed = { bytesPerSecond: 2_500_000, delayMs: 50 };
  const rateOf = async (work: () => Promise<unknown>) => {
    const start = performance.now();
    await work();
    return `${((file.buffer.length * 8) / 1000 / (performance.now() - start)).toFixed(1)} Mbit/s`;
  };
  const up = await rateOf(async () => {
    await phone.button("Send").click();
    await phone.page.waitForFunction(() => document.querySelector('[data-receipt="Stored"] .file'), null, {
      timeout: 120_000,
    });
  });
  expectSame(await received(host, thread, 1), [file]);
  const copy = { ...file, name: "copy.bin" };
  await replyWith(host, thread, [copy]);
  const down = await rateOf(async () => expectSame([await saved(fileButton(phone, copy.name))], [copy]));
  table.add(name, up, down);
}

test("direct", ({ host, phone }) => measure("Direct", host, host.network, phone));
brokerTest("sealed", ({ broker, host, phone }) => measure("Sealed", host, broker.network, phone));
