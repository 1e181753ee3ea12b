//! The embedded broker, as its clients see it.

mod access;
mod conformance;
mod dashboards;
mod faults;
mod inbox;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod ordinary;
mod peers;
mod raw;
mod sessions;
mod transports;
mod watch;
mod websocket;

use mship_harness::{Credential, Serve, Site};

use crate::raw::{Client, Connect, Version};

/// A running `serve` with a credential for each role.
struct Hub {
    serve: Serve,
    site: Site,
    admin: Credential,
    operator: Credential,
    dashboard: Credential,
}

impl Hub {
    fn new() -> Hub {
        Hub::with(&[])
    }

    fn with(flags: &[&str]) -> Hub {
        Hub::at(Site::new(), flags)
    }

    fn at(site: Site, flags: &[&str]) -> Hub {
        let serve = site.serve_with(flags);
        let [admin, operator, dashboard] =
            ["admin", "operator", "dashboard"].map(|role| site.device(role, role));
        Hub { serve, site, admin, operator, dashboard }
    }

    /// A connection with a clean session and no client id.
    #[track_caller]
    fn connect(&self, version: Version, credential: &Credential) -> Client {
        Connect::new(version, credential).open(self.serve.mqtt)
    }

    /// Ends `serve` with `kill -9`, runs `meanwhile`, and starts it again.
    fn restart(&mut self, meanwhile: impl FnOnce(&Site)) {
        self.serve.process.kill();
        meanwhile(&self.site);
        self.serve = self.site.serve();
    }

    /// Registers another workspace.
    fn add_workspace(&self, id: &str) {
        let mut init = self.site.command(&["init", "--id", id]);
        assert!(init.current_dir(self.site.mkdir(id)).output().unwrap().status.success());
    }

    /// A credential that reaches one workspace.
    fn confined(&self, name: &str, role: &str, workspace: &str) -> Credential {
        let add = ["device", "add", name, "--role", role, "--workspace", workspace];
        Credential::from(&self.site.json(&add))
    }

    /// Checks that a message still gets from one client to another.
    #[track_caller]
    fn assert_alive(&self) {
        let mut client = self.connect(Version::V3, &self.admin);
        client.subscribe("alive", 1);
        client.publish("alive", "yes", 1);
        assert_eq!(client.receive().text(), "yes");
    }
}
