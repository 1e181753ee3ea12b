// Chromium at a phone's size, for the scripts beside this one.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../phone/app/", import.meta.url));
const { chromium } = require("@playwright/test");

/** Opens the pairing link, and pairs. `args` are more flags for Chromium. */
export async function pair(link, args = []) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args });
  const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  page.setDefaultTimeout(50_000);
  const tap = (name) => page.getByRole("button", { name, exact: true }).click();
  await page.goto(link);
  await tap("Pair");
  return { browser, page, tap };
}
