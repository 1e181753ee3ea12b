// Getting in, being kept out, and leaving.
import { createServer } from "node:http";
import { expect, test } from "./harness";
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
  await phone.button("Settings").click();
  await phone.button("Unpair").click();
  await phone.page.getByRole("dialog").getByRole("button", { name: "Unpair" }).click();
  await expect(phone.page.getByLabel("Pairing code")).toBeVisible();

  expect(await host.json("device", "list")).toEqual([]);
  const stored = await phone.stored();
  expect(stored).not.toMatch(/secret|thought|password/);
});

test("unpairing from a host that is down says how to revoke the credential", async ({ host, phone }) => {
  await host.kill();
  await phone.button("Settings").click();
  await phone.button("Unpair").click();
  await phone.page.getByRole("dialog").getByRole("button", { name: "Unpair" }).click();
  await expect(phone.page.getByRole("dialog")).toContainText("mship device revoke phone");
  await phone.button("Forget").click();
  await expect(phone.page.getByLabel("Pairing code")).toBeVisible();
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
