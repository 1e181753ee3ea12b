// The exported app, on a static host, with hosts that it reaches through a real Mosquitto.
import type { Page } from "@playwright/test";
import { generate, type IPublishPacket } from "mqtt-packet";
import { expect, Phone } from "./harness";
import { Agent } from "./harness/agent";
import { brokerTest as test } from "./harness/broker";
import {
  expectDrawn,
  expectSame,
  fileButton,
  inspect,
  picture,
  received,
  replyWith,
  saved,
  sendFiles,
  type TestFile,
  textFile,
} from "./harness/files";
import { Host } from "./harness/host";
import { lookAt } from "./harness/look";
import { PushService } from "./harness/push";
import { onPacket, StrictBroker } from "./harness/strict-broker";

/** Passes each of the app's publishes to `alter` on its way to the broker. */
async function alterPublishes(page: Page, alter: (publish: IPublishPacket) => void): Promise<void> {
  await page.routeWebSocket(/mqtt$/, (app) => {
    const broker = app.connectToServer();
    onPacket(app, (packet) => {
      if (packet.cmd === "publish") alter(packet);
      broker.send(generate(packet));
      return true;
    });
  });
}

test("one app talks to two hosts, and the broker sees no text", async ({ broker, host, phone }) => {
  const overheard: string[] = [];
  const intruder = await broker.intruder();
  intruder.on("message", (topic, payload) => overheard.push(`${topic} ${payload.toString()}`));
  await intruder.subscribeAsync("ws/#");

  const second = await broker.addHost("web");
  await phone.pairAnother((await second.json<{ link: string }>("pair")).link);

  const [one, two] = [await host.open("Secret plan"), await second.open("Secret site")];
  await second.ask(two, "Secret question?", ["Secret yes", "Secret no"]);
  await expect(phone.rows).toHaveCount(2);
  await phone.openCard("Secret question?");
  await phone.button("Secret no").click();
  await expect.poll(() => second.written(two)).toEqual(["Secret site", "Secret no"]);

  await phone.open("Secret plan");
  await phone.send("Secret order");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Stored");
  expect(await host.written(one)).toEqual(["Secret plan", "Secret order"]);
  await host.run("reply", one, "Secret reply");
  await expect(phone.theirs).toContainText("Secret reply");

  expect(overheard.length).toBeGreaterThan(20);
  expect(overheard.filter((it) => it.includes("Secret"))).toEqual([]);
  expect(await phone.stored()).not.toContain("for-hosts");
});

test("two hosts of one name look different, and agents and presence work on both", async ({
  broker,
  host,
  phone,
}) => {
  const second = await broker.addHost("web");
  await phone.pair(second);
  const [one, two] = [await Agent.start(host, "fix-login"), await Agent.start(second, "pricing")];
  const places = phone.page.locator(".agent .where");
  await expect(places).toHaveText([/ \(.{4}\)$/, / \(.{4}\)$/]);
  expect(new Set((await places.allTextContents()).map((it) => it.split(" · ")[1])).size).toBe(2);

  for (const agent of [one, two]) await agent.types("Go on");
  await two.runs("Bash", { command: "npm run build" });
  await expect(phone.agent("pricing")).toContainText("Bash npm run build");

  await phone.button("Away").click();
  await expect(phone.button("Away")).toHaveAttribute("aria-pressed", "true");
  for (const it of [host, second])
    await expect.poll(() => it.json("presence")).toMatchObject({ mode: "away" });

  await second.kill();
  await expect(phone.home.getByText("is offline")).toBeVisible();
  expect(await phone.agent("").allTextContents()).toEqual([expect.stringContaining("fix-login")]);
  await second.serve();
  await expect(phone.agent("pricing")).toBeVisible();
});

