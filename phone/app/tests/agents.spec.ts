// Agents on Home and in threads, played by the real hooks.
import { mkdir } from "node:fs/promises";
import { expect, test } from "./harness";
import { Agent } from "./harness/agent";

test("a row shows what its agent does, stops it, and leads to its report", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  const row = phone.agent("fix-login");
  await expect(row).toContainText("idle");
  await expect(phone.button("Stop fix-login")).toBeHidden();
  await agent.types("Fix the login");
  await agent.runs("Bash", { command: "cargo test" });
  await expect(row).toContainText(/working.*Bash cargo test/);

  await phone.button("Stop fix-login").click();
  await phone.button("Stop").click();
  await expect(phone.page.getByRole("status")).toContainText("fix-login stops after its current step");
  expect(await agent.runs("Bash", { command: "ls" })).toContain("deny");

  await agent.types("Try again");
  await agent.fails("API Error: 529");
  await expect(row.getByRole("img", { name: "1 unread" })).toBeVisible();
  await expect(phone.rows).toContainText("Failed: ");
  await row.getByRole("link").click();
  await expect(phone.theirs.last()).toContainText(/^Failed · fix-login.*529/s);
});

test("no state is shown while the host is away, and an agent can still be written to", async ({
  host,
  phone,
}) => {
  const agent = await Agent.start(host, "fix-login");
  await expect(phone.agent("fix-login")).toBeVisible();
  await phone.installed();
  await host.kill();
  await expect(phone.agent("fix-login")).toBeHidden();
  await expect(phone.button("Auto")).toHaveAttribute("aria-pressed", "false");

  await phone.page.reload();
  await phone.button("New thread").click();
  await phone.page.getByRole("radio", { name: "fix-login", exact: true }).check();
  await phone.send("Add a test");
  await host.serve();
  await expect(phone.mine).toHaveAttribute("data-receipt", "Stored");
  expect(await agent.types("Go on")).toContain("Add a test");
});

test("a new thread goes to the agent that is shown, and can be assigned to another", async ({
  host,
  phone,
}) => {
  const [first, second] = [await Agent.start(host, "fix-login"), await Agent.start(host, "add-search")];
  first.listens();
  await phone.button("New thread").click();
  await expect(phone.page.getByRole("radio", { name: "Whoever listens (now fix-login)" })).toBeChecked();
  await phone.button("Back").click();
  await phone.agent("add-search").getByRole("link").click();
  await expect(phone.page.getByRole("radio", { name: /^add-search/ })).toBeChecked();
  await phone.send("Index the titles");

  const owner = phone.page.getByLabel("Agent of this thread");
  await expect(owner.locator(":checked")).toHaveText("add-search");
  expect(await first.types("Go on")).not.toContain("Index the titles");
  expect(await second.types("Go on")).toContain("Index the titles");
  await owner.selectOption({ label: "fix-login" });
  await expect(owner.locator(":checked")).toHaveText("fix-login");
  expect(await first.types("Go on")).toContain("Index the titles");
});

test("a draft for an agent that has ended asks who gets it", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await phone.agent("fix-login").getByRole("link").click();
  await phone.composer.fill("Add a test");
  await agent.quits();
  await expect(phone.page.getByText("The agent that you chose has ended")).toBeVisible();
  await phone.page.getByRole("radio", { name: "Whoever listens" }).check();
  await expect(phone.composer).toHaveValue("Add a test");
});

test("a workspace is called by its folder's name", async ({ host, phone }) => {
  await mkdir(host.folderOf("Café Site"));
  await host.runIn("Café Site", "init");
  await expect(phone.button("Café Site absent")).toBeVisible();
  await expect(phone.home).not.toContainText("cafe-site-");
});

test("presence is set with one tap, and follows the command", async ({ host, phone }) => {
  await expect(phone.button("Auto")).toHaveAttribute("aria-pressed", "true");
  await phone.button("Away").click();
  await expect(phone.button("Away")).toHaveAttribute("aria-pressed", "true");
  expect(await host.json("presence")).toMatchObject({ mode: "away" });
  await host.run("presence", "here");
  await expect(phone.button("Here")).toHaveAttribute("aria-pressed", "true");

  await host.kill();
  await phone.button("Auto").click();
  await expect(phone.page.getByRole("status")).toContainText("Presence was not changed");
});
