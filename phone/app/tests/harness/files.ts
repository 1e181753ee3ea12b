// Files for tests: making them, attaching them on either side, and reading what arrived.
import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { expect, type Locator, type Page } from "@playwright/test";
import type { Attachment } from "../../src/protocol";
import type { Host } from "./host";
import type { Phone } from "./phone";

export const MIB = 2 ** 20;

export interface TestFile {
  name: string;
  mimeType: string;
  buffer: Buffer;
}

export function textFile(name: string, text: string, mimeType = "text/plain"): TestFile {
  return { name, mimeType, buffer: Buffer.from(text) };
}

export function randomFile(name: string, size: number): TestFile {
  return { name, mimeType: "application/octet-stream", buffer: randomBytes(size) };
}

/** Red on the left and blue on the right, with a line of small text. */
export async function picture(page: Page, name: string, width: number, height: number): Promise<TestFile> {
  const mimeType = name.endsWith(".png") ? "image/png" : "image/jpeg";
  const url = await page.evaluate(
    ({ width, height, mimeType }) => {
      const canvas = Object.assign(document.createElement("canvas"), { width, height });
      const context = canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
      context.fillStyle = "#f00";
      context.fillRect(0, 0, width, height);
      context.fillStyle = "#00f";
      context.fillRect(width / 2, 0, width, height);
      context.fillStyle = "#fff";
      context.fillText("TypeError: total is undefined", 10, 20);
      return canvas.toDataURL(mimeType);
    },
    { width, height, mimeType },
  );
  return { name, mimeType, buffer: Buffer.from(url.split(",")[1] ?? "", "base64") };
}

export const PLACE = "Baker Street";

/** Adds EXIF data which says that the picture must be turned clockwise, and where it was taken. */
export function asFromCamera(photo: TestFile): TestFile {
  const fields = [
    "4d4d002a00000008", // TIFF header
    "0002", // two entries:
    "011200030000000100060000", // Orientation
    "882500040000000100000026", // where the GPS entries are
    "00000000",
    "0001", // one entry:
    "001c00070000000c00000038", // GPSAreaInformation
    "00000000",
  ];
  const exif = Buffer.concat([
    Buffer.from("Exif\0\0"),
    Buffer.from(fields.join(""), "hex"),
    Buffer.from(PLACE),
  ]);
  const start = Buffer.from([0xff, 0xd8, 0xff, 0xe1, 0, exif.length + 2]);
  return { ...photo, buffer: Buffer.concat([start, exif, photo.buffer.subarray(2)]) };
}

/** The size of a picture, its colours at the top left, top right and bottom left, and a hash of all its pixels. */
export function inspect(page: Page, bytes: Buffer) {
  return page.evaluate(async (base64) => {
    const image = await createImageBitmap(
      new Blob([Uint8Array.from(atob(base64), (it) => it.charCodeAt(0))]),
    );
    const { width, height } = image;
    const context = new OffscreenCanvas(width, height).getContext("2d") as OffscreenCanvasRenderingContext2D;
    context.drawImage(image, 0, 0);
    const colourAt = (x: number, y: number) =>
      (context.getImageData(x * width, y * height, 1, 1).data[0] ?? 0) > 128 ? "red" : "blue";
    const hash = await crypto.subtle.digest("SHA-1", context.getImageData(0, 0, width, height).data);
    const corners = [colourAt(0.25, 0.25), colourAt(0.75, 0.25), colourAt(0.25, 0.75)];
    return { width, height, corners, pixels: new Uint8Array(hash).join() };
  }, bytes.toString("base64"));
}

export function tray({ page }: Phone): Locator {
  return page.getByRole("list", { name: "Attached files" }).getByRole("listitem");
}

/** `files` may also be a path. */
export async function choose(
  phone: Phone,
  files: TestFile[] | string,
  button = "Attach files",
): Promise<void> {
  const chooser = phone.page.waitForEvent("filechooser");
  await phone.button(button).click();
  await (await chooser).setFiles(files);
}

export async function sendFiles(phone: Phone, files: TestFile[], text = ""): Promise<void> {
  await choose(phone, files);
  await expect(tray(phone)).toHaveCount(files.length);
  await phone.composer.fill(text);
  await phone.button("Send").click();
  await expect(phone.mine.last().locator(".file")).toHaveCount(files.length);
}

export function fileButton({ thread }: Phone, name: string): Locator {
  return thread.getByRole("log").getByRole("button", { name });
}

/** Waits until a picture is drawn. */
export async function expectDrawn(container: Locator): Promise<void> {
  const width = () => container.locator("img").evaluate((it: HTMLImageElement) => it.naturalWidth);
  await expect.poll(width).toBeGreaterThan(0);
}

/** Taps `button`, and returns what the browser then saves. */
export async function saved(button: Locator): Promise<{ name: string; buffer: Buffer }> {
  const started = button.page().waitForEvent("download", { timeout: 120_000 });
  await button.click();
  const download = await started;
  return { name: download.suggestedFilename(), buffer: await readFile(await download.path()) };
}

/** Replies as the agent. */
export async function replyWith(
  host: Host,
  thread: string,
  files: TestFile[],
  ...flags: string[]
): Promise<void> {
  for (const { name, buffer } of files) await writeFile(join(host.folderOf(host.workspace), name), buffer);
  await host.run("reply", thread, "Here it is", ...files.flatMap(({ name }) => ["--file", name]), ...flags);
}

/** Waits until the operator has sent `count` files in a thread, and reads them where the agent is given them. */
export async function received(host: Host, thread: string, count: number): Promise<TestFile[]> {
  const list = async () => {
    const { messages } = await host.json<{
      messages: { role: string; files?: (Attachment & { path: string })[] }[];
    }>("messages", thread);
    return messages.flatMap(({ role, files = [] }) => (role === "human" ? files : []));
  };
  await expect.poll(list, { timeout: 120_000 }).toHaveLength(count);
  return Promise.all(
    (await list()).map(async ({ name, type, path }) => ({
      name,
      mimeType: type,
      buffer: await readFile(resolve(host.folderOf(host.workspace), path)),
    })),
  );
}

/** Unlike `toEqual`, it is quick for large files, and does not print them. */
export function expectSame(actual: Omit<TestFile, "mimeType">[], expected: TestFile[]): void {
  expect(actual.map(({ name }) => name)).toEqual(expected.map(({ name }) => name));
  for (const [index, { name, buffer }] of expected.entries())
    expect(actual[index]?.buffer.equals(buffer), name).toBe(true);
}

/** How many bytes of files the app has on the device. */
export function storedBytes({ page }: Phone): Promise<number> {
  return page.evaluate(async () => {
    const done = <T>(request: IDBRequest<T>) =>
      new Promise<T>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const db = await done(indexedDB.open("mship-files"));
    const pieces = (await done(db.transaction("pieces").objectStore("pieces").getAll())) as ArrayBuffer[];
    db.close();
    return pieces.reduce((sum, it) => sum + it.byteLength, 0);
  });
}