test("mail waits on the phone, then at the broker, and arrives with the app closed", async ({
  broker,
  host,
  phone,
}) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await host.kill();
  const port = broker.network.target;
  broker.network.target = undefined;
  await phone.setInView(true);
  await phone.send("First");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Queued on this phone");

  broker.network.target = port;
  await phone.send("Second");
  await expect(phone.mine.filter({ hasText: "Waiting at the broker" })).toHaveCount(2);
  await expect(phone.thread.getByText("is offline")).toBeVisible();

  const address = phone.page.url();
  await phone.page.goto("about:blank");
  await host.serve();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "First", "Second"]);
  await phone.page.goto(address);
  await expect(phone.mine.filter({ hasText: "Shown" })).toHaveCount(3);
  await expect(phone.mine).toHaveCount(3);
});

test("a follow-up that overtakes its thread's first message is stored after it", async ({ host, page }) => {
  const topics: string[] = [];
  await alterPublishes(page, (publish) => {
    if (!publish.topic.includes("/inbox/")) return;
    topics.push(publish.topic);
    // Mosquitto acknowledges this, and its access rules drop it.
    if (publish.topic === topics[0] && !host.log.includes("rejected a message")) publish.topic = "dropped";
  });
  const phone = new Phone(page);
  await phone.pair(host);
  await phone.button("New thread").click();
  await phone.send("First");
  await phone.send("Second");
  await expect(phone.mine).toHaveText([/First.*Stored/s, /Second.*Stored/s]);
  expect(await host.written(phone.threadId)).toEqual(["First", "Second"]);
});

test("nothing is resent to a sleeping host, and forged workspaces cause few requests", async ({
  broker,
  host,
  page,
}) => {
  const topics: string[] = [];
  await alterPublishes(page, ({ topic }) => topics.push(topic));
  await page.clock.install();
  const phone = new Phone(page);
  await phone.pair(host);
  await host.open("Deploy");
  await phone.open("Deploy");
  const intruder = await broker.intruder();
  const listener = new Promise<Buffer>((resolve) =>
    intruder.once("message", (_, payload) => resolve(payload)),
  );
  await intruder.subscribeAsync("ws/api/listener");
  for (let count = 0; count < 100; count++)
    await intruder.publishAsync(`ws/forged-${count}/listener`, await listener, { qos: 1 });
  for (let count = 0; count < 100; count++)
    await intruder.publishAsync(`ws/forged-${count}/listener`, "", { qos: 1 });

  await host.kill();
  await expect(phone.thread.getByText("is offline")).toBeVisible();
  await phone.send("Later");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");
  // Past the time of the first resend, which would be published before the next message.
  await page.clock.fastForward(6_000);
  await phone.send("Last");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");
  expect(topics.filter((it) => it.includes("/inbox/"))).toHaveLength(2);
  expect(new Set(topics.filter((it) => it.includes("/forged-"))).size).toBeLessThanOrEqual(16);
  expect(topics.length).toBeLessThan(200);
});

test("messages that have waited go to the broker at ten a second at most", async ({ broker, host, page }) => {
  const sentAt = new Map<string, number>();
  await alterPublishes(page, ({ topic }) => {
    if (topic.includes("/inbox/") && !sentAt.has(topic)) sentAt.set(topic, performance.now());
  });
  const phone = new Phone(page);
  await phone.pair(host);
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  const port = broker.network.target;
  broker.network.target = undefined;
  await phone.setInView(true);
  const texts = Array.from({ length: 20 }, (_, index) => `Step ${index}`);
  for (const text of texts) await phone.send(text);

  const start = performance.now();
  broker.network.target = port;
  await phone.setInView(true);
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", ...texts]);
  // A busy machine can only make these later.
  const times = [...sentAt.values()].map((it) => it - start);
  expect(times).toHaveLength(texts.length);
  expect(times.filter((time, index) => time < index * 100)).toEqual([]);
});

test("a restored host takes a message that waited only once the app has sealed it again", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await host.kill();
  await phone.send("Go on");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");
  const address = phone.page.url();
  await phone.page.goto("about:blank");

  await host.forgetMark();
  await host.serve();
  await expect.poll(() => host.log).toContain("this message could be a replay");
  expect(await host.written(thread)).toEqual(["Deploy"]);
  await phone.page.goto(address);
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Go on"]);
});

