//! Cuts a list of files, or a patch, into the pages of responses.

use std::hash::{DefaultHasher, Hash, Hasher};

use mship_protocol::{
    limits::PAGE_BYTES,
    requests::changes::{ChangeTotal, ChangedFile, DiffPage, FileContent},
    to_json,
};

use super::compare::{ChangedPath, Entry};

/// A phone draws this many files or lines without a pause.
const PAGE_FILES: usize = 200;
const PAGE_LINES: usize = 1000;

/// A longer line, as of minified code, is cut.
const LINE_BYTES: usize = 4000;

pub fn total(entries: &[Entry]) -> ChangeTotal {
    ChangeTotal {
        files: entries.len(),
        added: entries.iter().map(|it| it.added).sum(),
        removed: entries.iter().map(|it| it.removed).sum(),
        uncounted: entries.iter().filter(|it| it.content == FileContent::Uncounted).count(),
    }
}

/// The page that begins at `first`, and the id that the next begins at. Going by path, no file is
/// skipped or repeated when the agent changes others between two pages.
pub fn of_files(
    entries: &[Entry],
    first: Option<&ChangedPath>,
) -> (Vec<ChangedFile>, Option<String>) {
    let start = first.map_or(0, |first| entries.partition_point(|it| it.id.path < first.path));
    let files = fill(entries[start..].iter().take(PAGE_FILES).map(to_wire));
    let next = entries.get(start + files.len()).map(|it| it.id.encode());
    (files, next)
}

/// The page that begins at the line `start`.
pub fn of_diff(entry: Option<&Entry>, patch: &[u8], start: usize) -> DiffPage {
    let patch = String::from_utf8_lossy(patch);
    let lines = || hunk_lines(&patch).skip(start);
    let page = fill(lines().take(PAGE_LINES).map(to_line));
    let mut version = DefaultHasher::new();
    patch.hash(&mut version);
    DiffPage {
        file: entry.map(to_wire),
        diff: page.concat(),
        version: format!("{:016x}", version.finish()),
        next: lines().nth(page.len()).map(|_| start + page.len()),
    }
}

/// Takes items while they fit in a page, and at least one.
fn fill<T: serde::Serialize>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut bytes = 0;
    let fits = |item: &T| {
        let is_first = bytes == 0;
        bytes += to_json(item).len() + 1;
        is_first || bytes <= PAGE_BYTES
    };
    items.take_while(fits).collect()
}

/// Drops git's headers, but for those that give a mode. A file that became a link has two sets of them.
fn hunk_lines(patch: &str) -> impl Iterator<Item = &str> {
    let mut is_header = false;
    patch.split_terminator('\n').filter(move |line| {
        is_header = line.starts_with("diff ") || (is_header && !line.starts_with("@@"));
        !is_header || is_notable_mode(line)
    })
}

/// A change of mode, or a file that is executable or a symbolic link.
fn is_notable_mode(header: &str) -> bool {
    let is_new_or_deleted = header.starts_with("new file ") || header.starts_with("deleted file ");
    header.starts_with("old mode ")
        || header.starts_with("new mode ")
        || (is_new_or_deleted && !header.ends_with("100644"))
}

/// A header becomes a remark, like git's own about a missing newline.
fn to_line(line: &str) -> String {
    if !line.starts_with(['+', '-', ' ', '@', '\\']) {
        return format!("\\ {line}\n");
    }
    match line.split_at(line.floor_char_boundary(LINE_BYTES)) {
        (whole, "") => format!("{whole}\n"),
        (start, rest) => {
            format!("{start}\n\\ {} more bytes of this line are not shown\n", rest.len())
        }
    }
}

fn to_wire(entry: &Entry) -> ChangedFile {
    let Entry { ref id, status, content, added, removed } = *entry;
    ChangedFile {
        id: id.encode(),
        path: id.path.to_string_lossy().into_owned(),
        from: id.from.as_ref().map(|it| it.to_string_lossy().into_owned()),
        status,
        content,
        added,
        removed,
    }
}
