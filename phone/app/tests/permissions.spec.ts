// The parts, choices and outcomes of approval cards, with the real hooks.
import { expect, test } from "./harness";
import { Agent } from "./harness/agent";

test("an edit is a diff, and a choice shows what it grants", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Fix the login");
  const edit = {
    file_path: "/src/__init__.py",
    old_string: "a = 1\nb = 2\n",
    new_string: "a = 1\nb = 3\u200b\n",
  };
  const { output } = agent.asks("Edit", edit, [
    { type: "setMode", mode: "acceptEdits", destination: "session" },
  ]);
  const card = await phone.openCard("fix-login");
  await expect(card.locator("figcaption")).toContainText("Edit /src/__init__.py");
  await expect(card.locator("pre .removed")).toHaveText("-b = 2");
  await expect(card.locator("pre .added")).toHaveText("+b = 3<U+200B>");

  await card.getByRole("link", { name: "Open the thread" }).click();
  await phone.button(/acceptEdits/).click();
  expect(await output).toMatch(/"behavior":"allow".*acceptEdits/);
  await expect(phone.thread.locator(".outcome")).toHaveText("Allowed");
});

test("a plan is shown as Markdown, with its own choices", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Plan the fix");
  const { output } = agent.asks("ExitPlanMode", { plan: "# The fix ⚠️\n\n1. Add a test\n2. Mend it" });
  const card = await phone.openCard("fix-login");
  await expect(card).toHaveAccessibleName("Approval");
  await expect(card.getByRole("heading", { name: "The fix ⚠️", exact: true })).toBeVisible();
  await phone.button("No, keep planning").click();
  expect(await output).toContain('"behavior":"deny"');
});

test("a prompt that is answered at the terminal says so", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Fix the login");
  agent.asks("Bash", { command: "make" });
  await phone.open("Fix the login");
  await expect(phone.button("Allow")).toBeVisible();
  await agent.ran("Bash", { command: "make" });
  await expect(phone.card("make")).toContainText("Answered at the terminal");
  await expect(phone.theirs).toHaveCount(0);
});

test("an input too large to show can only be denied", async ({ host, phone }) => {
  host.prompt("Bash", { command: `echo ${"a ".repeat(200_000)}` });
  await expect(await phone.openCard("echo")).toContainText("only the terminal can allow it");
  await expect(phone.button("Deny")).toBeVisible();
  await expect(phone.button("Allow")).toBeHidden();
});

test("a prompt that expires, or whose agent is stopped, says so", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Fix the login");
  agent.env = { MSHIP_APPROVAL_TIMEOUT: "1" };
  await agent.asks("Bash", { command: "make first" }).output;
  await phone.open("Fix the login");
  await expect(phone.card("make first")).toContainText(/Expired.*Only the terminal can answer/s);

  agent.env = {};
  agent.asks("Bash", { command: "make second" });
  await expect(phone.button("Allow")).toBeVisible();
  await phone.thread.getByRole("button", { name: "Stop fix-login" }).click();
  await phone.button("Stop").click();
  await expect(phone.card("make second").locator(".outcome")).toHaveText("Stopped");
});

test("an answer that the terminal overtakes is not shown as chosen", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Fix the login");
  const { hook } = agent.asks("Bash", { command: "make" });
  await phone.open("Fix the login");
  await expect(phone.button("Allow")).toBeVisible();
  host.network.stall();
  await phone.button("Allow").click();
  await agent.ran("Bash", { command: "make" });
  await expect.poll(() => hook.exitCode).toBe(0);
  host.network.recover();
  host.network.cut();
  await expect(phone.mine.getByRole("alert")).toHaveText("Already answered at the terminal.");
  await expect(phone.card("make").locator("[aria-current=true]")).toHaveCount(0);
});

test("a long card that opens below another shows its beginning", async ({ host, phone }) => {
  const lines = (name: string) => Array.from({ length: 80 }, (_, index) => `${name} ${index}`).join("\n");
  for (const name of ["alpha", "beta"]) {
    host.prompt("Bash", { command: lines(name) });
    await expect(phone.card(name)).toBeVisible();
  }
  await phone.openCard("alpha");
  const card = await phone.openCard("beta");
  await expect(card.getByRole("button", { expanded: true })).toBeInViewport();
  await expect(phone.button("Allow")).not.toBeInViewport();
});

test("a denial that came after the terminal's answer says that it did not count", async ({ host, phone }) => {
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Fix the login");
  const { output } = agent.asks("Bash", { command: "make" });
  await phone.open("Fix the login");
  await phone.button("Deny").click();
  await output;
  await agent.ran("Bash", { command: "make" });
  await expect(phone.card("make")).toContainText(/Answered at the terminal.*came too late/s);
  await expect(phone.card("make").locator("[aria-current=true]")).toHaveCount(0);
});
