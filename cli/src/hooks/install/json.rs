//! Edits JSON settings in place, so that all else keeps its order, layout and comments.

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use super::program::{ForeignServer, is_mship};
use crate::{
    harness::{
        Harness,
        setup::{Part, SERVER},
    },
    hooks::{approve, idle},
};

/// The timeout of a hook that does not wait. The hook's own limit is well below this.
const TURN_SECONDS: u64 = 20;

const HOOKS: &str = "hooks";
const SERVERS: &str = "mcpServers";

/// How the settings of one install run mship.
pub struct Runner<'a> {
    pub harness: &'static dyn Harness,
    pub program: &'a str,
    pub is_global: bool,
}

impl Runner<'_> {
    fn handler(&self, hook: &str) -> Result<Value> {
        let (program, name) = (shlex::try_quote(self.program)?, self.harness.profile().name);
        let global = if self.is_global { " --global" } else { "" };
        // The harness runs this in a shell, so the shell's parent is the harness.
        let command = format!("{program} {hook} --runtime {name} --harness-pid=$PPID{global}");
        let timeout_seconds = match hook {
            "_idle" => idle::TIMEOUT_SECONDS,
            "_approve" => approve::LONG_WAIT.as_secs() + TURN_SECONDS,
            _ => TURN_SECONDS,
        };
        Ok(self.harness.handler(hook, &command, timeout_seconds))
    }
}

pub struct Settings {
    root: CstRootNode,
    top: CstObject,
}

