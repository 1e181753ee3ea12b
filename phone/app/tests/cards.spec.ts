// Each kind of card, and each way in which one closes.
import { expect, Phone, test } from "./harness";
import { end } from "./harness/host";

test("a decision is answered from Home, with a comment", async ({ host, phone }) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"], "--recommend", "1");
  await phone.openCard("Which database?");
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

test("a tap just after the cards have moved answers nothing", async ({ host, page }) => {
  await page.clock.install();
  const phone = new Phone(page);
  await phone.pair(host);
  const thread = await host.open("Deploy");
  await host.ask(thread, "Go ahead?", ["Yes", "No"]);
  await expect(phone.card("Go ahead?")).toBeVisible();

  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 10_000));
  await phone.card("Go ahead?").getByRole("button").click({ force: true });
  await phone.button("Yes").click({ force: true });

  await page.clock.resume();
  await phone.button("No").click();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "No"]);
});

test("ticks and a comment outlast Back, a reload and Dismiss", async ({ host, phone }) => {
  const thread = await host.open("Targets");
  await host.ask(thread, "Which ones?", ["Linux", "macOS"], "--multi");
  await phone.open("Targets");
  await phone.page.getByRole("checkbox", { name: "macOS" }).check();
  await phone.button("Add a comment").click();
  await phone.page.getByLabel("Comment").fill("Arm only");
  await phone.button("Back").click();
  await expect(phone.home).toBeVisible();
  await phone.page.reload();
  await expect(phone.card("Which ones?")).toContainText("Draft");

  await phone.openCard("Which ones?");
  await expect(phone.page.getByRole("checkbox", { name: "macOS" })).toBeChecked();
  await expect(phone.page.getByLabel("Comment")).toHaveValue("Arm only");
  await phone.button("Dismiss").click();
  await expect(phone.card("Which ones?")).toContainText(/Dismissed.*not sent:macOS\sArm only/s);
  await phone.button("Use in a message").click();
  await expect(phone.composer).toHaveValue("macOS\nArm only");
});

test("a comment stays when another device answers", async ({ host, phone }) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  await phone.openCard("Which database?");
  await phone.button("Add a comment").click();
  await phone.page.getByLabel("Comment").fill("Whichever is small");
  await host.run("send", "--thread", thread, "Postgres");
  await expect(phone.card("Which database?")).toContainText(/Answered.*Whichever is small/s);
  await phone.button("Discard").click();
  await expect(phone.card("Which database?")).toBeHidden();
});

test("an answer to a card that has closed says how it closed, and only typed text can be edited", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  const { hook } = host.prompt("Bash", { command: "make" });
  await expect(phone.card("make")).toBeVisible();
  await phone.openCard("Which database?");
  await phone.button("Add a comment").click();
  await phone.page.getByLabel("Comment").fill("For now");
  host.network.stall();
  await phone.button("SQLite").click();
  await expect(phone.card("Which database?")).toContainText("Answer queued");
  await phone.openCard("make");
  await phone.button("Allow").click();
  await host.run("send", "--thread", thread, "Postgres");
  await end(hook);
  await expect.poll(() => host.run("--json", "threads")).not.toContain('"needs_decision":true');
  host.network.recover();
  host.network.cut();

  await phone.rows.filter({ hasText: "Not sent: Allow" }).click();
  await expect(phone.mine.getByRole("alert")).toHaveText("The card was withdrawn.");
  await expect(phone.button("Edit")).toBeHidden();
  await phone.button("Back").click();
  await phone.open("Storage");
  await expect(phone.mine.getByRole("alert")).toHaveText("Already answered on another device.");
  await phone.button("Edit").click();
  await expect(phone.composer).toHaveValue("For now");
});