test("forged receipts and hints neither confirm nor hide anything", async ({ broker, host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  const intruder = await broker.intruder();
  const topics = new Set<string>();
  intruder.on("message", (topic) => topics.add(topic));
  await intruder.subscribeAsync(["ws/api/inbox/+", "ws/api/request/+"]);
  await host.kill();
  await phone.send("Stop");
  const last = (level: string) => [...topics].findLast((it) => it.includes(level))?.split("/")[3];
  await expect.poll(() => last("inbox") && last("request")).toBeTruthy();

  const forgeries = {
    [`receipt/${last("request")}`]: { id: last("inbox"), status: "stored", thread_id: thread, seq: 1 },
    [`change/${last("request")}`]: { seq: 9, thread_id: thread, thread: null },
    state: { seq: 1e15 },
    listener: null,
  };
  for (const [channel, payload] of Object.entries(forgeries))
    await intruder.publishAsync(`ws/api/${channel}`, payload ? JSON.stringify(payload) : "", { qos: 1 });
  await phone.send("Really");
  await expect(phone.mine.filter({ hasText: "Waiting at the broker" })).toHaveCount(2);

  await host.serve();
  await expect(phone.mine.filter({ hasText: "Stored" })).toHaveCount(3);
  await expect(phone.thread.getByText("is offline")).toBeHidden();
});

test("workspaces that are added later are found, also once the first is gone", async ({ host, phone }) => {
  await host.addWorkspace("docs");
  await host.open("In the new one", "docs");
  await expect(phone.rows).toContainText(["In the new one"]);
  await host.run("workspace", "remove", "api");
  await phone.page.reload();
  await host.open("After the removal", "docs");
  await expect(phone.rows).toContainText(["After the removal", "In the new one"]);
});

test("a link pairs once, a revoked device is told, and unpairing revokes", async ({ host, page, other }) => {
  const { link } = await host.json<{ link: string }>("pair");
  const phone = new Phone(page);
  for (const it of [phone, other]) {
    await it.page.goto(link);
    await it.button("Pair").click();
    if (it === phone) await phone.connected();
  }
  await expect(other.page.getByRole("alert")).toContainText("used or expired");

  await host.run("device", "revoke", "browser");
  await expect(phone.home.getByRole("alert")).toContainText("no longer paired");
  await host.open("Not for the lost phone");
  await expect(phone.rows).toHaveCount(0);

  await other.pair(host);
  await other.unpair();
  await expect.poll(() => host.json("device", "list")).toEqual([]);
});

test("each host pushes, and a button's answer goes through the broker", async ({ broker, host, page }) => {
  const [phone, push] = [new Phone(page), new PushService(page)];
  const second = await broker.addHost("web");
  await push.start(host, second);
  try {
    for (const it of [host, second]) {
      await phone.pair(it);
      await phone.button("Turn on").click();
      await expect(phone.button(/^Turn(ing)? on/)).toBeHidden();
    }
    await phone.setInView(false);
    const thread = await second.open("Deploy");
    await second.ask(thread, "Now?", ["Yes", "No"]);
    await push.deliverNext();
    await push.tap(1);
    await expect.poll(() => second.written(thread)).toEqual(["Deploy", "No"]);

    await host.run("reply", await host.open("Test"), "From the first host");
    await expect.poll(() => push.received.join()).toContain("From the first host");
  } finally {
    push.close();
  }
});

test.describe("through a broker that carries 16 KiB", () => {
  test.use({ settings: "message_size_limit 16384" });
  const long = (word: string) => `${word} ${"x".repeat(60_000)} end of ${word}`;

  test("long texts and lists arrive whole, also after waiting for the host", async ({ host, phone }) => {
    const thread = await host.open("Deploy");
    await phone.open("Deploy");
    await host.kill();
    await phone.send(long("order"));
    await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");
    const address = phone.page.url();
    await phone.page.goto("about:blank");

    await host.serve();
    await expect.poll(() => host.written(thread)).toEqual(["Deploy", long("order")]);
    await host.run("reply", thread, long("fetched"));
    // Their subjects alone make the first sync longer than a packet.
    for (let count = 0; count < 40; count++) await host.run("send", "--subject", "s".repeat(500), "Hello");
    await phone.page.goto(address);
    await expect(phone.theirs.last()).toContainText("end of fetched");
    await host.run("reply", thread, long("live"));
    await expect(phone.theirs.last()).toContainText("end of live");
  });

  test("files wait on the phone for the host, and then go both ways unread", async ({
    broker,
    host,
    phone,
  }, info) => {
    const overheard: { topic: string; payload: Buffer }[] = [];
    const intruder = await broker.intruder();
    intruder.on("message", (topic, payload) => overheard.push({ topic, payload }));
    await intruder.subscribeAsync("#", { qos: 1 });
    const overheardBytes = () => overheard.reduce((sum, { payload }) => sum + payload.length, 0);

    const thread = await host.open("Deploy");
    await phone.open("Deploy");
    await host.kill();
    await expect(phone.thread.getByText("is offline")).toBeVisible();
    const screenshot = await picture(phone.page, "Secret screen.png", 1_170, 2_532);
    const log = textFile("Secret.log", "Secret line\n".repeat(100_000));
    await sendFiles(phone, [screenshot, log], "Look");
    await phone.send("stop");
    await expect(phone.mine).toHaveText([
      /Deploy/,
      /Look.*Waiting on this phone.*Files wait on this phone/s,
      /stop.*Waiting at the broker/s,
    ]);
    await lookAt(phone.page, info, "waiting");
    expect(overheardBytes()).toBeLessThan(50_000);

    await host.serve();
    const [first, second] = (await received(host, thread, 2)) as [TestFile, TestFile];
    expect(await inspect(phone.page, first.buffer)).toEqual(await inspect(phone.page, screenshot.buffer));
    expectSame([second], [log]);
    expect(await host.written(thread)).toEqual(["Deploy", "stop", "Look"]);

    const dump = textFile("Secret.bin", "Secret\0".repeat(50_000));
    await replyWith(host, thread, [{ ...screenshot, name: "Secret result.png" }, dump]);
    await expectDrawn(fileButton(phone, "Secret result.png"));
    expectSame([await saved(fileButton(phone, dump.name))], [dump]);

    await expect.poll(overheardBytes).toBeGreaterThan(log.buffer.length + dump.buffer.length);
    const telltales = ["Secret", btoa("Secret"), "image/png", screenshot.buffer.subarray(0, 16)];
    const readable = overheard.filter(
      ({ topic, payload }) => topic.includes("Secret") || telltales.some((it) => payload.includes(it)),
    );
    expect(readable.map(({ topic }) => topic)).toEqual([]);
  });

  // Mosquitto does none of this, so the test plays that part.
  test("a hosted broker's limits and lost connections stop no message", async ({ host, page }) => {
    const strict = new StrictBroker();
    await page.routeWebSocket(/mqtt$/, (socket) => strict.relay(socket));
    for (const name of ["a", "b", "c", "d"]) await host.addWorkspace(name);
    const phone = new Phone(page);
    await phone.pair(host);
    const thread = await host.open("Deploy", "d");
    await phone.open("Deploy");

    strict.disconnectsLeft = 4;
    const text = long("order").repeat(4);
    await phone.send(text);
    await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Stored", { timeout: 120_000 });
    const { messages } = await host.json<{ messages: { text: string }[] }>(
      "messages",
      thread,
      "--workspace=d",
    );
    expect(messages.at(-1)?.text === text).toBe(true);

    // Only a retained `listener` can now show the app where the host is.
    await host.run("workspace", "remove", "api");
    await page.goto("about:blank");
    await host.run("reply", thread, "--workspace=d", "After the removal");
    await page.goBack();
    await expect(phone.theirs).toContainText("After the removal");
    expect(strict.mostSubscriptions).toBeLessThanOrEqual(10);
  });
});

test("messages that wait at the broker can be taken back, and the others keep their order", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await host.kill();
  // More than Mosquitto delivers without an acknowledgement come between the message and its withdrawal.
  const kept = Array.from({ length: 22 }, (_, index) => `Kept ${index}`);
  for (const text of ["First", "Drop the database", ...kept]) await phone.send(text);
  await expect(phone.mine.filter({ hasText: "Waiting at the broker" })).toHaveCount(24);
  const mistake = phone.mine.filter({ hasText: "Drop the database" });
  await mistake.getByRole("button", { name: "Take back" }).click();
  await expect(mistake).toHaveAttribute("data-receipt", "Taking back");
  await phone.send("Last");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");

  const address = phone.page.url();
  await phone.page.goto("about:blank");
  await host.serve();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "First", ...kept, "Last"]);
  await phone.page.goto(address);
  await expect(mistake).toContainText("You took it back");
});

