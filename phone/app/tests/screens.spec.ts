// Walks through every screen, light and dark. The pictures are left in test-results/ to be looked at.
import { expect, Phone, test } from "./harness";
import { lookAt } from "./harness/look";
import { end, type Host } from "./harness/host";

const FINDINGS = `The orders query scans the whole table. An index fixes it:

\`\`\`sql
CREATE INDEX CONCURRENTLY orders_customer_created ON orders (customer_id, created_at);
\`\`\`

| Checkout | Before | After |
| --- | --: | --: |
| Median | 840 ms | 12 ms |`;

async function populate(host: Host): Promise<string> {
  await host.addWorkspace("website");
  const chat = async (workspace: string, subject: string, ...reply: string[]) => {
    const thread = await host.open(subject, workspace);
    await host.runIn(workspace, "reply", thread, ...reply);
  };
  await chat("website", "Bump the dependencies", "Done: 14 packages updated, and the build is green.");
  await chat("api", "Why is the nightly build red?", "A test assumed the time zone. Fixed in `4be1c07`.");
  await chat(
    "website",
    "Publish the pricing page",
    "Please sign in to the CDN: my token has expired.",
    "--needs-you",
  );

  const thread = await host.open("Why is checkout slow?");
  await host.run("reply", thread, FINDINGS);
  await host.ask(thread, "When should I build the index?", ["Now", "Tonight at 02:00"], "--recommend", "1");
  host.spawn("inbox", "wait", "--timeout", "170");
  return thread;
}

const SIZES = {
  phone: { deviceScaleFactor: 2 },
  desktop: { viewport: { width: 1200, height: 760 }, isMobile: false, hasTouch: false },
};

for (const [size, device] of Object.entries(SIZES)) {
  test.describe(size, () => {
    test.use(device);

    test("every screen fits its window and labels its controls", async ({ host, page, context }, info) => {
      const phone = new Phone(page);
      const look = (name: string) => lookAt(page, info, name);
      await context.grantPermissions(["notifications"]);

      await page.goto(host.url);
      await expect(phone.button("Pair")).toBeVisible();
      await look("pair");
      await phone.pair(host);
      await expect(page.getByText("No threads")).toBeVisible();
      await look("empty");
      await phone.button("Not now").click();

      const thread = await populate(host);
      await expect(phone.button("api listening")).toBeVisible();
      await expect(phone.card("When should I build")).toBeVisible();
      await look("home");
      await phone.open("Why is checkout slow?");
      await expect(phone.theirs).toBeVisible();
      await look("thread");

      await phone.thread.getByRole("button", { name: "Tonight" }).click();
      await expect(phone.mine.last()).toContainText("Shown");
      await host.ask(thread, "On which replicas?", ["Frankfurt", "Virginia", "Tokyo"], "--multi");
      await phone.thread.getByRole("checkbox", { name: "Virginia" }).check();
      await phone.thread.getByRole("button", { name: "Add a comment" }).click();
      await look("multi");
      await phone.thread.getByRole("button", { name: "Send answer" }).click();
      await phone.button("Delete thread").click();
      await expect(page.getByRole("dialog")).toBeVisible();
      await look("delete");
      await phone.button("Cancel").click();
      await phone.button("Back").click();

      const { hook } = host.prompt("Bash", {
        command: "psql -c 'DROP INDEX orders_customer'",
        description: "Drop the old index",
      });
      await phone.openCard("psql");
      await phone.button("Allow").scrollIntoViewIfNeeded();
      await look("approval");
      await end(hook);

      for (const name of ["New thread", "Settings", "Archived threads", "Search"]) {
        await phone.button(name).click();
        await expect(phone.button("Back")).toBeVisible();
        if (name === "Search") await page.getByRole("searchbox").fill("build");
        await look(name.toLowerCase().replace(" ", "-"));
        await phone.button("Back").click();
      }

      await host.ask(thread, "Shall I tell the team?", ["Yes", "No"]);
      await phone.open("Why is checkout slow?");
      const yes = phone.thread.getByRole("button", { name: "Yes" });
      await expect(yes).toBeVisible();
      await host.kill();
      await yes.click();
      await expect(phone.thread.getByRole("alert")).toBeVisible();
      await look("offline");

      await host.run("send", "--thread", thread, "No");
      await host.serve();
      await expect(phone.button("Discard")).toBeVisible();
      await look("rejected");
    });
  });
}
