//! Markdown as plain text, since a notification shows its marks as they are.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

/// More than any notification shows.
const READ_BYTES: usize = 8192;

/// Keeps all the words, and the addresses of links. HTML stays as it is, as in the app.
pub fn plain(markdown: &str) -> String {
    let markdown = &markdown[..markdown.floor_char_boundary(READ_BYTES)];
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let mut text = String::new();
    // The next number of each open list, and what follows the text of each open link.
    let (mut lists, mut link_ends) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(it) | Event::Code(it) | Event::Html(it) | Event::InlineHtml(it) => {
                text += &it
            }
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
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
            Event::End(TagEnd::Emphasis | TagEnd::Strong) => {}
            Event::Start(Tag::CodeBlock(_)) | Event::End(_) => end_line(&mut text),
            _ => {}
        }
    }
    text.trim().to_owned()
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
}
