//! `mship device`

use anyhow::Result;
use mship_protocol::{
    Device, DeviceName, DeviceRole, Secret,
    requests::host::{AddDevice, Devices, RevokeDevice},
};
use serde_json::json;

use crate::{context::Context, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mship device add grafana --role dashboard")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a credential, and show its password once; --workspace confines it to one workspace
    #[command(after_help = "Example:\n  mship device add tablet --role operator --workspace api")]
    Add {
        /// Also the MQTT user name
        name: DeviceName,

        /// dashboard (counts, never text), operator (conversations) or admin (also other topics)
        #[arg(long)]
        role: DeviceRole,
    },
    /// List the devices
    #[command(after_help = "Example:\n  mship device list")]
    List,
    /// End a credential, and close its connections
    #[command(after_help = "Example:\n  mship device revoke tablet")]
    Revoke {
        /// As 'mship device list' shows it
        name: DeviceName,
    },
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let client = || context.client_of(None);
        match self.action {
            Action::Add { name, role } => {
                let workspace = context.named.is_some().then(|| context.workspace()).transpose()?;
                let (workspace, secret) = (workspace.map(|it| it.id), Secret::random());
                let add = AddDevice { name: name.clone(), role, workspace, secret: secret.hash() };
                client()?.call(&add)?;
                context.print(&json!({"username": name, "password": secret}), |_| {
                    let password = secret.expose();
                    format!("username  {name}\npassword  {password}\n\nIt is shown only this once.")
                })
            }
            Action::List => {
                let devices = client()?.call(&Devices {})?;
                context.print(&devices, |it| output::list(it.iter().map(text), "\n", "no devices"))
            }
            Action::Revoke { name } => {
                client()?.call(&RevokeDevice { name: name.clone() })?;
                context.print(&json!({"revoked": name}), |_| format!("revoked {name}"))
            }
        }
    }
}

fn text(Device { name, role, workspace, created_at, .. }: &Device) -> String {
    let reach = workspace.as_ref().map_or("every workspace", |id| id.as_str());
    format!("{name:20}  {:9}  {}  {reach}", role.to_string(), output::local_time(*created_at))
}
