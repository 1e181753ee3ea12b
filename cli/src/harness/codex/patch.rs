//! Reads the input of Codex's tool `apply_patch`.

use mship_protocol::{FileChange, PermissionPart};

use crate::harness::call::{Call, Summary};

/// One diff for each file. None if any line is unexpected: the card then shows the patch as it is.
pub fn summary(call: &mut Call) -> Option<Summary> {
    let patch = call.take("command")?;
    let body = patch.trim().strip_prefix("*** Begin Patch\n")?.strip_suffix("\n*** End Patch")?;
    let (mut parts, mut moves) = (Vec::new(), Vec::new());
    for line in body.split('\n') {
        if let Some((path, change)) = file_heading(call, line) {
            parts.push(PermissionPart::Diff { path: path.into(), change, diff: String::new() });
            continue;
        }
        let PermissionPart::Diff { path, diff, .. } = parts.last_mut()? else { return None };
        if let Some(target) = line.strip_prefix("*** Move to: ") {
            let text = format!("{path}\n→ {target}");
            moves.push(PermissionPart::Field { name: "move".into(), text });
            continue;
        }
        if !diff.is_empty() {
            diff.push('\n');
        }
        diff.push_str(diff_line(line)?);
    }
    parts.append(&mut moves);
    Some(call.changes(parts))
}

fn file_heading<'a>(call: &Call, line: &'a str) -> Option<(&'a str, FileChange)> {
    match line.strip_prefix("*** ")?.split_once(" File: ")? {
        ("Add", path) => Some((path, call.change_by_writing(path))),
        ("Update", path) => Some((path, FileChange::Edit)),
        ("Delete", path) => Some((path, FileChange::Delete)),
        _ => None,
    }
}

fn diff_line(line: &str) -> Option<&str> {
    match line {
        "" => Some(" "),
        "*** End of File" => Some("\\ End of file"),
        // Codex may take this for a heading, so it must not pass for an unchanged line.
        _ if line.trim_start().starts_with("***") => None,
        _ => line.starts_with(['+', '-', ' ', '@']).then_some(line),
    }
}
