// Finding threads, and the place at which a list or a thread opens.
import { readFileSync } from "node:fs";
import type { Locator } from "@playwright/test";
import { fold, splitAtWords, wordsOf } from "../src/model/words";
import { expect, Phone, test } from "./harness";

async function search(phone: Phone, query: string): Promise<Locator> {
  if (!phone.page.url().endsWith("#/search")) await phone.button("Search").click();
  await phone.page.getByRole("searchbox").fill(query);
  return phone.page.getByRole("region", { name: "Search" }).getByRole("link");
}

const paragraphs = (count: number) =>
  Array.from({ length: count }, (_, index) => `Paragraph ${index}.`).join("\n\n");

test("the app folds text as the host does, and marks whole characters", () => {
  const file = new URL("../../../protocol/vectors/folding.json", import.meta.url);
  const vectors = JSON.parse(readFileSync(file, "utf8")) as [string, string][];
  expect(vectors.map(([text]) => fold(text))).toEqual(vectors.map(([, folded]) => folded));
  const pieces = splitAtWords("Straße 🙂 cafe\u0301s", wordsOf("CAFÉ ss"));
  expect(pieces).toEqual(["Stra", "ß", "e 🙂 ", "cafe\u0301", "s"]);
});

test("a result shows its words, found in any order, case and form, also offline", async ({ host, phone }) => {
  const texts = ["Meet at the Café", "First deploy the api", "请把服务部署到生产环境"];
  for (const [index, text] of texts.entries()) {
    const thread = await host.open(`Thread ${index}`);
    await host.run("reply", thread, `${paragraphs(20)}\n\n${text}`);
    await host.run("reply", thread, `Résumé number${index}`);
  }
  for (const [query, marks] of [
    ["cafe", ["Café"]],
    ["api deploy", ["deploy", "api"]],
    ["环境 部署", ["部署", "环境"]],
    ["cafe thread", ["Thread", "Café"]],
  ] as const) {
    await expect((await search(phone, query)).locator("mark")).toHaveText([...marks]);
  }
  await search(phone, "api zebra");
  await expect(phone.page.getByText("Nothing found")).toBeVisible();

  await host.kill();
  await expect((await search(phone, "number1 resume")).locator("mark")).toHaveText(["Résumé", "number1"]);
  await expect(phone.page.getByText("Not every host answered")).toBeVisible();
});

test("a result opens at its words and stays there, and leaves the thread unread", async ({ host, page }) => {
  const thread = await host.open("Long");
  const filler = Array.from({ length: 130 }, (_, index) => ({ thread_id: thread, text: `Filler ${index}` }));
  await host.fill(filler);
  await host.run("reply", thread, `${paragraphs(60)}\n\nThe **needle** is here\n\n${paragraphs(60)}`);
  await host.fill(filler);
  // The thread is read when the phone pairs, so its latest messages are not fetched ahead.
  expect(await host.json("threads")).toMatchObject([{ unseen: false }]);
  const phone = new Phone(page);
  await phone.pair(host);
  await expect(phone.rows).toHaveCount(1);
  await (await search(phone, "NEEDLE")).click();

  const mark = phone.thread.locator("mark");
  await expect(mark).toHaveText("needle");
  await expect(mark).toBeInViewport();
  await host.run("reply", thread, "Later still");
  await expect(phone.theirs.last()).toContainText("Later still");
  await expect(mark).toBeInViewport();
  expect(await host.json("threads")).toMatchObject([{ unseen: true }]);

  // This scrolls as far as there is content. What is missing there loads without moving what is on screen.
  const end = phone.thread.getByText("Paragraph 59.").last();
  await end.evaluate((it) => it.scrollIntoView({ block: "center" }));
  await expect(phone.mine.filter({ hasText: "Filler 0" }).last()).toBeInViewport();
  await expect(end).toBeInViewport();
  expect(await host.json("threads")).toMatchObject([{ unseen: true }]);

  await phone.button("Go to the latest message").click();
  await expect(phone.theirs.last()).toBeInViewport();
  await expect.poll(() => host.json("threads")).toMatchObject([{ unseen: false }]);
});

