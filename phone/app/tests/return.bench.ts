// Prints how long the app takes to be up to date when it comes back into view.
import type { Page } from "@playwright/test";
import { Phone, test } from "./harness";
import { brokerTest } from "./harness/broker";
import type { Host } from "./harness/host";
import type { Network } from "./harness/network";
import { median, Table } from "./harness/report";
import { prepareReturn, whenShown } from "./harness/return";

/** So long that the time of the work itself is less than one round trip, even on a busy machine. */
const LONG_ROUND_TRIP_MS = 800;

const table = new Table("Back in view, from the open socket until up to date", "Round trips", "At 150 ms");
test.afterAll(() => table.print());

async function measure(name: string, host: Host, network: Network, page: Page): Promise<void> {
  await page.addInitScript(() => {
    window.WebSocket = class extends WebSocket {
      constructor(url: string | URL, protocols?: string | string[]) {
        super(url, protocols);
        this.addEventListener("open", () => performance.mark("open"));
      }
    };
  });
  const phone = new Phone(page);
  const makeNews = await prepareReturn(host, phone);
  const timeReturn = async (roundTripMs: number) => {
    network.stall();
    const news = await makeNews();
    network.speed = { bytesPerSecond: 2_500_000, delayMs: roundTripMs / 2 };
    network.recover();
    await phone.setInView(true);
    const shownAt = await whenShown(phone, news);
    const openedAt = await page.evaluate(() => performance.getEntriesByName("open").at(-1)?.startTime ?? NaN);
    // The queue shows only its first cards.
    for (const { id } of await host.json<{ id: string }[]>("threads", "--workspace=web"))
      await host.runIn("web", "delete", id);
    return shownAt - openedAt;
  };
  const times = [];
  for (let run = 0; run < 5; run++) times.push(await timeReturn(150));
  const roundTrips = Math.floor((await timeReturn(LONG_ROUND_TRIP_MS)) / LONG_ROUND_TRIP_MS);
  table.add(name, roundTrips, `${median(times).toFixed(0)} ms`);
}

test("direct", ({ host, page }) => measure("Direct", host, host.network, page));
brokerTest("sealed", ({ broker, host, page }) => measure("Sealed", host, broker.network, page));
