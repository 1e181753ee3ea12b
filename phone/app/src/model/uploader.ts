// Uploads the files of one workspace's queued messages, one message at a time and oldest first.
import { computed, effect, type ReadonlySignal, signal, untracked } from "@preact/signals";
import { HostError } from "../link/errors";
import type { Attachment } from "../protocol";
import type { Outgoing } from "../storage/database";
import { finishUpload, stopUpload } from "../storage/outbox";
import { uploadIdOf } from "../storage/outgoing";
import { whileHolding } from "./tab-lock";
import { beginUpload, cancelUploads, type Remote, sleep, upload } from "./transfers";
import { inView } from "./visibility";

const RETRY_MS = 5_000;

interface Job {
  id: string;
  files: Attachment[];
  signal: AbortSignal;
}

interface Progress {
  /** Of all the message's files together. */
  bytes: number;
  /** Why the host cannot take the files now, although it may later. */
  retryError?: string;
}

export class Uploader {
  readonly #progress = signal<Progress & { id: string }>();

  constructor(
    private readonly remote: Remote,
    private readonly queued: ReadonlySignal<Outgoing[]>,
  ) {}

  /** Returns a function that stops it. */
  start(): () => void {
    const next = computed(() =>
      this.queued.value.find((it) => it.isUploading && !this.remote.host.updateNeeded(it.needs)),
    );
    // A string, so that the upload goes on when the outbox is read again.
    const nextId = computed(() => next.value && uploadIdOf(next.value));
    return effect(() => {
      const id = nextId.value;
      if (id === undefined) return;
      const running = new AbortController();
      const files = next.peek()?.submission.files ?? [];
      // A tab in view takes over, since a hidden one may be suspended.
      const options = { signal: running.signal, steal: inView.value };
      untracked(
        () => void whileHolding(`upload/${id}`, options, (signal) => this.#run({ id, files, signal })),
      );
      return () => running.abort();
    });
  }

  /** Undefined while an earlier message is being uploaded, or another tab uploads this one. */
  progressOf(outgoing: Outgoing): Progress | undefined {
    return this.#progress.value?.id === uploadIdOf(outgoing) ? this.#progress.value : undefined;
  }

  /** Goes on until the outbox has another upload or none, which aborts the job. */
  async #run(job: Job): Promise<void> {
    this.#report(job, { bytes: 0 });
    job.signal.addEventListener("abort", () => {
      if (this.#progress.peek()?.id === job.id) this.#progress.value = undefined;
    });
    while (!job.signal.aborted) {
      try {
        await this.#uploadAll(job);
        await finishUpload(job.id);
      } catch (error) {
        await this.#onFailure(job, error as Error);
      }
    }
  }

  async #uploadAll(job: Job): Promise<void> {
    const { files, signal } = job;
    // All are begun first, so that a refusal of the last does not wait for the bytes of the others.
    const received: number[] = [];
    for (const file of files) received.push(await beginUpload(this.remote, file, signal));
    for (const [index, file] of files.entries()) {
      const onProgress = (bytes: number) => {
        received[index] = bytes;
        this.#report(job, { bytes: received.reduce((sum, it) => sum + it) });
      };
      await upload(this.remote, file, received[index] ?? 0, { signal, onProgress });
    }
    signal.throwIfAborted();
  }

  async #onFailure(job: Job, error: Error): Promise<void> {
    if (job.signal.aborted) return;
    const code = error instanceof HostError ? error.code : undefined;
    if (code !== "unavailable") {
      const wasStopped = await stopUpload(job.id, { error: error.message, code }).catch(() => false);
      if (wasStopped) cancelUploads(this.remote, job.files);
    }
    this.#report(job, { bytes: this.#progress.value?.bytes ?? 0, retryError: error.message });
    await sleep(RETRY_MS);
  }

  #report({ id, signal }: Job, progress: Progress): void {
    if (!signal.aborted) this.#progress.value = { ...progress, id };
  }
}
