// WebKitGTK and Firefox, as Debian ships them. Playwright drives only its own builds of those, so this speaks WebDriver.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { freePort } from "./network";

const ENGINES = {
  WebKitGTK: {
    command: (port: number) => ["xvfb-run", "--auto-servernum", "WebKitWebDriver", `--port=${port}`],
    capabilities: {},
  },
  Firefox: {
    command: (port: number) => ["geckodriver", `--port=${port}`, "--websocket-port=0"],
    // With no name resolved, it reaches nothing but the host's address.
    capabilities: { "moz:firefoxOptions": { args: ["-headless"], prefs: { "network.dns.disabled": true } } },
  },
};

export class Browser {
  #home = "";
  #url = "";
  #driver?: ChildProcess;

  async start(engine: keyof typeof ENGINES): Promise<void> {
    const { command, capabilities } = ENGINES[engine];
    const port = await freePort();
    const [program = "", ...args] = command(port);
    this.#home = await mkdtemp(join(tmpdir(), "mship-browser-"));
    const env = { PATH: process.env.PATH, HOME: this.#home, TMPDIR: this.#home };
    // In a process group of its own, so that the display and the browser end with it.
    this.#driver = spawn(program, args, { env, detached: true, stdio: "ignore" });
    await once(this.#driver, "spawn");
    this.#url = `http://127.0.0.1:${port}`;
    await expect(() => fetch(`${this.#url}/status`)).toPass({ timeout: 60_000 });
    const session = await this.#post("session", { capabilities: { alwaysMatch: capabilities } });
    this.#url += `/session/${(session as { sessionId: string }).sessionId}`;
  }

  async dispose(): Promise<void> {
    if (this.#driver?.pid) process.kill(-this.#driver.pid);
    await rm(this.#home, { recursive: true, force: true, maxRetries: 10 });
  }

  async goto(url: string): Promise<void> {
    await this.#post("url", { url });
  }

  async reload(): Promise<void> {
    await this.#post("refresh", {});
  }

  /** Clicks the button or link that has this label or text. */
  click(name: string): Promise<void> {
    return this.#use(
      `//*[self::button or self::a][not(@disabled)][@aria-label="${name}" or normalize-space()="${name}"]`,
      "click",
      {},
    );
  }

  type(label: string, text: string): Promise<void> {
    return this.#use(`//textarea[@aria-label="${label}"]`, "value", { text });
  }

  attach(path: string): Promise<void> {
    return this.#use('//input[@type="file"][@multiple]', "value", { text: path });
  }

  /** Waits until the page shows this. */
  shows(text: string): Promise<void> {
    return this.#contains("return document.body.innerText", text);
  }

  /** Waits until the page has drawn a picture of this size, such as `40x30`. */
  showsPicture(size: string): Promise<void> {
    return this.#contains(
      "return [...document.images].map((it) => it.naturalWidth + 'x' + it.naturalHeight)",
      size,
    );
  }

  async #contains(script: string, text: string): Promise<void> {
    await expect(async () =>
      expect(await this.#post("execute/sync", { script, args: [] })).toContain(text),
    ).toPass({ timeout: 45_000 });
  }

  #use(xpath: string, action: string, body: object): Promise<void> {
    return expect(async () => {
      const element = await this.#post("element", { using: "xpath", value: xpath });
      await this.#post(`element/${Object.values(element as Record<string, string>)[0]}/${action}`, body);
    }).toPass({ timeout: 45_000 });
  }

  async #post(path: string, body: object): Promise<unknown> {
    const response = await fetch(`${this.#url}/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    const { value } = (await response.json()) as { value: unknown };
    if (!response.ok) throw new Error(`${path}: ${JSON.stringify(value)}`);
    return value;
  }
}
