// Decides where a thread is scrolled to, and keeps that place while messages load above and below it.
//
// The scroller is laid out from its end, so `scrollTop` is 0 there and negative above.
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** The end of the thread, the beginning of its latest message, a search result, or whatever is on screen. */
type Anchor = "end" | "latest" | "hit" | "view";

/** What was on screen after the last `restore`. */
interface View {
  scrollTop: number;
  /** The first visible entry, and its `offsetOf`. */
  first?: { entry: Element; offset: number };
}

/** How far from the end the operator can be and still count as being there. */
const AT_END_PX = 120;
const MARGIN_PX = 8;

/**
 * The scroller has one child. Each message in that is an `.entry`, and `.missing` stands for some that are not loaded.
 * `latest` is the number of the thread's latest message, once that is loaded.
 */
export function useThreadScroll(latest: number | undefined, unsent: number, hasHit: boolean) {
  const ref = useRef<HTMLDivElement>(null);
  const anchor = useRef<Anchor>(hasHit ? "hit" : "end");
  const view = useRef<View>({ scrollTop: 0 });
  const [atEnd, setAtEnd] = useState(!hasHit);
  /** The value of `latest` when the last entry was found on screen. A newer message needs its own measurement. */
  const [latestInView, setLatestInView] = useState<number>();
  const rendered = useRef(latest);

  const measure = (scroller: HTMLElement) => {
    const last = entriesOf(scroller).at(-1);
    const isWaiting =
      (anchor.current === "hit" && !scroller.querySelector(".hit")) ||
      ((anchor.current === "hit" || anchor.current === "view") && isMissingBelow(scroller));
    setAtEnd(!isWaiting && scroller.scrollTop > -AT_END_PX);
    const isInView = !isWaiting && last !== undefined && topIn(scroller, last) < scroller.clientHeight;
    setLatestInView(isInView ? rendered.current : undefined);
  };

  // A scroll event comes up to a frame late, so any call may find both a scroll and a change of layout.
  const restore = () => {
    const scroller = ref.current;
    if (!scroller) return;
    const before = view.current;
    const scrolledTo = wasClamped(scroller, before) ? before.scrollTop : scroller.scrollTop;
    const hasScrolled = scrolledTo !== before.scrollTop;
    if (hasScrolled) anchor.current = "view";
    const target =
      anchor.current === "view"
        ? scrolledTo + layoutShift(scroller, before)
        : scroller.scrollTop + distanceTo(scroller, anchor.current);
    // Setting it needlessly would stop a fling on iOS.
    if (Math.abs(target - scroller.scrollTop) >= 1) scroller.scrollTop = target;
    if (hasScrolled && scroller.scrollTop >= -MARGIN_PX && !isMissingBelow(scroller)) anchor.current = "end";
    view.current = viewOf(scroller);
    measure(scroller);
  };

  const onScroll = () => {
    if (ref.current?.scrollTop !== view.current.scrollTop) restore();
  };

  const toEnd = () => {
    if (ref.current) view.current = viewOf(ref.current);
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

  const hasShownLatest = useRef(false);
  useLayoutEffect(() => {
    const scroller = ref.current;
    rendered.current = latest;
    if (!scroller || latest === undefined) return;
    const last = entriesOf(scroller).at(-1);
    if (atEnd && (anchor.current !== "hit" || hasShownLatest.current)) {
      anchor.current = unsent > 0 || last?.querySelector(".mine") ? "end" : "latest";
    } else if (anchor.current === "latest") {
      // The operator is still reading a long message.
      anchor.current = "view";
    }
    hasShownLatest.current = true;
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

/** Whether messages are still to load between those on screen and the end, which is then further than it looks. */
function isMissingBelow(scroller: HTMLElement): boolean {
  return [...scroller.querySelectorAll(".entry ~ .missing")].some((it) => topIn(scroller, it) > 0);
}

/** An element's position in the content. Layout changes it, and scrolling does not. */
function offsetOf(scroller: HTMLElement, element: Element): number {
  return topIn(scroller, element) + scroller.scrollTop;
}

function viewOf(scroller: HTMLElement): View {
  const entry = entriesOf(scroller).find((it) => topIn(scroller, it) + it.clientHeight > 0);
  return { scrollTop: scroller.scrollTop, first: entry && { entry, offset: offsetOf(scroller, entry) } };
}

/** How far changes of layout have moved down what was on screen. */
function layoutShift(scroller: HTMLElement, { first }: View): number {
  return first?.entry.isConnected ? offsetOf(scroller, first.entry) - first.offset : 0;
}

/** Whether the browser itself has changed `scrollTop`, because there is less to scroll than before. */
function wasClamped(scroller: HTMLElement, before: View): boolean {
  const highest = scroller.clientHeight - scroller.scrollHeight;
  return before.scrollTop < scroller.scrollTop && Math.abs(scroller.scrollTop - highest) <= 1;
}

/** How far to scroll down to reach `anchor`. */
function distanceTo(scroller: HTMLElement, anchor: Exclude<Anchor, "view">): number {
  if (anchor === "end") return -scroller.scrollTop;
  if (anchor === "latest") {
    const last = entriesOf(scroller).at(-1);
    return last ? topIn(scroller, last) - MARGIN_PX : 0;
  }
  const target = scroller.querySelector(".hit mark") ?? scroller.querySelector(".hit");
  return target ? topIn(scroller, target) - scroller.clientHeight / 3 : 0;
}
