// What an agent has changed in its worktree: the files, each of which opens to its diff.
import { useState } from "preact/hooks";
import type { Workspace } from "../model/workspace";
import { DiffLines, LineCounts } from "../parts/diff";
import { Bar, Empty } from "../parts/frame";
import { Icon, IconButton } from "../parts/icon";
import { escapeInvisible } from "../parts/invisible";
import { nameOf } from "../parts/names";
import { NextPage, usePages } from "../parts/pages";
import type { Baseline, ChangedFile, ChangedFilePage, DiffPage, FileContent, FileStatus } from "../protocol";

const BASELINES: [Baseline, string][] = [
  ["branch_point", "Whole branch"],
  ["head", "Uncommitted"],
];
const STATUSES = {
  added: "New",
  modified: "",
  deleted: "Deleted",
  renamed: "Renamed",
} satisfies Record<FileStatus, string>;
/** Why a file has no diff. */
const NOT_SHOWN: Partial<Record<FileContent, string>> = {
  binary: "Binary",
  huge: "Too large to show",
  unreadable: "No permission to read",
  filtered: "Has a git filter, so it cannot be compared",
  repository: "Another repository",
};

interface Comparison {
  workspace: Workspace;
  agent: string;
  since: Baseline;
}

export function AgentChanges({ workspace, agent }: { workspace: Workspace; agent: string }) {
  const [since, setSince] = useState<Baseline>("branch_point");
  const [refreshes, setRefreshes] = useState(0);
  return (
    <section class="screen changes" aria-label="Changes">
      <Bar>
        <div class="titles">
          <h1>Changes</h1>
          <p class="one-line">
            {[workspace.agents.find(agent)?.name, nameOf(workspace)].filter(Boolean).join(" · ")}
          </p>
        </div>
        <IconButton name="refresh" label="Refresh" onClick={() => setRefreshes(refreshes + 1)} />
      </Bar>
      <div class="chips">
        {BASELINES.map(([baseline, label]) => (
          <button
            key={baseline}
            class="chip"
            aria-pressed={baseline === since}
            onClick={() => setSince(baseline)}
          >
            {label}
          </button>
        ))}
      </div>
      <FileList key={`${since} ${refreshes}`} comparison={{ workspace, agent, since }} />
    </section>
  );
}

function FileList({ comparison }: { comparison: Comparison }) {
  const { workspace, agent, since } = comparison;
  const list = usePages((previous?: ChangedFilePage) =>
    workspace.request("changes", { agent, since, through: previous?.next ?? undefined }, ["changes"]),
  );
  const [first] = list.pages;
  return (
    <div class="scroller">
      {first && <Summary page={first} since={since} />}
      <ul aria-label="Changed files">
        {list.pages
          .flatMap(({ files }) => files)
          .map((file) => (
            <FileRow key={file.id} comparison={comparison} file={file} />
          ))}
      </ul>
      <NextPage workspace={workspace} of={list} />
    </div>
  );
}

function Summary({
  page: { total, base_branch, within },
  since,
}: {
  page: ChangedFilePage;
  since: Baseline;
}) {
  const notes = [
    base_branch !== null && `Since it left ${base_branch}, committed or not.`,
    base_branch === null && since === "branch_point" && "No branch point was found, so commits are left out.",
    within !== null && `Only in ${within}/, the workspace's folder.`,
    total.uncounted > 0 && `The lines of ${total.uncounted} new files are not counted.`,
  ];
  const note = escapeInvisible(notes.filter(Boolean).join(" "));
  if (total.files === 0) return <Empty title="No changes">{note}</Empty>;
  return (
    <div class="total">
      <h2>
        {total.files} {total.files === 1 ? "file" : "files"} <LineCounts {...total} />
      </h2>
      {note && <p>{note}</p>}
    </div>
  );
}

function FileRow({ comparison, file }: { comparison: Comparison; file: ChangedFile }) {
  const [isOpen, setIsOpen] = useState(false);
  const [reloads, setReloads] = useState(0);
  const path = escapePath(file.path);
  const nameStart = path.lastIndexOf("/") + 1;
  const notShown = NOT_SHOWN[file.content];
  const status = STATUSES[file.status] + (file.from === null ? "" : ` from ${escapePath(file.from)}`);
  const details = [path.slice(0, nameStart), status, notShown].filter(Boolean).join(" · ");
  const heading = (
    <span class="name">
      <strong>{path.slice(nameStart)}</strong> <small>{details}</small>
    </span>
  );
  if (notShown) {
    return (
      <li>
        <div class="changed-file">{heading}</div>
      </li>
    );
  }
  const toggle = ({ currentTarget: row }: { currentTarget: HTMLElement }) => {
    setIsOpen(!isOpen);
    // The row sticks to the top of a long diff, and must not vanish upwards with it.
    if (isOpen) requestAnimationFrame(() => row.scrollIntoView({ block: "nearest" }));
  };
  return (
    <li>
      <button class="changed-file" aria-expanded={isOpen} onClick={toggle}>
        {heading} <LineCounts {...file} />
        <Icon name="down" />
      </button>
      {isOpen && (
        <FileDiff key={reloads} comparison={comparison} file={file} reload={() => setReloads(reloads + 1)} />
      )}
    </li>
  );
}

function FileDiff({
  comparison,
  file,
  reload,
}: {
  comparison: Comparison;
  file: ChangedFile;
  reload: () => void;
}) {
  const { workspace, agent, since } = comparison;
  const diff = usePages((previous?: DiffPage) =>
    workspace.request("diff", { agent, since, file: file.id, through: previous?.next ?? undefined }, [
      "changes",
    ]),
  );
  const [first] = diff.pages;
  if (first?.diff === "") return <p class="gap">{whyEmpty(first.file)}</p>;
  const fitting = diff.pages.filter(({ version }) => version === first?.version);
  return (
    <>
      {fitting.map((page, index) => (
        <DiffLines key={index} diff={withoutUniformReturns(page.diff)} />
      ))}
      {fitting.length === diff.pages.length ? (
        <NextPage workspace={workspace} of={diff} />
      ) : (
        <p class="gap">
          The file has changed meanwhile. <button onClick={reload}>Show it again</button>
        </p>
      )}
    </>
  );
}

function whyEmpty(file: ChangedFile | null): string {
  if (!file) return "This file no longer differs.";
  return (
    NOT_SHOWN[file.content] ?? (file.status === "renamed" ? "The content is the same." : "The file is empty.")
  );
}

/** A line break or tab in a name would pass for a space. */
function escapePath(path: string): string {
  return escapeInvisible(path).replaceAll("\n", "<U+000A>").replaceAll("\t", "<U+0009>");
}

/** Carriage returns are worth spelling out only where some lines lack them. */
function withoutUniformReturns(diff: string): string {
  const isUniform = diff.split("\n").every((line) => !/^[-+ ]/.test(line) || line.endsWith("\r"));
  return isUniform ? diff.replaceAll("\r\n", "\n") : diff;
}
