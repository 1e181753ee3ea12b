// Leaving a screen, and time passing on one.
import { expect, test } from "./harness";

for (const delay of [0, 100]) {
  test(`a double tap on Archive, ${delay} ms apart, goes to Home once`, async ({ host, phone, page }) => {
    await host.open("Done");
    await phone.open("Done");
    await phone.button("Archive").dblclick({ delay });
    await expect(page.getByText("Archived. A new message")).toBeVisible();
    await expect(page).toHaveURL(/\/(#\/)?$/);
    await expect(phone.home).toBeVisible();
    expect(await host.json("threads")).toMatchObject([{ archived: true }]);
  });
}

test("Archive on a slow link leaves only the thread that it archived", async ({ host, phone, page }) => {
  for (const subject of ["One", "Two", "Three"]) await host.open(subject);
  const archiveSlowly = async (subject: string, meanwhile: () => Promise<void>) => {
    await phone.open(subject);
    host.network.stall(["down"]);
    await phone.button("Archive").dblclick();
    await expect(phone.button("Archive")).toBeDisabled();
    await meanwhile();
    host.network.recover();
    host.network.cut();
    await expect(page.locator(".row").filter({ hasText: subject })).toHaveCount(0);
    await page.getByText("Archived. A new message").click();
  };
  await archiveSlowly("One", async () => {});
  await expect(phone.home).toBeVisible();
  await archiveSlowly("Two", async () => {
    await phone.button("Back").click();
    await phone.open("Three");
  });
  await expect(phone.thread.getByRole("heading", { name: "Three" })).toBeVisible();
});

test("on a desktop, Archive does not open the thread before", async ({ host, phone, page }) => {
  await page.setViewportSize({ width: 1200, height: 800 });
  const first = await host.open("One");
  await host.open("Two");
  await phone.open("One");
  await phone.open("Two");
  await host.run("reply", first, "News");
  await phone.button("Archive").click();
  await expect(page.getByText("No thread is open")).toBeVisible();
  await expect(phone.rows.getByRole("img", { name: "Unread" })).toBeVisible();
});

test("Back closes a dialog, and answers it with no", async ({ host, phone, page }) => {
  await host.open("Keep");
  await phone.open("Keep");
  await phone.button("Delete thread").click();
  await expect(page.getByRole("dialog")).toBeVisible();
  await page.goBack();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await phone.open("Keep");
  await phone.button("Delete thread").click();
  await expect(page.getByRole("dialog")).toBeVisible();
});

test("times roll over at midnight", async ({ host, phone, page }) => {
  await page.clock.install();
  await page.reload();
  await host.open("Late");
  await phone.open("Late");
  await expect(phone.thread.getByRole("heading", { name: "Today" })).toBeVisible();
  await expect(page.locator(".row time")).toHaveText(/\d:\d/);
  await page.clock.fastForward("24:00:00");
  await expect(phone.thread.getByRole("heading", { name: "Yesterday" })).toBeVisible();
  await expect(page.locator(".row time")).toHaveText(/^\D+$/);
});

test("screens that load late open with no network", async ({ host, phone, page }) => {
  await phone.installed();
  await host.kill();
  await page.reload();
  for (const [button, region] of [
    ["Search", "Search"],
    ["Archived threads", "Archive"],
    ["Settings", "Settings"],
  ] as const) {
    await phone.button(button).click();
    await expect(page.getByRole("region", { name: region })).toBeVisible();
    await phone.button("Back").click();
  }
});
