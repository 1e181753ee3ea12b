import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";

const onPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
if (!executablePath) throw new Error("no Chromium on PATH: install it, or name it in CHROMIUM");

export default defineConfig({
  testMatch: process.env.MSHIP_BENCH ? "*.bench.ts" : "*.spec.ts",
  workers: 1,
  timeout: 180_000,
  expect: { timeout: 45_000 },
  forbidOnly: true,
  // In CI, a test that passes only when it is run again is listed as flaky, and fails nobody else's change.
  retries: process.env.CI ? 2 : 0,
  reporter: "list",
  outputDir: "../test-results",
  use: {
    viewport: { width: 360, height: 740 },
    actionTimeout: 45_000,
    isMobile: true,
    hasTouch: true,
    locale: "en-GB",
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath,
      // `*.test` is this machine under a name that is no secure context. No other name resolves.
      args: [
        "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
      ],
    },
  },
});
