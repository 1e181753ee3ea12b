// Prints how the app responds on a slow CPU, with a large mailbox and busy agents.
import { setTimeout } from "node:timers/promises";
import type { Browser, Page } from "@playwright/test";
import { expect, Phone, test } from "./harness";
import { Agent } from "./harness/agent";
import type { Host } from "./harness/host";
import { median, Table } from "./harness/report";

const THREADS = 10_000;
const AGENTS = 20;
const SLOWDOWN = 4;
const TEXT = "The checkout page shows the wrong total when a coupon is applied twice. ".repeat(3);

interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  /** In microseconds, by the clock and of the thread's CPU time. */
  dur?: number;
  tdur?: number;
  args?: { name?: string };
}

async function slowDown(page: Page): Promise<void> {
  const session = await page.context().newCDPSession(page);
  await session.send("Emulation.setCPUThrottlingRate", { rate: SLOWDOWN });
}

/** Marks the end of the first frame that shows threads, or says that there are none. It runs in the page. */
function markHome(): void {
  const observer = new MutationObserver(() => {
    if (!document.querySelector(".home :is(.row, .empty)")) return;
    observer.disconnect();
    requestAnimationFrame(() => window.setTimeout(() => performance.mark("home")));
  });
  observer.observe(document, { childList: true, subtree: true });
}

/** Opens the app, and returns the milliseconds until Home is drawn. It leaves the app again once that is connected. */
async function timeToHome(phone: Phone, url: string): Promise<number> {
  await phone.page.goto(url, { waitUntil: "commit" });
  const time = await phone.page.waitForFunction(() => performance.getEntriesByName("home")[0]?.startTime);
  const ms = Number(await time.jsonValue());
  await phone.connected();
  await phone.page.goto(`${url}/icon.svg`);
  return ms;
}

/** The page's longest task during `work`, in milliseconds by the clock and of CPU time. */
async function longestTask(browser: Browser, page: Page, work: () => Promise<void>): Promise<string[]> {
  await browser.startTracing(page, { categories: ["disabled-by-default-devtools.timeline"] });
  await work();
  const { traceEvents } = JSON.parse((await browser.stopTracing()).toString()) as {
    traceEvents: TraceEvent[];
  };
  const threadOf = ({ pid, tid }: TraceEvent) => `${pid}/${tid}`;
  const main = traceEvents.filter(({ args }) => args?.name === "CrRendererMain").map(threadOf);
  const tasks = traceEvents.filter((it) => it.name === "RunTask" && main.includes(threadOf(it)));
  expect(tasks.length).toBeGreaterThan(0);
  return (["dur", "tdur"] as const).map(
    (field) => `${(tasks.reduce((most, it) => Math.max(most, it[field] ?? 0), 0) / 1000).toFixed(0)} ms`,
  );
}

/** The agents take turns to start a tool, five times a second, and one in seven ends its turn with a report. */
async function keepBusy(agents: Agent[], signal: AbortSignal): Promise<void> {
  for (let step = 0; !signal.aborted; step++) {
    const [agent, pause] = [agents[step % agents.length] as Agent, setTimeout(200)];
    if (step % 7 === 0) {
      await agent.finishes(`Step ${step} is done. ${TEXT}`);
      await agent.types("Go on");
    }
    await agent.runs("Bash", { command: `cargo test step_${step}` });
    await pause;
  }
}

async function install(phone: Phone, host: Host, name: string): Promise<void> {
  await phone.page.addInitScript(markHome);
  await phone.pair(host, name);
  await phone.installed();
}

async function medianTimeToHome(phone: Phone, { url }: Host): Promise<number> {
  const times = [];
  await phone.page.goto(`${url}/icon.svg`);
  for (let run = 0; run < 7; run++) times.push(await timeToHome(phone, url));
  return median(times);
}

test("a slow CPU, a large mailbox and busy agents", async ({ browser, host, page, other }) => {
  await install(other, host, "empty");
  await slowDown(other.page);
  const empty = await medianTimeToHome(other, host);
  await other.page.close();

  await host.fill(Array.from({ length: THREADS }, (_, index) => ({ text: `Thread ${index}\n${TEXT}` })));
  const phone = new Phone(page);
  await install(phone, host, "full");
  await expect.poll(() => phone.storedSeq(), { timeout: 120_000 }).toBe(THREADS);
  const agents = [];
  for (let index = 0; index < AGENTS; index++) agents.push(await Agent.start(host, `agent-${index}`));
  for (const agent of agents) await agent.types("Go on");
  const stopped = new AbortController();
  const busy = keepBusy(agents, stopped.signal);
  await slowDown(page);
  const full = await medianTimeToHome(phone, host);

  const tasks = new Table("The longest task while", "By the clock", "CPU time");
  const measure = async (name: string, work: () => Promise<void>) =>
    tasks.add(name, ...(await longestTask(browser, page, work)));
  const type = (text: string) => page.keyboard.type(text, { delay: 100 });
  await page.goto(host.url, { waitUntil: "commit" });
  await page.waitForFunction(() => performance.getEntriesByName("home").length > 0);
  await measure("scrolling Home through 400 threads, from when it is drawn", async () => {
    await page.mouse.move(180, 400);
    while (await page.evaluate(() => document.querySelectorAll(".row").length < 400)) {
      await page.mouse.wheel(0, 400);
      await setTimeout(50);
    }
  });
  await page.locator(".row").last().click();
  await phone.composer.focus();
  await measure("typing a message", () => type("Please try it again with the coupon applied once."));
  await phone.button("Back").click();
  await phone.button("Search").click();
  await expect(page.getByRole("searchbox")).toBeFocused();
  await measure("typing a search", () => type("coupon thread 1234 nowhere"));
  stopped.abort();
  await busy;

  const home = new Table(`On a CPU slowed ${SLOWDOWN} times`, "Until Home is drawn", "Ratio");
  home.add("An empty app", `${empty.toFixed(0)} ms`, 1);
  const name = `${THREADS.toLocaleString("en")} threads and ${AGENTS} busy agents`;
  home.add(name, `${full.toFixed(0)} ms`, (full / empty).toFixed(2));
  home.print();
  tasks.print();
});
