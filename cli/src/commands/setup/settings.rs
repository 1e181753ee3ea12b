//! Edits `config.toml` in place, so that all else keeps its order and comments.

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use itertools::Itertools;
use mship_config::{Home, read_if_present, write_atomically};
use toml_edit::{DocumentMut, Item, Value};

use super::{Session, broker, record::ChangedSetting};

/// Keys with their new values. None removes the key.
pub type Edits = Vec<(&'static str, Option<Value>)>;

/// The edits that would change something, in words.
pub fn describe(home: &Home, edits: &[(impl AsRef<str>, Option<Value>)]) -> Result<String> {
    let document = read(home)?;
    let edits = edits.iter().map(|(key, value)| (key.as_ref(), value));
    let lines = edits.filter_map(|(key, value)| match value {
        // A topic's name is its only secret.
        Some(_) if key == "ntfy" => Some(format!("\n  {key} = (not shown)")),
        Some(value) => Some(format!("\n  {key} = {value}")),
        None => document.contains_key(key).then(|| format!("\n  remove {key}")),
    });
    Ok(format!("in {}:{}", home.settings().display(), lines.format("")))
}

/// Makes edits that count as the user's own, so that nothing takes them back.
pub fn save(home: &Home, edits: Vec<(String, Option<Value>)>) -> Result<()> {
    let mut document = read(home)?;
    for (key, value) in edits {
        set(&mut document, &key, value);
    }
    write(home, &document)
}

/// Takes back the edits of earlier runs, and then makes these. Returns whether the file changed.
pub fn replace(session: &mut Session, edits: Edits) -> Result<bool> {
    let mut document = read(&session.context.home)?;
    let original = document.clone();
    for (key, ChangedSetting { before, after }) in &session.record.settings {
        let is_edited_again = edits.iter().any(|(edited, _)| edited == key);
        // A value that the user has changed since is theirs.
        if text_of(&document, key) == *after && !is_edited_again {
            set(&mut document, key, before.as_deref().map(str::parse).transpose()?);
        }
    }
    let mut changed = BTreeMap::new();
    for (key, value) in edits {
        let now = text_of(&document, key);
        let earlier = session.record.settings.get(key).filter(|it| it.after == now);
        let before = earlier.map_or(now, |it| it.before.clone());
        set(&mut document, key, value);
        changed.insert(key.to_owned(), ChangedSetting { before, after: text_of(&document, key) });
    }
    changed.retain(|_, setting| setting.before != setting.after);

    let has_changed = document.to_string() != original.to_string();
    if has_changed {
        write(&session.context.home, &document)?;
    }
    session.update_record(|record| record.settings = changed)?;
    broker::remove_unused_passwords(&session.context.home)?;
    Ok(has_changed)
}

fn text_of(document: &DocumentMut, key: &str) -> Option<String> {
    Some(document.get(key)?.as_value()?.clone().decorated("", "").to_string())
}

fn set(document: &mut DocumentMut, key: &str, value: Option<Value>) {
    match (document.get_mut(key).and_then(Item::as_value_mut), value) {
        (Some(old), Some(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (None, Some(new)) => document[key] = Item::Value(new),
        (_, None) => {
            // The comments above a key belong to it, and would go with it.
            let above = document.key(key).and_then(|it| it.leaf_decor().prefix()?.as_str());
            let below = document.trailing().as_str().unwrap_or_default();
            let comments = format!("{}{below}", above.unwrap_or_default());
            document.set_trailing(comments);
            document.remove(key);
        }
    }
}

fn read(home: &Home) -> Result<DocumentMut> {
    Ok(read_if_present(&home.settings())?.unwrap_or_default().parse()?)
}

fn write(home: &Home, document: &DocumentMut) -> Result<()> {
    // A link into a folder of dotfiles must stay one.
    let file = home.settings().canonicalize().unwrap_or_else(|_| home.settings());
    file.parent().map(fs::create_dir_all).transpose()?;
    Ok(write_atomically(&file, document.to_string().as_bytes())?)
}
