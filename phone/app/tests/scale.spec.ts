// A large mailbox.
import { expect, Phone, test } from "./harness";

test("10,000 threads are listed a page at a time, and all reach the device", async ({ host, page }) => {
  test.slow();
  await host.fill(Array.from({ length: 10_000 }, (_, index) => ({ text: `Thread #${index}.` })));
  const phone = new Phone(page);
  await phone.pair(host);
  await expect.poll(() => phone.storedSeq(), { timeout: 240_000 }).toBe(10_000);
  await phone.installed();
  await host.kill();
  await page.reload();

  await expect(phone.rows.first()).toContainText("Thread #9999.");
  const drawn = await phone.rows.count();
  expect(drawn).toBeLessThan(200);
  // No older thread stands in while the rest is read.
  expect(await phone.rows.nth(39).textContent()).toContain("Thread #9960.");
  await phone.rows.last().scrollIntoViewIfNeeded();
  await expect.poll(() => phone.rows.count()).toBeGreaterThan(drawn);

  await phone.button("Search").click();
  await page.getByRole("searchbox").fill("thread #0.");
  await expect(phone.rows).toHaveText([/Thread #0\./]);
});

test("a burst of changes reaches an open app whole", async ({ host, phone }) => {
  await host.fill(Array.from({ length: 2_000 }, (_, index) => ({ text: `Thread ${index}.` })));
  await expect(phone.rows.first()).toContainText("Thread 1999.");
  await expect.poll(() => phone.storedSeq()).toBe(2_000);
  expect(new Set((await phone.stored()).match(/Thread \d+\./g)).size).toBe(2_000);
});

test("a large replica is read whole after its first threads, also while changes arrive", async ({
  host,
  phone,
}) => {
  const [deleted, answered] = [await host.open("Deleted later"), await host.open("Answered later")];
  await host.ask(await host.open("Old question"), "Which one?", ["This", "That"]);
  await host.fill(Array.from({ length: 600 }, (_, index) => ({ text: `Thread ${index}.` })));
  await expect.poll(async () => (await phone.storedIn("threads")).length).toBe(603);
  const address = phone.page.url();
  await phone.page.goto("about:blank");
  await host.run("delete", deleted);
  await host.run("reply", answered, "Done");

  await phone.page.goto(address);
  await expect(phone.card("Which one?")).toBeVisible();
  await expect(phone.rows.first()).toContainText("Done");
  await expect(async () => {
    await phone.rows.last().scrollIntoViewIfNeeded();
    expect(await phone.rows.count()).toBe(602);
  }).toPass({ intervals: [20] });
  await expect(phone.rows.last()).toContainText("Old question");

  // If the rest cannot be read, it is fetched again. A search lists only threads that the app has.
  await phone.page.addInitScript(() => {
    IDBObjectStore.prototype.getAll = new Proxy(Reflect.get(IDBObjectStore.prototype, "getAll"), {
      apply(getAll, store: IDBObjectStore, args) {
        if (store.name === "threads") throw new Error("unreadable");
        return Reflect.apply(getAll, store, args) as IDBRequest;
      },
    });
  });
  await phone.page.reload();
  await phone.button("Search").click();
  await phone.page.getByRole("searchbox").fill("thread 123.");
  await expect(phone.rows).toHaveText([/Thread 123\./]);
});

test("a long history comes a page at a time, back to its first message", async ({ host, page }) => {
  const thread = await host.open("Message 0.");
  const texts = Array.from({ length: 200 }, (_, index) => `Message ${index}.`);
  await host.fill(texts.slice(1).map((text) => ({ thread_id: thread, text })));
  const phone = new Phone(page);
  await phone.pair(host);
  await phone.open("Message 0.");
  await expect(phone.mine.last()).toContainText("Message 199.");
  await expect(phone.mine.last()).toBeInViewport();
  expect(await phone.mine.count()).toBeLessThan(100);

  await expect(async () => {
    await phone.mine.first().scrollIntoViewIfNeeded();
    expect(await phone.mine.count()).toBe(200);
  }).toPass();
  await expect(phone.mine.locator(".markdown")).toHaveText(texts);

  // A reply neither moves what is being read, nor counts as read itself.
  await phone.mine.nth(100).scrollIntoViewIfNeeded();
  await expect(phone.mine.nth(100)).toBeInViewport();
  await host.run("reply", thread, "A long reply.\n\n".repeat(40));
  await expect(page).toHaveTitle("(1) mship");
  await expect(phone.mine.nth(100)).toBeInViewport();
  await phone.button("Go to the latest message").click();
  await expect(page).toHaveTitle("mship");
});
