// The app updates itself, and opens what release 0.1.0 stored. The fixture is Playwright's `storageState` of that release's app, taken
// while its host was off, with placeholders for what differs between hosts.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import type { Thread } from "../src/protocol";
import { test as base, expect, Phone } from "./harness";
import { listen } from "./harness/network";

const test = base.extend({
  storageState: async ({ host }, use, info) => {
    await host.fill([
      { id: "deploy", text: "Deploy" },
      { id: "storage", text: "Storage" },
    ]);
    await host.run("reply", "deploy", "Ready when you are");
    await host.ask("storage", "Which database?", ["SQLite", "Postgres"]);
    const response = await fetch(`${host.url}/pair`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ code: (await host.json<{ code: string }>("pair")).code, name: "phone" }),
    });
    const { host_id, password } = (await response.json()) as Record<string, string>;
    const [card] = (await host.json<Thread[]>("threads")).flatMap(({ cards }) => cards);
    const values: Partial<Record<string, string>> = {
      host: host_id,
      password,
      address: new URL(host.url).host,
      card: card?.id,
    };

    const fixture = await readFile(join(import.meta.dirname, "stored-by-0.1.0.json"), "utf8");
    const file = info.outputPath("stored.json");
    await writeFile(
      file,
      fixture.replace(/<(\w+)>/g, (_, name: string) => values[name] ?? ""),
    );
    await use(file);
  },
});

test("the pairing, history, drafts and outbox of the last release are intact", async ({ host, page }) => {
  const phone = new Phone(page);
  let isOnline = false;
  await page.routeWebSocket(/mqtt$/, (socket) => (isOnline ? void socket.connectToServer() : socket.close()));
  await page.goto(host.url);
  await expect(phone.rows).toHaveText([/Written offline/, /Deploy/, /Storage/]);
  await phone.open("Deploy");
  await expect(phone.theirs).toContainText("Ready when you are");
  await expect(phone.mine.last()).toHaveText(/Go ahead.*Queued/s);
  await expect(phone.composer).toHaveValue("Half a thought");

  isOnline = true;
  await expect.poll(() => host.json("threads")).toHaveLength(3);
  expect(await host.written("storage")).toEqual(["Storage", "Postgres"]);
  expect(await host.written("deploy")).toEqual(["Deploy", "Go ahead"]);
  await expect(phone.composer).toHaveValue("Half a thought");
  await phone.button("Back").click();
  await phone.button("New thread").click();
  await expect(page.getByLabel("Subject")).toHaveValue("A subject");
  await expect(phone.composer).toHaveValue("Not yet a thread");
});

base(
  "a page of the old version keeps its files, and the next start is the new version",
  async ({ host, page }, info) => {
    const folder = info.outputPath("app");
    await host.run("app", "export", folder);
    const script = (await readdir(join(folder, "assets"))).find((it) => /^app-.*\.js$/.test(it)) ?? "";
    let isUpdated = false;
    const server = createServer((request, response) => {
      const path = (request.url ?? "").replace(/\/$/, "/index.html");
      const type = { ".html": "text/html", ".js": "text/javascript" }[extname(path)] ?? "text/css";
      // The new version differs in its number and in the name of its script.
      const update = (text: string) =>
        text.replaceAll(script, "app-new.js").replace('"version":"', '"version":"new');
      readFile(
        join(folder, isUpdated && path.endsWith(script) ? "gone" : path.replace("app-new.js", script)),
        "utf8",
      ).then(
        (text) =>
          response
            .writeHead(200, { "content-type": type, "cache-control": "no-store" })
            .end(isUpdated ? update(text) : text),
        () => response.writeHead(404).end(),
      );
    });
    await page.goto(`http://127.0.0.1:${await listen(server)}/`);
    await new Phone(page).installed();

    isUpdated = true;
    await page.evaluate(async () => {
      const replaced = new Promise((resolve) => (navigator.serviceWorker.oncontrollerchange = resolve));
      await (await navigator.serviceWorker.ready).update();
      await replaced;
    });
    await new Phone(page).installed();
    expect(await page.evaluate(async (it) => (await fetch(`assets/${it}`)).status, script)).toBe(200);
    await page.reload();
    await expect(page.locator("script[src$='app-new.js']")).toBeAttached();
    await expect(page.getByLabel("Pairing code")).toBeVisible();
    server.close();
  },
);
