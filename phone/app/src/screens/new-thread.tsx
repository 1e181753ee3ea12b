// Opens a thread. It works offline, since a thread's id is that of its first message.
import { draftAt, newThread } from "../model/drafts";
import { workspaces } from "../model/hosts";
import type { Workspace } from "../model/workspace";
import { HostBanner } from "../parts/banners";
import { Composer, NoComposer } from "../parts/composer";
import { Bar, nameOf, Presence } from "../parts/frame";
import { replace } from "../parts/router";
import { SUBJECT_CHARS } from "../protocol";
import { enqueue } from "../storage/outbox";

/** The workspace is part of the draft, and stays for the next thread. */
const preferred = draftAt("-workspace");

export function preferWorkspace(workspace: Workspace): void {
  preferred.set(workspace.key.join());
}

export function NewThread() {
  const all = workspaces.value;
  const workspace = all.length === 1 ? all[0] : all.find(({ key }) => key.join() === preferred.text.value);
  const open = async (to: Workspace, text: string) => {
    const { submission } = await newThread.subject.submit((subject) =>
      enqueue(to.key, { text, subject: subject.trim() || undefined }, text),
    );
    replace(to.pathOf(submission.id));
  };
  return (
    <section class="screen" aria-label="New thread">
      <Bar>
        <h1>New thread</h1>
      </Bar>
      {workspace && <HostBanner host={workspace.host} />}
      <div class="scroller form">
        <fieldset>
          <legend class="heading">Workspace</legend>
          <div class="group">
            {all.map((it) => (
              <label key={it.key.join()} class="line">
                <input
                  type="radio"
                  name="workspace"
                  checked={it === workspace}
                  onChange={() => preferWorkspace(it)}
                />
                <span class="one-line">{nameOf(it)}</span>
                <Presence workspace={it} />
              </label>
            ))}
          </div>
        </fieldset>
        <label>
          <span class="heading">Subject</span>
          <input
            class="field"
            dir="auto"
            placeholder="Optional: the first line if left out"
            maxLength={SUBJECT_CHARS}
            value={newThread.subject.text.value}
            onInput={(event) => newThread.subject.set(event.currentTarget.value)}
          />
        </label>
      </div>
      <div class="dock">
        {workspace ? (
          <Composer draft={newThread.text} focused send={(text) => open(workspace, text)} />
        ) : (
          <NoComposer>Choose a workspace.</NoComposer>
        )}
      </div>
    </section>
  );
}
