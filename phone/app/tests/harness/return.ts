// The operator's return to the app, after agents have written in two workspaces.
import { expect } from "@playwright/test";
import { Agent } from "./agent";
import type { Host } from "./host";
import type { Phone } from "./phone";

/** Pairs, and opens a thread. Returns a function that makes news, and returns the texts that then have to be drawn. */
export async function prepareReturn(host: Host, phone: Phone): Promise<() => Promise<string[]>> {
  await host.addWorkspace("web");
  const agent = await Agent.start(host, "fix-login");
  await agent.types("Go on");
  const thread = await host.open("Deploy");
  await host.open("Website", "web");
  await phone.pair(host);
  await expect(phone.rows.filter({ hasText: "Website" })).toBeVisible();
  await phone.open("Deploy");
  await expect(phone.mine).toHaveCount(1);

  let round = 0;
  return async () => {
    // A thread's preview has none of these, so each takes a request besides `sync`.
    const [reply, card, tool] = [`Reply ${++round}.`, `Question ${round}?`, `make step${round};`];
    await host.run("reply", thread, `${"A long line. ".repeat(50)}${reply}`);
    const asked = await host.open("Prices", "web");
    await host.runIn("web", "ask", asked, card, "--option", "Yes", "--option", "No");
    await agent.runs("Bash", { command: tool });
    return [reply, card, tool];
  };
}

/** Waits until the open thread, the cards and the agents show all of `texts`, and returns the page's time. */
export async function whenShown({ page }: Phone, texts: string[]): Promise<number> {
  const time = await page.waitForFunction((texts) => {
    const shown = [...document.querySelectorAll(".messages, .queue, .agents")]
      .map((it) => it.textContent)
      .join();
    return texts.every((it) => shown.includes(it)) && performance.now();
  }, texts);
  return Number(await time.jsonValue());
}
