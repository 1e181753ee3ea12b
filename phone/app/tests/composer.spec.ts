// The composer under an open card: it answers only while it shows that it will.
import { expect, type Phone, test } from "./harness";
import type { Host } from "./harness/host";

const box = ({ thread }: Phone) => thread.locator(".answers").getByRole("checkbox");
const QUESTION = { questions: [{ question: "Which key?", options: [{ label: "Old" }, { label: "New" }] }] };

/** Each opens a card, and returns a function that gives what its asker received. */
const KINDS: Record<string, (host: Host) => Promise<() => Promise<string | undefined>>> = {
  async "a decision"(host) {
    const thread = await host.open("Keys");
    await host.ask(thread, "Which key?", ["Old", "New"]);
    return async () => (await host.written(thread)).at(-1);
  },
  async "a needs-you card"(host) {
    const thread = await host.open("Keys");
    await host.run("reply", "--needs-you", thread, "Plug in the key");
    return async () => (await host.written(thread)).at(-1);
  },
  "an agent's question"(host) {
    const { output } = host.prompt("AskUserQuestion", QUESTION);
    return Promise.resolve(() => output);
  },
  "a permission prompt"(host) {
    const { output } = host.prompt("Bash", { command: "rm key" });
    return Promise.resolve(async () => /"behavior":"deny".*/.exec(await output)?.[0]);
  },
};

for (const [kind, ask] of Object.entries(KINDS)) {
  test(`text answers ${kind} only with the box ticked`, async ({ host, phone }) => {
    const received = await ask(host);
    await phone.rows.click();
    await expect(phone.button("Dismiss")).toBeVisible();
    for (const text of ["Which key do you mean?", "done", "Old"]) {
      await phone.send(text);
      await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Stored");
    }
    await expect(phone.button("Dismiss")).toBeVisible();

    await phone.composer.fill("The spare one");
    await box(phone).check();
    await phone.button("Send").click();
    await expect(phone.thread.locator(".outcome")).toHaveText(/Answered|Denied/);
    expect(await received()).toContain("The spare one");
  });
}

for (const [flags, expected] of [
  [[], ["Linux\nBSD\n\nthese two please"]],
  [["--no-free-text"], ["Linux\nBSD", "these two please"]],
] as const) {
  test(`ticks go with the text ${flags.join()}`, async ({ host, phone }) => {
    const thread = await host.open("Targets");
    await host.ask(thread, "Which ones?", ["Linux", "macOS", "BSD"], "--multi", ...flags);
    await phone.open("Targets");
    for (const name of ["BSD", "Linux"])
      await phone.page.getByRole("checkbox", { name, exact: true }).check();
    await expect(box(phone)).toBeChecked();
    await expect(box(phone)).toHaveAccessibleName(/Linux, BSD/);
    await phone.send("these two please");
    await expect.poll(() => host.written(thread)).toEqual(["Targets", ...expected]);
  });
}

test("a card that arrives in mid-word leaves the composer, and is not answered", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await phone.composer.fill("Ye");
  await host.ask(thread, "Now?", ["Yes", "No"], "--no-free-text");
  await expect(phone.button("Yes")).toBeVisible();
  await expect(phone.composer).toBeFocused();
  await phone.page.keyboard.type("s");
  await phone.button("Send").click();
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Yes"]);
  expect(await host.json("messages", thread)).toMatchObject({ needs_decision: true });
});

test("the ticked box stays with its card when another arrives", async ({ host, phone }) => {
  const thread = await host.open("Setup");
  await host.ask(thread, "Which region?", ["EU", "US"]);
  await phone.open("Setup");
  await phone.composer.fill("Asia");
  await box(phone).check();
  await host.ask(thread, "Drop the table?", ["Yes", "No"]);
  await expect(phone.button("Yes")).toBeVisible();
  await phone.button("Send").click();
  await expect(phone.card("Which region?")).toContainText("Answered");
  await expect(phone.button("Yes")).toBeVisible();
});

test("offline, a line and then an option are both delivered", async ({ host, phone }) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  await phone.open("Storage");
  await expect(phone.button("SQLite")).toBeVisible();
  await host.kill();
  await phone.send("Keep it small");
  await phone.button("SQLite").click();
  await host.serve();
  await expect.poll(() => host.written(thread)).toEqual(["Storage", "Keep it small", "SQLite"]);
});

test("a host that would take the text as an answer is not sent it", async ({ host, phone }) => {
  const thread = await host.open("Storage");
  await host.ask(thread, "Which database?", ["SQLite", "Postgres"]);
  await phone.installed();
  host.network.rewrite = ['"no_answer"', '"no_______"'];
  await phone.page.reload();
  await phone.open("Storage");
  await expect(phone.button("SQLite")).toBeVisible();
  await phone.send("Which is smaller?");
  await expect(phone.mine.getByRole("alert")).toContainText("Update mship on");
  expect(await host.written(thread)).toEqual(["Storage"]);
});
