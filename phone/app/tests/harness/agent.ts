// Stands in for a conversation of Claude Code, by running the real hooks with its recorded input.
import { randomUUID } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { AgentInfo } from "../../src/protocol";
import type { Hook, Host } from "./host";

const RECORDED = JSON.parse(
  await readFile(join(import.meta.dirname, "../../../../tests/agents/recorded/claude.json"), "utf8"),
) as Record<string, object>;

export class Agent {
  readonly #session = randomUUID();
  readonly #pid: string;
  /** More variables for its hooks. */
  env: Record<string, string> = {};
  #turn = randomUUID();

  private constructor(
    private readonly host: Host,
    private readonly workspace: string,
    private readonly folder: string,
  ) {
    this.#pid = String(host.placeholder().pid);
  }

  /** Starts an agent in a new folder of the workspace, which gives it its name. */
  static async start(host: Host, name: string, workspace = host.workspace): Promise<Agent> {
    const agent = new Agent(host, workspace, join(host.folderOf(workspace), name));
    await mkdir(agent.folder);
    await agent.#fire("_start", "SessionStart").output;
    return agent;
  }

  /** Begins a turn, and returns the mail that is handed over with the prompt. */
  types(prompt: string): Promise<string> {
    this.#turn = randomUUID();
    return this.#fire("_prompt", "UserPromptSubmit", { prompt }).output;
  }

  /** Starts a tool, and returns the hook's refusal, if any. */
  runs(tool_name: string, tool_input: object): Promise<string> {
    return this.#fire("_tool", "PreToolUse", { tool_name, tool_input }).output;
  }

  /** Shows a permission prompt. */
  asks(tool_name: string, tool_input: object, permission_suggestions: object[] = []): Hook {
    return this.#fire("_approve", "PermissionRequest", { tool_name, tool_input, permission_suggestions });
  }

  /** The tool has run, as after an answer at the terminal. */
  async ran(tool_name: string, tool_input: object): Promise<void> {
    await this.#fire("_settle", "PostToolUse", { tool_name, tool_input }).output;
  }

  async finishes(last_assistant_message: string): Promise<void> {
    await this.#fire("_finish", "Stop", { last_assistant_message, stop_hook_active: false }).output;
  }

  async fails(last_assistant_message: string): Promise<void> {
    await this.#fire("_failed", "StopFailure", { last_assistant_message }).output;
  }

  async quits(): Promise<void> {
    await this.#fire("_end", "SessionEnd", { reason: "prompt_input_exit" }).output;
  }

  /** Waits for mail in the background, which takes the lease if it is free. */
  listens(): void {
    this.#fire("_idle", "Stop");
  }

  async info(): Promise<AgentInfo | undefined> {
    const agents = JSON.parse(await this.host.runIn(this.workspace, "--json", "agents")) as AgentInfo[];
    return agents.find(({ folder }) => folder === this.folder);
  }

  #fire(hook: string, event: string, fields: object = {}): Hook {
    const ids = { session_id: this.#session, prompt_id: this.#turn, cwd: this.folder };
    const env = {
      ...this.env,
      CLAUDE_PID: this.#pid,
      CLAUDE_CODE_SESSION_ID: this.#session,
      CLAUDE_CODE_ENTRYPOINT: "cli",
    };
    return this.host.hook(hook, { ...RECORDED[event], ...ids, hook_event_name: event, ...fields }, env);
  }
}
