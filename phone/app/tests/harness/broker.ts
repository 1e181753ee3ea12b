// A real Mosquitto with the shipped access rules, and the exported app on a static host.
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { promisify } from "node:util";
import mqtt, { type MqttClient } from "mqtt";
import { expect, test } from ".";
import { end, Host } from "./host";
import { freePort, listen, Network } from "./network";

const ACL = join(import.meta.dirname, "../../../../docker/mosquitto/acl");
/** Debian keeps Mosquitto where a user's path may not look. */
const env = { PATH: `${process.env.PATH ?? ""}:/usr/sbin` };
const TYPES: Partial<Record<string, string>> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
};

export class Broker {
  /** Between the phone and the broker. */
  readonly network = new Network();
  readonly #hosts: Host[] = [];
  readonly #clients: MqttClient[] = [];
  readonly #files = createServer((request, response) => {
    const file = (request.url ?? "").replace(/\/$/, "/index.html");
    readFile(join(this.#root, file)).then(
      (bytes) => response.writeHead(200, { "content-type": TYPES[extname(file)] ?? "" }).end(bytes),
      () => response.writeHead(404).end(),
    );
  });
  #root = "";
  #url = "";
  #flags: string[] = [];
  #process?: ChildProcess;

  async start(settings: string): Promise<void> {
    this.#root = await mkdtemp(join(tmpdir(), "mship-broker-"));
    const write = async (name: string, text: string) => {
      await writeFile(join(this.#root, name), text);
      return join(this.#root, name);
    };
    const passwords = await write("passwords", "host:for-hosts\nphone:for-phones\n");
    await promisify(execFile)("mosquitto_passwd", ["-U", passwords], { env });

    // Mosquitto cannot say which port it was given, so it gets free ones, and another try if they are gone.
    await expect(async () => {
      const [tcp, websocket] = [await freePort(), await freePort()];
      const config = `user root\npassword_file ${passwords}\nacl_file ${ACL}\nset_tcp_nodelay true\n${settings}
listener ${tcp} 127.0.0.1\nlistener ${websocket} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n`;
      await end(this.#process);
      const child = spawn("mosquitto", ["-c", await write("mosquitto.conf", config)], { env });
      let log = "";
      child.stderr.on("data", (bytes: Buffer) => (log += bytes.toString()));
      [this.#process, this.#url, this.network.target] = [child, `mqtt://127.0.0.1:${tcp}`, websocket];
      await expect.poll(() => log, { timeout: 10_000 }).toContain(" running");
    }).toPass({ timeout: 60_000 });

    const settingsOfHosts = {
      broker: this.#url,
      "broker-user": "host",
      "broker-password-file": await write("host", "for-hosts"),
      "phone-broker": `ws://127.0.0.1:${await this.network.open()}/mqtt`,
      "phone-user": "phone",
      "phone-password-file": await write("phone", "for-phones"),
      "public-url": `http://127.0.0.1:${await listen(this.#files)}/app`,
    };
    this.#flags = Object.entries(settingsOfHosts).map(([name, value]) => `--${name}=${value}`);
  }

  /** A host that serves one workspace through this broker. */
  async addHost(workspace: string): Promise<Host> {
    const host = new Host(workspace);
    this.#hosts.push(host);
    host.brokerFlags = this.#flags;
    await host.start("127.0.0.1");
    if (this.#hosts.length === 1) await host.run("app", "export", join(this.#root, "app"));
    return host;
  }

  /** Someone with a host's rights at the broker, and no key. */
  async intruder(): Promise<MqttClient> {
    const client = await mqtt.connectAsync(this.#url, { username: "host", password: "for-hosts" });
    this.#clients.push(client);
    return client;
  }

  get log(): string {
    return this.#hosts.map(({ log }) => log).join("\n");
  }

  async dispose(): Promise<void> {
    for (const client of this.#clients) client.end(true);
    this.network.close();
    this.#files.close().closeAllConnections();
    await Promise.all([end(this.#process), ...this.#hosts.map((host) => host.dispose())]);
    await rm(this.#root, { recursive: true, force: true });
  }
}

/** Like `test`, but its `host` is reached through a broker with these `settings`. */
export const brokerTest = test.extend<{ settings: string; broker: Broker }>({
  settings: ["", { option: true }],
  broker: async ({ settings }, use, info) => {
    const broker = new Broker();
    try {
      await broker.start(settings);
      await use(broker);
    } finally {
      await info.attach("hosts' log", { body: broker.log });
      await broker.dispose();
    }
  },
  host: async ({ broker }, use) => use(await broker.addHost("api")),
});
