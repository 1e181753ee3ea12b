// `mship setup` on a terminal, to a notification on a browser that it pairs through a real TLS proxy.
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium, expect, test } from "@playwright/test";
import { BINARY, end } from "./harness/host";
import { listen } from "./harness/network";
import { Phone } from "./harness/phone";
import { PushService } from "./harness/push";

/** The name that the stand-in for Tailscale gives this machine. */
const NAME = "laptop.tailnet.test";
const STAND_INS = join(import.meta.dirname, "../../../tests/stand-ins");

let home = "";
const children: ChildProcess[] = [];

test.beforeEach(async () => {
  home = await mkdtemp(join(tmpdir(), "mship-setup-"));
  for (const folder of ["bin", "project", ".claude", ".config/mship"])
    await mkdir(join(home, folder), { recursive: true });
  await symlink(BINARY, join(home, "bin/mship"));
  for (const name of ["tailscale", "systemctl"])
    await symlink(join(STAND_INS, name), join(home, "bin", name));
});

test.afterEach(async () => {
  await Promise.all(children.splice(0).map(end));
  spawnSync(join(STAND_INS, "systemctl"), ["--user", "stop"], { env: { HOME: home } });
  await rm(home, { recursive: true, force: true });
});

/** Starts a program as the scratch user. `output` returns all that it has printed so far. */
function start(program: string, ...args: string[]) {
  const child = spawn(program, args, {
    cwd: join(home, "project"),
    env: { HOME: home, PATH: process.env.PATH },
  });
  children.push(child);
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (bytes: Buffer) => (output += bytes.toString()));
  return { child, output: () => output, exit: once(child, "close") };
}

/** Has Caddy do what Tailscale was asked to. */
async function proxy(port: number): Promise<void> {
  const target = (await readFile(join(home, "tailscale/443.route"), "utf8")).trim();
  const global = "admin off\nskip_install_trust\ndefault_bind 127.0.0.1\nauto_https disable_redirects";
  const config = `{\n${global}\n}\n${NAME}:${port} {\ntls internal\nreverse_proxy ${target}\n}\n`;
  await writeFile(join(home, "Caddyfile"), config);
  const caddy = start("caddy", "run", "--config", join(home, "Caddyfile"));
  await expect.poll(caddy.output).toContain("certificate obtained successfully");
}

test("setup goes from nothing to a notification that the phone confirms", async ({ launchOptions }) => {
  // This keeps the port until Caddy takes it.
  const placeholder = createServer();
  const port = await listen(placeholder);
  const browser = await chromium.launch({
    ...launchOptions,
    args: [
      `--host-resolver-rules=MAP ${NAME} 127.0.0.1:${port}, MAP * ~NOTFOUND`,
      "--no-proxy-server",
      "--ignore-certificate-errors",
    ],
  });
  const phone = new Phone(await browser.newPage());
  const push = new PushService(phone.page);
  try {
    const settings = `http = "127.0.0.1:0"\nmqtt = "127.0.0.1:0"\npush_allow = ["${await push.start()}"]\n`;
    await writeFile(join(home, ".config/mship/config.toml"), settings);
    const setup = start("script", "-qec", 'PATH="$HOME/bin" mship setup', "/dev/null");
    await expect.poll(setup.output).toContain("Go ahead?");
    setup.child.stdin.write("\n");
    await expect.poll(setup.output).toContain("waiting for it to pair");

    await once(placeholder.close(), "close");
    await proxy(port);
    await expect(() => phone.page.goto(/Link +(\S+)/.exec(setup.output())?.[1] ?? "")).toPass({
      timeout: 45_000,
    });
    await phone.button("Pair").click();
    await expect.poll(setup.output).toContain("turn notifications on in the app");
    await phone.button("Turn on").click();
    await expect.poll(() => push.received).toHaveLength(1);
    expect(setup.output()).not.toContain("arrived");

    await push.deliverNext();
    expect(await setup.exit, setup.output()).toEqual([0, null]);
    expect(setup.output()).toContain("the test notification arrived");
    await expect.poll(() => push.shown()).toMatchObject([{ body: "Notifications work." }]);

    await start(BINARY, "notify", "--subject", "Hello", "From the desk").exit;
    await expect(phone.rows).toContainText("Hello");
  } finally {
    push.close();
    await browser.close();
  }
});
