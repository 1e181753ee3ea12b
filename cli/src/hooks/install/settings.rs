//! Edits a harness's settings in place, so that all else keeps its order, layout and comments.

use std::path::Path;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use crate::hooks::Harness;

pub struct Settings {
    harness: Harness,
    root: CstRootNode,
    top: CstObject,
}

impl Settings {
    /// Parses `text` as strictly as the harness does, or starts a file if there is none.
    pub fn parse(harness: Harness, text: Option<&str>) -> Result<Settings> {
        let options = ParseOptions {
            allow_comments: harness == Harness::Gemini,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(text.unwrap_or("{}\n"), &options)?;
        let top = root.object_value_or_create().context("it is not a JSON object")?;
        Ok(Settings { harness, root, top })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    /// Whether the file says nothing, so that it may as well not exist.
    pub fn is_blank(&self) -> bool {
        let parsed = serde_json::from_str::<Value>(&self.text());
        parsed.is_ok_and(|it| it == json!({}) || it == json!({"version": 1}))
    }

    pub fn has_hooks(&self) -> bool {
        self.events().iter().any(|(_, list)| !ours(list).is_empty())
    }

    /// Adds what is missing and replaces what is outdated. What is current stays where it is.
    pub fn install(&self, program: &str) -> Result<()> {
        let plan = self.harness.plan();
        if self.harness == Harness::Cursor && self.top.get("version").is_none() {
            self.top.insert(0, "version", 1.into());
        }
        let events = plan.hooks.iter().map(|(event, _)| *event).dedup().collect_vec();
        for event in &events {
            let (list, entry) = (self.list("hooks", event)?, self.harness.entry(event, program));
            let wanted = entry["hooks"].as_array().cloned().unwrap_or_else(|| vec![entry.clone()]);
            if ours(&list).iter().filter_map(CstNode::to_serde_value).ne(wanted) {
                remove_ours(&list);
                list.ensure_multiline();
                list.append(input_value(entry));
            }
        }
        self.remove_hooks(&events);

        if self.harness == Harness::Gemini {
            // With `tools.allowed` set, Gemini CLI denies every shell command that it does not list.
            self.remove_rules();
        } else if let Some((object, key)) = plan.allow_list {
            let list = self.list(object, key)?;
            for rule in self.harness.rules() {
                if !list.elements().iter().any(|element| is_text(element, &rule)) {
                    list.ensure_multiline();
                    list.append(rule.into());
                }
            }
        }
        Ok(())
    }

    pub fn uninstall(&self) {
        self.remove_hooks(&[]);
        self.remove_rules();
    }

    /// Removes our rules from the allow list, and the list too if that empties it.
    fn remove_rules(&self) {
        if let Some((object, key)) = self.harness.plan().allow_list
            && let Some(list) = self.top.object_value(object).and_then(|it| it.array_value(key))
        {
            let rules = self.harness.rules();
            let mut elements = list.elements();
            elements.retain(|element| rules.iter().any(|rule| is_text(element, rule)));
            if !elements.is_empty() {
                elements.into_iter().for_each(CstNode::remove);
                self.prune(object, key);
            }
        }
    }

    /// Removes our hooks from all events but those in `keep`.
    fn remove_hooks(&self, keep: &[&str]) {
        for (event, list) in self.events() {
            if !keep.contains(&event.as_str()) && !ours(&list).is_empty() {
                remove_ours(&list);
                self.prune("hooks", &event);
            }
        }
    }

    fn events(&self) -> Vec<(String, CstArray)> {
        let events = self.top.object_value("hooks").into_iter().flat_map(|it| it.properties());
        events.filter_map(|event| Some((event.decoded_name()?, event.array_value()?))).collect()
    }

    /// The list at `object.key`, made if it is missing.
    fn list(&self, object: &str, key: &str) -> Result<CstArray> {
        let found = self.top.object_value_or_create(object);
        let found = found.with_context(|| format!("'{object}' is not an object"))?;
        found.array_value_or_create(key).with_context(|| format!("'{object}.{key}' is not a list"))
    }

    /// Removes the list at `object.key` if it is empty, and then likewise the object.
    fn prune(&self, object: &str, key: &str) -> Option<()> {
        let parent = self.top.object_value(object)?;
        parent.array_value(key)?.elements().is_empty().then_some(parent.get(key)?)?.remove();
        parent.properties().is_empty().then_some(self.top.get(object)?)?.remove();
        Some(())
    }
}

/// Our handlers in an event's list. In all harnesses but Cursor they stand in groups.
fn ours(list: &CstArray) -> Vec<CstNode> {
    let entries = list.elements().into_iter();
    let handlers = entries.flat_map(|entry| group(&entry).map_or(vec![entry], |it| it.elements()));
    handlers.filter(|handler| handler.to_serde_value().is_some_and(|it| is_ours(&it))).collect()
}

fn remove_ours(list: &CstArray) {
    let has_handlers = |entry: &CstNode| group(entry).is_some_and(|it| !it.elements().is_empty());
    let groups = list.elements().into_iter().filter(has_handlers).collect_vec();
    ours(list).into_iter().for_each(CstNode::remove);
    groups.into_iter().filter(|entry| !has_handlers(entry)).for_each(CstNode::remove);
}

fn group(entry: &CstNode) -> Option<CstArray> {
    entry.as_object()?.array_value("hooks")
}

/// Whether a handler runs one of our hooks and nothing else.
fn is_ours(handler: &Value) -> bool {
    let command = handler["command"].as_str().unwrap_or_default();
    let mut words = shlex::split(command).unwrap_or_default();
    let args = handler["args"].as_array().into_iter().flatten();
    words.extend(args.filter_map(Value::as_str).map(String::from));
    let [program, hook, rest @ ..] = &words[..] else { return false };
    let is_alone = !rest.iter().chain([hook]).any(|word| word.contains([';', '&', '|']));
    Path::new(program).ends_with("mship") && hook.starts_with('_') && is_alone
}

fn is_text(element: &CstNode, text: &str) -> bool {
    element.to_serde_value().is_some_and(|value| value == text)
}

fn input_value(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, input_value(value))).collect(),
        ),
    }
}