test("a message that grows below the view during a scroll moves nothing", async ({ host, phone }) => {
  const thread = await host.open("Growing");
  await host.run("reply", thread, paragraphs(80));
  await host.run("reply", thread, "Latest");
  await phone.open("Growing");
  await expect(phone.theirs.last()).toHaveText(/Latest/);
  await expect(phone.thread.getByText("Paragraph 79.", { exact: true })).toBeInViewport();

  // Each step scrolls and changes the layout in one frame, before the scroll event comes.
  const moves = await phone.thread.getByText("Paragraph 70.").evaluate(async (paragraph) => {
    const scroller = paragraph.closest(".scroller") as HTMLElement;
    const latest = [...scroller.querySelectorAll<HTMLElement>(".entry")].at(-1) as HTMLElement;
    const moves = [];
    for (const padding of [2000, 500, 0]) {
      const before = paragraph.getBoundingClientRect().top;
      scroller.scrollTop -= 200;
      latest.style.paddingBottom = `${padding}px`;
      for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
      moves.push(Math.round((paragraph.getBoundingClientRect().top - before) / 10) * 10);
    }
    return moves;
  });
  expect(moves).toEqual([200, 200, 200]);
});

test("a long reply or approval is shown from its beginning", async ({ host, phone }) => {
  const thread = await host.open("Plan");
  await host.run("reply", thread, `Opening\n\n${paragraphs(80)}`);
  await phone.open("Plan");
  await expect(phone.thread.getByText("Opening")).toBeInViewport();
  await expect.poll(() => host.json("threads")).toMatchObject([{ unseen: false }]);

  await host.run("reply", thread, "Meanwhile");
  await expect(phone.theirs).toHaveCount(2);
  await expect(phone.thread.getByText("Opening")).toBeInViewport();
  await expect(phone.button("Go to the latest message")).toHaveClass(/news/);
  expect(await host.json("threads")).toMatchObject([{ unseen: true }]);
  await phone.send("Go on");
  await expect(phone.mine.last()).toHaveAttribute("data-receipt", "Stored");
  await expect(phone.mine.last()).toBeInViewport();
  await host.run("reply", thread, `Second\n\n${paragraphs(80)}`);
  await expect(phone.thread.getByText("Second")).toBeInViewport();

  await phone.button("Back").click();
  host.prompt("Bash", { command: paragraphs(80) });
  await expect(phone.rows).toHaveCount(2);
  await phone.rows.first().click();
  const approval = phone.thread.getByRole("article", { name: "Approval" });
  await expect(approval.locator("> *").first()).toBeInViewport();
});

test("imported threads stay below today's, and Back returns to the same place in every list", async ({
  host,
  phone,
}) => {
  await host.open("Deploy today");
  const records = Array.from({ length: 3_000 }, (_, index) => ({
    ...{ id: `old${index}`, thread_id: `old${index}`, seq: 0, follows: 0, role: "human", kind: "note" },
    ...{ subject: `Old ${index}.`, text: "deploy", progress: "answered", archived: index % 2 === 0 },
    created_at: new Date(Date.UTC(2020, 0, 1, -index)).toISOString(),
  }));
  const importing = host.spawn("import", "-");
  importing.stdin?.end(records.map((it) => JSON.stringify(it)).join("\n"));
  await expect.poll(() => importing.exitCode).toBe(0);
  await expect(phone.rows.nth(1)).toContainText("Old 1.");
  await expect(phone.rows.first()).toContainText("Deploy today");

  for (const list of ["Home", "Archive", "Search"]) {
    if (list === "Archive") await phone.button("Archived threads").click();
    if (list === "Search") await expect((await search(phone, "deploy")).first()).toContainText("today");
    const rows = phone.page.getByRole("region", { name: list }).getByRole("listitem");
    for (const index of [39, 79, 90]) await rows.nth(index).scrollIntoViewIfNeeded();
    const [text, box] = [await rows.nth(90).innerText(), await rows.nth(90).boundingBox()];
    await rows.nth(90).click();
    await expect(phone.thread).toBeVisible();
    await phone.page.goBack();
    await expect(rows.nth(90)).toHaveText(text, { useInnerText: true });
    await expect.poll(async () => (await rows.nth(90).boundingBox())?.y).toBeCloseTo(box?.y ?? NaN, -1);
    if (list !== "Home") await phone.button("Back").click();
  }
});
