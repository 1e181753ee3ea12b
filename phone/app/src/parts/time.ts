// Times, in the operator's own language and zone.
import { effect, signal } from "@preact/signals";
import { inView } from "../model/visibility";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const weekday = new Intl.DateTimeFormat(undefined, { weekday: "short" });
const shortDate = new Intl.DateTimeFormat(undefined, { dateStyle: "short" });
const longDate = new Intl.DateTimeFormat(undefined, { dateStyle: "long" });
const DAY_MS = 24 * 60 * 60 * 1000;

/** The start of today. Whatever shows a time reads it, and so is drawn again at midnight. */
const today = signal(new Date().setHours(0, 0, 0, 0));

/** A timer until midnight would be late after the device has slept or changed its time zone. */
const CHECK_MS = 60_000;
effect(() => {
  if (!inView.value) return;
  const check = () => (today.value = new Date().setHours(0, 0, 0, 0));
  check();
  const timer = setInterval(check, CHECK_MS);
  return () => clearInterval(timer);
});

function daysAgo(time: string): number {
  // A message can arrive between midnight and the next check. Rounded,
  // since a day on which the clocks change is not 24 hours long.
  return Math.round(
    (Math.max(today.value, new Date().setHours(0, 0, 0, 0)) - new Date(time).setHours(0, 0, 0, 0)) / DAY_MS,
  );
}

export function timeOfDay(time: string): string {
  return clock.format(new Date(time));
}

export function day(time: string): string {
  return ["Today", "Yesterday"][daysAgo(time)] ?? longDate.format(new Date(time));
}

/** A short form for lists: the time today, the weekday this week, else the date. */
export function shortTime(time: string): string {
  const days = daysAgo(time);
  return (days === 0 ? clock : days > 0 && days < 7 ? weekday : shortDate).format(new Date(time));
}
