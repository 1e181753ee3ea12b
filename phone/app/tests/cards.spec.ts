// Each kind of card, and each way in which one closes.
import { expect, Phone, test } from "./harness";

test("a decision is answered from Home, with a comment", async ({ host, phone }) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"], "--recommend", "1");
  await expect(phone.button("Postgres Recommended")).toBeVisible();
  await phone.button("Add a comment").click();
  await phone.page.getByLabel("Comment").fill("For now");
  await phone.button("SQLite").click();
  await expect(phone.card("Which database?")).toBeHidden();
  expect(await host.written(thread)).toEqual(["Storage", "SQLite\n\nFor now"]);

  await phone.open("Storage");
  await expect(phone.card("Which database?")).toContainText("Answered");
  await expect(phone.card("Which database?").locator("[aria-current=true]")).toHaveText("SQLite");
});

test("a multi-select card sends all that is ticked", async ({ host, phone }) => {
  const thread = await host.open("Targets");
  await phone.open("Targets");
  await host.ask(thread, "Which ones?", ["Linux", "macOS", "BSD"], "--multi");
  await expect(phone.button("Send answer")).toBeDisabled();
  for (const name of ["BSD", "Linux"]) await phone.page.getByRole("checkbox", { name }).check();
  await phone.button("Send answer").click();
  await expect.poll(() => host.written(thread)).toEqual(["Targets", "Linux\nBSD"]);
});

test("a card without free text allows no typing until it is answered", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await phone.composer.fill("I was typing");
  await host.ask(thread, "Now?", ["Yes", "No"], "--no-free-text");
  await expect(phone.composer).toBeHidden();
  await expect(phone.button("Add a comment")).toBeHidden();
  await phone.button("No").click();
  await expect(phone.composer).toHaveValue("I was typing");
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "No"]);
});

test("of two open cards, each is closed on its own", async ({ host, phone }) => {
  const thread = await host.open("Setup");
  await host.run("reply", "--needs-you", thread, "Plug in the key");
  await host.ask(thread, "Which region?", ["EU", "US"]);
  await phone.open("Setup");
  await phone.card("Which region?").getByRole("button", { name: "Dismiss" }).click();
  await expect(phone.card("Which region?")).toContainText("Dismissed");
  expect(await host.json("messages", thread)).toMatchObject({ needs_you: true, needs_decision: false });
  await phone.button("Done").click();
  await expect(phone.card("Plug in the key")).toContainText("Answered");
  expect(await host.written(thread)).toEqual(["Setup", expect.stringContaining("Dismissed"), "Done"]);
});

test("a card too long for Home is answered only in its thread", async ({ host, phone }) => {
  const thread = await host.open("Plan");
  await host.ask(thread, `Go ahead?\n\n${"A step of the plan. ".repeat(60)}`, ["Yes", "No"]);
  await expect(phone.card("Go ahead?")).toBeVisible();
  await expect(phone.button("Yes")).toBeHidden();
  await phone.page.getByRole("link", { name: "Read and answer" }).click();
  await phone.button("Yes").click();
  await expect.poll(() => host.written(thread)).toEqual(["Plan", "Yes"]);
});

test("text written before a card was seen does not answer it", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await expect(phone.mine).toHaveCount(1);
  host.network.stall();
  await host.ask(thread, "Drop the table?", ["Yes", "No"], "--no-free-text");
  await phone.send("yes");
  host.network.recover();
  host.network.cut();
  await expect(phone.mine.last()).toContainText("Stored");
  await expect(phone.button("Yes")).toBeVisible();
  expect(await host.json("messages", thread)).toMatchObject({ needs_decision: true });
});

test("the second tap of a double tap does not answer the card that moves up", async ({ host, page }) => {
  await page.clock.install();
  const phone = new Phone(page);
  await phone.pair(host);
  const [first, second] = [await host.open("First"), await host.open("Second")];
  for (const thread of [first, second]) await host.ask(thread, "Go ahead?", ["Yes", "No"]);
  await expect(phone.button("Yes")).toHaveCount(2);
  const yes = phone.button("Yes").first();
  const place = await yes.boundingBox();

  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 10_000));
  await expect(yes).toHaveCSS("pointer-events", "auto");
  await yes.click({ force: true });
  await expect(async () => {
    await page.clock.runFor(10);
    expect(await phone.card("First").count()).toBe(0);
  }).toPass({ intervals: [100] });
  expect(await yes.boundingBox()).toEqual(place);
  await yes.click({ force: true });

  await page.clock.resume();
  await phone.button("No").click();
  await expect.poll(() => host.written(second)).toEqual(["Second", "No"]);
});
