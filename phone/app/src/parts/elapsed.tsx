// How long something has lasted, kept current.
import { useEffect, useState } from "preact/hooks";

const TICK_MS = 5_000;
const UNITS = [
  [86_400, "d"],
  [3_600, "h"],
  [60, "min"],
] as const;

export function Elapsed({ since }: { since: string }) {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, []);
  const seconds = (Date.now() - Date.parse(since)) / 1000;
  const unit = UNITS.find(([length]) => seconds >= length);
  return (
    <time dateTime={since} title={new Date(since).toLocaleString()}>
      {unit ? `${Math.floor(seconds / unit[0])} ${unit[1]}` : "<1 min"}
    </time>
  );
}
