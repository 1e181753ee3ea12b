// What the operator does and sees in the app.
import { expect, type Locator, type Page } from "@playwright/test";
import type { Host } from "./host";

export class Phone {
  readonly home: Locator;
  readonly thread: Locator;
  readonly rows: Locator;
  readonly composer: Locator;
  /** The operator's messages in the open thread. */
  readonly mine: Locator;
  /** The agent's notes in the open thread. */
  readonly theirs: Locator;

  constructor(readonly page: Page) {
    this.home = page.getByRole("region", { name: "Home" });
    this.thread = page.getByRole("region", { name: "Thread", exact: true });
    this.rows = page.getByRole("list", { name: "Threads" }).getByRole("link");
    this.composer = page.getByRole("textbox", { name: "Message" });
    this.mine = this.thread.getByRole("article", { name: "You", exact: true });
    this.theirs = this.thread.getByRole("article", { name: "Agent" });
  }

  button(name: string | RegExp): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  card(text: string): Locator {
    return this.page.getByRole("article", { name: /Decision|Needs you|Approval/ }).filter({ hasText: text });
  }

  /** Opens a card in Home's queue, and returns it. */
  async openCard(text: string): Promise<Locator> {
    await this.card(text).getByRole("button", { expanded: false }).first().click();
    return this.card(text);
  }

  /** An agent's row on Home. */
  agent(name: string): Locator {
    return this.page.getByRole("list", { name: "Agents" }).getByRole("listitem").filter({ hasText: name });
  }

  async pair(host: Host, name = "phone"): Promise<void> {
    await this.page.goto((await host.json<{ link: string }>("pair")).link);
    await this.page.getByLabel("Device name").fill(name);
    await this.button("Pair").click();
    await this.connected();
  }

  async connected(): Promise<void> {
    await expect(this.page.getByText(/^(absent|listening|working)$/).first()).toBeAttached();
  }

  /** Pastes a link or code into "Pair another host", from Home. */
  async pairAnother(link: string): Promise<void> {
    await this.button("Settings").click();
    await this.page.getByRole("link", { name: "Pair another host" }).click();
    await this.page.getByLabel("Pairing code").fill(link);
    await this.button("Pair").click();
  }

  /** Unpairs the one host, from Home, as far as the first confirmation. */
  async unpair(): Promise<void> {
    await this.button("Settings").click();
    await this.button("Unpair").click();
    await this.page.getByRole("dialog").getByRole("button", { name: "Unpair" }).click();
  }

  /** Waits until the app would open with no network. */
  async installed(): Promise<void> {
    await this.page.waitForFunction(() => navigator.serviceWorker.controller?.state === "activated");
  }

  /** A tap is lost if a new card moves the row in the middle of it, so it is repeated until the thread opens. */
  async open(subject: string): Promise<void> {
    const heading = this.thread.getByRole("heading", { name: subject });
    await expect(async () => {
      if (!(await heading.isVisible()))
        await this.rows.filter({ hasText: subject }).click({ timeout: 5_000 });
      await expect(heading).toBeVisible({ timeout: 5_000 });
    }).toPass({ timeout: 45_000 });
  }

  async send(text: string): Promise<void> {
    await this.composer.fill(text);
    await this.button("Send").click();
    await expect(this.mine.last()).toContainText(text);
  }

  /** The id of the open thread. */
  get threadId(): string {
    return this.page.url().split("/").at(-1) ?? "";
  }

  /** All that the app has stored on the device, as text. */
  async stored(): Promise<string> {
    return JSON.stringify(await this.page.context().storageState({ indexedDB: true }));
  }

  /** The values in one store of the app's database. */
  storedIn<Value>(store: string): Promise<Value[]> {
    return this.page.evaluate(async (store) => {
      const done = <T>(request: IDBRequest<T>) =>
        new Promise<T>((resolve) => (request.onsuccess = () => resolve(request.result)));
      const db = await done(indexedDB.open("mship"));
      const values = await done(db.transaction(store).objectStore(store).getAll());
      db.close();
      return values as Value[];
    }, store);
  }

  /** How far the stored copy of the first workspace is whole. */
  async storedSeq(): Promise<number | undefined> {
    return (await this.storedIn<{ seq: number }>("cursors"))[0]?.seq;
  }

  /** Headless Chromium never hides a page, so this simulates it. */
  async setInView(inView: boolean): Promise<void> {
    await this.page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, !inView);
  }
}
