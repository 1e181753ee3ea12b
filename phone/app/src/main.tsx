// Starts the app.
import { computed, effect } from "@preact/signals";
import { render } from "preact";
import { start, workspaces } from "./model/hosts";
import { attentionCount } from "./model/lists";
import { inView } from "./model/visibility";
import { loadLazyModules } from "./parts/lazy";
import { followNotificationTaps } from "./parts/notification-taps";
import { recoverFromDatabaseLoss } from "./parts/recovery";
import { App, StorageFailure } from "./screens/app";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/lists.css";
import "./styles/thread.css";
import "./styles/card.css";
import "./styles/home.css";
import "./styles/markdown.css";
import "./styles/diff.css";
import "./styles/changes.css";
import "./styles/permission.css";
import "./styles/unsent.css";
import "./styles/files.css";

if ("serviceWorker" in navigator) {
  // An installed app can go for weeks without the navigation that would look for a new version.
  effect(() => {
    if (!inView.value) return;
    navigator.serviceWorker
      .register("shell.js", { type: "module" })
      .then((registration) => registration.update())
      .catch((error: unknown) => console.warn("the offline cache was not updated", error));
  });
}

// iOS lays its keyboard over the page instead of shrinking the page.
visualViewport?.addEventListener("resize", function () {
  if (this.scale !== 1) return;
  document.body.style.height = `${this.height}px`;
  scrollTo(0, 0);
});

try {
  await start();
  render(<App />, document.body);
  loadLazyModules();
  recoverFromDatabaseLoss();
  followNotificationTaps();
  const attention = computed(() => attentionCount(workspaces.value));
  effect(() => {
    const count = attention.value;
    document.title = count > 0 ? `(${count}) mship` : "mship";
    // A push may have set the badge while the app was out of view, so it is set again on each return.
    if (inView.value && "setAppBadge" in navigator) navigator.setAppBadge(count).catch(() => undefined);
  });
} catch (error) {
  render(<StorageFailure error={error} />, document.body);
}
