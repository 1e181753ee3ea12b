// The app's icons, each one stroked path on a grid of 24.

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  alert: `${RING}M12 7.5v5.5M12 16.4v.1`,
  archive: "M3.5 4.5h17v4h-17zM5 8.5v11h14v-11M10 12.5h4",
  attach:
    "M19.5 11.5l-7.6 7.6a4.8 4.8 0 0 1-6.8-6.8l7.9-7.9a3.2 3.2 0 0 1 4.5 4.5l-7.8 7.8a1.6 1.6 0 0 1-2.3-2.3l7-7",
  back: "M14.5 5l-7 7 7 7",
  bell: "M6 16.5V11a6 6 0 0 1 12 0v5.5l1.5 1.5h-15zM10.5 21h3",
  camera: "M3.5 7.5h4L9 5h6l1.5 2.5h4V19h-17zM12 9.7a3.3 3.3 0 1 0 .01 0",
  check: "M5 12.5l4.5 4.5L19 7.5",
  checks: "M2 12.5L6.5 17 16 7.5M12 16.5l.5.5L22 7.5",
  clock: `${RING}M12 7.5V12l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  diff: "M6 3h8l4.5 4.5V21H6zM12.2 8v5M9.7 10.5h5M9.7 16.5h5",
  down: "M6 9.5l6 6 6-6",
  file: "M6 3h8l4.5 4.5V21H6zM13.5 3v5h5",
  flag: "M6 21V4M6 5h12l-2.5 4L18 13H6",
  fork: "M12 21v-8L5 5M12 13l7-8M5 9.5V5h4.5M19 9.5V5h-4.5",
  picture: "M4 5h16v14H4zM4 16l5-5 6 8M13 16l3-3 4 4M15.5 9v.1",
  plus: "M12 5v14M5 12h14",
  refresh: "M19.5 12a7.5 7.5 0 1 1-2.4-5.5L19.5 9M19.5 4.5V9H15",
  restore: "M3.5 4.5h17v4h-17zM5 8.5v11h14v-11M12 17v-5M9.5 14l2.5-2.5 2.5 2.5",
  save: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 19.5h14",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  settings: "M4 7h8M18 7h2M4 17h2M12 17h8M15 4.2a2.8 2.8 0 1 0 .01 0M9 14.2a2.8 2.8 0 1 0 .01 0",
  shield: "M12 3l7.5 3v5.5c0 4.5-3 8-7.5 9.5-4.5-1.5-7.5-5-7.5-9.5V6z",
  trash: "M4 7h16M9.5 7V4h5v3M6.5 7l1 13h9l1-13M10.5 11v5M13.5 11v5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface IconButtonProps {
  name: IconName;
  label: string;
  disabled?: boolean;
  onClick: () => void;
}

export function IconButton({ name, label, disabled, onClick }: IconButtonProps) {
  return (
    <button
      type="button"
      class="icon-button"
      aria-label={label}
      title={label}
      disabled={disabled}
      onClick={onClick}
    >
      <Icon name={name} />
    </button>
  );
}
