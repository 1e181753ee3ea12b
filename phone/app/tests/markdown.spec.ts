// A message's text stays text, and stays inside its bubble.
import { readFileSync } from "node:fs";
import { marked } from "../src/parts/markdown-syntax";
import { expect, test } from "./harness";

const HOSTILE = [
  "<script>document.title = 'owned'</script>",
  "<img src=x onerror=\"document.title = 'owned'\">",
  "<style>body { display: none }</style>",
  "inline <code><b onclick=alert(1)>bold</b></code> and <!-- a comment -->",
  "<form action=/pair><input name=code><button>Allow</button></form>",
  "[script link](javascript:alert(1)) [mixed case](JaVaScRiPt:alert(1)) [entity](java&#115;cript:alert(1))",
  "[data link](data:text/html,hello) [into the app](#pair=AAAA) [no scheme](//tracker.test/a)",
  "![pixel](http://tracker.test/pixel.png)",
  "[hidden]: words",
  '```"><img src=x>\ncode\n```',
  "[a real link](https://docs.test/page)",
].join("\n\n");

// The CSP is the second line of defence. This is about the first.
test.describe("without the CSP", () => {
  test.use({ bypassCSP: true });

  test("hostile Markdown is shown as text", async ({ host, phone }) => {
    const requests: string[] = [];
    phone.page.on("request", (request) => requests.push(request.url()));
    const thread = await host.open("<img src=x> subject");
    await host.run("reply", thread, HOSTILE);
    await host.ask(thread, "Pick", ["<img src=x>", "<b>bold</b>"]);
    await phone.open("<img src=x> subject");

    for (const text of [
      "<script>",
      "onerror",
      "<style>",
      "<b onclick",
      "<!-- a comment -->",
      "<form",
      "[hidden]: words",
    ]) {
      await expect(phone.theirs).toContainText(text);
    }
    await expect(phone.button("<b>bold</b>")).toBeVisible();
    await expect(
      phone.page.locator("main").locator("script, img, style, b, [onclick], [action]"),
    ).toHaveCount(0);
    await expect(phone.theirs.locator("a[href]")).toHaveText(["Image: pixel", "a real link"]);
    await expect(phone.theirs.getByRole("link").last()).toHaveAttribute("rel", "noopener noreferrer");
    expect(requests.filter((url) => /tracker|\/x$/.test(url))).toEqual([]);
  });
});

test("the CSP stops inline script and remote images", async ({ host, browser }) => {
  const page = await browser.newPage();
  await page.goto(host.url);
  const violated = await page.evaluate(
    () =>
      new Promise<string[]>((resolve) => {
        const directives: string[] = [];
        document.addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
          if (!directives.includes(effectiveDirective) && directives.push(effectiveDirective) === 2)
            resolve(directives.sort());
        });
        document.body.append(
          Object.assign(document.createElement("script"), { text: "document.title = 'owned'" }),
        );
        new Image().src = "http://tracker.test/pixel.png";
      }),
  );
  expect(violated).toEqual(["img-src", "script-src-elem"]);
  await page.close();
});

test("text made to exhaust the parser is still shown", async ({ host, phone }) => {
  const thread = await host.open("Stress");
  const table = `${"|a".repeat(5_000)}\n${"|-".repeat(5_000)}\n${"a\n".repeat(10_000)}`;
  await phone.open("Stress");
  for (const [index, text] of [">".repeat(20_000), "*a ".repeat(30_000), table].entries()) {
    await host.run("reply", thread, `${text} end ${index}`);
    await expect(phone.theirs.last()).toContainText(`end ${index}`);
  }
});

test("a wide table and a long line of code scroll inside their blocks", async ({ host, phone, context }) => {
  const row = (cell: (index: number) => string) =>
    `|${Array.from({ length: 12 }, (_, index) => cell(index)).join("|")}|\n`;
  const line = "0123456789".repeat(30);
  const table = row((index) => `Column ${index}`) + row(() => "--") + row((index) => `value${index}`);
  await host.run(
    "reply",
    await host.open("Report"),
    `${table}\n\`\`\`\n${line}\n\`\`\`\n\n${"w".repeat(300)}`,
  );
  await phone.open("Report");

  const overflow = (element: Element) => element.scrollWidth - element.clientWidth;
  for (const block of ["table", "pre"])
    expect(await phone.theirs.locator(block).evaluate(overflow)).toBeGreaterThan(0);
  for (const frame of [
    phone.theirs.locator(".markdown"),
    phone.thread.locator(".scroller"),
    phone.page.locator("body"),
  ]) {
    expect(await frame.evaluate(overflow)).toBe(0);
  }

  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await phone.button("Copy").click();
  await expect.poll(() => phone.page.evaluate(() => navigator.clipboard.readText())).toBe(line);
});

