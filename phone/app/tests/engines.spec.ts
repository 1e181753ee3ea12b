// The app in the other two browser engines.
import type { Thread } from "../src/protocol";
import { test as base, expect } from "./harness";
import { Browser } from "./harness/webdriver";

const test = base.extend<{ app: Browser }>({
  // eslint-disable-next-line no-empty-pattern
  app: async ({}, use) => {
    const app = new Browser();
    await use(app);
    await app.dispose();
  },
});

for (const engine of ["WebKitGTK", "Firefox"] as const) {
  test(`${engine} pairs, holds a conversation, and keeps a draft`, async ({ host, app }) => {
    await app.start(engine);
    await app.goto((await host.json<{ link: string }>("pair")).link);
    await app.click("Pair");
    await app.click("New thread");
    await app.type("Message", "Deploy");
    await app.click("Send");
    await app.shows("Stored");

    const thread = (await host.json<Thread[]>("threads"))[0]?.id ?? "";
    await host.run("reply", thread, "Deployed to **Zürich**");
    await app.shows("Deployed to Zürich");
    await app.type("Message", "Thanks");
    await app.reload();
    await app.click("Send");
    await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Thanks"]);

    await host.ask(thread, "Which region?", ["EU", "US"]);
    // A tap on a card that has just appeared is ignored.
    await expect(async () => {
      await app.click("US");
      await expect.poll(() => host.written(thread), { timeout: 5_000 }).toEqual(["Deploy", "Thanks", "US"]);
    }).toPass();
  });
}
