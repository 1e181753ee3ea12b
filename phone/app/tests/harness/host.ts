// The real `mship`, with a scratch home: its `serve`, and the commands of an agent.
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdir, mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect } from "@playwright/test";
import mqtt from "mqtt";
import type { Message } from "../../src/protocol";
import { Network } from "./network";

export const BINARY = resolve(
  process.env.MSHIP_BIN ?? join(import.meta.dirname, "../../../../target/debug/mship"),
);

export interface Hook {
  hook: ChildProcess;
  output: Promise<string>;
}

export class Host {
  readonly network = new Network();
  /** Where the phone reaches the app: through the network. */
  url = "";
  /** Where `serve` itself listens. */
  addresses = { http: "", mqtt: "" };
  /** More flags for the next `serve`. */
  flags: string[] = [];
  /** The flags of an external broker, with the exported app's address. */
  brokerFlags?: string[];
  log = "";
  #root = "";
  #fillers = 0;
  #serve?: ChildProcess;
  readonly #children: ChildProcess[] = [];

  constructor(readonly workspace = "api") {}

  async start(hostname: string): Promise<void> {
    this.#root = await mkdtemp(join(tmpdir(), "mship-app-"));
    this.url = `http://${hostname}:${await this.network.open()}`;
    await this.addWorkspace(this.workspace);
    await this.serve();
  }

  async serve(): Promise<void> {
    this.#serve = this.spawn(
      "serve",
      "--http",
      "127.0.0.1:0",
      "--mqtt",
      "127.0.0.1:0",
      ...(this.brokerFlags ?? ["--public-url", this.url]),
      ...this.flags,
    );
    await expect(async () => (this.addresses = await this.json("status"))).toPass({ timeout: 60_000 });
    this.network.target = Number(this.addresses.http.split(":")[1]);
  }

  async kill(): Promise<void> {
    this.network.target = undefined;
    await end(this.#serve);
  }

  /** Freezes `serve`, whose ports stay open. */
  hang(): void {
    this.#serve?.kill("SIGSTOP");
  }

  /** Starts `serve` again with a new store and the same workspace. */
  async resetStore(): Promise<void> {
    await this.kill();
    await rm(join(this.#root, "state"), { recursive: true });
    await this.run("init", "--id", this.workspace);
    await this.serve();
  }

  /** Makes the next `serve` take the store for one that was restored from a backup. */
  forgetMark(): Promise<void> {
    return rm(join(this.#root, "state", "store.mark"));
  }

  /** Makes the mark agree with whatever store is there, as after a rollback of the whole file system. */
  vouchForStore(): Promise<void> {
    return writeFile(join(this.#root, "state", "store.mark"), '{"commits":0,"written":99999999999}');
  }

  async dispose(): Promise<void> {
    this.network.close();
    await Promise.all(this.#children.map(end));
    await rm(this.#root, { recursive: true, force: true });
  }

  /** Copies the host's state, and returns a function that restores the copy. */
  async backUp(): Promise<() => Promise<void>> {
    const [state, backup] = [join(this.#root, "state"), join(this.#root, "backup")];
    await cp(state, backup, { recursive: true, filter: async (path) => !(await stat(path)).isSocket() });
    return () => cp(backup, state, { recursive: true });
  }

  async addWorkspace(id: string): Promise<void> {
    await mkdir(join(this.#root, id));
    await this.runIn(id, "init", "--id", id);
  }

  /** Starts a command that goes on until the test ends. */
  spawn(...args: string[]): ChildProcess {
    const child = spawn(BINARY, args, this.#options(this.workspace));
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (bytes: Buffer) => (this.log += bytes.toString()));
    this.#children.push(child);
    return child;
  }

  /** Runs the hook of a permission prompt, and returns its process and what it will print. */
  prompt(tool_name: string, tool_input: object): Hook {
    const cwd = this.folderOf(this.workspace);
    return this.hook("_approve", { hook_event_name: "PermissionRequest", cwd, tool_name, tool_input });
  }

  hook(name: string, input: object, env: object = {}): Hook {
    const options = this.#options(this.workspace);
    const running = promisify(execFile)(BINARY, [name], { ...options, env: { ...options.env, ...env } });
    running.child.stdin?.end(JSON.stringify(input));
    this.#children.push(running.child);
    return { hook: running.child, output: running.then(({ stdout }) => stdout, String) };
  }

  /** A process that lives until the test ends. */
  placeholder(): ChildProcess {
    const child = spawn("cat");
    this.#children.push(child);
    return child;
  }

  folderOf(workspace: string): string {
    return join(this.#root, workspace);
  }

  async runIn(workspace: string, ...args: string[]): Promise<string> {
    return (await promisify(execFile)(BINARY, args, this.#options(workspace))).stdout;
  }

  run(...args: string[]): Promise<string> {
    return this.runIn(this.workspace, ...args);
  }

  async json<T>(...args: string[]): Promise<T> {
    return JSON.parse(await this.run("--json", ...args)) as T;
  }

  /** Opens a thread as the operator would elsewhere, and returns its id. */
  async open(text: string, workspace = this.workspace): Promise<string> {
    return (JSON.parse(await this.runIn(workspace, "send", "--json", text)) as { thread_id: string })
      .thread_id;
  }

  async ask(thread: string, question: string, options: string[], ...flags: string[]): Promise<void> {
    await this.run("ask", thread, question, ...options.flatMap((it) => ["--option", it]), ...flags);
  }

  /** What the operator has written in a thread. Reading it counts as showing it to the agent. */
  async written(thread: string): Promise<string[]> {
    const { messages } = await this.json<{ messages: Message[] }>("messages", thread);
    return messages.filter(({ role }) => role === "human").map(({ text }) => text);
  }

  /** Stores many messages quickly, as another operator's device. */
  async fill(messages: object[]): Promise<void> {
    const credential = await this.json<object>(
      "device",
      "add",
      `filler${this.#fillers++}`,
      "--role",
      "operator",
    );
    const client = await mqtt.connectAsync(`mqtt://${this.addresses.mqtt}`, credential);
    const unsent = messages.map((it) => JSON.stringify(it));
    while (unsent.length > 0) {
      await Promise.all(
        unsent.splice(0, 100).map((it) => client.publishAsync("ws/api/inbox", it, { qos: 1 })),
      );
    }
    await client.endAsync();
  }

  #options(workspace: string) {
    return {
      cwd: join(this.#root, workspace),
      env: { HOME: this.#root, MSHIP_HOME: join(this.#root, "state") },
      maxBuffer: 2 ** 26,
    };
  }
}

export async function end(child?: ChildProcess): Promise<void> {
  if (child?.kill("SIGKILL")) await once(child, "exit");
}
