// Attaching files to a message, and what the agent then gets.
import { open } from "node:fs/promises";
import type { Page } from "@playwright/test";
import { FILE_BYTES, FILES, TEXT_BYTES } from "../src/protocol";
import { expect, test } from "./harness";
import {
  asFromCamera,
  choose,
  expectDrawn,
  expectSame,
  fileButton,
  inspect,
  picture,
  PLACE,
  received,
  sendFiles,
  storedBytes,
  type TestFile,
  textFile,
  tray,
} from "./harness/files";
import { lookAt } from "./harness/look";

/** Pastes into the composer or drops on it, either a text or a file with that text. */
function transfer(page: Page, how: "paste" | "drop", text: string, name?: string): Promise<void> {
  return page.getByRole("textbox", { name: "Message" }).evaluate(
    (field, { how, text, name }) => {
      const data = new DataTransfer();
      if (name) data.items.add(new File([text], name, { type: "text/plain" }));
      else data.setData("text/plain", text);
      const init = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      field.dispatchEvent(how === "paste" ? new ClipboardEvent(how, init) : new DragEvent(how, init));
    },
    { how, text, name },
  );
}

test("a 48-megapixel photo arrives upright, small and without its location, or as the original", async ({
  host,
  phone,
}, info) => {
  const photo = asFromCamera(await picture(phone.page, "IMG_0001.jpeg", 8_000, 6_000));
  await phone.button("New thread").click();
  await choose(phone, [photo], "Take a photo");
  await expectDrawn(tray(phone));
  await phone.button("Send").click();
  await expect(phone.mine).toHaveAttribute("data-receipt", "Stored");
  const [scaled] = (await received(host, phone.threadId, 1)) as [TestFile];
  expect([scaled.name, scaled.mimeType]).toEqual(["IMG_0001.jpg", "image/jpeg"]);
  expect(await inspect(phone.page, scaled.buffer)).toMatchObject({
    width: 1_500,
    height: 2_000,
    corners: ["red", "red", "blue"],
  });
  expect([scaled.buffer.includes(PLACE), scaled.buffer.includes("Exif")]).toEqual([false, false]);
  // The original is gone from the device, and the picture is cached.
  await expect.poll(() => storedBytes(phone)).toBe(scaled.buffer.length);

  await choose(phone, [photo]);
  await expectDrawn(tray(phone));
  await phone.page.getByLabel("Send the original").check();
  await expectDrawn(phone.mine);
  await lookAt(phone.page, info, "photo");
  await phone.button("Send").click();
  expectSame((await received(host, phone.threadId, 2)).slice(1), [photo]);
});

test("screenshots keep their size, an undecodable picture needs consent, and all stay with the draft", async ({
  host,
  phone,
}, info) => {
  const thread = await host.open("Checkout");
  await phone.open("Checkout");
  const desktop = await picture(phone.page, "desktop.png", 3_024, 1_964);
  const heic = textFile("IMG_0002.HEIC", "\0\0\0\x18ftypheic", "image/heic");
  const empty = textFile("<b>empty.txt", "");
  await choose(phone, [
    desktop,
    await picture(phone.page, "phone.jpg", 1_440, 3_120),
    heic,
    empty,
    textFile("mistake.txt", "no"),
  ]);
  await phone.button("Remove mistake.txt").click();
  await expect(tray(phone).filter({ hasText: "Preparing" })).toHaveCount(0);
  await phone.button("Back").click();
  await expect(phone.rows).toContainText("Draft: desktop.png");
  await phone.page.reload();
  await phone.open("Checkout");
  await expect(tray(phone)).toHaveText([/desktop/, /phone/, /HEIC.*cannot remove its location/, /<b>empty/]);
  await expectDrawn(tray(phone).first());
  await lookAt(phone.page, info, "draft");
  await phone.composer.fill("The total is wrong");
  await expect(phone.button("Send")).toBeDisabled();
  await phone.composer.press("Control+Enter");
  await phone.page.getByLabel("Send the unreadable picture").check();
  await expect(phone.page.getByLabel("Send originals")).not.toBeChecked();
  await phone.button("Send").click();

  const [first, second, ...rest] = (await received(host, thread, 4)) as [TestFile, TestFile, ...TestFile[]];
  expect(await inspect(phone.page, first.buffer)).toEqual(await inspect(phone.page, desktop.buffer));
  expect(await inspect(phone.page, second.buffer)).toMatchObject({ width: 1_440, height: 3_120 });
  expectSame(rest, [heic, empty]);
  await expect(tray(phone)).toHaveCount(0);
});

