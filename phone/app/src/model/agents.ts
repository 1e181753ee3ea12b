// The agents of one workspace.
import { computed, type ReadonlySignal, signal } from "@preact/signals";
import type { AgentInfo } from "../protocol";
import type { WorkspaceKey } from "../storage/database";
import { type Draft, draftAt } from "./drafts";

/** What stays true of an agent while its host cannot be reached. */
export type KnownAgent = Pick<AgentInfo, "id" | "name" | "thread_id"> & { hasEnded: boolean };

export class Agents {
  /** The host's latest list. Undefined while there is none from this connection, so that no old state is shown. */
  readonly current = signal<AgentInfo[]>();
  /** The agents of the last list, which may be from an earlier run of the app. */
  readonly known = computed(() => JSON.parse(this.#stored.text.value || "[]") as KnownAgent[]);

  /** Stored with the workspace's drafts, and removed with them. No thread id starts with a dash. */
  readonly #stored: Draft;
  readonly #names = new Map<string, ReadonlySignal<string | undefined>>();

  constructor(key: WorkspaceKey) {
    this.#stored = draftAt(...key, "-agents");
  }

  update(list: AgentInfo[]): void {
    this.current.value = list;
    const known = list.map(({ id, name, thread_id, state }): KnownAgent => ({
      id,
      name,
      thread_id,
      hasEnded: state === "ended",
    }));
    const json = JSON.stringify(known);
    if (json !== this.#stored.text.peek()) this.#stored.set(json);
  }

  find(id?: string | null): KnownAgent | undefined {
    return this.known.value.find((it) => it.id === id);
  }

  /** Unlike `find`, this does not make every row of a list render again when another agent changes. */
  nameOf(id: string): string | undefined {
    const name = this.#names.get(id) ?? computed(() => this.find(id)?.name);
    this.#names.set(id, name);
    return name.value;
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
