//! Folds text for comparison, so that case, accents and Unicode form make no difference.
//!
//! The app folds in the same way. Both are tested against `protocol/vectors/folding.json`.

use unicode_normalization::char::decompose_compatible;

/// Replaces the contents of `folded` with the folded `text`.
pub fn fold_into(folded: &mut String, text: &str) {
    folded.clear();
    if text.is_ascii() {
        folded.push_str(text);
        folded.make_ascii_uppercase();
    } else {
        text.chars().for_each(|character| push_folded(folded, character));
    }
}

/// The offset in `text` of the character that gave the byte at `offset` of the folded `text`.
pub fn original_offset(text: &str, offset: usize) -> usize {
    if text.is_ascii() {
        return offset;
    }
    let mut folded = String::new();
    for (at, character) in text.char_indices() {
        push_folded(&mut folded, character);
        if folded.len() > offset {
            return at;
        }
    }
    text.len()
}

fn push_folded(folded: &mut String, character: char) {
    if character.is_ascii() {
        return folded.push(character.to_ascii_uppercase());
    }
    decompose_compatible(character, |part| {
        if !is_accent(part) {
            // Through both cases, since neither alone unites ß with ẞ and σ with ς.
            folded.extend(part.to_lowercase().flat_map(char::to_uppercase).map(plain_form));
        }
    });
}

/// Accents, Hebrew and Arabic vowel points, and variation selectors. Other marks, such as Indic
/// vowels and Japanese voicing, make another word.
fn is_accent(character: char) -> bool {
    matches!(
        character,
        '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{fe00}'..='\u{fe0f}'
    )
}

/// Unicode decomposes neither a letter with a stroke nor the quotes that a phone's keyboard types.
fn plain_form(character: char) -> char {
    match character {
        'Đ' => 'D',
        'Ł' => 'L',
        'Ø' => 'O',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn folds_the_shared_vectors() {
        let vectors = include_str!("../../../../protocol/vectors/folding.json");
        let mut folded = String::new();
        for (text, expected) in serde_json::from_str::<Vec<(String, String)>>(vectors).unwrap() {
            super::fold_into(&mut folded, &text);
            assert_eq!(folded, expected, "{text}");
        }
    }
}
