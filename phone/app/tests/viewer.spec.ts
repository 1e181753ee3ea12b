// An agent's files in the app: viewing, saving and caching them.
import { expect, test } from "./harness";
import {
  choose,
  expectDrawn,
  expectSame,
  fileButton,
  MIB,
  picture,
  randomFile,
  replyWith,
  saved,
  storedBytes,
  textFile,
} from "./harness/files";
import { lookAt } from "./harness/look";

const PATCH =
  "--- a/cart.ts\n+++ b/cart.ts\n@@ -1,2 +1,2 @@\n const tax = 0.2;\n-const total = net;\n+const total = net * (1 + tax);\n";

test("pictures, text and patches open, also offline, and other files are saved", async ({
  host,
  phone,
}, info) => {
  const { page } = phone;
  const viewer = page.getByRole("dialog");
  const thread = await host.open("Checkout");
  const log = textFile(
    "build.log",
    Array.from({ length: 100_000 }, (_, index) => `línea ${index}\n`).join(""),
  );
  const archive = randomFile("dist.zip", 300_000);
  const [before, after] = [
    await picture(page, "before.png", 1_600, 900),
    await picture(page, "after.png", 900, 1_600),
  ];
  await replyWith(host, thread, [before, after, textFile("fix.patch", PATCH), log, archive]);
  await replyWith(host, thread, [textFile("broken.png", "\0 not a picture")], "--needs-you");
  await phone.installed();
  await phone.open("Checkout");
  await expectDrawn(fileButton(phone, "before.png"));
  await expectDrawn(fileButton(phone, "after.png"));
  await expect(phone.card("Here it is").locator(".file:not(.picture)")).toContainText("broken.png");
  await lookAt(page, info, "files");
  expectSame([await saved(fileButton(phone, "dist.zip"))], [archive]);

  await fileButton(phone, "fix.patch").click();
  await expect(viewer.locator(".added").last()).toHaveText("+const total = net * (1 + tax);");
  await lookAt(page, info, "patch");
  await page.keyboard.press("Escape");

  await fileButton(phone, "build.log").click();
  await expect(viewer).toContainText("línea 1\n");
  await expect(viewer).not.toContainText("línea 5000");
  await lookAt(page, info, "text");
  await expect(async () => {
    await viewer.locator(".scroller").evaluate((it) => it.scrollTo(0, it.scrollHeight));
    expect(await viewer.textContent()).toContain("línea 5000\n");
  }).toPass();
  expectSame([await saved(phone.button("Save"))], [log]);

  await host.kill();
  await page.reload();
  await fileButton(phone, "before.png").click();
  await expectDrawn(viewer);
  await lookAt(page, info, "picture");
  const width = async () => (await viewer.locator("img").boundingBox())?.width;
  expect(await width()).toBe(360);
  await viewer.locator("img").click();
  await expect.poll(width).toBe(1_600);
});

test("no file runs in the app's origin", async ({ host, phone }) => {
  const { page } = phone;
  const script = '<script>localStorage.setItem("ran", "yes")</script>';
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><circle r="40"/>${script}</svg>`;
  // Records the type of everything that gets an address in the app's origin.
  await page.evaluate(() => {
    const create = URL.createObjectURL.bind(URL);
    URL.createObjectURL = (blob: Blob) => {
      sessionStorage.setItem(blob.type, "");
      return create(blob);
    };
  });
  const thread = await host.open("Report");
  await replyWith(host, thread, [
    textFile("chart.svg", svg),
    textFile("page.html", script),
    textFile("disguised.png", svg),
  ]);
  await phone.open("Report");
  const viewer = page.getByRole("dialog");
  for (const name of ["page.html", "disguised.png"]) {
    await fileButton(phone, name).click();
    await expect(viewer).toContainText(script);
    await saved(phone.button("Save"));
    await phone.button("Close").click();
  }
  await fileButton(phone, "chart.svg").click();
  await expectDrawn(viewer);
  await saved(phone.button("Save"));
  expect(await page.evaluate(() => Object.keys(sessionStorage))).toEqual(["application/octet-stream"]);
  // Opened in a tab of its own, such an address has an opaque origin.
  await expect(viewer.locator("img")).toHaveAttribute("src", /^data:/);
  expect(await page.evaluate(() => localStorage.getItem("ran"))).toBeNull();
});

test("a download goes on after a lost link, and can be cancelled", async ({ host, phone }) => {
  const { network } = host;
  const thread = await host.open("Build");
  const file = randomFile("app.apk", 10 * MIB);
  await replyWith(host, thread, [file]);
  await phone.open("Build");
  const button = fileButton(phone, "app.apk");
  await expect(button).toBeVisible();
  await host.kill();
  await button.click();
  await expect(button).toContainText("Waiting for the host");
  await button.click();
  await expect(button).toHaveText("app.apk 10 MiB");

  await host.serve();
  const start = network.carried.down;
  network.stallsAt = start + network.carried.up + 7 * MIB;
  const saving = saved(button);
  await expect.poll(() => network.stallsAt).toBe(Infinity);
  network.recover();
  network.cut();
  expectSame([await saving], [file]);
  expect(network.carried.down - start).toBeLessThan(14 * MIB);
});

test("the cache is bounded, and goes with its thread and with the pairing", async ({ host, phone }) => {
  const [large, small] = [await host.open("Large"), await host.open("Small")];
  const parts = ["a", "b", "c", "d", "e"].map((it) => randomFile(`${it}.bin`, 14 * MIB));
  await replyWith(host, large, parts);
  await replyWith(host, small, [randomFile("small.bin", 1_000)]);
  await phone.open("Large");
  for (const { name } of parts) await saved(fileButton(phone, name));
  await phone.button("Back").click();
  await phone.open("Small");
  await saved(fileButton(phone, "small.bin"));
  expect(await storedBytes(phone)).toBe(4 * 14 * MIB + 1_000);

  await host.run("delete", large);
  await expect.poll(() => storedBytes(phone)).toBe(1_000);
  await choose(phone, [randomFile("draft.bin", 500)]);
  await expect.poll(() => storedBytes(phone)).toBe(1_500);
  await phone.button("Back").click();
  await phone.unpair();
  await expect.poll(() => storedBytes(phone)).toBe(0);
});
