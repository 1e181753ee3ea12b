// Getting in, being kept out, and leaving.
import { createServer } from "node:http";
import { expect, Phone, test } from "./harness";
import { Host } from "./harness/host";
import { listen } from "./harness/network";

test("a link pairs, and the pairing outlasts a reload", async ({ host, phone }) => {
  expect(phone.page.url()).not.toContain("pair=");
  await host.open("First thread");
  await phone.page.reload();
  await expect(phone.rows).toHaveText([/First thread/]);
  expect(await host.run("device", "list")).toContain("phone");
});

test("pairing again leaves no old credential behind", async ({ host, phone }) => {
  await phone.pair(host, "renamed");
  expect(await host.json("device", "list")).toMatchObject([{ name: "renamed" }]);
});

test("a code that Safari has opened can still be typed into the installed app, once", async ({
  host,
  page,
  other,
}) => {
  const { code, link } = await host.json<{ code: string; link: string }>("pair");
  await page.addInitScript(() => Object.assign(navigator, { standalone: false }));
  await page.goto(link);
  await expect(page.getByText("Add to Home Screen")).toBeVisible();

  await other.page.goto(host.url);
  await other.page.getByLabel("Pairing code").fill("AAAA-AAAA");
  await other.button("Pair").click();
  await expect(other.page.getByRole("alert")).toContainText(/code/i);
  await other.page.getByLabel("Pairing code").fill(code.toLowerCase().replace("-", " "));
  await other.button("Pair").click();
  await other.connected();

  await page.getByRole("button", { name: "Pair" }).click();
  await expect(page.getByRole("alert")).toContainText(/code/i);
});

test("a revoked device is told, and pairing again sends what it wrote meanwhile", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await host.run("device", "revoke", "phone");
  await expect(phone.thread.getByRole("alert")).toContainText("no longer paired");
  await phone.send("Written while revoked");
  await expect(phone.mine.last()).toContainText("Queued");
  expect(await host.written(thread)).toEqual(["Deploy"]);

  await phone.pair(host);
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Written while revoked"]);
});

test("unpairing revokes the credential and leaves nothing on the device", async ({ host, phone }) => {
  await host.open("A secret");
  await phone.open("A secret");
  await phone.composer.fill("half a thought");
  await phone.button("Back").click();
  await phone.button("New thread").click();
  await phone.composer.fill("another thought");
  await phone.button("Back").click();
  await phone.unpair();
  await expect(phone.page.getByLabel("Pairing code")).toBeVisible();

  expect(await host.json("device", "list")).toEqual([]);
  const stored = await phone.stored();
  expect(stored).not.toMatch(/secret|thought|password/);
});

test("unpairing from a host that is down says how to revoke the credential", async ({ host, phone }) => {
  await host.kill();
  await phone.unpair();
  await expect(phone.page.getByRole("dialog")).toContainText("mship device revoke phone");
  await phone.button("Forget").click();
  await expect(phone.page.getByLabel("Pairing code")).toBeVisible();
});

test("unpairing from a hung host shows progress, then the cause", async ({ host, phone }) => {
  host.hang();
  await phone.unpair();
  await expect(phone.button("Unpairing…")).toBeVisible();
  await expect(phone.page.getByRole("dialog")).toContainText("does not answer");
});

