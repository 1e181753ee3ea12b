// Redraws a picture for a model: upright, without its metadata, and small enough to be accepted.
import { decodePicture, SVG } from "./inert";

const PNG = "image/png";
const JPEG = "image/jpeg";

/** A photo becomes about 2,000 by 1,500 pixels. No phone's screen is wider, so a screenshot is not scaled. */
const SHORT_SIDE = 1_500;
/** Models refuse a longer side, or more than 5 MB in base64. */
const LONG_SIDE = 8_000;
const MAX_BYTES = 3_750_000;
/** The largest canvas on iOS. */
const MAX_PIXELS = 4_096 ** 2;

/** Some systems give a picture no type, or a general one. */
const PICTURE_NAME = /\.(jpe?g|jfif|png|webp|tiff?|heic|heif|hif|avif|jxl|dng|cr[23]|nef|arw|raf|orf|rw2)$/i;

/** A GIF may move and an SVG is text. Neither has a location. */
export function shouldRedraw({ name, type }: { name: string; type: string }): boolean {
  if (type === "image/gif" || type === SVG) return false;
  return type.startsWith("image/") || PICTURE_NAME.test(name);
}

/** Returns undefined if the browser cannot decode the picture. */
export async function redraw(original: File): Promise<File | undefined> {
  const image = await decodePicture(original, original.type);
  if (!image) return undefined;
  const { naturalWidth: width, naturalHeight: height } = image;
  const [short, long] = [Math.min(width, height), Math.max(width, height)];
  const scale = Math.min(1, SHORT_SIDE / short, LONG_SIDE / long);

  // Screenshots are mostly PNG, and then keep every pixel.
  const isPng = original.type === PNG || /\.png$/i.test(original.name);
  const canBeLossless = isPng && long <= LONG_SIDE && width * height <= MAX_PIXELS;
  const encodings: Encoding[] = [
    ...(canBeLossless ? [{ type: PNG, scale: 1 }] : []),
    ...(scale === 1 ? [{ type: JPEG, scale, quality: 0.95 }] : []),
    { type: JPEG, scale, quality: 0.85 },
    { type: JPEG, scale: scale / 2, quality: 0.8 },
  ];
  for (const encoding of encodings) {
    const encoded = await encode(image, encoding);
    if (!encoded || encoded.size > MAX_BYTES) continue;
    const name = original.name.replace(/(\.\w+)?$/, encoding.type === PNG ? ".png" : ".jpg");
    return new File([encoded], name, { type: encoding.type });
  }
  return undefined;
}

interface Encoding {
  type: string;
  scale: number;
  quality?: number;
}

async function encode(image: HTMLImageElement, { type, scale, quality }: Encoding): Promise<Blob | null> {
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(image.naturalWidth * scale));
  canvas.height = Math.max(1, Math.round(image.naturalHeight * scale));
  // Drawn in software, since a photo can be larger than a phone's largest texture.
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) return null;
  // What is transparent would be black in a JPEG.
  if (type === JPEG) {
    context.fillStyle = "white";
    context.fillRect(0, 0, canvas.width, canvas.height);
  }
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const encoded = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve, type, quality));
  // Safari limits the memory of all canvases together, and frees it late.
  canvas.width = canvas.height = 0;
  return encoded;
}
