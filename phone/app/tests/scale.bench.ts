// Prints how the app responds on a slow CPU, with a large mailbox and busy agents.
import { setTimeout } from "node:timers/promises";
import type { Browser, Page } from "@playwright/test";
import { expect, Phone, test } from "./harness";
import { Agent } from "./harness/agent";
import type { Host } from "./harness/host";
import { median, Table } from "./harness/report";

const THREADS = 10_000;
const AGENTS = 20;
const OPENINGS = 5;
const SLOWDOWN = 4;
const TEXT = "The checkout page shows the wrong total when a coupon is applied twice. ".repeat(3);

/** Its times are in microseconds. `tdur` counts only the thread's CPU time. */
interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  ts: number;
  dur?: number;
  tdur?: number;
}

/** In milliseconds. Other programs on the machine lengthen only the first. */
type Times = [clock: number, cpu: number];

const inMs = (times: Times) => times.map((it) => `${it.toFixed(0)} ms`);

/** The events of the page's main thread during `work`. */
async function trace(page: Page, work: () => Promise<unknown>): Promise<TraceEvent[]> {
  const browser = page.context().browser() as Browser;
  await browser.startTracing(page, {
    categories: ["disabled-by-default-devtools.timeline", "blink.user_timing"],
  });
  await work();
  await page.evaluate(() => void performance.mark("end"));
  const raw = await browser.stopTracing();
  const { traceEvents } = JSON.parse(raw.toString()) as { traceEvents: TraceEvent[] };
  const { pid, tid } = lastOf(traceEvents, "end");
  return traceEvents.filter((it) => it.pid === pid && it.tid === tid);
}

function lastOf(events: TraceEvent[], name: string): TraceEvent {
  const event = events.findLast((it) => it.name === name);
  if (!event) throw new Error(`the trace has no ${name}`);
  return event;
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

async function openHome(page: Page, { url }: Host): Promise<void> {
  await page.goto(url, { waitUntil: "commit" });
  await page.waitForFunction(() => performance.getEntriesByName("home").length > 0);
}

/** The median time from the start of the navigation until Home is drawn. */
async function timeToHome({ page }: Phone, host: Host): Promise<Times> {
  const runs: Times[] = [];
  for (let run = 0; run < OPENINGS; run++) {
    await page.goto(`${host.url}/icon.svg`);
    const events = await trace(page, () => openHome(page, host));
    const ms = await page.evaluate(() => performance.getEntriesByName("home")[0]?.startTime ?? NaN);
    const end = lastOf(events, "home").ts;
    const tasks = events.filter(({ name, ts }) => name === "RunTask" && ts >= end - ms * 1000 && ts < end);
    runs.push([ms, tasks.reduce((sum, it) => sum + (it.tdur ?? 0), 0) / 1000]);
  }
  return [median(runs.map(([clock]) => clock)), median(runs.map(([, cpu]) => cpu))];
}

async function longestTask(page: Page, work: () => Promise<void>): Promise<Times> {
  const tasks = (await trace(page, work)).filter(({ name }) => name === "RunTask");
  const longest = (field: "dur" | "tdur") =>
    tasks.reduce((most, it) => Math.max(most, it[field] ?? 0), 0) / 1000;
  return [longest("dur"), longest("tdur")];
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

test("a slow CPU, a large mailbox and busy agents", async ({ host, page, other }) => {
  await install(other, host, "empty");
  await slowDown(other.page);
  const empty = await timeToHome(other, host);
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
  const full = await timeToHome(phone, host);

  const table = new Table(`On a CPU slowed ${SLOWDOWN} times`, "By the clock", "CPU time");
  table.add("Until Home is drawn, in an empty app", ...inMs(empty));
  table.add(
    `The same, with ${THREADS.toLocaleString("en")} threads and ${AGENTS} busy agents`,
    ...inMs(full),
  );
  table.add("Their ratio", (full[0] / empty[0]).toFixed(2), (full[1] / empty[1]).toFixed(2));
  const measure = async (name: string, work: () => Promise<void>) =>
    table.add(`The longest task while ${name}`, ...inMs(await longestTask(page, work)));
  const type = (text: string) => page.keyboard.type(text, { delay: 100 });
  await page.goto(`${host.url}/icon.svg`);
  await openHome(page, host);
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
  table.print();
});
