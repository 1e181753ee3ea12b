// Lets Back return to the same place in a list whose screen was unmounted.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ROWS_PER_PAGE } from "../model/first-threads";
import { entryId } from "./router";

/** By history entry. */
const places = new Map<string, { count: number; scrollTop: number }>();

/** Returns how many rows to show, and the properties for the list's scroller. */
export function useKeptList() {
  const [entry] = useState(entryId);
  const [count, setCount] = useState(places.get(entry)?.count ?? ROWS_PER_PAGE);
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    ref.current?.scrollTo({ top: places.get(entry)?.scrollTop ?? 0 });
  }, []);
  const onScroll = () => {
    if (ref.current) places.set(entry, { count, scrollTop: ref.current.scrollTop });
  };
  return { count, setCount, scroller: { ref, onScroll } };
}
