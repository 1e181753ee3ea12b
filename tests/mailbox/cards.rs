//! Needs-you and decision cards, and what closes them.

use mship_harness::{Peer, Serve, Site, text};
use serde_json::{Value, json};

use crate::{each, served};

struct Talk {
    site: Site,
    operator: Peer,
    _serve: Serve,
}

impl Talk {
    fn new() -> Talk {
        let (site, _serve, mut operator) = served();
        operator.send(json!({"id": "t", "text": "Go"}));
        Talk { site, operator, _serve }
    }

    /// Runs a command of the agent, and gives the card that it wrote.
    fn card(&mut self, args: &[&str]) -> Value {
        self.site.run(args).ok();
        self.operator.expect("reply", |_| true)
    }

    fn ask(&mut self, flags: &[&str]) -> Value {
        self.card(&[&["ask", "t", "Sure?", "--option", "Yes", "--option", "No"], flags].concat())
    }

    fn answer(&mut self, card: &Value, options: &[usize]) -> Value {
        self.operator.send(json!({"answer": {"card": card["id"], "options": options}}))
    }

    fn say(&mut self, words: &str) -> Value {
        self.operator.send(json!({"thread_id": "t", "text": words}))
    }

    fn open_cards(&self) -> Vec<String> {
        each(&self.site.json(&["threads"])[0]["cards"], "id")
    }

    /// The newest message as the agent reads it.
    fn read(&self) -> Value {
        self.site.json(&["messages", "t"])["messages"].as_array().unwrap().last().unwrap().clone()
    }
}

#[track_caller]
fn assert_rejected(receipt: &Value, cause: &str) {
    assert!(receipt["status"] == "rejected" && text(receipt, "error").contains(cause), "{receipt}");
}

#[test]
fn with_two_cards_open_an_answer_closes_its_own_and_typed_text_neither() {
    let mut talk = Talk::new();
    let (first, second) = (talk.ask(&[]), talk.ask(&["--recommend", "1"]));
    let decision = json!({"options": ["Yes", "No"], "recommended": 1, "allow_free_text": true, "multi": false});
    assert_eq!(second["decision"], decision);

    talk.say("Yes");
    assert_eq!(talk.open_cards().len(), 2);
    talk.answer(&first, &[1]);
    assert_eq!(talk.open_cards(), [text(&second, "id")]);
    let read = talk.read();
    assert_eq!((&read["text"], &read["answer"]["options"]), (&json!("No"), &json!([1])));
    assert_rejected(&talk.answer(&first, &[0]), "already closed");
}

#[test]
fn typed_text_picks_an_option_and_other_text_leaves_a_card_without_free_text_open() {
    let mut talk = Talk::new();
    let card = talk.ask(&["--no-free-text"]);
    assert_eq!(talk.say("stop")["status"], "stored");
    talk.operator.send(json!({"thread_id": "t", "text": "Yes", "no_answer": true}));

    let earlier = card["seq"].as_u64().unwrap() - 1;
    for words in ["written before the card", "Yes"] {
        let receipt =
            talk.operator.send(json!({"thread_id": "t", "text": words, "after": earlier}));
        assert_eq!(receipt["status"], "stored");
    }
    assert_eq!(talk.open_cards().len(), 1);

    talk.say("no \r\n");
    let read = talk.read();
    assert_eq!((&read["text"], &read["answer"]["options"]), (&json!("No"), &json!([1])));
    assert_eq!(talk.site.json(&["messages", "t"])["needs_decision"], false);
}

#[test]
fn only_done_closes_a_needs_you_card() {
    let mut talk = Talk::new();
    talk.card(&["reply", "--needs-you", "t", "Plug in the key."]);
    talk.say("hold on, not yet");
    assert_eq!(talk.open_cards().len(), 1);
    talk.say("Done\n");
    assert_eq!(talk.open_cards().len(), 0);
}

#[test]
fn an_answer_must_fit_its_card() {
    let mut talk = Talk::new();
    let (single, multi) = (talk.ask(&[]), talk.ask(&["--multi"]));
    assert_rejected(&talk.answer(&single, &[0, 1]), "one option");
    assert_rejected(&talk.answer(&single, &[2]), "no option 2");
    assert_rejected(&talk.answer(&single, &[]), "choose from");
    assert_rejected(&talk.answer(&json!({"id": "t"}), &[0]), "no card 't'");

    let both = json!({"answer": {"card": multi["id"], "options": [0, 1]}, "text": "it depends"});
    talk.operator.send(both);
    assert_eq!(talk.read()["text"], "Yes\nNo\n\nit depends");
}

#[test]
fn a_task_stays_open_until_it_is_done_or_dismissed() {
    let mut talk = Talk::new();
    let task = talk.card(&["reply", "--needs-you", "t", "Plug it in"]);
    talk.card(&["reply", "t", "A later note"]);
    talk.operator.expect("state", |state| state["needs_you"] == 1);
    talk.answer(&task, &[]);
    assert_eq!(talk.read()["text"], "Done");

    let card = talk.ask(&["--no-free-text"]);
    talk.operator.send(json!({"answer": {"card": card["id"], "dismiss": true}}));
    assert_eq!(talk.site.json(&["inbox"])[0]["pending"], "Dismissed without an answer: Sure?");
    assert_eq!(talk.open_cards().len(), 0);
}
