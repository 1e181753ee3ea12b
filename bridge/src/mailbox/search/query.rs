//! The words of a query, and where they are in a text.

use std::{cmp::Reverse, ops::Range};

use itertools::Itertools;
use memchr::memmem::Finder;
use mship_protocol::limits;

use super::fold::{fold_into, original_offset};
use crate::BridgeError;

/// One bit for each word of a query.
pub type WordSet = u64;

/// An excerpt shows about this many bytes before a word, and this many from its beginning on.
const BYTES_BEFORE: usize = 24;
const BYTES_AFTER: usize = 48;

pub struct Query {
    /// Folded, the longest first.
    words: Vec<Finder<'static>>,
    /// The text that was last searched. It is kept to save an allocation for each message.
    folded: String,
}

impl Query {
    pub fn new(query: &str) -> Result<Query, BridgeError> {
        let mut folded = String::new();
        fold_into(&mut folded, query);
        let words = folded.split_whitespace().unique().take(limits::SEARCH_WORDS + 1);
        let words = words.sorted_by_key(|word| Reverse(word.len()));
        let words = words.map(|word| Finder::new(word).into_owned()).collect_vec();
        if words.len() > limits::SEARCH_WORDS {
            let rule = format!("a search can have at most {} words", limits::SEARCH_WORDS);
            return Err(BridgeError::BadRequest(rule));
        }
        Ok(Query { words, folded })
    }

    /// A query with no words matches every text.
    pub fn has_longest_word(&mut self, text: &str) -> bool {
        fold_into(&mut self.folded, text);
        self.words.first().is_none_or(|word| word.find(self.folded.as_bytes()).is_some())
    }

    pub fn longest_word(&self) -> &[u8] {
        self.words.first().map(Finder::needle).unwrap_or_default()
    }

    pub fn row_filter(&self) -> RowFilter {
        let is_escaped_in_json = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ');
        let piece = self.longest_word().split(is_escaped_in_json).max_by_key(|piece| piece.len());
        RowFilter {
            piece: Finder::new(piece.unwrap_or_default()).into_owned(),
            folded: String::new(),
        }
    }

    pub fn words_in(&mut self, text: &str) -> WordSet {
        self.find_words(text).map(|(word, _)| word).sum()
    }

    pub fn is_all(&self, words: WordSet) -> bool {
        words.count_ones() as usize == self.words.len()
    }

    /// One line that shows each word where it first occurs in `texts`.
    pub fn excerpt<'a>(&mut self, texts: impl Iterator<Item = &'a str>) -> String {
        let mut shown: WordSet = 0;
        let mut excerpt = String::new();
        for text in texts {
            let new = self.find_words(text).filter(|(word, _)| word & shown == 0).collect_vec();
            shown |= new.iter().map(|(word, _)| word).sum::<WordSet>();
            let passages = new
                .into_iter()
                .map(|(_, offset)| passage_around(text, original_offset(text, offset)))
                .sorted_by_key(|passage| passage.start)
                .coalesce(|a, b| {
                    if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
                });
            for passage in passages {
                if (passage.start > 0 || !excerpt.is_empty()) && !excerpt.ends_with('…') {
                    excerpt.push('…');
                }
                excerpt += &text[passage.clone()].split_whitespace().join(" ");
                if passage.end < text.len() {
                    excerpt.push('…');
                }
            }
        }
        excerpt
    }

    /// Each word that `text` has, and its first offset in the folded text.
    fn find_words(&mut self, text: &str) -> impl Iterator<Item = (WordSet, usize)> {
        fold_into(&mut self.folded, text);
        let words = self.words.iter().enumerate();
        words.filter_map(|(index, word)| Some((1 << index, word.find(self.folded.as_bytes())?)))
    }
}

/// Rules out most rows from their JSON, which is much quicker than parsing them.
#[derive(Clone)]
pub struct RowFilter {
    /// A part of the longest word that JSON writes as it is.
    piece: Finder<'static>,
    folded: String,
}

impl RowFilter {
    pub fn may_have_longest_word(&mut self, json: &[u8]) -> bool {
        let Ok(json) = str::from_utf8(json) else { return true };
        fold_into(&mut self.folded, json);
        self.piece.find(self.folded.as_bytes()).is_some()
    }
}

/// The passage begins and ends at a space, if one is near.
fn passage_around(text: &str, offset: usize) -> Range<usize> {
    let mut start = text.floor_char_boundary(offset.saturating_sub(BYTES_BEFORE));
    if start > 0 {
        start += text[start..offset].find(char::is_whitespace).unwrap_or(0);
    }
    let end = text.ceil_char_boundary(offset + BYTES_AFTER);
    let longest = &text[end..text.ceil_char_boundary(end + BYTES_AFTER)];
    let to_space = longest.find(char::is_whitespace);
    let to_end = (end + longest.len() == text.len()).then_some(longest.len());
    start..end + to_space.or(to_end).unwrap_or(0)
}
