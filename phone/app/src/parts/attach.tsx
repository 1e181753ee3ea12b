// Attaching files to a draft: by picker, camera, paste and drop.
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { formatSize } from "../files/size";
import { chosenVersion, type DraftFile, type DraftFiles, isBeingPrepared } from "../model/draft-files";
import type { Draft } from "../model/drafts";
import type { Host } from "../model/host";
import { TEXT_BYTES } from "../protocol";
import { isTooLong } from "../storage/outgoing";
import { FileButton } from "./files";
import { Icon, IconButton, type IconName } from "./icon";
import { escapeInvisible } from "./invisible";
import { runAction, showToast } from "./overlays";

/** A draft's files, and the host that would get them. */
export interface AttachTarget {
  files: DraftFiles;
  host: Host;
}

const TOO_LONG = `This text is too long for a message: the limit is ${formatSize(TEXT_BYTES)}.`;

/** Says why not, if the host is too old. */
function mayAttach({ host }: AttachTarget): boolean {
  const advice = host.updateNeeded(["files"]);
  if (advice) showToast({ title: "Files cannot be sent", text: advice });
  return advice === undefined;
}

function attach(target: AttachTarget, files: File[]): void {
  if (files.length > 0 && mayAttach(target)) runAction(() => target.files.attach(files));
}

function textFile(text: string): File {
  return new File([text], "text.txt", { type: "text/plain" });
}

export function PickerButton({ target }: { target: AttachTarget }) {
  return <FileInput target={target} icon="attach" label="Attach files" multiple />;
}

export function CameraButton({ target }: { target: AttachTarget }) {
  return (
    <FileInput target={target} icon="camera" label="Take a photo" accept="image/*" capture="environment" />
  );
}

interface FileInputProps {
  target: AttachTarget;
  icon: IconName;
  label: string;
  multiple?: boolean;
  accept?: string;
  capture?: "environment";
}

function FileInput({ target, icon, label, ...attributes }: FileInputProps) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <span class={icon}>
      <IconButton name={icon} label={label} onClick={() => mayAttach(target) && input.current?.click()} />
      <input
        ref={input}
        type="file"
        hidden
        {...attributes}
        onChange={({ currentTarget }) => {
          attach(target, Array.from(currentTarget.files ?? []));
          // So that the same file can be chosen again.
          currentTarget.value = "";
        }}
      />
    </span>
  );
}

/** Attaches pasted files, and pasted text that no message could hold. */
export function attachPasted(target: AttachTarget, event: ClipboardEvent): void {
  if (!event.clipboardData) return;
  const { files, types } = event.clipboardData;
  const text = event.clipboardData.getData("text/plain");
  // Office programs copy a picture of the text as well.
  const isRichText = text !== "" && types.includes("text/html");
  if (files.length > 0 && !isRichText) {
    event.preventDefault();
    attach(target, Array.from(files));
  } else if (isTooLong(text) && !target.host.updateNeeded(["files"])) {
    event.preventDefault();
    showToast({ text: `${TOO_LONG} It is attached as a file.` });
    attach(target, [textFile(text)]);
  }
}

/** Takes files that are dropped anywhere in the window, and says so while they are dragged over it. */
export function DropZone({ target }: { target: AttachTarget }) {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type === "drop") attach(target, Array.from(event.dataTransfer.files));
    };
    const listening = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, onDrag, { signal: listening.signal });
    return () => listening.abort();
  }, [target]);
  return isOver ? <p class="drop-zone">Drop to attach</p> : null;
}

export function LongTextOffer({ draft, target }: { draft: Draft; target: AttachTarget }) {
  const text = draft.text.value;
  if (!isTooLong(text)) return null;
  const convert = () => {
    if (mayAttach(target)) runAction(() => draft.submit(() => target.files.attach([textFile(text)])));
  };
  return (
    <p class="banner">
      <span>{TOO_LONG}</span>
      <button onClick={convert}>Attach as a file</button>
    </p>
  );
}

/** The draft's files, above its text. */
export function Tray({ files }: { files: DraftFiles }) {
  const { all } = files;
  if (all.length === 0) return null;
  const pictures = all.filter(({ redrawn }) => redrawn);
  const undecodable = all.filter(({ isUndecodable }) => isUndecodable);
  return (
    <div class="tray">
      <ul aria-label="Attached files">
        {all.map((it) => (
          <li key={it.original.id}>
            {it.isIncomplete ? (
              <Incomplete file={it} />
            ) : (
              <FileButton key={chosenVersion(it).id} file={chosenVersion(it)} note={noteOn(it)} />
            )}
            <IconButton name="close" label={`Remove ${it.original.name}`} onClick={() => files.remove(it)} />
          </li>
        ))}
      </ul>
      <OriginalsChoice files={files} pictures={pictures}>
        Send {pictures.length > 1 ? "originals" : "the original"}, with any location
      </OriginalsChoice>
      <OriginalsChoice files={files} pictures={undecodable}>
        Send {undecodable.length > 1 ? "unreadable pictures" : "the unreadable picture"}, with any location
      </OriginalsChoice>
    </div>
  );
}

function OriginalsChoice({
  files,
  pictures,
  children,
}: {
  files: DraftFiles;
  pictures: DraftFile[];
  children: ComponentChildren;
}) {
  if (pictures.length === 0) return null;
  const chosen = pictures.filter(({ sendsOriginal }) => sendsOriginal).length;
  return (
    <label>
      <input
        type="checkbox"
        checked={chosen === pictures.length}
        indeterminate={chosen > 0 && chosen < pictures.length}
        onChange={(event) => files.setSendsOriginals(pictures, event.currentTarget.checked)}
      />
      {children}
    </label>
  );
}

function noteOn({ isUndecodable, sendsOriginal }: DraftFile): string | undefined {
  if (sendsOriginal) return "Original";
  return isUndecodable
    ? "This browser cannot read the picture, so it cannot remove its location. Tick the box below, or remove it."
    : undefined;
}

function Incomplete({ file }: { file: DraftFile }) {
  const isLost = !isBeingPrepared(file);
  return (
    <div class="file">
      <Icon name={isLost ? "alert" : "clock"} />
      <span class="caption">
        <span class="name one-line">{escapeInvisible(file.original.name)}</span>{" "}
        <span class={isLost ? "detail bad" : "detail"}>
          {isLost ? "The app closed before this was saved. Remove it, and attach it again." : "Preparing…"}
        </span>
      </span>
    </div>
  );
}
