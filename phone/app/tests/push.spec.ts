// Notifications, from the host's push to the answer that a button sends.
import { PROTOCOL_VERSION } from "../src/protocol";
import { test as base, expect, Phone } from "./harness";
import { PushService } from "./harness/push";

const test = base.extend<{ push: PushService }>({
  push: async ({ host, page }, use) => {
    const push = new PushService(page);
    await push.start(host);
    await use(push);
    push.close();
  },
  /** With notifications turned on. */
  phone: async ({ host, page, push }, use) => {
    const phone = new Phone(page);
    await phone.pair(host);
    await phone.button("Turn on").click();
    await expect(phone.button("Turn on")).toBeHidden();
    expect(push.received).toEqual([]);
    await use(phone);
  },
});

test("settings sends a test notification, and turning off removes the host's worker", async ({
  phone,
  push,
}) => {
  const scopes = () =>
    phone.page.evaluate(async () =>
      (await navigator.serviceWorker.getRegistrations()).map(({ scope }) => new URL(scope).pathname).sort(),
    );
  await expect.poll(scopes).toEqual(["/", expect.stringMatching(/^\/push\/[\w-]+\/$/)]);
  await phone.button("Settings").click();
  await phone.button("Send a test notification").click();
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);

  await phone.page.getByRole("switch").click();
  await expect.poll(scopes).toEqual(["/"]);
});

test("a tap opens the thread", async ({ host, phone, push }) => {
  await phone.setInView(false);
  await host.run("reply", await host.open("Deploy"), "Deployed to Zürich");
  await push.deliverNext();
  await expect
    .poll(() => push.shown())
    .toEqual([{ title: expect.stringContaining("Deploy"), body: "Deployed to Zürich", buttons: [] }]);
  await push.tap();
  await expect(phone.theirs).toContainText("Deployed to Zürich");
});

test("an app in view confirms each reply, so that the host need not push it", async ({ host, phone }) => {
  const opening = phone.page.waitForEvent("websocket");
  await phone.setInView(true);
  const sent: string[] = [];
  (await opening).on("framesent", ({ payload }) => sent.push(payload.toString()));
  await phone.connected();
  await host.run("reply", await host.open("Deploy"), "Deployed");
  await expect.poll(() => sent.join("")).toContain('"op":"viewing","args":{"visible":true,"seq":');
  await phone.setInView(false);
  await expect.poll(() => sent.join("")).toContain('"op":"viewing","args":{"visible":false}');
});

test("a reply is pushed to an app that is in view but stalled", async ({ host, phone, push }) => {
  await phone.connected();
  host.network.stall();
  await host.run("reply", await host.open("Tests"), "Missed");
  await expect.poll(() => push.received.join()).toContain("Missed");
});

test("a notification goes once its thread is read", async ({ host, phone, push }) => {
  await phone.setInView(false);
  await host.run("reply", await host.open("Deploy"), "Deployed");
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);
  await phone.setInView(true);
  await phone.open("Deploy");
  await expect.poll(() => push.shown()).toEqual([]);
});

test("a button answers the card with the app closed", async ({ host, phone, push }) => {
  await phone.page.goto("about:blank");
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  await push.deliverNext();
  await expect.poll(() => push.shown()).toMatchObject([{ buttons: ["SQLite", "Postgres"] }]);
  await push.tap(1);
  expect(await host.written(thread)).toEqual(["Storage", "Postgres"]);
  await expect.poll(() => push.shown()).toEqual([]);
});

test("a button sends nothing to a newer host, and says to update the app", async ({ host, phone, push }) => {
  await phone.page.goto("about:blank");
  host.network.rewrite = [`"protocol":${PROTOCOL_VERSION}`, `"protocol":${PROTOCOL_VERSION + 1}`];
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);
  await push.tap(1);
  await expect.poll(() => push.shown()).toMatchObject([{ body: expect.stringContaining("Update this app") }]);
  expect(await host.written(thread)).toEqual(["Storage"]);

  host.network.rewrite = undefined;
  await phone.page.goto(host.url);
  await expect.poll(() => host.written(thread)).toEqual(["Storage", "Postgres"]);
});

test("a button pressed while the host is down says so, and the app sends the answer later", async ({
  host,
  phone,
  push,
}) => {
  await phone.page.goto("about:blank");
  const thread = await host.open("Setup");
  await host.ask(thread, "Which region?", ["EU", "US"]);
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);
  await host.kill();
  await push.tap(0);
  await expect
    .poll(() => push.shown())
    .toMatchObject([{ body: expect.stringContaining("not sent yet"), buttons: [] }]);

  await host.serve();
  await phone.page.goto(host.url);
  await expect.poll(() => host.written(thread)).toEqual(["Setup", "EU"]);
});

test("a push that cannot be read still shows a notification", async ({ phone, push }) => {
  await phone.page.goto("about:blank");
  await push.deliver("not JSON");
  await expect.poll(() => push.shown()).toMatchObject([{ title: "mship" }]);
});