impl Settings {
    /// Parses `text` as strictly as the harness does, or starts a file if there is none.
    pub fn parse(text: Option<&str>, allows_comments: bool) -> Result<Settings> {
        let options = ParseOptions {
            allow_comments: allows_comments,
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
        Ok(Settings { root, top })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    /// Whether the file has no settings, and no more than a version that is one of our `parts`.
    pub fn is_blank(&self, parts: &[Part]) -> bool {
        let Ok(parsed) = serde_json::from_str::<Value>(&self.text()) else { return false };
        let is_all =
            |part: &Part| matches!(part, Part::Version(it) if parsed == json!({"version": it}));
        parsed == json!({}) || parts.iter().any(is_all)
    }

    /// The command of each of our hooks.
    pub fn hooks(&self) -> Vec<String> {
        let handlers = self.events().into_iter().flat_map(|(_, list)| ours(&list));
        handlers.filter_map(|it| Some(it.to_serde_value()?["command"].as_str()?.into())).collect()
    }

    /// Adds what is missing and replaces what is outdated. What is current stays where it is.
    pub fn add(&self, part: &Part, runner: &Runner) -> Result<()> {
        match part {
            Part::Version(version) if self.top.get("version").is_none() => {
                self.top.insert(0, "version", (*version).into());
            }
            Part::Version(_) => {}
            Part::Hooks => self.add_hooks(runner)?,
            Part::ExtraRules { keys, .. } if self.find(keys).is_none() => {}
            Part::Rules { keys, rules } | Part::ExtraRules { keys, rules } => {
                let list = self.list(keys)?;
                for rule in rules {
                    if !list.elements().iter().any(|element| is_text(element, rule)) {
                        list.ensure_multiline();
                        list.append(rule.as_str().into());
                    }
                }
            }
            Part::UnwantedRules { .. } => self.remove(part),
            Part::Server(fields) => self.add_server(runner.program, fields)?,
        }
        Ok(())
    }

    pub fn remove(&self, part: &Part) {
        match part {
            Part::Version(_) => {}
            Part::Hooks => self.remove_hooks(&[]),
            Part::Rules { keys, rules }
            | Part::ExtraRules { keys, rules }
            | Part::UnwantedRules { keys, rules } => {
                let list = self.find(keys).and_then(|it| it.as_array());
                let mut elements = list.map(|list| list.elements()).unwrap_or_default();
                elements.retain(|element| rules.iter().any(|rule| is_text(element, rule)));
                if !elements.is_empty() {
                    elements.into_iter().for_each(CstNode::remove);
                    if !matches!(part, Part::ExtraRules { .. }) {
                        self.prune(keys);
                    }
                }
            }
            Part::Server(_) => {
                if self.find(&[SERVERS, SERVER]).is_some_and(|it| is_our_server(&it)) {
                    self.remove_key(&[SERVERS, SERVER]);
                    self.prune(&[SERVERS]);
                }
            }
        }
    }

    fn add_hooks(&self, runner: &Runner) -> Result<()> {
        let events = runner.harness.profile().hooks;
        for (event, hooks) in events {
            let handlers: Vec<_> = hooks.iter().map(|hook| runner.handler(hook)).try_collect()?;
            let list = self.list(&[HOOKS, event])?;
            if ours(&list).iter().filter_map(CstNode::to_serde_value).collect_vec() != handlers {
                remove_ours(&list);
                list.ensure_multiline();
                list.append(input_value(runner.harness.entry(event, handlers)));
            }
        }
        self.remove_hooks(&events.iter().map(|(event, _)| *event).collect_vec());
        Ok(())
    }

    /// Removes our hooks from all events but those in `keep`.
    fn remove_hooks(&self, keep: &[&str]) {
        for (event, list) in self.events() {
            if !keep.contains(&event.as_str()) && !ours(&list).is_empty() {
                remove_ours(&list);
                self.prune(&[HOOKS, &event]);
            }
        }
    }

    fn events(&self) -> Vec<(String, CstArray)> {
        let events = self.top.object_value(HOOKS).into_iter().flat_map(|it| it.properties());
        events.filter_map(|event| Some((event.decoded_name()?, event.array_value()?))).collect()
    }

    /// Sets the server's command, and adds those of `fields` that the user has not set.
    fn add_server(&self, program: &str, fields: &Value) -> Result<()> {
        ensure!(self.find(&[SERVERS, SERVER]).is_none_or(|it| is_our_server(&it)), ForeignServer);
        let server = self.object(&[SERVERS, SERVER])?;
        match server.get("command") {
            Some(command) if command.value().is_some_and(|it| is_text(&it, program)) => {}
            Some(command) => command.set_value(program.into()),
            None => drop(server.append("command", program.into())),
        }
        for (key, value) in fields.as_object().into_iter().flatten() {
            if server.get(key).is_none() {
                server.append(key, input_value(value.clone()));
            }
        }
        Ok(())
    }

    /// The value that `keys` lead to.
    fn find(&self, keys: &[&str]) -> Option<CstNode> {
        keys.iter().try_fold(self.top.clone().into(), |node: CstNode, key| {
            node.as_object()?.get(key)?.value()
        })
    }

    /// The object that `keys` lead to, made if it is missing.
    fn object(&self, keys: &[&str]) -> Result<CstObject> {
        keys.iter().try_fold(self.top.clone(), |object, key| {
            object.object_value_or_create(key).with_context(|| format!("'{key}' is not an object"))
        })
    }

    /// The same for a list.
    fn list(&self, keys: &[&str]) -> Result<CstArray> {
        let not_a_list = || format!("'{}' is not a list", keys.join("."));
        let (last, above) = keys.split_last().with_context(not_a_list)?;
        self.object(above)?.array_value_or_create(last).with_context(not_a_list)
    }

    fn remove_key(&self, keys: &[&str]) {
        if let Some((last, above)) = keys.split_last()
            && let Some(property) = self.find(above).and_then(|it| it.as_object()?.get(last))
        {
            property.remove();
        }
    }

    /// Removes the value that `keys` lead to if it is empty, and then likewise those above it.
    fn prune(&self, keys: &[&str]) {
        for length in (1..=keys.len()).rev() {
            let value = self.find(&keys[..length]).and_then(|it| it.to_serde_value());
            if value.is_some_and(|it| it == json!([]) || it == json!({})) {
                self.remove_key(&keys[..length]);
            }
        }
    }
}

fn is_our_server(server: &CstNode) -> bool {
    server.to_serde_value().is_some_and(|it| it["command"].as_str().is_some_and(is_mship))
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
    is_mship(program) && hook.starts_with('_') && is_alone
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
