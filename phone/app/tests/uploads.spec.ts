// Files in the outbox, on links that are slow or break.
import type { Thread } from "../src/protocol";
import { expect, Phone, test } from "./harness";
import { expectSame, MIB, randomFile, received, sendFiles, storedBytes, tray } from "./harness/files";
import { lookAt } from "./harness/look";

/** 400 kbit/s. */
const SLOW = { bytesPerSecond: 50_000, delayMs: 50 };

test("an upload goes on after a reload, a lost link and a killed serve", async ({ host, phone }) => {
  const { network } = host;
  const thread = await host.open("Core dump");
  await phone.installed();
  await phone.open("Core dump");
  const file = randomFile("core", 12 * MIB);
  const start = network.carried.up;
  network.stallsAt = start + network.carried.down + 3 * MIB;
  await sendFiles(phone, [file]);

  const whenStalled = async (nextStall: number) => {
    await expect.poll(() => network.stallsAt).toBe(Infinity);
    await expect(phone.mine.last()).toContainText(/[KM]iB of 12 MiB/);
    network.stallsAt = network.carried.up + network.carried.down + nextStall;
    network.recover();
  };
  await whenStalled(3 * MIB);
  await phone.page.reload();
  await whenStalled(3 * MIB);
  network.cut();
  await whenStalled(Infinity);
  await host.kill();
  network.cut();
  await expect(phone.mine.last()).toHaveText(/Waiting on this phone.*Files wait on this phone until/s);
  await host.serve();
  expectSame(await received(host, thread, 1), [file]);
  // Without resuming, it would be 21 MiB or more.
  expect(network.carried.up - start).toBeLessThan(18 * MIB);
});

test("on a slow link, text passes an upload, which can be cancelled and sent again", async ({
  host,
  phone,
}, info) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  const file = randomFile("recording.mov", 8 * MIB);
  host.network.speed = SLOW;
  await sendFiles(phone, [file], "Watch this");
  await expect(phone.mine.last()).toContainText(/(\d{3} KiB|MiB) of 8 MiB/);
  await phone.composer.fill("stop");
  await phone.button("Send").click();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "stop"]);
  await expect(phone.mine).toHaveText([/Deploy/, /stop/, /Watch this.*Uploading/s]);
  // What the text had to wait for.
  expect(host.network.longestQueue.up).toBeLessThan(160_000);
  await lookAt(phone.page, info, "uploading");

  await phone.button("Cancel").click();
  await expect(phone.mine.getByRole("alert")).toHaveText("You took it back.");
  await phone.button("Edit").click();
  await expect(tray(phone)).toContainText("recording.mov");
  await expect(phone.composer).toHaveValue("Watch this");
  await phone.button("Send").click();
  await phone.button("Cancel").click();
  await phone.button("Discard").click();
  await expect.poll(() => storedBytes(phone)).toBe(0);
  expect(await host.written(thread)).toEqual(["Deploy", "stop"]);
});

test("text waits for the files of its thread's first message, and other threads do not", async ({
  host,
  phone,
}, info) => {
  const other = await host.open("Deploy");
  const file = randomFile("trace.bin", 8 * MIB);
  await phone.button("New thread").click();
  host.network.speed = SLOW;
  await sendFiles(phone, [file], "Why is this slow?");
  await phone.send("Change nothing yet");
  const thread = phone.threadId;
  await expect(phone.mine).toHaveText([/Why is this.*Uploading/s, /Change.*Waiting for the first message/s]);
  await lookAt(phone.page, info, "waiting");
  await phone.button("Back").click();
  await phone.open("Deploy");
  await phone.send("stop");
  await expect.poll(() => host.written(other)).toEqual(["Deploy", "stop"]);
  expect(await host.json("threads")).toHaveLength(1);

  host.network.speed = undefined;
  await expect(async () => {
    expect(await host.written(thread)).toEqual(["Why is this slow?", "Change nothing yet"]);
  }).toPass({ timeout: 120_000 });
  expectSame(await received(host, thread, 1), [file]);
  expect(await host.json<Thread[]>("threads")).toContainEqual(
    expect.objectContaining({ id: thread, subject: "Why is this slow?" }),
  );
  expect(host.log).not.toContain("rejected a message");
});

test("one tab uploads at a time, and another goes on when it closes", async ({ host, phone, context }) => {
  const thread = await host.open("Core dump");
  await phone.open("Core dump");
  const second = new Phone(await context.newPage());
  await second.page.goto(phone.page.url());
  await expect(second.mine).toHaveCount(1);
  const file = randomFile("core", 12 * MIB);
  await second.setInView(false);
  const start = host.network.carried.up;
  await sendFiles(phone, [file]);
  expectSame(await received(host, thread, 1), [file]);
  expect(host.network.carried.up - start).toBeLessThan(18 * MIB);

  await expect(phone.mine.last()).toHaveAttribute("data-receipt", /Stored|Shown/);
  host.network.speed = SLOW;
  await sendFiles(phone, [file]);
  await expect(phone.mine.last()).toContainText(/(\d{3} KiB|MiB) of 12 MiB/);
  await phone.page.close();
  host.network.speed = undefined;
  expectSame(await received(host, thread, 2), [file, file]);
});

test("a file that the host has lost before its message is uploaded again", async ({ host, phone }) => {
  const thread = await host.open("Logs");
  await phone.installed();
  let uploads = 0;
  let stallsAfterSending = false;
  let wasSent = false;
  // Until the upload has been begun, sent and begun again, the message names a file that the host does not have.
  await phone.page.routeWebSocket(/mqtt$/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((frame) => {
      let text = frame.toString("latin1");
      uploads += text.split('"op":"upload"').length - 1;
      const named = /"files":\[\{"id":"(\w+)"/.exec(text)?.[1];
      if (stallsAfterSending && wasSent && text.includes('"op":"upload"')) {
        stallsAfterSending = false;
        host.network.stall();
      }
      wasSent ||= stallsAfterSending && named !== undefined;
      if (named && (uploads < 3 || stallsAfterSending)) text = text.replace(named, "0".repeat(named.length));
      server.send(Buffer.from(text, "latin1"));
    });
  });
  await phone.page.reload();
  await phone.open("Logs");
  const log = randomFile("build.log", 100);
  await sendFiles(phone, [log]);
  expectSame(await received(host, thread, 1), [log]);
  expect(uploads).toBeGreaterThanOrEqual(3);

  // A copy of such a message may still arrive, so only the host can say that it is taken back.
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", /Stored|Shown/);
  stallsAfterSending = true;
  await sendFiles(phone, [log]);
  await expect.poll(() => stallsAfterSending).toBe(false);
  await phone.button("Cancel").click();
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Taking back");
});

test("a file past the host's quota is refused before it is sent, and kept", async ({ host, phone }) => {
  await host.kill();
  host.flags = ["--file-quota-mib=1"];
  await host.serve();
  await host.open("Logs");
  await phone.open("Logs");
  const before = host.network.carried.up;
  await sendFiles(phone, [randomFile("fits.bin", MIB / 2), randomFile("large.bin", 2 * MIB)]);
  await expect(phone.mine.getByRole("alert")).toContainText("quota");
  expect(host.network.carried.up - before).toBeLessThan(MIB / 4);
  await phone.button("Edit").click();
  await phone.button("Remove large.bin").click();
  await phone.button("Send").click();
  expect(await received(host, phone.threadId, 1)).toMatchObject([{ name: "fits.bin" }]);
});
