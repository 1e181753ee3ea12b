//! Installs the hooks, then plays each harness: runs the commands found in the written settings,
//! with the input that the harness documents.

mod approvals;
mod idle;
mod install;
mod mcp;
mod player;
mod turns;

use mship_harness::{Credential, Peer, Serve, Site};

/// A running mailbox with an operator's phone connected.
struct Scene {
    phone: Peer,
    credential: Credential,
    serve: Serve,
}

impl Scene {
    fn of(site: &Site) -> Scene {
        Scene::with(site, site.device("phone", "operator"))
    }

    fn with(site: &Site, credential: Credential) -> Scene {
        let serve = site.serve();
        let mut phone = serve.connect(&credential);
        phone.subscribe(&mship_harness::topic("change"));
        Scene { phone, credential, serve }
    }

    /// Kills `serve`, does `meanwhile`, and starts it again.
    fn restart(mut self, site: &Site, meanwhile: impl FnOnce()) -> Scene {
        self.serve.process.kill();
        meanwhile();
        Scene::with(site, self.credential)
    }
}
