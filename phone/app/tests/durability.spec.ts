// Nothing is lost or doubled, whatever the network and the host do.
import { expect, Phone, test } from "./harness";

test("three messages sent into a stalled link outlast a reload, and are stored once in order", async ({
  host,
  phone,
}) => {
  await phone.installed();
  host.network.stall();
  await phone.button("New thread").click();
  for (const text of ["one", "two", "three"]) await phone.send(text);
  await phone.page.reload();
  await expect(phone.mine).toHaveText([/one.*Queued/s, /two.*Queued/s, /three.*Queued/s]);
  expect(await host.json("threads")).toEqual([]);

  host.network.recover();
  host.network.cut();
  await expect(phone.mine).toHaveText([/one.*Stored/s, /two.*Stored/s, /three.*Stored/s]);
  expect(await host.written(phone.threadId)).toEqual(["one", "two", "three"]);
});

test("a message whose receipt was lost is stored once", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  host.network.stall(["down"]);
  await phone.send("Only once");
  await expect.poll(() => host.written(thread)).toHaveLength(2);
  await expect(phone.mine.last()).toContainText("Queued");

  host.network.recover();
  host.network.cut();
  await expect(phone.mine).toHaveText([/Deploy/, /Only once.*Shown/s]);
  await phone.button("Back").click();
  await expect(phone.rows).not.toContainText("Queued");
  expect(await host.written(thread)).toEqual(["Deploy", "Only once"]);
});

test("a reply during a stalled socket shows on return to the foreground", async ({ host, page }) => {
  await page.clock.install();
  const phone = new Phone(page);
  await phone.pair(host);
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await phone.setInView(false);
  host.network.stall();
  await host.run("reply", thread, "Deployed");
  host.network.recover();

  // The app asks for a new socket there and then, not when the keep-alive runs out.
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 10_000));
  const socket = page.waitForEvent("websocket");
  await phone.setInView(true);
  await socket;
  await page.clock.resume();
  await expect(phone.theirs).toContainText("Deployed");
});

test("a socket that stalls while the app stays in view is given up", async ({ host, page }) => {
  await page.clock.install();
  const phone = new Phone(page);
  await phone.pair(host);
  host.network.stall();
  await host.open("Missed");
  host.network.recover();
  await page.clock.runFor(23_000);
  await expect(phone.rows).toHaveText([/Missed/]);
});

test("a double tap while serve is down sends one message and one answer", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await host.ask(thread, "Where?", ["Staging", "Production"]);
  await phone.open("Deploy");
  await expect(phone.button("Staging")).toBeVisible();
  await host.kill();
  await expect(phone.thread.getByRole("alert")).toContainText("Cannot reach");

  // Both taps land before the app can redraw.
  const doubleTap = (button: HTMLElement) => {
    button.click();
    button.click();
  };
  await phone.button("Staging").evaluate(doubleTap);
  await phone.composer.fill("Carefully");
  await phone.button("Send").evaluate(doubleTap);
  await expect(phone.mine).toHaveText([/Deploy/, /Staging.*Queued/s, /Carefully.*Queued/s]);

  await host.serve();
  await expect(phone.mine).toHaveText([/Deploy/, /Staging.*Stored/s, /Carefully.*Stored/s]);
  expect(await host.written(thread)).toEqual(["Deploy", "Staging", "Carefully"]);
});

test("the app opens with its history while the host is down", async ({ host, phone }) => {
  await host.run("reply", await host.open("Deploy"), "Deployed");
  await expect(phone.rows).toContainText("Deployed");
  await expect.poll(() => phone.stored()).toContain("Deployed");
  await phone.installed();
  await host.kill();
  await phone.page.reload();
  await phone.open("Deploy");
  await expect(phone.theirs).toContainText("Deployed");
});

test("an answer that another device beat stays on screen with the reason", async ({ host, phone, other }) => {
  const { code } = await host.json<{ code: string }>("pair");
  await other.page.goto(`http://${host.addresses.http}/#pair=${code}`);
  await other.button("Pair").click();
  const thread = await host.open("Deploy");
  await host.ask(thread, "Where?", ["Staging", "Production"]);
  await phone.open("Deploy");
  await expect(phone.button("Production")).toBeVisible();

  host.network.stall();
  await phone.button("Production").click();
  await other.openCard("Where?");
  await other.button("Staging").click();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Staging"]);
  host.network.recover();
  host.network.cut();
  await expect(phone.mine.last()).toContainText("Not sent");

  await phone.page.reload();
  await expect(phone.mine.last().getByRole("alert")).toHaveText("Already answered on another device.");
  await phone.button("Discard").click();
  await expect(phone.mine).toHaveText([/Deploy/, /Staging/]);
});

test("a text over the limit stays in the composer, and a broken character is sent", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Logs");
  await phone.open("Logs");
  const huge = "é ".repeat(90_000);
  await phone.composer.fill(huge);
  await phone.button("Send").click();
  await expect(phone.page.getByRole("status")).toContainText("256 KiB");
  expect(await phone.composer.inputValue()).toBe(huge);

  await phone.composer.evaluate((area: HTMLTextAreaElement) => {
    area.value = "cut \ud83d";
    area.dispatchEvent(new Event("input"));
  });
  await phone.button("Send").click();
  await expect.poll(() => host.written(thread)).toEqual(["Logs", "cut \ufffd"]);
});

test("two tabs share the outbox and the draft, and send each message once", async ({
  host,
  phone,
  context,
}) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  const tab = new Phone(await context.newPage());
  await tab.page.goto(phone.page.url());
  await tab.connected();

  await host.kill();
  await phone.send("From the first");
  await expect(tab.mine.last()).toContainText("From the first");
  await expect(tab.composer).toHaveValue("");
  await tab.send("From the second");
  await tab.composer.fill("A draft");
  await expect(phone.composer).toHaveValue("A draft");

  await host.serve();
  for (const { mine } of [phone, tab])
    await expect(mine).toHaveText([/Deploy/, /first.*Stored/s, /second.*Stored/s]);
  expect(await host.written(thread)).toEqual(["Deploy", "From the first", "From the second"]);
});

test("two devices stay in step", async ({ host, phone, other }) => {
  await other.pair(host, "tablet");
  await phone.button("New thread").click();
  await phone.send("From the phone");
  await expect(other.rows).toHaveText([/From the phone/]);
  await phone.setInView(false);
  await host.run("reply", phone.threadId, "Noted");
  await expect(other.rows.getByLabel("Unread")).toBeVisible();
  await phone.setInView(true);
  await expect(other.rows.getByLabel("Unread")).toBeHidden();
});

for (const source of ["a backup", "a snapshot of the disk"]) {
  test(`a store that went back to ${source} replaces the copy`, async ({ host, phone }) => {
    await host.open("In the backup");
    await host.kill();
    const restore = await host.backUp();
    await host.serve();
    await host.open("Lost with the disk");
    await expect(phone.rows).toHaveCount(2);
    await expect.poll(() => phone.storedSeq()).toBe(2);

    await host.kill();
    await restore();
    if (source !== "a backup") await host.vouchForStore();
    // With these, the host's sequence number is past the app's.
    for (const text of ["First since", "Second since"]) await host.open(text);
    await host.serve();
    const rows = [/Second since/, /First since/, /In the backup/];
    await expect(phone.rows).toHaveText(rows);
    await phone.page.reload();
    await host.open("Afterwards");
    await expect(phone.rows).toHaveText([/Afterwards/, ...rows]);
  });
}
