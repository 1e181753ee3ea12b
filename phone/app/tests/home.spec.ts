// Home's queue and filters.
import { expect, test } from "./harness";

test("the queue is oldest first across workspaces, whatever follows a card", async ({ host, phone }) => {
  await host.addWorkspace("web");
  const ask = (workspace: string, text: string) =>
    host.runIn(workspace, "notify", "--json", "--needs-you", text);
  const { thread_id } = JSON.parse(await ask("web", "First")) as { thread_id: string };
  await ask("api", "Second");
  await ask("web", "Third");
  await ask("api", "Fourth");
  await host.runIn("web", "reply", thread_id, "Still waiting");

  const cards = phone.home.getByRole("article");
  await expect(cards).toHaveText([/^First/, /^Second/, /^Third/]);
  await expect(phone.button("Done")).toBeHidden();
  await phone.button("Show 1 more").click();
  await expect(cards.last()).toContainText("Fourth");
});

test("a card that a filter hides is announced and counted", async ({ host, phone }) => {
  await host.addWorkspace("web");
  await expect(phone.button("web absent")).toBeVisible();
  for (const [filter, text] of [
    ["api absent", "Sign in"],
    [/^Unread/, "Plug in the key"],
  ] as const) {
    await phone.button(filter).click();
    await host.runIn("web", "notify", "--needs-you", text);
    await expect(phone.page.getByRole("status")).toContainText(text);
    await expect(phone.home.getByText(/The filter hides \d open card/)).toBeVisible();
    await expect(phone.card(text)).toBeHidden();
    await phone.button("Show all").click();
    await expect(phone.card(text)).toBeVisible();
  }
});

test("unread threads are counted, and can be shown alone", async ({ host, phone }) => {
  await host.open("Quiet");
  for (const text of ["Built", "Deployed"]) await host.run("notify", text);
  await expect(phone.rows).toHaveCount(3);
  await phone.button("Unread 2").click();
  await expect(phone.rows).toHaveText([/Deployed/, /Built/]);
  await phone.open("Built");
  await expect(phone.theirs).toBeVisible();
  await phone.button("Back").click();
  await expect(phone.button("Unread 1")).toBeVisible();
  await expect(phone.rows).toHaveText([/Deployed/]);
});
