// The operator in Chromium: pairs, sends a picture in a new thread, and waits for one in the reply.
// Usage: node phone.mjs PAIRING_LINK PICTURE. It prints the size of the picture that it is shown.
import { pair } from "./browser.mjs";

const [link, picture] = process.argv.slice(2);
const { browser, page, tap } = await pair(link);
await page.getByRole("list", { name: "Agents" }).getByText("alice").first().waitFor();
await tap("New thread");
const [chooser] = await Promise.all([page.waitForEvent("filechooser"), tap("Attach files")]);
await chooser.setFiles(picture);
await page.getByRole("list", { name: "Attached files" }).locator("img").waitFor();
await page.getByRole("textbox", { name: "Message" }).fill("See this");
await tap("Send");
console.log("sent");

const shown = page.getByRole("article", { name: "Agent" }).locator("img");
const size = await shown.evaluate((it) => it.decode().then(() => `${it.naturalWidth}x${it.naturalHeight}`));
console.log(`shown ${size}`);
await browser.close();
