//! What the settings say about push.

use anyhow::Result;
use mship_config::Settings;
use mship_phone::push::{Ntfy, Options};

use super::secret;

pub fn options(settings: &Settings) -> Result<Options> {
    let mut ntfy = settings.ntfy.as_ref().map(|url| Ntfy::new(&url.0)).transpose()?;
    if let Some(ntfy) = &mut ntfy {
        ntfy.token = secret::read("MSHIP_NTFY_TOKEN", settings.ntfy_token_file.as_deref())?;
        ntfy.with_text = settings.ntfy_text == Some(true);
        ntfy.app = settings.public_url.as_ref().map(|url| url.0.clone());
    }
    let allowed = settings.push_allow.iter().flatten().map(|url| url.0.origin()).collect();
    Ok(Options { allowed, ntfy })
}
