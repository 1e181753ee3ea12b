// Written by `mship hooks install`, which will overwrite changes.
//
// Runs mship's hook commands at opencode's events, and does what their output says.

import { type ChildProcess, execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { isMainThread } from "node:worker_threads";

import type { Hooks, PluginInput } from "@opencode-ai/plugin";
import type { Event, EventSessionError, Session } from "@opencode-ai/sdk/v2";

const MCP_TOOL = /^mship_[a-z]+$/;

/** What an agent may run unasked. All other `mship` commands are the operator's. */
const AGENT_COMMANDS = ["inbox", "reply", "ask", "ack", "notify", "messages", "threads"];

/** Those of the operator's that act or read all mail. They are also found behind a path, a variable or another program. */
const OPERATOR_COMMANDS =
  "send stop assign presence device pair delete import export backup watch init workspace setup hooks service serve --workspace --json";

/** The terminal runs its plugins in a worker. `opencode run` and `opencode serve` do not. */
const IS_TERMINAL = !isMainThread;

/** The plugin sets no timeout that the idle hook would have to renew. */
const FLAGS: Record<string, string[]> = { _idle: ["--renew-after=31536000"] };

/** What a hook may print. */
interface Output {
  decision?: "block";
  reason?: string;
  systemMessage?: string;
  hookSpecificOutput?: { additionalContext?: string; permissionDecisionReason?: string };
  ring?: string;
  abort?: boolean;
  session_id?: string | null;
  reply?: object;
}

interface Call {
  tool_name: string;
  tool_input: unknown;
}

/** A session that is no subagent's. */
interface Conversation {
  id: string;
  /** How it began, until `_start` has been told. */
  source?: "clear" | "startup" | "resume";
  /** The id that we have given to the running turn. */
  turn?: string;
  error?: EventSessionError["properties"]["error"];
  isListening?: boolean;
  /** The last of its steps, which run one at a time. */
  queue: Promise<unknown>;
}

type Rules = Record<string, string>;

interface Settings {
  permission?: Record<string, string | Rules | undefined>;
}

/** The HTTP client under a plugin's `client`, which itself lacks some of the routes. */
interface Http {
  post(request: { url: string; body: object; throwOnError: true }): Promise<unknown>;
}

class Adapter {
  private readonly conversations = new Map<string, Conversation>();
  /** The running hooks, each with the id of the prompt or question that it asks about, if any. */
  private readonly children = new Map<ChildProcess, string | undefined>();
  /** The running tool calls, by id. */
  private readonly calls = new Map<string, Call>();
  /** The session of each open prompt or question, by its id. */
  private readonly prompts = new Map<string, string>();
  /** How many of the operator's replies are in flight. */
  private replies = 0;
  private readonly client: PluginInput["client"];
  /** The session that we have opened for mail, until its model has begun to answer. */
  private unshown?: string;

  constructor(private readonly input: PluginInput) {
    this.client = input.client;
  }

  readonly hooks: Hooks = {
    event: ({ event }) => this.guard(this.onEvent(event as Event)),

    config: (config) => {
      askBeforeOperatorCommands(config);
      return Promise.resolve();
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const isTyped = (part: (typeof parts)[number]) =>
        part.type !== "text" || !(part.synthetic ?? part.ignored);
      const last = parts.at(-1);
      if (!last || !parts.some(isTyped)) return;
      const prompt = parts.filter(isTyped).map((part) => (part.type === "text" ? part.text : ""));
      const added = await this.inOrder(sessionID, (it) => this.onPrompt(it, prompt.join("\n")));
      for (const [index, part] of (added ?? []).entries()) {
        // Parts are ordered by id.
        parts.push({ ...part, id: `${last.id}${index}`, sessionID, messageID: message.id });
      }
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, output) => {
      const call = { tool_name: tool, tool_input: { ...(output.args as object) } };
      this.calls.set(callID, call);
      const answer = await this.guard(this.runFor(sessionID, "_tool", call));
      const refusal = answer?.hookSpecificOutput?.permissionDecisionReason;
      if (refusal) throw new Error(refusal);
      // All sessions share one `mship mcp`.
      if (MCP_TOOL.test(tool)) Object.assign(output.args, { opencode_session: await this.idOf(sessionID) });
    },

    "tool.execute.after": async ({ sessionID, callID }) => {
      const call = this.calls.get(callID);
      this.calls.delete(callID);
      const steer = async () => {
        const parts = partsOf(await this.runFor(sessionID, "_steer", { ...call }));
        await this.submit(sessionID, parts, { noReply: true });
      };
      await this.guard(steer());
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.MSHIP_OPENCODE_SESSION = await this.idOf(sessionID);
    },

    dispose: () => {
      for (const child of this.children.keys()) child.kill();
      return Promise.resolve();
    },
  };

  /** Lets mail wake a terminal at which nothing has been typed yet. */
  async listenFromStart() {
    const { data } = await this.client.session.list({ throwOnError: true });
    const sessions = data.filter((it) => !it.parentID).sort((a, b) => b.time.updated - a.time.updated);
    await this.follow(await this.run("_idle", { source: "resume", latest_session_id: sessions[0]?.id }));
  }

  /** Logs an error instead of throwing it, since mship must never fail the agent's own work. */
  async guard<T>(work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      this.log(String(error));
      return undefined;
    }
  }

  private async onEvent(event: Event) {
    switch (event.type) {
      case "session.created":
        if (!event.properties.info.parentID) {
          this.remember(event.properties.info.id, IS_TERMINAL ? "clear" : "startup");
        }
        break;
      case "session.status": {
        const { sessionID, status } = event.properties;
        const conversation = this.conversations.get(sessionID);
        for (const [id, session] of this.prompts) {
          // An aborted turn leaves its prompts with no reply.
          if (session === sessionID && status.type === "idle") this.prompts.delete(id);
        }
        if (status.type === "retry") {
          await this.runFor(sessionID, "_notice", { retry: status });
        } else if (conversation && status.type === "idle") {
          await this.onIdle(conversation);
        } else if (conversation) {
          conversation.turn ??= randomUUID();
          conversation.error = undefined;
        }
        break;
      }
      case "session.error": {
        const conversation = this.conversations.get(event.properties.sessionID ?? "");
        if (conversation) conversation.error = event.properties.error;
        break;
      }
      case "message.part.updated": {
        const { part } = event.properties;
        // A terminal that was still starting has missed the first request to show the session.
        if (part.type === "step-start" && part.sessionID === this.unshown) {
          this.unshown = undefined;
          await this.show(part.sessionID);
        }
        // A tool that fails has no `tool.execute.after`.
        if (part.type === "tool" && part.state.status === "error") {
          const call = this.calls.get(part.callID);
          this.calls.delete(part.callID);
          // A call in a batch need not have run.
          if (call) await this.runFor(part.sessionID, "_settle", { tool_calls: [call] });
        }
        break;
      }
      case "permission.asked": {
        const request = event.properties;
        const bare = { tool_name: request.permission, tool_input: request.metadata };
        await this.ask("permission", request, this.calls.get(request.tool?.callID ?? "") ?? bare);
        break;
      }
      case "question.asked": {
        const request = event.properties;
        const tool_input = { questions: request.questions };
        await this.ask("question", request, { tool_name: "question", tool_input });
        break;
      }
      case "permission.replied":
      case "question.replied":
      case "question.rejected":
        await this.onReplied(event.properties.requestID, event.properties.sessionID);
        break;
      case "session.deleted":
        if (this.conversations.delete(event.properties.info.id)) {
          await this.run("_end", { session_id: event.properties.info.id });
        }
        break;
    }
  }

  /** Returns the parts to add to the prompt, or nothing if the prompt is not to be sent. */
  private async onPrompt(conversation: Conversation, prompt: string) {
    const { id: session_id, source, turn: turn_id = randomUUID() } = conversation;
    conversation.source = undefined;
    const started = source ? await this.run("_start", { session_id, source }) : {};
    const answer = await this.run("_prompt", { session_id, turn_id, prompt });
    this.listen(conversation);
    if (answer.decision === "block") return undefined;
    conversation.turn = turn_id;
    return [...partsOf(started), ...partsOf(answer)];
  }

  private async onIdle(conversation: Conversation) {
    const { id, turn, error } = conversation;
    // After an error, a session becomes idle twice.
    if (!turn) return;
    conversation.turn = conversation.error = undefined;
    await this.enqueue(conversation, async () => {
      // Only a `!command` has run in it so far.
      if (conversation.source) return;
      const { data } = await this.client.session.messages({ path: { id }, query: { limit: 1 } });
      const last = data?.find(({ info }) => info.role === "assistant");
      const info = last?.info.role === "assistant" ? last.info : undefined;
      const texts = last?.parts.flatMap((part) => (part.type === "text" ? [part.text] : []));
      const answer = await this.run("_finish", {
        session_id: id,
        error: error ?? info?.error,
        message: info,
        last_assistant_message: texts?.join("\n\n"),
      });
      this.listen(conversation);
      if (answer.decision === "block") conversation.turn = turn;
      await this.submit(id, partsOf(answer));
    });
  }

  /** Puts a prompt or question to the operator, while the terminal shows it too. */
  private async ask(route: string, request: { id: string; sessionID: string }, call: Call) {
    this.prompts.set(request.id, request.sessionID);
    const caller = await this.callerOf(request.sessionID);
    const { reply } = await this.run("_approve", { ...caller, ...call, request }, request.id);
    if (!reply) return;
    this.replies += 1;
    await this.guard(this.post(`/${route}/${request.id}/reply`, reply));
    this.replies -= 1;
  }

  private async onReplied(requestId: string, session: string) {
    this.prompts.delete(requestId);
    const [hook] = [...this.children].find(([, id]) => id === requestId) ?? [];
    if (hook) {
      // SIGTERM says that the terminal has answered. A reply of ours can close other prompts too.
      hook.kill(this.replies > 0 ? "SIGKILL" : "SIGTERM");
    } else if (this.prompts.size === 0) {
      // The prompt had no card, or no longer one.
      const prompts_answered_at = Date.now();
      await this.run("_notice", { session_id: await this.idOf(session), prompts_answered_at });
    }
  }

  /** Starts the idle hook, unless it is running. */
  private listen(conversation: Conversation) {
    if (conversation.isListening) return;
    conversation.isListening = true;
    const waiting = this.run("_idle", { session_id: conversation.id });
    void this.guard(waiting.finally(() => (conversation.isListening = false)).then((it) => this.follow(it)));
  }

  /** Does what the idle hook has ended for. */
  private async follow({ ring, abort, session_id }: Output) {
    if (abort && session_id) {
      // This makes `onIdle` report the end even of a turn that opencode never began.
      (await this.conversationOf(session_id)).turn ??= randomUUID();
      await this.client.session.abort({ path: { id: session_id }, throwOnError: true });
    } else if (ring) {
      const id = session_id ?? (await this.client.session.create({ throwOnError: true })).data.id;
      await this.inOrder(id, async (conversation) => {
        const parts = await this.onPrompt(conversation, ring);
        if (parts) await this.submit(id, parts.length > 0 ? parts : partsOf({ reason: ring }));
      });
      if (!session_id) {
        this.unshown = id;
        await this.show(id);
      }
    }
  }

  private show(sessionID: string) {
    return this.post("/tui/select-session", { sessionID });
  }

  /** Adds a user's message, which starts a turn unless it asks for no reply. */
  private async submit(id: string, parts: ReturnType<typeof partsOf>, { noReply = false } = {}) {
    if (parts.length === 0) return;
    // A message that names no agent would take the session out of plan mode.
    const { agent, model } = await this.session(id);
    await this.post(`/session/${id}/${noReply ? "message" : "prompt_async"}`, {
      parts,
      noReply,
      agent,
      model: model && { providerID: model.providerID, modelID: model.id },
      variant: model?.variant === "default" ? undefined : model?.variant,
    });
  }

  private remember(id: string, source: Conversation["source"]) {
    const conversation = this.conversations.get(id) ?? { id, source, queue: Promise.resolve() };
    this.conversations.set(id, conversation);
    return conversation;
  }

  /** The conversation that a session is, or is a subagent of. */
  private async conversationOf(id: string): Promise<Conversation> {
    const known = this.conversations.get(id);
    if (known) return known;
    const { parentID } = await this.session(id);
    return parentID ? this.conversationOf(parentID) : this.remember(id, "resume");
  }

  private async idOf(session: string) {
    return (await this.guard(this.conversationOf(session)))?.id ?? session;
  }

  /** Runs `step` after the session's earlier steps. Does nothing for a subagent. */
  private inOrder<T>(id: string, step: (conversation: Conversation) => Promise<T>) {
    const enqueue = (it: Conversation) => (it.id === id ? this.enqueue(it, () => step(it)) : undefined);
    return this.guard(this.conversationOf(id).then(enqueue));
  }

  private enqueue<T>(conversation: Conversation, step: () => Promise<T>) {
    const done = this.guard(conversation.queue.then(step));
    conversation.queue = done;
    return done;
  }

  /** Runs a hook for any session, in order with the steps of its conversation. */
  private async runFor(id: string, hook: string, input: object) {
    const [conversation, caller] = await Promise.all([this.conversationOf(id), this.callerOf(id)]);
    return (await this.enqueue(conversation, () => this.run(hook, { ...caller, ...input }))) ?? {};
  }

  private async callerOf(id: string) {
    const session_id = await this.idOf(id);
    return { session_id, agent_id: session_id === id ? undefined : id };
  }

  private async run(hook: string, input: object, requestId?: string): Promise<Output> {
    const args = [hook, "--runtime=opencode", ...(FLAGS[hook] ?? [])];
    const printed = await new Promise<string>((resolve) => {
      const child = execFile("mship", args, (error, stdout, stderr) => {
        this.children.delete(child);
        if (stderr || error) this.log(stderr || String(error?.message));
        resolve(stdout);
      });
      this.children.set(child, requestId);
      // The callback reports a hook that did not start.
      child.stdin?.on("error", () => undefined).end(JSON.stringify({ cwd: this.input.directory, ...input }));
    });
    return printed ? (JSON.parse(printed) as Output) : {};
  }

  private async session(id: string) {
    return (await this.client.session.get({ path: { id }, throwOnError: true })).data as Session;
  }

  private post(url: string, body: object) {
    return (this.client as unknown as { _client: Http })._client.post({ url, body, throwOnError: true });
  }

  private log(message: string) {
    this.client.app.log({ body: { service: "mship", level: "warn", message } }).catch(() => undefined);
  }
}

