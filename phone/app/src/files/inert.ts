// The only addresses that the app gives to a file's bytes. None of them can open as a page in the app's origin.

export const SVG = "image/svg+xml";

/** A `blob:` address has the app's origin, so its type is one that browsers only save. `<img>` recognises a picture anyway. */
export function inertUrl(content: Blob): string {
  return URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
}

/**
 * An address for `<img>`, to be released with `URL.revokeObjectURL`.
 * SVG is drawn only under its own type, so it gets a `data:` address, whose origin is opaque.
 */
export function pictureUrl(content: Blob, type: string): Promise<string> {
  if (type !== SVG) return Promise.resolve(inertUrl(content));
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error ?? new Error("the picture could not be read"));
    reader.readAsDataURL(new Blob([content], { type }));
  });
}

/** Returns undefined if the browser cannot decode it. The result is upright, whatever the orientation in its metadata. */
export async function decodePicture(content: Blob, type: string): Promise<HTMLImageElement | undefined> {
  const image = new Image();
  image.src = await pictureUrl(content, type);
  // `decode()` would also fail for a picture that is only very large.
  return new Promise<HTMLImageElement | undefined>((resolve) => {
    image.onload = () => resolve(image);
    image.onerror = () => resolve(undefined);
  }).finally(() => URL.revokeObjectURL(image.src));
}

/** Safari reads the address only after it has asked the operator. */
const SAVE_URL_MS = 60_000;

export function saveAs(name: string, content: Blob): void {
  const href = inertUrl(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_URL_MS);
}
