// The operator in Chromium, behind a TLS proxy as with Tailscale: pairs, and talks in one thread.
// Usage: node chat.mjs PAIRING_LINK HOST:PORT PEM_FILE STEP... It prints each step once it is done.
//   send:TEXT; see:TEXT, from the agent; update, which reloads until the app is another.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { pair } from "./browser.mjs";

const [link, target, pemFile, ...steps] = process.argv.slice(2);
const pem = readFileSync(pemFile);
const [host, port] = target.split(":");
const proxy = createServer({ cert: pem, key: pem }, (phone) => {
  pipeline(phone, connect(port, host), phone, () => undefined);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const { browser, page, tap } = await pair(link, [
  `--host-resolver-rules=MAP ${new URL(link).hostname} 127.0.0.1:${proxy.address().port}`,
  "--ignore-certificate-errors",
]);
await tap("New thread");
console.log("paired");

const script = () => page.locator("script[src]").first().getAttribute("src");
const actions = {
  async send(text) {
    await page.getByRole("textbox", { name: "Message" }).fill(text);
    await tap("Send");
  },
  see: (text) => page.getByRole("article").getByText(text).first().waitFor({ timeout: 0 }),
  async update() {
    const old = await script();
    while ((await script()) === old) {
      // A new service worker waits until no page of the app is open.
      const address = page.url();
      await page.waitForTimeout(1000);
      await page.goto("about:blank");
      await page.waitForTimeout(1000);
      await page.goto(address);
    }
  },
};
for (const step of steps) {
  const [action, text] = step.split(":");
  await actions[action](text);
  console.log(step);
}
await browser.close();
process.exit();
