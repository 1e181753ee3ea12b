// Reloads the page when the browser has lost its database, since an installed app has no reload button.
import { rewriteDrafts } from "../model/drafts";
import { onDatabaseLost } from "../storage/database";
import { showToast } from "./overlays";

const RELOADED = "mship-reloaded";

/** Call it once the database has been opened: a database that never opens would reload the page without end. */
export function recoverFromDatabaseLoss(): void {
  if (localStorage.getItem(RELOADED)) {
    localStorage.removeItem(RELOADED);
    showToast({
      text: "The app restarted to reconnect to its storage. Text that was not sent is still in its field.",
    });
  }
  onDatabaseLost(() =>
    // A message that could not be queued goes back to its draft first.
    setTimeout(() => {
      try {
        rewriteDrafts();
        localStorage.setItem(RELOADED, "1");
      } finally {
        location.reload();
      }
    }),
  );
}