test("the operator's text, subjects and options are shown as typed", async ({ host, phone }) => {
  const subject = "**/*.ts and `x`";
  const typed =
    "**a** `b` __init__.py 2*3*4 C:\\Users\\me\\.ssh\n\n    if x:\n        y\n# see https://docs.test/a_b_.";
  const { thread_id } = await host.json<{ thread_id: string }>("send", "--subject", subject, typed);
  await expect(phone.rows).toContainText("**a** `b` __init__.py");
  await phone.open(subject);
  expect(await phone.mine.locator(".markdown").innerText()).toBe(typed);
  await expect(phone.mine.getByRole("link")).toHaveAttribute("href", "https://docs.test/a_b_");
  await host.ask(thread_id, "Which?", ["**/*.ts", "__init__.py"]);
  for (const option of ["**/*.ts", "__init__.py"]) await expect(phone.button(option)).toBeVisible();
});

test("a reply loses no character of a path, range or formula, and keeps its formatting", async ({
  host,
  phone,
}) => {
  const literal = [
    "5~10 s, or 20~30 s",
    "~/a and ~/b~",
    "[config](/etc/x.toml) and ![plot](out/a.png) and handlers[0](event)",
    "__init__.py, __main__ and pkg/_a_/b and _a_.py",
    "2*3*4 and 2**8 or 3**2",
    "**/*.ts, src/**/a/**/b",
    "**/tests/** or *.min.*",
    "C:\\Users\\me\\.ssh, \\\\server\\_share and dir\\*.txt",
    "C:\\temp\\\nnext",
    "&lt; &amp; &#65; a<b && c>d",
    "| a |\n| - |\n| `x` | extra |",
  ];
  const formatted = "**bold**, *it*, _em_, ~~gone~~, **/etc/x.toml**, ***both***. **Note:** `a<b &amp;`";
  await host.run("reply", await host.open("Text"), [...literal, formatted].join("\n\n"));
  await phone.open("Text");
  await expect(phone.theirs.locator("strong")).toHaveText(["bold", "/etc/x.toml", "both", "Note:"]);
  await expect(phone.theirs.locator("em, del")).toHaveText(["it", "em", "gone", "both"]);
  await expect(phone.theirs.locator("code").last()).toHaveText("a<b &amp;");
  const shown = await phone.theirs.locator("p").allInnerTexts();
  expect(shown.slice(0, -1)).toEqual(literal.map((it) => it.replaceAll("`", "")));
});

test("the app reads emphasis as the host does for a notification", () => {
  const file = new URL("../../../protocol/vectors/emphasis.json", import.meta.url);
  const vectors = JSON.parse(readFileSync(file, "utf8")) as [string, string][];
  const shown = (text: string) => marked.parseInline(text, { async: false }).replace(/<\/?(em|strong)>/g, "");
  expect(vectors.map(([text]) => [text, shown(text)])).toEqual(vectors);
});

test("list numbers fit, table rows stay low, and Copy is easy to tap", async ({ host, phone }) => {
  const prose = "a long remark in the last column ".repeat(8);
  const wide = `|a|b|c|d|e|\n|-|-|-|-|-|\n|${"identifier_of_some_length|".repeat(4)}${prose}|`;
  const narrow = `|a|b|\n|-|-|\n|${"path/".repeat(20)}|${prose}|`;
  const text = `99999. one\n100000. two\n\n${wide}\n\n${narrow}\n\n\`\`\`\nls\n\`\`\``;
  await host.run("reply", await host.open("Blocks"), text);
  await phone.open("Blocks");
  const [room, needed] = await phone.theirs.locator("ol").evaluate((list) => {
    const context = document.createElement("canvas").getContext("2d");
    const { font, paddingLeft } = getComputedStyle(list);
    if (context) context.font = font;
    return [parseFloat(paddingLeft), context?.measureText("100000. ").width ?? NaN] as const;
  });
  expect(room).toBeGreaterThanOrEqual(needed);
  const tables = phone.theirs.locator("table");
  expect((await tables.first().locator("tbody tr").boundingBox())?.height).toBeLessThan(44);
  expect(await tables.last().evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  const copy = await phone.button("Copy").boundingBox();
  expect(Math.min(copy?.width ?? 0, copy?.height ?? 0)).toBeGreaterThanOrEqual(44);
});
