//! Puts outside text into Markdown, so that it stays text.

/// A code block that nothing in `text` can close.
pub fn code_block(language: &str, text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// A code span that nothing in `text` can close. Line breaks become spaces.
pub fn code_span(text: &str) -> String {
    let (ticks, text) = (backticks_around(text, 1), text.replace(['\n', '\r'], " "));
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat((longest + 1).max(at_least))
}