test("unpairing takes back what waits at the broker", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await host.kill();
  await phone.send("Drop the database");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Waiting at the broker");
  await phone.button("Back").click();
  await phone.unpair();
  await expect(phone.page.getByRole("dialog")).toContainText("mship device revoke phone");
  await expect(phone.page.getByRole("dialog")).not.toContainText("may still arrive");
  await phone.button("Forget").click();
  await expect(phone.page.getByLabel("Pairing code")).toBeVisible();

  await host.serve();
  await expect.poll(() => host.log).toContain("taken back");
  expect(await host.written(thread)).toEqual(["Deploy"]);
});

test("unpairing with the broker out of reach says that a message may still arrive", async ({
  broker,
  host,
  phone,
}) => {
  await host.kill();
  await phone.button("New thread").click();
  await phone.send("Drop the database");
  await expect(phone.mine).toHaveAttribute("data-receipt", "Waiting at the broker");
  broker.network.target = undefined;
  broker.network.cut();
  await phone.button("Back").click();
  await phone.unpair();
  await expect(phone.page.getByRole("dialog")).toContainText("may still arrive");
});

test("the app that a host serves pairs with another through a ws:// broker", async ({ host, page }) => {
  const [phone, direct] = [new Phone(page), new Host("web")];
  await direct.start("127.0.0.1");
  try {
    await phone.pair(direct);
    await phone.pairAnother((await host.json<{ link: string }>("pair")).link);
    await Promise.all([host.open("Through the broker"), direct.open("Direct")]);
    await expect(phone.rows).toHaveCount(2);
  } finally {
    await direct.dispose();
  }
});

test("pairing directly while the broker is down names the old credential", async ({ broker, host, page }) => {
  const phone = new Phone(page);
  await page.goto(`${host.url}/#pair=${(await host.json<{ link: string }>("pair")).link.split("#pair=")[1]}`);
  await phone.button("Pair").click();
  await phone.connected();
  broker.network.target = undefined;
  broker.network.cut();
  await phone.pairAnother((await host.json<{ code: string }>("pair", "--direct")).code);
  await expect(phone.home.getByRole("alert")).toContainText("mship device revoke browser”");
  await phone.button("OK").click();
  await expect(phone.home.getByRole("alert")).toHaveCount(0);
  await phone.button("Settings").click();
  await expect(phone.button("Unpair")).toHaveCount(1);
});

test("pairing through the broker after the host's store was reset leaves one entry", async ({
  host,
  phone,
}) => {
  await host.open("Old");
  await expect(phone.rows).toHaveCount(1);
  await host.resetStore();
  await host.open("New");
  await phone.pair(host);
  await expect(phone.rows).toHaveText([/New/]);
  await phone.button("Settings").click();
  await expect(phone.button("Unpair")).toHaveCount(1);
});
