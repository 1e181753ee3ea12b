//! An operator's publish: a topic, a newline, and a message or a request.
#![no_main]

use mship_protocol::{Channel, Request, Submission, Topic, requests::Operation, to_json};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(newline) = data.iter().position(|byte| *byte == b'\n') else { return };
    let (topic, payload) = (String::from_utf8_lossy(&data[..newline]), &data[newline + 1..]);
    match Topic::parse(&topic).map(|topic| topic.channel) {
        Some(Channel::Inbox(id)) => {
            let Ok(submission) = Submission::parse(payload, id) else { return };
            let again: Submission = serde_json::from_slice(&to_json(&submission)).unwrap();
            assert_eq!((again.fingerprint(), &again), (submission.fingerprint(), &submission));
        }
        Some(Channel::Request(_)) => {
            let Ok(Request { op, args, .. }) = Request::from_payload(payload) else { return };
            let _ = Operation::parse(&op, args.as_deref().map_or("{}", |args| args.get()));
        }
        _ => {}
    }
});
