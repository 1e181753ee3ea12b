use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn parse(payload: &str) -> Submission {
    Submission::parse(payload.as_bytes(), None).unwrap()
}

#[test]
fn anything_but_a_message_object_is_text() {
    for payload in ["hello", "42", "[1]", "\"quoted\"", r#"{"other":1}"#, r#"{"text":"cut"#] {
        assert_eq!(parse(payload), Submission { text: Some(payload.into()), ..Default::default() });
    }
}

#[test]
fn payloads_as_people_save_them_read_like_clean_ones() {
    let clean = parse(r#"{"thread_id":"t1","text":"café"}"#);
    for payload in [
        "\u{feff}{\"thread_id\":\"t1\",\"text\":\"café\"}",
        "\r\n{\r\n  \"thread_id\": \"t1\",\r\n  \"text\": \"caf\\u00e9\"\r\n}\r\n\r\n",
        r#"{"threadId":"t1","Text":"café"}"#,
        r#"{"THREAD-ID":"t1","text":"café","id":"","subject":null,"extra":[]}"#,
    ] {
        assert_eq!(parse(payload), clean, "{payload}");
    }
}

#[test]
fn bare_text_as_editors_save_it_reads_like_clean_text_and_json_text_is_kept_exactly() {
    let saved = "\u{feff}\r\n  indented\r\n\r\nmore\r\n \r\n";
    assert_eq!(parse(saved).text.unwrap(), "  indented\n\nmore");
    assert_eq!(parse(r#"{"text":"exact\r\n"}"#).text.unwrap(), "exact\r\n");
}

#[test]
fn a_wrong_type_names_its_field_and_keeps_the_id() {
    let payload = br#"{"id":"m1","answer":{"card":"c","options":["yes"]}}"#;
    let error = Submission::parse(payload, None).unwrap_err();
    assert_eq!(error.id.unwrap().as_str(), "m1");
    assert!(error.cause.starts_with("answer.options[0]: invalid type"), "{}", error.cause);
}

#[test]
fn a_value_that_cannot_be_read_does_not_turn_a_message_into_text() {
    for (fields, cause) in
        [(r#""text":"cut \ud83d""#, "text: "), (r#""text":"x","after":1e999"#, "after: ")]
    {
        let payload = format!(r#"{{"id":"m1",{fields}}}"#);
        let error = Submission::parse(payload.as_bytes(), None).unwrap_err();
        assert_eq!(error.id.unwrap().as_str(), "m1");
        assert!(error.cause.starts_with(cause), "{}", error.cause);
    }
    assert_eq!(parse(r#"{"text":"x","extra":["\ud83d",1e999]}"#), parse("x"));
}

#[test]
fn the_topic_gives_the_id_and_must_agree_with_the_payload() {
    assert_eq!(Submission::parse(b"hi", Some("m1")).unwrap().id.unwrap().as_str(), "m1");
    assert!(Submission::parse(br#"{"id":"m2","text":"hi"}"#, Some("m1")).is_err());
}

#[test]
fn the_limit_counts_escapes() {
    assert!(check_text(&"a".repeat(limits::TEXT_BYTES)).is_ok());
    assert!(check_text(&"a".repeat(limits::TEXT_BYTES + 1)).is_err());
    assert!(check_text(&"\u{1}".repeat(limits::TEXT_BYTES / 6 + 1)).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_cut_or_mutated_payload_is_refused_or_reads_back_the_same(
        cut in 0..120usize,
        edits in prop::collection::vec((0..120usize, any::<u8>()), 0..3),
    ) {
        let mut payload = r#"{"id":"m1","thread_id":"t","text":"café","after":4,
            "answer":{"card":"c","options":[0,1]}}"#.as_bytes().to_vec();
        for (at, byte) in edits {
            let at = at % payload.len();
            payload[at] = byte;
        }
        for payload in [&payload[..], &payload[..cut.min(payload.len())]] {
            match Submission::parse(payload, None) {
                Ok(read) if !payload.is_empty() => {
                    prop_assert_eq!(Submission::parse(&to_json(&read), None), Ok(read));
                }
                Ok(read) => prop_assert_eq!(read.text.as_deref(), Some("")),
                Err(error) => prop_assert!(!error.cause.is_empty()),
            }
        }
    }
}
