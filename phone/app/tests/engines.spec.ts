// The app in the other two browser engines.
import { writeFile } from "node:fs/promises";
import type { Thread } from "../src/protocol";
import { test as base, expect } from "./harness";
import { asFromCamera, inspect, picture, PLACE, received, replyWith, type TestFile } from "./harness/files";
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
  test(`${engine} pairs, holds a conversation, keeps a draft, and exchanges pictures`, async ({
    host,
    app,
    page,
  }, info) => {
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

    await page.goto(host.url);
    const photo = asFromCamera(await picture(page, "photo.jpg", 4_000, 3_000));
    await writeFile(info.outputPath(photo.name), photo.buffer);
    await app.attach(info.outputPath(photo.name));
    await app.showsPicture("1500x2000");
    await app.click("Send");
    const [{ buffer }] = (await received(host, thread, 1)) as [TestFile];
    expect(await inspect(page, buffer)).toMatchObject({ corners: ["red", "red", "blue"] });
    expect(buffer.includes(PLACE)).toBe(false);
    await replyWith(host, thread, [await picture(page, "result.png", 400, 300)]);
    await app.showsPicture("400x300");
  });
}