test("pairing with a host that is hung, or off behind a proxy, names the cause", async ({ host, page }) => {
  const phone = new Phone(page);
  await page.goto((await host.json<{ link: string }>("pair")).link);
  host.hang();
  await phone.button("Pair").click();
  await expect(phone.button("Pairing…")).toBeVisible();
  await expect(page.getByRole("alert")).toContainText("mship serve is running");

  await page.route("**/pair", (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
  await Promise.all([page.waitForResponse("**/pair"), phone.button("Pair").click()]);
  await expect(page.getByRole("alert")).toContainText("mship serve is running");
});

test("another host's direct link or code is explained", async ({ phone }) => {
  const second = new Host("web");
  await second.start("127.0.0.1");
  const { link, code } = await second
    .json<{ link: string; code: string }>("pair")
    .finally(() => second.dispose());
  await phone.pairAnother(link);
  await expect(phone.page.getByRole("alert")).toContainText(`This link is for ${second.url}`);
  await phone.page.getByLabel("Pairing code").clear();
  await phone.page.getByLabel("Pairing code").fill(code);
  await phone.button("Pair").click();
  await expect(phone.page.getByRole("alert")).toContainText("only if it is from the host at");
});

test("an app on HTTPS says why it cannot use a ws:// broker", async ({ host, page }) => {
  await page.route("https://app.test/**", async (route) => {
    const url = host.url + new URL(route.request().url()).pathname;
    await route.fulfill({ response: await page.request.get(url) });
  });
  const invitation = {
    broker: "ws://broker.test/mqtt",
    host_id: "h",
    workspace: "api",
    secret: "A".repeat(43),
  };
  await page.goto(`https://app.test/#pair=${Buffer.from(JSON.stringify(invitation)).toString("base64url")}`);
  await new Phone(page).button("Pair").click();
  await expect(page.getByRole("alert")).toContainText("wss:// address in --phone-broker");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("pairing after the host's store was reset leaves one entry, and keeps what was not sent", async ({
  host,
  phone,
}) => {
  await host.open("Old");
  await phone.open("Old");
  await host.resetStore();
  await expect(phone.thread.getByRole("alert")).toContainText("no longer paired");
  await phone.send("Meant for the old thread");
  await phone.pair(host);
  await expect(phone.home.getByRole("alert")).toContainText("has a new store");
  await expect(phone.rows).toHaveText([/Not sent/]);
  expect(await host.json("threads")).toEqual([]);
  await phone.button("Settings").click();
  await expect(phone.button("Unpair")).toHaveCount(1);
});

test("a name in Cyrillic is kept in Latin letters, in a browser without navigator.storage", async ({
  host,
  page,
}) => {
  await page.addInitScript(() => Reflect.deleteProperty(Navigator.prototype, "storage"));
  await new Phone(page).pair(host, "Телефон Анны");
  expect(await host.json("device", "list")).toMatchObject([{ name: "telefon-anny" }]);
});

test("the app works through a proxy on another port, and at the host's own address", async ({
  host,
  phone,
  other,
}) => {
  expect(new URL(phone.page.url()).host).not.toBe(host.addresses.http);
  const { code } = await host.json<{ code: string }>("pair");
  await other.page.goto(`http://${host.addresses.http}/#pair=${code}`);
  await other.button("Pair").click();

  await host.open("Seen by both");
  for (const { rows } of [phone, other]) await expect(rows).toHaveText([/Seen by both/]);
});

test("a page from a foreign origin can neither connect nor pair", async ({ host, phone, other }) => {
  const site = createServer((_request, response) => response.end("Another site")).unref();
  const foreign = `http://foreign.test:${await listen(site)}`;
  await other.page.goto(foreign);
  site.close();

  const opens = (url: string) =>
    new Promise<boolean>((resolve) => {
      const socket = new WebSocket(`${url.replace("http", "ws")}/mqtt`, "mqtt");
      socket.onopen = () => resolve(true);
      socket.onerror = () => resolve(false);
    });
  expect(await phone.page.evaluate(opens, host.url)).toBe(true);
  const refusal = other.page.waitForEvent("console", (line) => line.text().includes("403"));
  expect(await other.page.evaluate(opens, host.url)).toBe(false);
  await refusal;

  const { code } = await host.json<{ code: string }>("pair");
  const response = await other.page.request.post(`${host.url}/pair`, {
    data: { code, name: "intruder" },
    headers: { Origin: foreign },
  });
  expect(response.status()).toBe(403);
  expect(await host.run("device", "list")).not.toContain("intruder");
});

test.describe("on plain HTTP", () => {
  test.use({ hostname: "laptop.test" });

  test("the app works, and says why it has no notifications", async ({ host, phone }) => {
    expect(await phone.page.evaluate(() => isSecureContext)).toBe(false);
    await phone.button("New thread").click();
    await phone.send("From the LAN");
    await expect(phone.mine).toContainText("Stored");
    await host.run("reply", phone.threadId, "```\nmake test\n```");
    await phone.button("Copy").click();
    await expect.poll(() => phone.page.evaluate(() => getSelection()?.toString().trim())).toBe("make test");

    await phone.button("Back").click();
    await phone.button("Settings").click();
    await expect(phone.page.getByRole("switch")).toBeDisabled();
    await expect(phone.page.getByText("need HTTPS")).toBeVisible();
  });
});
