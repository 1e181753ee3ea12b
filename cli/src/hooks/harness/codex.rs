//! Codex.

use super::{Harness, Profile};

pub struct Codex;

impl Harness for Codex {
    fn profile(&self) -> Profile {
        Profile {
            name: "codex",
            settings: ".codex/hooks.json",
            skills: ".agents/skills",
            hooks: &[
                ("SessionStart", &["_start"]),
                ("PermissionRequest", &["_approve"]),
                ("PostToolUse", &["_steer"]),
                ("Stop", &["_drain"]),
            ],
            next_step: "Trust the hooks with /hooks in Codex. Its sandbox blocks mship's commands, \
                so also run:\n  codex mcp add mship -- mship mcp",
            // About 2,500 tokens, and dense text has little more than two bytes to a token.
            output_limit: 6_000,
            reply_advice: " In a sandbox, use the mship MCP tools of the same names.",
            ..Profile::default()
        }
    }
}
