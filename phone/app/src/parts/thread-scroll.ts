// Decides where a thread is scrolled to, and keeps that place while messages load above and below it.
//
// The scroller is laid out from its end, so `scrollTop` is 0 there and negative above.
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** The end of the thread, the beginning of its latest message, a search result, or where the operator scrolled to. */
type Anchor = "end" | "latest" | "hit" | { entry: Element; top: number };

/** How far from the end the operator can be and still count as being there. */
const AT_END_PX = 120;
const MARGIN_PX = 8;

/**
 * The scroller has one child, and each message in that is an `.entry`.
 * `latest` is the number of the thread's latest message, once that is loaded.
 */
export function useThreadScroll(latest: number | undefined, unsent: number, hasHit: boolean) {
  const ref = useRef<HTMLDivElement>(null);
  const anchor = useRef<Anchor>(hasHit ? "hit" : "end");
  /** Tells the scroll events that `restore` causes from the operator's. */
  const restoredTop = useRef(0);
  const [atEnd, setAtEnd] = useState(!hasHit);
  /** The value of `latest` when the last entry was found on screen. A newer message needs its own measurement. */
  const [latestInView, setLatestInView] = useState<number>();
  const rendered = useRef(latest);

  const measure = (scroller: HTMLElement) => {
    const last = entriesOf(scroller).at(-1);
    const isWaiting = anchor.current === "hit" && !scroller.querySelector(".hit");
    setAtEnd(!isWaiting && scroller.scrollTop > -AT_END_PX);
    const isInView = !isWaiting && last !== undefined && topIn(scroller, last) < scroller.clientHeight;
    setLatestInView(isInView ? rendered.current : undefined);
  };

  const restore = () => {
    const scroller = ref.current;
    if (!scroller) return;
    const distance = distanceTo(scroller, anchor.current);
    // Setting it needlessly would stop a fling on iOS.
    if (Math.abs(distance) >= 1) scroller.scrollTop += distance;
    restoredTop.current = scroller.scrollTop;
    measure(scroller);
  };

  const anchorToView = (scroller: HTMLElement) => {
    const entry = entriesOf(scroller).find((it) => topIn(scroller, it) + it.clientHeight > 0);
    anchor.current =
      entry && scroller.scrollTop < -MARGIN_PX ? { entry, top: topIn(scroller, entry) } : "end";
  };

  const onScroll = () => {
    const scroller = ref.current;
    if (!scroller || scroller.scrollTop === restoredTop.current) return;
    restoredTop.current = scroller.scrollTop;
    anchorToView(scroller);
    measure(scroller);
  };

  const toEnd = () => {
    anchor.current = "end";
    restore();
  };

  useLayoutEffect(() => {
    if (!ref.current) return;
    const observer = new ResizeObserver(restore);
    for (const element of [ref.current, ...ref.current.children]) observer.observe(element);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    if (!hasHit && anchor.current === "hit") toEnd();
  }, [hasHit]);

  /** The latest message that the operator was taken to. */
  const followed = useRef<Element>(undefined);
  useLayoutEffect(() => {
    const scroller = ref.current;
    rendered.current = latest;
    if (!scroller || latest === undefined) return;
    const last = entriesOf(scroller).at(-1);
    if (atEnd && (anchor.current !== "hit" || followed.current)) {
      anchor.current = unsent > 0 || last?.querySelector(".mine") ? "end" : "latest";
    } else if (anchor.current === "latest" && followed.current) {
      // The operator is still reading a long message.
      anchor.current = { entry: followed.current, top: MARGIN_PX };
    }
    followed.current = last;
    restore();
  }, [latest, unsent]);

  const isLatestInView = latest !== undefined && latestInView === latest;
  return { scroller: { ref, onScroll }, atEnd, isLatestInView, toEnd };
}

function entriesOf(scroller: HTMLElement): Element[] {
  return [...scroller.querySelectorAll(".entry:not(:empty)")];
}

function topIn(scroller: HTMLElement, element: Element): number {
  return element.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
}

/** How far to scroll down to reach `anchor`. */
function distanceTo(scroller: HTMLElement, anchor: Anchor): number {
  if (anchor === "end") return -scroller.scrollTop;
  if (anchor === "latest") {
    const last = entriesOf(scroller).at(-1);
    return last ? topIn(scroller, last) - MARGIN_PX : 0;
  }
  if (anchor === "hit") {
    const target = scroller.querySelector(".hit mark") ?? scroller.querySelector(".hit");
    return target ? topIn(scroller, target) - scroller.clientHeight / 3 : 0;
  }
  return anchor.entry.isConnected ? topIn(scroller, anchor.entry) - anchor.top : 0;
}
