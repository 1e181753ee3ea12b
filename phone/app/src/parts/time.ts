// Times, in the operator's own language and zone.

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const weekday = new Intl.DateTimeFormat(undefined, { weekday: "short" });
const shortDate = new Intl.DateTimeFormat(undefined, { dateStyle: "short" });
const longDate = new Intl.DateTimeFormat(undefined, { dateStyle: "long" });
const DAY_MS = 24 * 60 * 60 * 1000;

function daysAgo(time: string): number {
  // Rounded, since a day on which the clocks change is not 24 hours long.
  return Math.round((new Date().setHours(0, 0, 0, 0) - new Date(time).setHours(0, 0, 0, 0)) / DAY_MS);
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
