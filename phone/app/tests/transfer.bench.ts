// Prints how fast the app moves a file. Run it with `npm run bench`.
import { expect, test } from "./harness";
import { choose, expectSame, fileButton, MIB, randomFile, received, replyWith, saved } from "./harness/files";

test("20 MiB go up and down a link of 20 Mbit/s and 100 ms", async ({ host, phone }) => {
  const thread = await host.open("Speed");
  await phone.open("Speed");
  const file = randomFile("large.bin", 20 * MIB);
  await choose(phone, [file]);
  await expect(phone.button("Send")).toBeEnabled();
  host.network.speed = { bytesPerSecond: 2_500_000, delayMs: 50 };
  const timed = async (name: string, work: () => Promise<unknown>) => {
    const start = performance.now();
    await work();
    console.log(
      `${name}: ${((file.buffer.length * 8) / 1000 / (performance.now() - start)).toFixed(1)} Mbit/s`,
    );
  };
  await timed("up", async () => {
    await phone.button("Send").click();
    await phone.page.waitForFunction(() => document.querySelector('[data-receipt="Stored"] .file'));
  });
  expectSame(await received(host, thread, 1), [file]);
  await replyWith(host, thread, [{ ...file, name: "copy.bin" }]);
  await timed("down", async () =>
    expectSame([await saved(fileButton(phone, "copy.bin"))], [{ ...file, name: "copy.bin" }]),
  );
});
