// The app with a host of another version, which the network simulates by rewriting the response to `hello`.
import type { Page } from "@playwright/test";
import { PROTOCOL_VERSION } from "../src/protocol";
import { expect, Phone, test } from "./harness";

const PROTOCOL = `"protocol":${PROTOCOL_VERSION}`;

/** Collects what the page sends on connections that open from now on. */
function recordSent(page: Page): string[] {
  const sent: string[] = [];
  page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(payload.toString())));
  return sent;
}

for (const [age, protocol, advice] of [
  ["newer", PROTOCOL_VERSION + 1, "Update this app"],
  ["older", PROTOCOL_VERSION - 1, "Update mship on"],
] as const) {
  test(`a host whose protocol is ${age} gets only hello and sync, and the outbox waits for the update`, async ({
    host,
    phone,
  }) => {
    const thread = await host.open("Deploy");
    await phone.installed();
    await phone.open("Deploy");
    host.network.stall();
    await phone.send("Before");

    const sent = recordSent(phone.page);
    host.network.rewrite = [PROTOCOL, `"protocol":${protocol}`];
    host.network.recover();
    host.network.cut();
    await expect(phone.thread.getByRole("alert")).toContainText(advice);
    await phone.send("After");
    await phone.button("Archive").click();
    await expect(phone.page.getByRole("status")).toContainText(advice);
    const operations = sent.join().match(/"op":"\w+"|\/inbox/g);
    expect(new Set(operations)).toEqual(new Set(['"op":"hello"', '"op":"sync"']));

    // The version is remembered while the host is offline.
    await host.kill();
    await phone.page.reload();
    await expect(phone.thread.getByRole("alert")).toContainText(advice);
    await expect(phone.mine).toHaveText([/Deploy/, /Before.*Queued/s, /After.*Queued/s]);

    host.network.rewrite = undefined;
    await host.serve();
    await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Stored");
    await expect(phone.thread.getByRole("alert")).toBeHidden();
    expect(await host.written(thread)).toEqual(["Deploy", "Before", "After"]);
  });
}

test("a host that gives no version works, and a message that needs a feature waits with its thread", async ({
  host,
  phone,
}) => {
  const [held, other] = [await host.open("Deploy"), await host.open("Tests")];
  await phone.installed();
  await phone.open("Deploy");
  host.network.stall();
  await phone.send("Needs a feature");
  await phone.send("Follows it");
  // Gives the first queued message a need, as `enqueue` would.
  await phone.page.evaluate(async () => {
    const done = <T>(request: IDBRequest<T>) =>
      new Promise<T>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const db = await done(indexedDB.open("mship"));
    const row = await done(db.transaction("outbox", "readwrite").objectStore("outbox").openCursor());
    if (row) await done(row.update({ ...(row.value as object), needs: ["error_codes"] }));
    await done(db.transaction("outbox").objectStore("outbox").count());
  });

  host.network.rewrite = [`${PROTOCOL},"features"`, `"ignored1":${PROTOCOL_VERSION},"ignored2"`];
  host.network.recover();
  await phone.page.reload();
  await expect(phone.mine).toHaveText([/Deploy/, /Needs a feature.*Update mship on/s, /Follows it.*Queued/s]);
  await phone.button("Back").click();
  await phone.open("Tests");
  await phone.send("Plain");
  await expect.poll(() => host.written(other)).toEqual(["Tests", "Plain"]);
  expect(await host.written(held)).toEqual(["Deploy"]);

  host.network.rewrite = undefined;
  host.network.cut();
  await expect.poll(() => host.written(held)).toEqual(["Deploy", "Needs a feature", "Follows it"]);
});

test("a request that the host does not know says to update the host", async ({ host, page }) => {
  await page.routeWebSocket(/mqtt/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((frame) =>
      server.send(
        Buffer.from(frame.toString("latin1").replace('"op":"archive"', '"op":"unknown"'), "latin1"),
      ),
    );
  });
  const phone = new Phone(page);
  await phone.pair(host);
  await host.open("Deploy");
  await phone.open("Deploy");
  await phone.button("Archive").click();
  await expect(page.getByRole("status")).toContainText("Update mship on");
});
