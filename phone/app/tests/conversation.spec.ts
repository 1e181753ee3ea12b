// Talking with an agent, and keeping the threads tidy.
import { expect, test } from "./harness";
import { end } from "./harness/host";

test("a message is stored, shown and answered", async ({ host, phone }) => {
  await phone.button("New thread").click();
  await phone.page.getByLabel("Subject").fill("Release");
  await phone.send("Tag 1.2");
  await expect(phone.mine).toContainText("Stored");
  expect(await host.json("inbox")).toMatchObject([{ subject: "Release", pending: "Tag 1.2" }]);
  await expect(phone.mine).toContainText("Shown");
  await host.run("reply", phone.threadId, "Tagged **v1.2**");
  await expect(phone.mine).toContainText("Answered");
  await expect(phone.theirs.locator("strong")).toHaveText("v1.2");
});

test("a reply is unread until its thread is opened", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await host.run("reply", thread, "Deployed");
  await expect(phone.rows.getByLabel("Unread")).toBeVisible();
  await expect(phone.page).toHaveTitle("(1) mship");
  await phone.open("Deploy");
  await expect(phone.page).toHaveTitle("mship");
  expect(await host.json("messages", thread)).toMatchObject({ unseen: false });
});

test("a reply in another thread is announced, since it is not pushed", async ({ host, phone }) => {
  const [, tests] = [await host.open("Deploy"), await host.open("Tests")];
  await phone.open("Deploy");
  await host.run("reply", tests, "All green");
  await phone.page.getByRole("status").getByText("All green").click();
  await expect(phone.theirs).toContainText("All green");
});

test("Home shows each workspace and whether its agent listens", async ({ host, phone }) => {
  await expect(phone.button("api absent")).toBeVisible();
  const waiter = host.spawn("inbox", "wait", "--timeout", "170");
  await expect(phone.button("api listening")).toBeVisible();
  await end(waiter);
  await expect(phone.button("api absent")).toBeVisible();

  await host.addWorkspace("web");
  await host.open("For the API");
  await host.open("For the site", "web");
  await expect(phone.rows).toHaveText([/For the site/, /For the API/]);
  await phone.button("web absent").click();
  await expect(phone.rows).toHaveText([/For the site/]);

  await phone.button("New thread").click();
  await phone.send("Also for the site");
  await expect.poll(() => host.runIn("web", "inbox")).toContain("Also for the site");
});

test("drafts outlast leaving the thread and a reload", async ({ host, phone }) => {
  await host.open("Deploy");
  await phone.open("Deploy");
  await phone.composer.fill("Wait until");
  await phone.button("Back").click();
  await expect(phone.rows).toContainText("Draft: Wait until");
  await phone.page.reload();
  await phone.open("Deploy");
  await expect(phone.composer).toHaveValue("Wait until");
});

test("search finds text that was never on this device, and archive puts a thread away", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Database");
  await host.run("reply", thread, "First line\n\nThe ZÜRICH replica lags");
  await host.open("Unrelated");
  await phone.open("Database");
  await phone.button("Archive").click();
  await expect(phone.rows).toHaveText([/Unrelated/]);

  await phone.button("Search").click();
  await phone.page.getByRole("searchbox").fill("zürich");
  await expect(phone.rows).toHaveText([/Database/]);
  await phone.button("Back").click();
  await phone.button("Archived threads").click();
  await expect(phone.rows).toHaveText([/Database/]);
  await host.run("reply", thread, "Caught up");
  await expect(phone.page.getByText("Nothing is archived")).toBeVisible();
});

test("a deleted thread goes from the host, and from a device that was away", async ({
  host,
  phone,
  other,
}) => {
  await other.pair(host, "tablet");
  await host.open("Keep");
  await host.open("Embarrassing");
  await other.open("Embarrassing");
  await expect(other.mine).toHaveCount(1);
  await other.page.goto("about:blank");

  await phone.open("Embarrassing");
  await phone.button("Delete thread").click();
  await phone.button("Cancel").click();
  expect(await host.json("threads")).toHaveLength(2);
  await phone.button("Delete thread").click();
  await phone.button("Delete").click();
  await expect(phone.rows).toHaveText([/Keep/]);
  expect(await host.json("threads")).toHaveLength(1);

  await other.page.goto(host.url);
  await expect(other.rows).toHaveText([/Keep/]);
  for (const device of [phone, other]) {
    await expect.poll(() => device.stored()).not.toContain("Embarrassing");
  }
});

test("a draft survives the deletion of its thread elsewhere", async ({ host, phone, other }) => {
  await other.pair(host, "tablet");
  await host.open("Deploy");
  await phone.open("Deploy");
  await phone.composer.fill("One more thing");
  await other.open("Deploy");
  await other.button("Delete thread").click();
  await other.button("Delete").click();
  await expect(phone.thread).toContainText("This thread was deleted");
  await phone.button("Move your draft to a new thread").click();
  await expect(phone.composer).toHaveValue("One more thing");
});

test.describe("with a keyboard", () => {
  test.use({ viewport: { width: 1200, height: 800 }, isMobile: false, hasTouch: false });

  test("Enter sends, but not the one that confirms an IME candidate", async ({ host, phone }) => {
    const thread = await host.open("Deploy");
    await phone.open("Deploy");
    await phone.composer.fill("日本");
    await phone.composer.dispatchEvent("keydown", { key: "Enter", isComposing: true });
    await phone.composer.dispatchEvent("keydown", { key: "Enter", keyCode: 229 });
    await phone.composer.press("Shift+Enter");
    await phone.composer.pressSequentially("go");
    await phone.composer.press("Enter");
    await expect.poll(() => host.written(thread)).toEqual(["Deploy", "日本\ngo"]);
    await expect(phone.home).toBeVisible();
  });
});
