//! What a tool call would do, for its permission card.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;
use mship_protocol::{FileChange, PermissionPart};
use serde_json::{Map, Value};
use similar::TextDiff;

/// A larger file is not read to compare it.
const FILE_BYTES: u64 = 4 << 20;
/// After this long, a diff is finished with coarser hunks.
const DIFF_TIME: Duration = Duration::from_millis(500);

/// A tool call. A harness takes the fields of its input that it shows in a way of their own. The
/// card lists all the others, so none can be left out.
#[derive(Clone)]
pub struct Call {
    pub tool: String,
    pub folder: PathBuf,
    fields: Map<String, Value>,
}

pub struct Summary {
    /// The title's first words, such as `Run`.
    pub verb: &'static str,
    /// The command or file.
    pub object: String,
    pub parts: Vec<PermissionPart>,
    /// False if something that would be approved cannot be shown.
    pub is_whole: bool,
}

impl Summary {
    pub fn new(verb: &'static str, object: String, parts: Vec<PermissionPart>) -> Summary {
        Summary { verb, object, parts, is_whole: true }
    }
}

impl Call {
    pub fn new(tool: &str, input: &Value, folder: PathBuf) -> Call {
        let whole = || Map::from_iter([("input".to_owned(), input.clone())]);
        let fields = input.as_object().cloned().unwrap_or_else(whole);
        Call { tool: tool.to_owned(), folder, fields }
    }

    /// Takes a field, if it is a string.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let text = self.fields.get(name)?.as_str()?.to_owned();
        self.fields.shift_remove(name);
        Some(text)
    }

    /// Whether a flag is set. Only one that is false is taken.
    pub fn is_set(&mut self, name: &str) -> bool {
        if self.fields.get(name) == Some(&Value::Bool(false)) {
            self.fields.shift_remove(name);
        }
        self.fields.contains_key(name)
    }

    /// The fields that were not taken.
    pub fn into_fields(self) -> impl Iterator<Item = PermissionPart> {
        self.fields.into_iter().map(|(name, value)| match value {
            Value::String(text) => PermissionPart::Field { name, text },
            other => PermissionPart::Field { name, text: format!("{other:#}") },
        })
    }

    /// The summary of a shell tool that has the fields `command` and `description`.
    pub fn command(&mut self) -> Option<Summary> {
        let text = self.take("command")?;
        let mut parts = vec![PermissionPart::Command { text: text.clone() }];
        parts.extend(self.take("description").map(|text| PermissionPart::Description { text }));
        Some(Summary::new("Run", text, parts))
    }

    /// The summary of a tool that writes `content` to a file.
    pub fn write(&self, path: String, content: &str) -> Summary {
        let change = self.change_by_writing(&path);
        let diff = diff(&self.read(&path).unwrap_or_default(), content);
        self.changes(vec![PermissionPart::Diff { path, change, diff }])
    }

    /// The summary of a tool that replaces `old` in a file, once or `everywhere`.
    pub fn edit(&self, path: String, old: &str, new: &str, everywhere: bool) -> Summary {
        let fits = |file: &String| match file.matches(old).count() {
            0 => false,
            count => !old.is_empty() && (count == 1 || everywhere),
        };
        let diff = match self.read(&path).filter(fits) {
            Some(file) => diff(&file, &file.replace(old, new)),
            None => diff(&format!("{old}\n"), &format!("{new}\n")),
        };
        self.changes(vec![PermissionPart::Diff { path, change: FileChange::Edit, diff }])
    }

    /// The summary of `parts` that change files.
    pub fn changes(&self, parts: Vec<PermissionPart>) -> Summary {
        let files = parts.iter().filter_map(|part| match part {
            PermissionPart::Diff { path, change, .. } => Some((Path::new(path), *change)),
            _ => None,
        });
        let (paths, changes): (Vec<_>, Vec<_>) = files.unzip();
        let verb = changes.into_iter().all_equal_value().map_or("Change", verb);
        let relative = paths.iter().map(|path| path.strip_prefix(&self.folder).unwrap_or(path));
        Summary::new(verb, relative.map(Path::display).join(", "), parts)
    }

    pub fn change_by_writing(&self, path: &str) -> FileChange {
        if self.folder.join(path).exists() { FileChange::Overwrite } else { FileChange::Create }
    }

    /// The text of an ordinary file that is not too large.
    pub fn read(&self, path: &str) -> Option<String> {
        let path = self.folder.join(path);
        fs::metadata(&path).ok().filter(|it| it.is_file() && it.len() <= FILE_BYTES)?;
        fs::read_to_string(path).ok()
    }
}

pub fn verb(change: FileChange) -> &'static str {
    match change {
        FileChange::Create => "Create",
        FileChange::Edit => "Edit",
        FileChange::Overwrite => "Overwrite",
        FileChange::Delete => "Delete",
    }
}

/// The hunks of a unified diff. Only a line feed ends a line.
fn diff(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect_vec());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push(hunk.header().to_string());
        for change in hunk.iter_changes() {
            let line = change.value();
            lines.push(format!("{}{}", change.tag(), line.strip_suffix('\n').unwrap_or(line)));
            if !line.ends_with('\n') {
                lines.push("\\ No newline at end of file".to_owned());
            }
        }
    }
    lines.join("\n")
}
