//! Edits our MCP server's entry in TOML settings, so that all else keeps its order, layout and
//! comments.

use anyhow::{Context as _, Result, ensure};
use toml_edit::{DocumentMut, Item, Table};

use super::program::{ForeignServer, is_mship};
use crate::harness::setup::SERVER;

/// Sets the entry's command, and adds those of `fields` that the user has not set.
pub fn with_server(text: &str, table: &str, program: &str, fields: &str) -> Result<String> {
    edit(text, |document| {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let servers = document.entry(table).or_insert(implicit.into());
        let is_inline = servers.is_inline_table();
        let servers = servers.as_table_like_mut();
        let servers = servers.with_context(|| format!("'{table}' is not a table"))?;
        ensure!(servers.get(SERVER).is_none_or(is_ours), ForeignServer);

        let empty =
            if is_inline { Table::new().into_inline_table().into() } else { Table::new().into() };
        let server = servers.entry(SERVER).or_insert(empty);
        let server = server.as_table_like_mut().context(ForeignServer)?;
        if server.get("command").and_then(Item::as_str) != Some(program) {
            server.insert("command", program.into());
        }
        for (key, value) in fields.parse::<DocumentMut>()?.iter() {
            server.entry(key).or_insert(value.clone());
        }
        Ok(())
    })
}

pub fn without_server(text: &str, table: &str) -> Result<String> {
    edit(text, |document| {
        if let Some(servers) = document.get_mut(table).and_then(Item::as_table_like_mut)
            && servers.get(SERVER).is_some_and(is_ours)
        {
            servers.remove(SERVER);
        }
        Ok(())
    })
}

/// Returns `text` itself if `change` changes nothing, since printing normalizes line ends.
fn edit(text: &str, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let before = document.to_string();
    change(&mut document)?;
    let after = document.to_string();
    Ok(if after == before { text.to_owned() } else { after })
}

fn is_ours(server: &Item) -> bool {
    server.get("command").and_then(Item::as_str).is_some_and(is_mship)
}
