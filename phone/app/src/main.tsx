// Starts the app.
import { effect } from "@preact/signals";
import { render } from "preact";
import { start, workspaces } from "./model/hosts";
import { attentionCount } from "./model/lists";
import { inView } from "./model/visibility";
import { loadLazyModules } from "./parts/lazy";
import { go } from "./parts/router";
import { App, StorageFailure } from "./screens/app";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/lists.css";
import "./styles/thread.css";
import "./styles/card.css";
import "./styles/home.css";
import "./styles/markdown.css";
import "./styles/permission.css";

if ("serviceWorker" in navigator) {
  // An installed app can go for weeks without the navigation that would look for a new version.
  effect(() => {
    if (!inView.value) return;
    navigator.serviceWorker
      .register("shell.js", { type: "module" })
      .then((registration) => registration.update())
      .catch((error: unknown) => console.warn("the offline cache was not updated", error));
  });
  // A push worker sends the path of the thread whose notification was tapped.
  navigator.serviceWorker.onmessage = ({ data }: MessageEvent<string>) => go(data);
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
  effect(() => {
    const count = attentionCount(workspaces.value);
    document.title = count > 0 ? `(${count}) mship` : "mship";
    if ("setAppBadge" in navigator) navigator.setAppBadge(count).catch(() => undefined);
  });
} catch (error) {
  render(<StorageFailure error={error} />, document.body);
}
