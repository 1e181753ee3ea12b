//! The MCP server, for harnesses whose sandbox blocks mship's commands.

use std::fs;

use mship_harness::Site;
use serde_json::json;

use super::{changes, put, read_json, state};
use crate::player::settings;

const SANDBOX: &str = r#"{"sandbox": {"enabled": true}}"#;

#[test]
fn claude_gets_it_once_its_sandbox_is_on() {
    for file in ["project/.claude/settings.json", ".claude/settings.json"] {
        let site = Site::new();
        let servers = site.folder.join(".mcp.json");
        changes(&site, &["install"]);
        assert!(!servers.exists());

        let sandbox = put(&site.root().join(file), SANDBOX);
        assert_eq!(state(&site, "claude"), "outdated");
        changes(&site, &["install"]);
        let server = json!({"mship": {"command": "mship", "args": ["mcp"]}});
        assert_eq!(read_json(&servers), json!({"mcpServers": server}));
        let settings = settings(&site, "claude");
        assert_eq!(settings["enabledMcpjsonServers"], json!(["mship"]));
        assert!(
            settings["permissions"]["allow"].as_array().unwrap().contains(&json!("mcp__mship"))
        );

        changes(&site, &["install", "--global"]);
        assert_eq!(read_json(&site.root().join(".claude.json"))["mcpServers"], server);

        fs::remove_file(sandbox).unwrap();
        changes(&site, &["uninstall"]);
        assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 0);

        // A broken file that has nothing of ours is no obstacle.
        put(&servers, "{");
        assert_eq!(changes(&site, &["install"]).len(), changes(&site, &["uninstall"]).len());
    }
}

#[test]
fn codexs_other_settings_and_the_users_choices_for_the_server_are_kept() {
    let site = Site::new();
    let run = |action| changes(&site, &[action, "--agent", "codex"]);
    for theirs in [
        "# Mine\nmodel  = 'a'\n\n[mcp_servers.other] # theirs\ncommand = 'b'\n\n[tui]\nc = 1\n",
        "mcp_servers = { other = { command = 'b' } }\n",
        "mcp_servers.other.command = 'b'\n",
        "# Only a comment\n",
    ] {
        let path = put(&site.folder.join(".codex/config.toml"), theirs);
        run("install");
        let installed: toml_edit::DocumentMut = fs::read_to_string(&path).unwrap().parse().unwrap();
        let server = &installed["mcp_servers"]["mship"];
        assert_eq!(server["default_tools_approval_mode"].as_str(), Some("approve"));
        assert_eq!(state(&site, "codex"), "current");
        run("uninstall");
        assert_eq!(fs::read_to_string(&path).unwrap(), theirs);
    }

    let theirs = "[mcp_servers.mship]\ncommand = 'mship'\ndefault_tools_approval_mode = 'prompt'\n";
    let path = put(&site.folder.join(".codex/config.toml"), theirs);
    run("install");
    assert!(fs::read_to_string(path).unwrap().starts_with(theirs));
}

/// By cursor.com/docs/mcp and cursor.com/docs/reference/permissions.
#[test]
fn cursor_gets_it_and_its_tools_join_only_an_allowlist_of_the_users() {
    let site = Site::new();
    let permissions = site.folder.join(".cursor/permissions.json");
    changes(&site, &["install", "--agent", "cursor"]);
    assert!(!permissions.exists());
    for theirs in [r#"{"terminalAllowlist": ["git"]}"#, r#"{"mcpAllowlist": []}"#] {
        put(&permissions, theirs);
        changes(&site, &["install", "--agent", "cursor"]);
        let is_allowed = fs::read_to_string(&permissions).unwrap().contains("mship");
        assert_eq!(is_allowed, theirs.contains("mcp"));
        changes(&site, &["uninstall", "--agent", "cursor"]);
        assert_eq!(read_json(&permissions), theirs.parse::<serde_json::Value>().unwrap());
    }

    let theirs = "{\n  // Mine\n  \"mcpAllowlist\": [\n    \"github:*\"\n  ]\n}\n";
    put(&permissions, theirs);
    changes(&site, &["install", "--agent", "cursor"]);
    let allowed = theirs.replace("\"github:*\"", "\"github:*\",\n    \"mship:*\"");
    assert_eq!(fs::read_to_string(&permissions).unwrap(), allowed);

    let args = ["mcp", "--workspace", "${workspaceFolder}"];
    let server = json!({"type": "stdio", "command": "mship", "args": args});
    assert_eq!(read_json(&site.folder.join(".cursor/mcp.json"))["mcpServers"]["mship"], server);
}

#[test]
fn another_program_by_our_name_gets_no_permission() {
    let site = Site::new();
    put(&site.root().join(".claude/settings.json"), SANDBOX);
    let json = r#"{"mcpServers": {"mship": {"command": "other"}}}"#;
    for (harness, file, theirs) in [
        ("claude", ".mcp.json", json),
        ("cursor", ".cursor/mcp.json", json),
        ("codex", ".codex/config.toml", "[mcp_servers.mship]\ncommand = 'other'\n"),
    ] {
        let path = put(&site.folder.join(file), theirs);
        site.run(&["hooks", "install", "--agent", harness])
            .fails(1, "runs another program")
            .fails(1, file);
        assert_eq!(state(&site, harness), "absent");
        assert!(changes(&site, &["uninstall", "--agent", harness]).is_empty());
        assert_eq!(fs::read_to_string(path).unwrap(), theirs);
    }
}
