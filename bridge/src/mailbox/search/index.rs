//! Lets a search skip most of a long history.
//!
//! Consecutive messages form blocks. Each full block gets a Bloom filter of the n-grams in its
//! words, and a block whose filter lacks one of a word's n-grams cannot have that word. Messages
//! that no filter covers are always read, so a missing filter costs only time.
//!
//! Filters are stored, so a change to the n-grams, their hash or the folding needs a new table.

use std::ops::RangeInclusive;

use mship_protocol::{Message, Seq};

use super::{fold::fold_into, with_file_names};
use crate::{
    mailbox::{History, Mailbox},
    schema::{MESSAGES, OpenBlock, THREADS, WORD_FILTERS, WordFilter},
    store::{Order, StoreError},
};

/// A block is full at this size, so making its filter takes the writer about a millisecond.
const BLOCK_BYTES: usize = 64 << 10;
/// What a message counts for beside its text.
const MESSAGE_BYTES: usize = 200;

/// With two bits set for each n-gram, at most one absent n-gram in six seems to be there.
const NGRAMS_PER_BYTE: usize = 2;

/// Every four consecutive bytes of a word in `folded`.
fn ngrams(folded: &[u8]) -> impl Iterator<Item = u32> {
    let words = folded.split(u8::is_ascii_whitespace);
    words.flat_map(<[u8]>::array_windows).map(|bytes| u32::from_le_bytes(*bytes))
}

/// The two bits that stand for `ngram` in a filter of `bytes`, each as an index and a mask.
fn bits_of(ngram: u32, bytes: usize) -> [(usize, u8); 2] {
    [0x9e37_79b9_7f4a_7c15_u64, 0xc2b2_ae3d_27d4_eb4f].map(|multiplier| {
        let hash = u64::from(ngram).wrapping_mul(multiplier) >> 32;
        let bit = ((hash * bytes as u64 * 8) >> 32) as usize;
        (bit / 8, 1 << (bit % 8))
    })
}

impl WordFilter {
    fn new(from: Seq, through: Seq, ngrams: &[u32]) -> WordFilter {
        let bytes = ngrams.len() / NGRAMS_PER_BYTE + 1;
        let mut bits = vec![0; bytes];
        for (index, mask) in ngrams.iter().flat_map(|ngram| bits_of(*ngram, bytes)) {
            bits[index] |= mask;
        }
        WordFilter { from, through, bits }
    }

    fn may_have(&self, word: &[u8]) -> bool {
        let mut bits = ngrams(word).flat_map(|ngram| bits_of(ngram, self.bits.len()));
        bits.all(|(index, mask)| self.bits.get(index).is_none_or(|byte| byte & mask != 0))
    }
}

impl Mailbox<'_> {
    /// Adds `message` to the open block, and returns that block's beginning if it is now full.
    /// A block that a very long message has filled gets no filter, which would delay that message.
    pub(in crate::mailbox) fn add_to_block(&mut self, message: &Message) -> Option<Seq> {
        let block = self.head.block.get_or_insert(OpenBlock { from: message.seq, bytes: 0 });
        block.bytes += MESSAGE_BYTES + message.text.len();
        let next = OpenBlock { from: message.seq.next(), bytes: 0 };
        let full = (block.bytes >= BLOCK_BYTES).then(|| std::mem::replace(block, next))?;
        (message.text.len() < BLOCK_BYTES).then_some(full.from)
    }

    /// Makes the filter of the messages since `from`. A block with a damaged row gets none, and the
    /// search that reads it reports the damage.
    pub(in crate::mailbox) fn index_block(&mut self, from: Seq) {
        if let Ok(ngrams) = self.history().ngrams_since(from) {
            let filter = WordFilter::new(from, self.head.seq, &ngrams);
            self.store.put(WORD_FILTERS.of(self.id), &from, &filter);
        }
    }

    /// Removes the filters that cover `messages`, since they could confirm a guess at deleted text.
    /// The newest message comes first.
    pub(in crate::mailbox) fn unindex(
        &mut self,
        messages: impl Iterator<Item = Seq>,
    ) -> Result<(), StoreError> {
        // No filter covers a message from here to the one before.
        let mut uncovered = self.head.block.map_or(Seq(0), |block| block.from);
        for seq in messages {
            if seq >= uncovered {
                continue;
            }
            let nearest =
                self.store.scan(WORD_FILTERS.of(self.id), ..=seq, Order::Descending)?.next();
            let Some(WordFilter { from, through, .. }) = nearest.transpose()? else { break };
            if through < seq {
                uncovered = through.next();
            } else {
                self.store.remove(WORD_FILTERS.of(self.id), &from);
                uncovered = from;
            }
        }
        Ok(())
    }
}

impl History<'_> {
    /// A thread's subject counts as part of its opening message.
    fn ngrams_since(&self, from: Seq) -> Result<Vec<u32>, StoreError> {
        let (mut all, mut folded) = (Vec::new(), String::new());
        for message in self.store.scan(MESSAGES.of(self.id), from.., Order::Ascending)? {
            let mut message = with_file_names(message?);
            if message.follows == Seq(0) {
                let subject = self.store.need(THREADS.of(self.id), &message.thread_id)?.subject;
                if !message.text.contains(&subject) {
                    message.text.extend(["\n", &subject]);
                }
            }
            fold_into(&mut folded, &message.text);
            all.extend(ngrams(folded.as_bytes()));
        }
        Ok(all)
    }

    /// The sequence numbers up to `through` whose messages may have the folded `word`, newest first.
    pub(super) fn ranges_that_may_have(
        &self,
        word: Vec<u8>,
        through: Seq,
    ) -> Result<impl Iterator<Item = Result<RangeInclusive<Seq>, StoreError>>, StoreError> {
        let filters = self.store.scan(WORD_FILTERS.of(self.id), ..=through, Order::Descending)?;
        // No message has the number 0, so this ends the last range.
        let end = WordFilter { from: Seq(0), through: Seq(0), bits: Vec::new() };
        let mut newest = through;
        let ranges = filters.chain([Ok(end)]).map(move |filter| {
            let filter = filter?;
            let oldest = if filter.may_have(&word) { filter.from } else { filter.through.next() };
            let range = oldest..=newest;
            newest = Seq(filter.from.0.saturating_sub(1));
            Ok(range)
        });
        Ok(ranges.filter(|range| !range.as_ref().is_ok_and(RangeInclusive::is_empty)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With other bits for the same text, the filters in users' stores would hide messages.
    #[test]
    fn the_stored_form_of_a_filter_is_fixed() {
        let mut folded = String::new();
        fold_into(&mut folded, "Deploy the café to production");
        let ngrams: Vec<_> = ngrams(folded.as_bytes()).collect();
        assert_eq!(WordFilter::new(Seq(1), Seq(1), &ngrams).bits, [86, 9, 170, 10, 164, 92]);
    }
}
