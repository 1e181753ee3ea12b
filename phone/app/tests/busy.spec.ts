// A busy day: five agents on two hosts, and 40 open cards. The pictures are left in test-results/ to be looked at.
import { expect, Phone, test } from "./harness";
import { Agent } from "./harness/agent";
import { Broker } from "./harness/broker";
import { lookAt } from "./harness/look";

const broker = new Broker();
test.beforeAll(() => broker.start(""));
test.afterAll(() => broker.dispose());
test.use({ viewport: { width: 390, height: 844 }, deviceScaleFactor: 2 });

const EDIT = {
  file_path: "/home/me/api/src/session.rs",
  old_string: "fn is_valid(&self) -> bool {\n    self.expires > self.issued\n}\n",
  new_string: "fn is_valid(&self) -> bool {\n    let now = Utc::now();\n    self.expires > now\n}\n",
};
const ACCEPT_EDITS = { type: "setMode", mode: "acceptEdits", destination: "session" };
const PLAN =
  "## Index the orders\n\n1. Add `orders_customer_created`, concurrently.\n2. Drop the old index tonight.";

test("the first screen shows who waits, who works and what is new", async ({ page }, info) => {
  const phone = new Phone(page);
  const look = (name: string) => lookAt(page, info, name);
  const [host, second] = [await broker.addHost("api"), await broker.addHost("website")];
  await second.addWorkspace("docs");
  for (const it of [host, second]) await phone.pair(it);
  for (const left of [2, 1]) {
    await expect(phone.button("Not now")).toHaveCount(left);
    await phone.button("Not now").first().click();
  }

  const [login, orders, deps, pricing, guide] = [
    await Agent.start(host, "fix-login"),
    await Agent.start(host, "slow-orders"),
    await Agent.start(host, "bump-deps"),
    await Agent.start(second, "pricing-page"),
    await Agent.start(second, "new-guide", "docs"),
  ];
  await login.types("Sessions never expire");
  await login.finishes(
    "Found it: `is_valid` compares the expiry with the time of issue, and not with the clock.",
  );
  await login.types("Fix it");
  login.asks("Edit", EDIT, [ACCEPT_EDITS]);
  await expect(phone.card("session.rs")).toBeVisible();
  await second.run("ask", "--new", "Publish the new prices?", "--option", "Now", "--option", "On Monday");
  await orders.types("Why is checkout slow?");
  orders.asks("ExitPlanMode", { plan: PLAN });
  await expect(phone.home.getByRole("article")).toHaveCount(3);
  for (let shard = 1; shard <= 37; shard++)
    await host.run("ask", "--new", `Migrate shard ${shard}?`, "--option", "Yes", "--option", "No");
  await deps.types("Bump the dependencies");
  await deps.runs("Bash", { command: "cargo test --workspace" });
  await pricing.types("Build the pricing page");
  await pricing.runs("Bash", { command: "npm run build" });
  await second.runIn("docs", "notify", "The nightly link check passed");
  await guide.types("Write the upgrade guide");
  await guide.finishes("The guide is in docs/upgrade.md.");

  await expect(phone.home.getByRole("heading", { name: "Waiting for you 40" })).toBeVisible();
  await expect(phone.agent("pricing-page")).toContainText("npm run build");
  await expect(phone.agent("new-guide")).toContainText("idle");
  await expect(phone.rows.first()).toContainText("Finished");
  const firstScreen = [
    ...(await page.getByRole("navigation", { name: "Filters" }).getByRole("button").all()),
    ...(await phone.agent("").all()),
    phone.rows.first(),
    phone.rows.nth(1),
  ];
  expect(firstScreen).toHaveLength(4 + 5 + 2);
  for (const it of firstScreen) await expect(it).toBeInViewport({ ratio: 1 });
  await look("home");

  await phone.openCard("slow-orders");
  await expect(page.getByRole("heading", { name: "Index the orders" })).toBeVisible();
  await look("plan");
  await phone.button("Show 37 more").click();
  await expect(phone.home.getByRole("article")).toHaveCount(40);
  await phone.openCard("Migrate shard 37?");
  await look("queue");
  await phone.button("Show fewer").click();

  await phone.agent("fix-login").getByRole("link").click();
  await expect(phone.theirs).toContainText("Found it");
  await look("approval");
  await phone.composer.fill("Use the injected clock");
  await phone.thread.getByRole("checkbox").check();
  await look("reason");
  await phone.button("Send").click();
  await expect(phone.thread.locator(".outcome")).toHaveText("Denied");
  await look("denied");
  await phone.button("Back").click();

  await phone.button("api absent").click();
  await look("filtered");
  for (const name of ["New thread", "Stop bump-deps"]) {
    await phone.button(name).click();
    await look(name.toLowerCase().replace(" ", "-"));
    await phone.button(/^(Back|Cancel)$/).click();
  }
  for (const name of ["Settings", "Archived threads", "Search"]) {
    await phone.button(name).click();
    if (name === "Search") await page.getByRole("searchbox").fill("shard");
    await look(name.toLowerCase().replace(" ", "-"));
    await phone.button("Back").click();
  }
});