/** By default opencode runs any command unasked. The last rule that fits counts, so the user's own win. */
function askBeforeOperatorCommands(settings: Settings) {
  const { "*": anyTool = "allow", bash } = settings.permission ?? {};
  const own = typeof bash === "string" ? { "*": bash } : bash;
  if ((own?.["*"] ?? anyTool) !== "allow") return;
  const rules: Rules = own?.["*"] ? { "*": "allow" } : {};
  rules["mship *"] = "ask";
  for (const command of OPERATOR_COMMANDS.split(" ")) {
    for (const name of ["*mship", "*mship'", '*mship"']) rules[`${name} ${command}*`] = "ask";
  }
  for (const command of AGENT_COMMANDS) rules[`mship ${command} *`] = "allow";
  const others = Object.entries(settings.permission ?? {}).filter(([tool]) => tool !== "bash");
  settings.permission = { ...Object.fromEntries(others), bash: { ...rules, ...own } };
}

/** Only the model reads a `synthetic` part, and only the terminal shows an `ignored` one. */
function partsOf({ hookSpecificOutput, reason, systemMessage }: Output) {
  const text = hookSpecificOutput?.additionalContext ?? reason;
  return [
    ...(text ? [{ type: "text" as const, text, synthetic: true }] : []),
    ...(systemMessage ? [{ type: "text" as const, text: systemMessage, ignored: true }] : []),
  ];
}

export function mship(input: PluginInput): Promise<Hooks> {
  // A project's copy of this plugin and the user's are given the same client. One of them is enough.
  const mark = Symbol.for("mship");
  if (mark in input.client) return Promise.resolve({});
  Object.assign(input.client, { [mark]: true });

  const adapter = new Adapter(input);
  // opencode answers no request until its plugins have loaded.
  if (IS_TERMINAL) void adapter.guard(adapter.listenFromStart());
  return Promise.resolve(adapter.hooks);
}
