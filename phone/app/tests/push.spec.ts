// Notifications, from the host's push to the answer that a button sends.
import { PROTOCOL_VERSION } from "../src/protocol";
import { test as base, expect, Phone } from "./harness";
import { end } from "./harness/host";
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
    await expect(phone.button(/^Turn(ing)? on/)).toBeHidden();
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

test("a button never sends another answer that the app has queued", async ({ host, phone, push }) => {
  await phone.setInView(false);
  const thread = await host.open("Setup");
  await host.ask(thread, "Which region?", ["EU", "US"]);
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);
  const card = await phone.openCard("Which region?");
  await expect(phone.button("EU")).toBeVisible();
  await host.kill();
  await phone.button("EU").click();
  await expect(card).toContainText("Answer queued");
  await phone.page.goto("about:blank");

  await host.serve();
  await push.tap(1);
  await expect.poll(() => push.shown()).toMatchObject([{ body: expect.stringContaining("“EU”") }]);
  expect(await host.written(thread)).toEqual(["Setup"]);
});

test("a push that cannot be read still shows a notification", async ({ phone, push }) => {
  await phone.page.goto("about:blank");
  await push.deliver("not JSON");
  await expect.poll(() => push.shown()).toMatchObject([{ title: "mship" }]);
});

for (const { status, says, isOn } of [
  { status: 403, says: /refused.*403.*Turn notifications on again/, isOn: false },
  { status: 500, says: /did not take.*500.*keeps trying/, isOn: true },
  { status: 410, says: /has ended.*Turn notifications on again/, isOn: false },
]) {
  test(`a test that the push service answers with ${status} says so, and what to do`, async ({
    phone,
    push,
  }) => {
    const [toggle, toast] = [phone.page.getByRole("switch"), phone.page.getByRole("status")];
    push.status = status;
    await phone.button("Settings").click();
    await phone.button("Send a test notification").click();
    await expect(toast).toContainText(says);
    await expect(toggle).toBeChecked({ checked: isOn });

    push.status = 201;
    if (!isOn) await toggle.click();
    await expect(toggle).toBeChecked();
    await phone.button("Send a test notification").click();
    await expect(toast).toContainText("accepted the test");
    await expect(phone.page.getByText(says)).toBeHidden();
    expect(new Set(push.endpoints).size).toBe(isOn ? 1 : 2);
  });
}

test("a push that was refused while the app was closed shows on return", async ({ host, phone, push }) => {
  await phone.setInView(false);
  push.status = 403;
  await host.run("reply", await host.open("Deploy"), "Deployed");
  await expect.poll(() => host.log).toContain("was refused");
  await phone.setInView(true);
  await expect(phone.home.getByRole("alert")).toContainText("have stopped");
  await phone.button("Settings").click();
  await phone.button("Leave notifications off").click();
  await expect(phone.page.getByText("have stopped")).toHaveCount(0);
});

test("a subscription that the push service has ended is replaced on return", async ({
  host,
  phone,
  push,
}) => {
  await phone.setInView(false);
  push.status = 410;
  await host.run("reply", await host.open("Deploy"), "Deployed");
  await expect.poll(() => host.log).toContain("has ended");
  push.status = 201;
  await phone.setInView(true);
  await expect.poll(() => phone.stored()).toContain('"name":"subscription"');
  await phone.button("Settings").click();
  await phone.button("Send a test notification").click();
  await expect.poll(() => new Set(push.endpoints).size).toBe(2);
  await expect(phone.page.getByRole("switch")).toBeChecked();
});

test("the switch is off once notifications are blocked, or the device is revoked", async ({
  host,
  phone,
}) => {
  const toggle = phone.page.getByRole("switch");
  const setPermission = async (value: string) => {
    await phone.page.evaluate((value) => {
      Object.defineProperty(Notification, "permission", { value, configurable: true });
    }, value);
    await phone.setInView(true);
  };
  await phone.button("Settings").click();
  await setPermission("denied");
  await expect(phone.page.getByText("Allow them in the browser's settings")).toBeVisible();
  await expect(toggle).not.toBeChecked();
  await expect(phone.button("Send a test notification")).toBeDisabled();
  await setPermission("granted");
  await expect(toggle).toBeChecked();

  await host.run("device", "revoke", "phone");
  await expect(phone.page.getByText("gets no notifications. Pair it again")).toBeVisible();
  await expect(toggle).not.toBeChecked();
});

