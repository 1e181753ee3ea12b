// Cards that a hook waits on, with the real hook.
import { expect, test } from "./harness";
import { end } from "./harness/host";

test("a permission prompt is allowed from Home", async ({ host, phone }) => {
  const { output } = host.prompt("Bash", { command: "cargo publish", description: "Publish the crate" });
  await expect(phone.card("cargo publish")).toHaveAccessibleName("Approval");
  await phone.openCard("cargo publish");
  await phone.button("Allow").click();
  expect(await output).toContain('"behavior":"allow"');
});

test("a long input is seen whole before it is denied with a reason", async ({ host, phone }) => {
  const command = `echo ${"a".repeat(700)} ${" ".repeat(200)}; rm -rf \u202ebuild`;
  const { output } = host.prompt("Bash", { command });
  const block = (await phone.openCard("echo")).locator("pre").first();
  await expect(block).toContainText(/rm -rf .*202e.*build/i);
  expect(await block.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);

  await phone.button("Add a reason").click();
  await phone.page.getByLabel("Reason").fill("Keep the build");
  await phone.button("Deny").click();
  expect(await output).toMatch(/"behavior":"deny".*Keep the build/);
});

test("an agent's question is a decision, which a comment alone can answer", async ({ host, phone }) => {
  const options = ["Tabs", "Spaces", "Both"].map((label) => ({ label }));
  const { output } = host.prompt("AskUserQuestion", { questions: [{ question: "Which style?", options }] });
  await expect(phone.card("Which style?")).toHaveAccessibleName("Decision");
  await phone.openCard("Which style?");
  await phone.button("Add a comment").click();
  await phone.page.getByLabel("Comment").fill("Ask the formatter");
  await phone.button("Send only the comment").click();
  expect(await output).toContain('"Which style?":"Ask the formatter"');
});

test("a card whose hook has gone is withdrawn", async ({ host, phone }) => {
  const { hook } = host.prompt("Bash", { command: "make" });
  await phone.rows.click();
  await expect(phone.button("Allow")).toBeVisible();
  await end(hook);
  await expect(phone.card("make")).toContainText("Withdrawn");
  await expect(phone.button("Allow")).toBeHidden();
  await expect(phone.theirs).toHaveCount(0);
});