test("a photo with no type loses its location, and pictures are prepared again after Edit", async ({
  host,
  phone,
}) => {
  const thread = await host.open("Checkout");
  await phone.open("Checkout");
  const photo = asFromCamera(await picture(phone.page, "photo.jpg", 400, 300));
  const heic = textFile("photo.heic", "ftypheic", "image/heic");
  await host.kill();
  await choose(phone, [{ ...photo, mimeType: "application/octet-stream" }, heic]);
  const choices = ["Send the original", "Send the unreadable picture"].map((it) => phone.page.getByLabel(it));
  // The second moves the first when it appears.
  for (const choice of choices) await expect(choice).toBeVisible();
  for (const choice of choices) await choice.check();
  for (const name of ["Send", "Cancel", "Edit"]) await phone.button(name).click();
  for (const choice of choices) await expect(choice).not.toBeChecked();
  await expect(phone.button("Send")).toBeDisabled();
  await phone.button("Remove photo.heic").click();
  await host.serve();
  await phone.button("Send").click();
  const [sent] = (await received(host, thread, 1)) as [TestFile];
  expect([sent.mimeType, sent.buffer.includes(PLACE)]).toEqual(["image/jpeg", false]);
});

test("files are pasted and dropped, and text that is too long becomes one", async ({ host, phone }) => {
  const thread = await host.open("Crash");
  await phone.open("Crash");
  const long = "é".repeat(TEXT_BYTES / 2 + 1);
  await transfer(phone.page, "paste", "one", "pasted.log");
  await transfer(phone.page, "drop", "two", "dropped.log");
  await transfer(phone.page, "paste", `${long} pasted`);
  await expect(phone.page.getByRole("status")).toContainText("attached as a file");
  await phone.composer.fill(`${long} typed`);
  await phone.button("Attach as a file").click();
  await expect(phone.composer).toHaveValue("");
  await phone.send("See these");
  expectSame(await received(host, thread, 4), [
    textFile("pasted.log", "one"),
    textFile("dropped.log", "two"),
    textFile("text.txt", `${long} pasted`),
    textFile("text.txt", `${long} typed`),
  ]);
});

test("an answer does not wait for the files that go with it", async ({ host, phone }) => {
  const thread = await host.open("Logo");
  await host.ask(thread, "Which one?", ["Round", "Square"]);
  await phone.open("Logo");
  await phone.composer.fill("Neither");
  await phone.thread.locator(".answers").getByRole("checkbox").check();
  await sendFiles(phone, [textFile("sketch.txt", "△")], "Neither");
  await received(host, thread, 1);
  expect(await host.written(thread)).toEqual(["Logo", "Neither", ""]);
  await expect(phone.card("Which one?")).toContainText("Answered");
});

test("a file that is too large, or one too many, is refused at once", async ({ host, phone }, info) => {
  await host.open("Logs");
  await phone.open("Logs");
  const huge = await open(info.outputPath("huge.bin"), "w");
  await huge.truncate(FILE_BYTES + 1).finally(() => huge.close());
  await choose(phone, info.outputPath("huge.bin"));
  await expect(phone.page.getByRole("status")).toHaveText("“huge.bin” is too large: the limit is 100 MiB.");
  await expect(tray(phone)).toHaveCount(0);

  await choose(
    phone,
    Array.from({ length: FILES + 1 }, (_, index) => textFile(`${index}.log`, "x")),
  );
  await expect(phone.page.getByRole("status")).toHaveText("A message can have at most 20 files.");
  await expect(tray(phone)).toHaveCount(FILES);
});

test("a host without files is sent none, and text goes past them", async ({ host, phone }) => {
  const thread = await host.open("Logs");
  await phone.installed();
  await phone.open("Logs");
  await host.kill();
  const log = textFile("build.log", "failed");
  await sendFiles(phone, [log], "Queued before");
  await phone.page.goto("about:blank");
  host.network.rewrite = ['"files"', '"f____"'];
  await host.serve();
  const sent: string[] = [];
  phone.page.on("websocket", (socket) =>
    socket.on("framesent", ({ payload }) => sent.push(payload.toString())),
  );
  await phone.page.goBack();

  await expect(phone.mine.getByRole("alert")).toContainText("Update mship on");
  await phone.button("Attach files").click();
  await expect(phone.page.getByRole("status")).toContainText("Files cannot be sent");
  await phone.composer.fill("Plain");
  await phone.button("Send").click();
  await expect.poll(() => host.written(thread)).toEqual(["Logs", "Plain"]);
  expect(sent.join()).toContain("Plain");
  expect(sent.join()).not.toMatch(/build\.log|Queued before/);

  host.network.rewrite = undefined;
  host.network.cut();
  expectSame(await received(host, thread, 1), [log]);
  await expect(fileButton(phone, "build.log")).toBeVisible();
});
