//! Edits a harness's settings in place, so that all else keeps its order, layout and comments.

use std::path::Path;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use crate::hooks::{
    approve,
    harness::{AllowList, Harness},
    idle,
};

/// The commands that an agent may run unasked. None can act as the operator or add a device.
const AGENT_COMMANDS: [&str; 6] = ["inbox", "reply", "ask", "ack", "messages", "threads"];

/// The timeout of a hook that does not wait. The hook's own limit is well below this.
const TURN_SECONDS: u64 = 20;

pub struct Settings {
    harness: &'static dyn Harness,
    root: CstRootNode,
    top: CstObject,
}

impl Settings {
    /// Parses `text` as strictly as the harness does, or starts a file if there is none.
    pub fn parse(harness: &'static dyn Harness, text: Option<&str>) -> Result<Settings> {
        let options = ParseOptions {
            allow_comments: harness.profile().allows_comments,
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

    /// Whether the file has no settings, so that it can be removed.
    pub fn is_blank(&self) -> bool {
        let parsed = serde_json::from_str::<Value>(&self.text());
        let version = self.harness.profile().version;
        parsed.is_ok_and(|it| it == json!({}) || it == json!({"version": version}))
    }

    pub fn has_hooks(&self) -> bool {
        self.events().iter().any(|(_, list)| !ours(list).is_empty())
    }

    /// Adds what is missing and replaces what is outdated. What is current stays where it is.
    /// `program` is how a shell finds mship.
    pub fn install(&self, program: &str) -> Result<()> {
        let profile = self.harness.profile();
        if let Some(version) = profile.version
            && self.top.get("version").is_none()
        {
            self.top.insert(0, "version", version.into());
        }
        for (event, hooks) in profile.hooks {
            let handlers = hooks.iter().map(|hook| self.handler(program, hook)).collect_vec();
            let list = self.list("hooks", event)?;
            if ours(&list).iter().filter_map(CstNode::to_serde_value).collect_vec() != handlers {
                remove_ours(&list);
                list.ensure_multiline();
                list.append(input_value(self.harness.entry(event, handlers)));
            }
        }
        self.remove_hooks(&profile.hooks.iter().map(|(event, _)| *event).collect_vec());

        self.remove_rules(profile.unwanted_allow_list);
        if let Some(AllowList { object, key, rule }) = profile.allow_list {
            let list = self.list(object, key)?;
            for rule in AGENT_COMMANDS.map(rule) {
                if !list.elements().iter().any(|element| is_text(element, &rule)) {
                    list.ensure_multiline();
                    list.append(rule.into());
                }
            }
        }
        Ok(())
    }

    pub fn uninstall(&self) {
        let profile = self.harness.profile();
        self.remove_hooks(&[]);
        self.remove_rules(profile.allow_list);
        self.remove_rules(profile.unwanted_allow_list);
    }

    fn handler(&self, program: &str, hook: &str) -> Value {
        // The harness runs this in a shell, so the shell's parent is the harness.
        let name = self.harness.profile().name;
        let command = format!("{program} {hook} --runtime {name} --harness-pid=$PPID");
        let timeout_seconds = match hook {
            "_idle" => idle::TIMEOUT_SECONDS,
            "_approve" => approve::LONG_WAIT.as_secs() + TURN_SECONDS,
            _ => TURN_SECONDS,
        };
        self.harness.handler(hook, &command, timeout_seconds)
    }

    /// Removes our rules from a list, and the list too if that empties it.
    fn remove_rules(&self, allow_list: Option<AllowList>) {
        if let Some(AllowList { object, key, rule }) = allow_list
            && let Some(list) = self.top.object_value(object).and_then(|it| it.array_value(key))
        {
            let rules = AGENT_COMMANDS.map(rule);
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

/// Our handlers in an event's list. Each element is a handler or a group of them.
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
