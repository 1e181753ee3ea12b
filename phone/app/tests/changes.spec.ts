// What an agent has changed, in a real git repository.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "./harness";
import { Agent } from "./harness/agent";
import { lookAt } from "./harness/look";

test("an agent's row leads to its changed files, and each file to its diff", async ({
  host,
  phone,
}, info) => {
  const { page } = phone;
  const agent = await Agent.start(host, "fix-login");
  const cwd = join(host.folderOf(host.workspace), "fix-login");
  const sh = (script: string) =>
    promisify(execFile)("sh", ["-ec", script], { cwd, env: { PATH: process.env.PATH } });
  const files = page.getByRole("list", { name: "Changed files" }).getByRole("listitem");
  const file = (name: string) => files.filter({ has: page.locator("strong", { hasText: name }) });
  const screen = page.getByRole("region", { name: "Changes" });

  await agent.types("Fix the login");
  await expect(phone.button("Stop fix-login")).toBeVisible();
  await lookAt(page, info, "row");
  await phone.button("Changes of fix-login").click();
  await expect(screen).toContainText("not in a git repository");

  await sh(String.raw`save() { git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Save; }
    git init -qb main; mkdir -p src/auth; seq 30 >old.txt
    printf 'export function login(user) {\n  const session = open(user);\n  return session;\n}\n' >src/auth/login.ts
    save; git checkout -qb fix-login; git mv old.txt new.txt; save
    printf 'export function login(user) {\n  const session = open(user, { remember: true, expiresInSeconds: 60 * 60 * 24 });\n  return session;\n}\n' >src/auth/login.ts
    printf '<b>bold</b>\r\n' >'<img src=x>.html'; printf '\0' >logo.png; seq 2500 >table.csv`);
  await phone.button("Try again").click();
  await expect(files).toHaveText([
    "<img src=x>.html New +1",
    "logo.png New · Binary",
    "new.txt Renamed from old.txt",
    "login.ts src/auth/ +1−1",
    "table.csv New +2500",
  ]);
  await expect(screen).toContainText("5 files +2502−1Since it left main");
  await file("login.ts").getByRole("button").click();
  await expect(file("login.ts").locator("pre .removed")).toHaveText("-  const session = open(user);");
  await file(".html").getByRole("button").click();
  await expect(file(".html").locator("pre .added")).toHaveText("+<b>bold</b>");
  await lookAt(page, info, "changes");

  // The pages of a file that changes while it is read are not joined.
  const added = file("table.csv").locator("pre .added");
  await file("table.csv").getByRole("button").click();
  await expect(added).toHaveCount(999);
  await added.last().scrollIntoViewIfNeeded();
  await expect(added).toHaveCount(1999);
  await lookAt(page, info, "long");
  await sh("seq 1500 >table.csv");
  await added.last().scrollIntoViewIfNeeded();
  await phone.button("Show it again").click();
  await expect(file("table.csv").locator(".hunk")).toHaveText("@@ -0,0 +1,1500 @@");

  await phone.button("Uncommitted").click();
  await expect(files).toHaveCount(4);
  await sh("git checkout -q .; git clean -fq; for it in $(seq 250); do : >$it; done");
  await phone.button("Refresh").click();
  await expect(files).toHaveCount(200);
  await files.last().scrollIntoViewIfNeeded();
  await expect(files).toHaveCount(250);

  await sh("git clean -fq");
  await page.reload();
  await expect(files).toHaveText(["new.txt Renamed from old.txt"]);
  await phone.button("Uncommitted").click();
  await expect(screen).toContainText("No changes");
});