test("turning on with a host that is hung or off shows progress, then the cause", async ({ host, phone }) => {
  const toggle = phone.page.getByRole("switch");
  await phone.button("Settings").click();
  await toggle.click();
  await expect(toggle).not.toBeChecked();
  host.hang();
  await toggle.click();
  await expect(phone.page.getByText("Turning on…")).toBeVisible();
  await expect(phone.page.getByRole("status")).toContainText("does not answer");
  await expect(toggle).not.toBeChecked();

  await host.kill();
  await expect(phone.page.getByRole("status")).toBeEmpty();
  await toggle.click();
  await expect(phone.page.getByRole("status")).toContainText(/does not answer|cannot be reached/);
});

test("a tap opens the thread with no notificationclick, and a swipe does not", async ({
  host,
  phone,
  push,
}) => {
  for (const how of ["by a swipe", "silently"] as const) {
    await phone.setInView(false);
    await host.run("reply", await host.open("Deploy"), `Removed ${how}`);
    await push.deliverNext();
    await expect.poll(() => push.shown()).toHaveLength(1);
    await push.remove(how);
    await expect.poll(() => push.shown()).toEqual([]);
    await phone.setInView(true);
    await expect.poll(() => phone.stored()).not.toContain("#/t/");
    if (how === "by a swipe") await expect(phone.thread).toBeHidden();
  }
  await expect(phone.theirs).toContainText("Removed silently");
});

test("a push sets the badge to the number of threads that need the operator", async ({
  host,
  phone,
  push,
}) => {
  await host.run("reply", await host.open("Seen arriving"), "Unread");
  await expect.poll(() => phone.stored()).toContain("Unread");
  await phone.page.goto("about:blank");
  const badge = await push.watchBadge();
  const thread = await host.open("Deploy");
  for (const text of ["One", "Two"]) await host.ask(thread, text, ["Yes", "No"]);
  await expect.poll(() => push.received.join()).toContain("Two");
  for (const data of push.received) await push.deliver(data);
  expect(await badge()).toBe(2);
});

test("notifications go for what was closed, read or deleted while the app was closed", async ({
  host,
  phone,
  push,
  other,
}) => {
  await phone.page.goto("about:blank");
  const [cards, read, deleted] = [
    await host.open("Cards"),
    await host.open("Read"),
    await host.open("Deleted"),
  ];
  await host.ask(cards, "Closed?", ["Yes", "No"]);
  await host.ask(cards, "Open?", ["Now", "Later"]);
  for (const thread of [read, deleted]) await host.run("reply", thread, "Done");
  for (let count = 0; count < 4; count++) await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(4);

  await other.pair(host, "tablet");
  await other.open("Cards");
  await other.thread.getByRole("button", { name: "Yes" }).click();
  await other.button("Back").click();
  await other.open("Read");
  await host.run("delete", deleted);
  await phone.page.goto(host.url);
  await expect.poll(() => push.shown()).toMatchObject([{ buttons: ["Now", "Later"] }]);
});

for (const [button, behavior] of ["allow", "deny"].entries()) {
  test(`an approval's button can ${behavior} it`, async ({ host, phone, push }) => {
    await phone.page.goto("about:blank");
    const { output } = host.prompt("Bash", { command: "npm test" });
    await push.deliverNext();
    await expect
      .poll(() => push.shown())
      .toMatchObject([{ body: expect.stringContaining("npm test"), buttons: ["Allow", "Deny"] }]);
    await push.tap(button);
    expect(await output).toContain(`"behavior":"${behavior}"`);
  });
}

test("an approval that is not shown whole has no buttons, and a late button says so", async ({
  host,
  phone,
  push,
}) => {
  await phone.page.goto("about:blank");
  const { hook } = host.prompt("Bash", { command: "make" });
  await push.deliverNext();
  await expect.poll(() => push.shown()).toHaveLength(1);
  await end(hook);
  await expect.poll(() => host.json("threads")).toMatchObject([{ needs_decision: false }]);
  await push.tap(0);
  await expect.poll(() => push.shown()).toMatchObject([{ body: expect.stringContaining("already closed") }]);
  await push.remove("by a swipe");

  host.prompt("Write", { file_path: "/tmp/notes", content: "text" });
  await push.deliverNext();
  await expect
    .poll(() => push.shown())
    .toMatchObject([{ title: expect.stringContaining("notes"), buttons: [] }]);
});
