// Reports: what mship says about an agent, as opposed to what the agent says.
import { useEffect } from "preact/hooks";
import type { Workspace } from "../model/workspace";
import type { Message, Report, Thread } from "../protocol";
import { Icon, type IconName } from "./icon";

export const REPORTS = {
  finished: { label: "Finished", icon: "check" },
  failed: { label: "Failed", icon: "alert" },
  blocked: { label: "Blocked", icon: "flag" },
  ended: { label: "Ended", icon: "close" },
} satisfies Record<Report, { label: string; icon: IconName }>;

/** A newer host may send a kind that is not listed. It is shown as a plain message. */
function reportOf(message?: Message): Report | undefined {
  return message?.report && Object.hasOwn(REPORTS, message.report) ? message.report : undefined;
}

/** Above an agent's note: the kind of report, or the author if that is not the thread's agent. */
export function Byline({
  workspace,
  thread,
  message,
}: {
  workspace: Workspace;
  thread: Thread;
  message: Message;
}) {
  const name = workspace.agents.find(message.agent)?.name;
  const report = reportOf(message);
  if (!report) return name && message.agent !== thread.agent ? <header class="report">{name}</header> : null;
  return (
    <header class={`report ${report}`}>
      <Icon name={REPORTS[report].icon} />
      {[REPORTS[report].label, name].filter(Boolean).join(" · ")}
    </header>
  );
}

/** The kind of report that an unread thread ends with, if it does. */
export function useLastReport(workspace: Workspace, thread?: Thread): Report | undefined {
  const history = thread?.unseen && thread.agent ? workspace.history(thread.id) : undefined;
  const last = thread?.last ?? 0;
  // After a failure, the row shows its preview without the label.
  useEffect(() => void history?.load(last, 1).catch(() => undefined), [history, last]);
  return reportOf(history?.at(last));
}
