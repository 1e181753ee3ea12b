// Opens a thread. It works offline, since a thread's id is that of its first message.
import { useEffect } from "preact/hooks";
import { DraftFiles } from "../model/draft-files";
import { newThread } from "../model/drafts";
import { workspaces } from "../model/hosts";
import { recipientChoice } from "../model/recipient";
import type { Workspace } from "../model/workspace";
import { HostBanner } from "../parts/banners";
import { Composer, NoComposer } from "../parts/composer";
import { Bar, Presence } from "../parts/frame";
import { nameOf } from "../parts/names";
import { Recipient } from "../parts/recipient";
import { replace } from "../parts/router";
import { type Attachment, SUBJECT_CHARS } from "../protocol";
import { enqueue } from "../storage/outbox";

export function NewThread() {
  const all = workspaces.value;
  const chosen = recipientChoice.workspaceKey;
  const workspace = all.find(({ key }) => (chosen ? key.join() === chosen : all.length === 1));
  // The draft keeps its workspace even if that is removed, so that no other gets it unasked.
  useEffect(() => workspace && newThread.workspace.set(workspace.key.join()), [workspace]);
  const open = async (to: Workspace, text: string, files: Attachment[]) => {
    const agent = recipientChoice.agentIn(to);
    const { submission } = await newThread.subject.submit((subject) =>
      enqueue(
        to.key,
        { text, files, subject: subject.trim() || undefined, to: agent },
        text,
        agent ? ["agents"] : undefined,
      ),
    );
    recipientChoice.set(to);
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
                  onChange={() => recipientChoice.set(it)}
                />
                <span class="one-line">{nameOf(it)}</span>
                <Presence workspace={it} />
              </label>
            ))}
          </div>
        </fieldset>
        {workspace && <Recipient workspace={workspace} />}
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
        {workspace && recipientChoice.isGone(workspace) ? (
          <NoComposer>The agent that you chose has ended. Choose who gets this.</NoComposer>
        ) : workspace ? (
          <Composer
            draft={newThread.text}
            target={{ files: new DraftFiles(), host: workspace.host }}
            focused
            send={(text, files) => open(workspace, text, files)}
          />
        ) : (
          <NoComposer>Choose a workspace.</NoComposer>
        )}
      </div>
    </section>
  );
}
