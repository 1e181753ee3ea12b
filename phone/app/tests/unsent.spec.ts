// Messages that the host does not have yet: taking them back, and losing their workspace or their storage.
import { expect, test } from "./harness";

test("a queued message is taken back, also across a reload, and can be edited", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  await phone.installed();
  await host.kill();
  await phone.send("Drop the database");
  await phone.button("Take back").click();
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Taking back");
  await phone.send("Keep it");
  await phone.page.reload();

  await host.serve();
  await expect(phone.mine.filter({ hasText: "Drop" })).toContainText("You took it back");
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Keep it"]);
  await phone.button("Edit").click();
  await expect(phone.composer).toHaveValue("Drop the database");
});

test("a queued Allow is taken back, and the card can be denied", async ({ host, phone }) => {
  const { output } = host.prompt("Bash", { command: "cargo publish" });
  await phone.rows.click();
  await expect(phone.thread.getByRole("button", { name: "Allow", exact: true })).toBeVisible();
  host.network.stall();
  await phone.button("Allow").click();
  await phone.button("Take back").click();
  await phone.button("Deny").click();
  await expect(phone.mine).toHaveCount(2);
  host.network.recover();
  host.network.cut();
  expect(await output).toContain('"behavior":"deny"');
  await expect(phone.mine.filter({ hasText: "Allow" })).toHaveCount(0);
});

test("taking back what the host has stored says that it was too late", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.open("Deploy");
  host.network.stall(["down"]);
  await phone.send("Ship it");
  await expect.poll(() => host.written(thread)).toHaveLength(2);
  await phone.button("Take back").click();
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Taking back");
  host.network.recover();
  host.network.cut();
  await expect(phone.page.getByRole("status")).toContainText("Too late");
  await expect(phone.mine).toHaveText([/Deploy/, /Ship it.*Shown/s]);
});

test("a message for a host that takes nothing back can be discarded", async ({ host, phone }) => {
  const thread = await host.open("Deploy");
  await phone.installed();
  host.network.rewrite = ['"withdraw"', '"unknown1"'];
  await phone.page.reload();
  await phone.connected();
  await phone.open("Deploy");
  await host.kill();
  await phone.send("Stuck");
  await phone.button("Discard").click();
  await expect(phone.page.getByRole("status")).toContainText("may still arrive");
  await host.serve();
  await phone.send("Next");
  await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Next"]);
});

test("a removed workspace goes with its cards and history, and its queued message is not sent", async ({
  host,
  phone,
}) => {
  await host.addWorkspace("docs");
  await host.ask(await host.open("Old history"), "Dead card?", ["Yes", "No"]);
  await phone.open("Old history");
  host.network.stall();
  await phone.send("Still queued");
  await phone.button("Back").click();
  await host.run("workspace", "remove", "api");
  host.network.recover();
  host.network.cut();

  const unsent = phone.home.getByRole("article", { name: "Not sent" });
  await expect(unsent).toContainText("Still queued");
  await expect.poll(() => phone.stored()).not.toMatch(/Old history|Dead card/);
  await phone.page.reload();
  await expect(unsent).toContainText("no longer has the workspace api");
  await expect(phone.rows).toHaveCount(0);
  await expect(phone.card("Dead card?")).toHaveCount(0);

  await phone.button("Edit").click();
  await expect(phone.page.getByText("Choose a workspace.")).toBeVisible();
  await phone.page.getByRole("radio", { name: "docs" }).check();
  await phone.button("Send").click();
  await expect(phone.mine).toHaveText([/Still queued.*Stored/s]);
});

test("a draft whose workspace was removed goes to no other unasked", async ({ host, phone }) => {
  await phone.button("New thread").click();
  await phone.composer.fill("Meant for api");
  await host.addWorkspace("docs");
  await host.run("workspace", "remove", "api");
  await expect(phone.page.getByRole("radio", { name: "api" })).toHaveCount(0);
  await phone.page.reload();
  await expect(phone.page.getByText("Choose a workspace.")).toBeVisible();
  await phone.page.getByRole("radio", { name: "docs" }).check();
  await expect(phone.composer).toHaveValue("Meant for api");
});

for (const canReopen of [true, false]) {
  test(`a lost database connection that ${canReopen ? "can" : "cannot"} be reopened loses no text`, async ({
    host,
    phone,
  }) => {
    const thread = await host.open("Deploy");
    await phone.open("Deploy");
    await phone.composer.fill("Ship it");
    // The failure and the tap are one step, or a write in the background could meet the failure first.
    await phone.button("Send").evaluate((send: HTMLElement, canReopen) => {
      const fail = () => {
        throw new DOMException("Connection to Indexed Database server lost", "UnknownError");
      };
      const { transaction } = Object.getOwnPropertyDescriptors(IDBDatabase.prototype);
      IDBDatabase.prototype.transaction = fail;
      if (!canReopen) IDBFactory.prototype.open = fail;
      else
        IDBDatabase.prototype.close = () =>
          Object.defineProperty(IDBDatabase.prototype, "transaction", transaction);
      send.click();
    }, canReopen);
    if (!canReopen) {
      await expect(phone.page.getByRole("status")).toContainText("restarted");
      await phone.button("Send").click();
    }
    await expect.poll(() => host.written(thread)).toEqual(["Deploy", "Ship it"]);
    await expect(phone.composer).toHaveValue("");
  });
}
