//! Markdown as plain text, since a notification shows its marks as they are.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

/// More than any notification shows.
const READ_BYTES: usize = 8192;

/// Keeps all the words, and the addresses of links. As in the app, HTML, backslashes and the marks in
/// a path or a formula stay as they are.
pub fn plain(markdown: &str) -> String {
    let markdown = &markdown[..markdown.floor_char_boundary(READ_BYTES)];
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let mut text = String::new();
    // The next number of each open list, and what follows the text of each open link.
    let (mut lists, mut link_ends) = (Vec::new(), Vec::new());
    let (parser, mut mark_ends) = (Parser::new_ext(markdown, options), Vec::new());
    // The parser would drop these lines.
    if parser.reference_definitions().iter().next().is_some() {
        return markdown.trim().to_owned();
    }
    let mut text_end = 0;
    for (event, range) in parser.into_offset_iter() {
        let (before, source) = (&markdown[..range.start], &markdown[range.clone()]);
        match event {
            Event::Text(it) => {
                if range.start > text_end && before.ends_with('\\') {
                    text.push('\\');
                }
                text += if source.starts_with('&') { source } else { &it };
                text_end = range.end;
            }
            Event::Code(it) | Event::Html(it) | Event::InlineHtml(it) => text += &it,
            Event::HardBreak if source.starts_with('\\') => text += "\\\n",
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
            Event::Start(tag @ (Tag::Emphasis | Tag::Strong)) => {
                let mark = source.get(..if tag == Tag::Strong { 2 } else { 1 }).unwrap_or_default();
                let is_kept = is_inside_text(before, source, mark, &markdown[range.end..]);
                mark_ends.push(if is_kept { mark } else { "" });
                text.extend(mark_ends.last().copied());
            }
            Event::Rule => text += "—\n",
            Event::Start(Tag::List(first)) => {
                end_line(&mut text);
                lists.push(first);
            }
            Event::End(TagEnd::List(_)) => _ = lists.pop(),
            Event::Start(Tag::Item) => match lists.last_mut() {
                Some(Some(number)) => {
                    text += &format!("{number}. ");
                    *number += 1;
                }
                _ => text += "• ",
            },
            Event::Start(
                Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
            ) => link_ends.push(match link_type {
                LinkType::Autolink | LinkType::Email => String::new(),
                _ => format!(" ({dest_url})"),
            }),
            Event::End(TagEnd::Link | TagEnd::Image) => text.extend(link_ends.pop()),
            // Without its marks, text that was struck out would say the opposite.
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => text.push('~'),
            Event::End(TagEnd::TableCell) => text += " · ",
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                text.truncate(text.strip_suffix(" · ").unwrap_or(&text).len());
                end_line(&mut text);
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong) => text.extend(mark_ends.pop()),
            Event::Start(Tag::CodeBlock(_)) | Event::End(_) => end_line(&mut text),
            _ => {}
        }
    }
    text.trim().to_owned()
}

/// Whether the marks around `source` belong to a word, a path or a pattern, as in `2*3*4`,
/// `__init__` and `*.min.*`. The app has the same rule, and both are tested against
/// `protocol/vectors/emphasis.json`.
fn is_inside_text(before: &str, source: &str, mark: &str, after: &str) -> bool {
    let in_path = |it: char| matches!(it, '/' | '\\' | '.');
    let in_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let inner = source.strip_prefix(mark).and_then(|it| it.strip_suffix(mark)).unwrap_or(source);
    before.ends_with(|it| in_word(it) || in_path(it))
        || after.starts_with(['/', '*'])
        || after.strip_prefix('.').unwrap_or(after).starts_with(in_word)
        || mark == "__"
        || inner.starts_with(in_path) && (mark == "*" || inner.ends_with(in_path))
}

fn end_line(text: &mut String) {
    if !text.ends_with('\n') {
        text.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn marks_go_and_words_stay() {
        for (markdown, text) in [
            ("# Done\n\nIt is **green**, see `a_b_c`.", "Done\nIt is green, see a_b_c."),
            ("```sh\nrm *.o *.a\n```\nNext", "rm *.o *.a\nNext"),
            ("3. one\n4. two\n   - three", "3. one\n4. two\n• three"),
            (
                "[PR](https://a.example/1) <https://b.example>",
                "PR (https://a.example/1) https://b.example",
            ),
            ("| a | b |\n|---|---|\n| 1 | 2 |", "a · b\n1 · 2"),
            ("Vec<u8> is ~~not~~ fine", "Vec<u8> is ~not~ fine"),
        ] {
            assert_eq!(plain(markdown), text);
        }
    }

    #[test]
    fn emphasis_is_read_as_in_the_app() {
        let vectors = include_str!("../../../protocol/vectors/emphasis.json");
        let vectors: Vec<(String, String)> = serde_json::from_str(vectors).unwrap();
        let read: Vec<_> = vectors.iter().map(|(it, _)| (it.clone(), plain(it))).collect();
        assert_eq!(read, vectors);
    }

    #[test]
    fn paths_and_formulas_lose_no_character() {
        for text in [
            r"Delete src/__init__.py and C:\Users\me\.ssh, then set 2*3*4?",
            r"Remove *.min.* and **/*.ts, or \\server\_share\*?",
            "C:\\temp\\\n5~10 s, or 20~30 s &amp; more",
            "[config]: /etc/x.toml",
        ] {
            assert_eq!(plain(text), text);
        }
    }
}
