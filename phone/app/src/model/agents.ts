// The agents of one workspace.
import { computed, signal } from "@preact/signals";
import type { AgentInfo } from "../protocol";
import type { WorkspaceKey } from "../storage/database";
import { type Draft, draftAt } from "./drafts";

/** What stays true of an agent while its host cannot be reached. */
export type KnownAgent = Pick<AgentInfo, "id" | "name" | "thread_id"> & { hasEnded: boolean };

interface Remembered {
  folderName?: string;
  agents: KnownAgent[];
}

export class Agents {
  /** The host's latest list. Undefined while there is none from this connection, so that no old state is shown. */
  readonly current = signal<AgentInfo[]>();
  /** The agents of the last list, which may be from an earlier run of the app. */
  readonly known = computed(() => this.#remembered.value.agents);
  /** The name of the workspace's folder, once an agent has run in it. */
  readonly folderName = computed(() => this.#remembered.value.folderName);

  /** Stored with the workspace's drafts, and removed with them. No thread id starts with a dash. */
  readonly #stored: Draft;
  readonly #remembered = computed(() => JSON.parse(this.#stored.text.value || '{"agents":[]}') as Remembered);

  constructor(private readonly key: WorkspaceKey) {
    this.#stored = draftAt(...key, "-agents");
  }

  update(list: AgentInfo[]): void {
    this.current.value = list;
    const remembered: Remembered = {
      folderName: folderNamedBy(this.key[1], list) ?? this.folderName.peek(),
      agents: list.map(({ id, name, thread_id, state }) => ({
        id,
        name,
        thread_id,
        hasEnded: state === "ended",
      })),
    };
    const json = JSON.stringify(remembered);
    if (json !== this.#stored.text.peek()) this.#stored.set(json);
  }

  find(id?: string | null): KnownAgent | undefined {
    return this.known.value.find((it) => it.id === id);
  }

  /** Undefined if the agent's state cannot be known now. */
  infoOf(id?: string | null): AgentInfo | undefined {
    return this.current.value?.find((it) => it.id === id);
  }

  /** The live agent that gets the threads that name no agent. */
  get leaseHolder(): AgentInfo | undefined {
    return this.current.value?.find((it) => it.holds_lease && it.state !== "ended");
  }
}

/** A generated workspace id is the slug of its folder's name and four random characters. Finds that folder. */
function folderNamedBy(workspace: string, agents: AgentInfo[]): string | undefined {
  const slug = (name: string) =>
    name
      .normalize("NFD")
      .toLowerCase()
      .replace(/[^a-z0-9]/g, "");
  const stem = /^(.+)-\w{4}$/.exec(workspace)?.[1];
  return stem && agents.flatMap(({ folder }) => folder.split("/")).find((it) => slug(it) === slug(stem));
}
