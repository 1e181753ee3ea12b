//! What each harness's settings get.

use serde_json::{Value, json};

use crate::hooks::{Harness, approve, idle};

/// The commands that an agent may run unasked. None of them can play the operator or admit one.
const AGENT_COMMANDS: [&str; 6] = ["inbox", "reply", "ask", "ack", "messages", "threads"];

/// The timeout of a hook that does not wait. It gives up by itself well before.
const TURN_SECONDS: u64 = 20;

pub struct Plan {
    /// The settings file, within the workspace.
    pub settings: &'static str,
    /// Whether that file is one user's own, and so may name their paths.
    pub is_private: bool,
    /// The folder of skills, within the workspace.
    pub skills: &'static str,
    /// Each event with the hook that it runs.
    pub hooks: &'static [(&'static str, &'static str)],
    /// The object and the key of the list of commands that need no permission.
    pub allow_list: Option<(&'static str, &'static str)>,
    /// What is left for the user to do.
    pub next: &'static str,
}

impl Harness {
    pub(super) fn plan(self) -> Plan {
        match self {
            Harness::Claude => Plan {
                settings: ".claude/settings.local.json",
                is_private: true,
                skills: ".claude/skills",
                hooks: &[
                    ("SessionStart", "_start"),
                    ("SessionStart", "_idle"),
                    ("UserPromptSubmit", "_settle"),
                    // An interrupted turn has no `Stop`, so it needs an idle hook from its start.
                    ("UserPromptSubmit", "_idle"),
                    ("PermissionRequest", "_approve"),
                    ("PostToolUse", "_settle"),
                    ("PostToolUseFailure", "_settle"),
                    ("PostToolBatch", "_steer"),
                    ("Stop", "_drain"),
                    ("Stop", "_idle"),
                    ("StopFailure", "_failed"),
                    ("StopFailure", "_idle"),
                    ("Notification", "_settle"),
                    ("Notification", "_idle"),
                    ("SessionEnd", "_settle"),
                ],
                allow_list: Some(("permissions", "allow")),
                next: "Start Claude Code here, and mail will wake it.",
            },
            Harness::Codex => Plan {
                settings: ".codex/hooks.json",
                is_private: false,
                skills: ".agents/skills",
                hooks: &[
                    ("SessionStart", "_start"),
                    ("PermissionRequest", "_approve"),
                    ("PostToolUse", "_steer"),
                    ("Stop", "_drain"),
                ],
                allow_list: None,
                next: "Trust the hooks with /hooks in Codex. Its sandbox blocks mship's commands, \
                    so also run:\n  codex mcp add mship -- mship mcp",
            },
            // The tool hooks of these two do not say whether a subagent is calling, so they cannot
            // be given mail.
            Harness::Gemini => Plan {
                settings: ".gemini/settings.json",
                is_private: false,
                skills: ".gemini/skills",
                hooks: &[("SessionStart", "_start"), ("AfterAgent", "_drain")],
                allow_list: Some(("tools", "allowed")),
                next: "Start Gemini CLI here, and ask it to listen for messages.",
            },
            Harness::Cursor => Plan {
                settings: ".cursor/hooks.json",
                is_private: false,
                skills: ".cursor/skills",
                hooks: &[("sessionStart", "_start"), ("stop", "_drain")],
                allow_list: None,
                next: "Open this folder in Cursor, and ask its agent to listen for messages.",
            },
        }
    }

    /// What goes into the list of `event`, where `program` is how a shell finds mship.
    pub(super) fn entry(self, event: &str, program: &str) -> Value {
        let hooks = self.plan().hooks.iter().filter(|(name, _)| *name == event);
        let mut handlers = hooks.map(|(_, hook)| self.handler(program, hook));
        match (self, event) {
            (Harness::Cursor, _) => handlers.next().unwrap_or_default(),
            (_, "Notification") => {
                json!({"matcher": "idle_prompt", "hooks": Value::from_iter(handlers)})
            }
            _ => json!({"hooks": Value::from_iter(handlers)}),
        }
    }

    fn handler(self, program: &str, hook: &str) -> Value {
        // A harness runs this in a shell of its own, whose parent it is.
        let command = format!("{program} {hook} --runtime {self} --harness-pid=$PPID");
        let timeout = match (self, hook) {
            (_, "_idle") => idle::TIMEOUT_SECONDS,
            (_, "_approve") => approve::LONG_WAIT.as_secs() + TURN_SECONDS,
            (Harness::Gemini, _) => TURN_SECONDS * 1000,
            _ => TURN_SECONDS,
        };
        match (self, hook) {
            (_, "_idle") => {
                json!({"type": "command", "command": command, "asyncRewake": true, "timeout": timeout})
            }
            // Only new mail continues a continuation, so Cursor's limit of five would guard nothing.
            (Harness::Cursor, "_drain") => {
                json!({"command": command, "timeout": timeout, "loop_limit": null})
            }
            (Harness::Cursor, _) => json!({"command": command, "timeout": timeout}),
            _ => json!({"type": "command", "command": command, "timeout": timeout}),
        }
    }

    /// The entries of the allow list.
    pub(super) fn rules(self) -> [String; 6] {
        AGENT_COMMANDS.map(|command| match self {
            Harness::Gemini => format!("run_shell_command(mship {command})"),
            _ => format!("Bash(mship {command} *)"),
        })
    }
}
