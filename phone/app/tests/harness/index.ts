// Gives each test a host of its own, and phones paired with it.
import { test as base, type BrowserContext, expect } from "@playwright/test";
import { Host } from "./host";
import { Phone } from "./phone";

interface Fixtures {
  /** The name in the host's public URL. */
  hostname: string;
  host: Host;
  /** Paired, and on Home. */
  phone: Phone;
  /** An unpaired browser with an empty profile of its own. */
  other: Phone;
}

/** Fails the test if a page throws or runs into its CSP. */
function watch(context: BrowserContext): () => void {
  const errors: string[] = [];
  context.on("weberror", (event) => errors.push(event.error().stack ?? event.error().message));
  context.on("console", (line) => {
    if (/Content Security Policy|^ignored a message|not being saved/.test(line.text()))
      errors.push(line.text());
  });
  return () => expect(errors).toEqual([]);
}

export const test = base.extend<Fixtures>({
  hostname: ["127.0.0.1", { option: true }],
  context: async ({ context }, use) => {
    const check = watch(context);
    await use(context);
    check();
  },
  host: async ({ hostname }, use, info) => {
    const host = new Host();
    try {
      await host.start(hostname);
      await use(host);
    } finally {
      await info.attach("host log", { body: host.log });
      await host.dispose();
    }
  },
  phone: async ({ host, page }, use) => {
    const phone = new Phone(page);
    await phone.pair(host);
    await use(phone);
  },
  other: async ({ browser }, use) => {
    const context = await browser.newContext();
    const check = watch(context);
    await use(new Phone(await context.newPage()));
    await context.close();
    check();
  },
});

export { expect, Phone };
