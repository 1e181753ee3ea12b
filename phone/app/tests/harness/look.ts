// Pictures of a screen, and the checks that every screen must pass.
import { expect, type Page, type TestInfo } from "@playwright/test";

/** Leaves a light and a dark picture in test-results/. Fails if something overflows or a control has no label. */
export async function lookAt(page: Page, info: TestInfo, name: string): Promise<void> {
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.screenshot({ path: info.outputPath(`${name}-${colorScheme}.png`) });
  }
  const overflows = (all: Element[]) => all.filter((it) => it.scrollWidth > it.clientWidth).length;
  expect(await page.locator("body, .screen, .scroller").evaluateAll(overflows), name).toBe(0);
  expect(await page.locator("body").ariaSnapshot(), name).not.toMatch(
    /- (button|link|textbox|searchbox|checkbox|radio|switch|combobox)(:|$)/m,
  );
}
