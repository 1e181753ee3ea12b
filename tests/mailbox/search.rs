//! Finding threads, and the order in which they are listed.

use std::fs;

use itertools::Itertools;
use mship_harness::{Background, Site, WORKSPACE};
use serde_json::{Value, json};

use crate::{each, served};

fn search(site: &Site, query: &str) -> Value {
    site.json(&["threads", "--search", query])
}

/// Imports one answered message for each thread id, time and text.
fn import(site: &Site, messages: impl Iterator<Item = (String, String, String)>) {
    let mut records = messages.enumerate().map(|(index, (thread, time, text))| {
        json!({
            "id": format!("m{index}"), "thread_id": thread, "seq": 0, "follows": 0, "role": "human",
            "kind": "note", "text": text, "created_at": time, "subject": thread,
            "progress": "answered",
        })
    });
    let file = site.root().join("old.jsonl");
    fs::write(&file, records.join("\n")).unwrap();
    site.run(&["import", file.to_str().unwrap()]).ok();
}

#[test]
fn words_are_found_in_any_order_case_accents_and_form() {
    let site = Site::new();
    let cases = [
        ("Meet at the café", vec!["cafe", "CAFE\u{301}", "café meet"]),
        ("A nai\u{308}ve plan", vec!["naïve", "naive"]),
        ("deploy the api", vec!["api deploy", "  api\u{3000}ＤＥＰＬＯＹ api "]),
        ("Die Straße in Łódź", vec!["strasse lodz"]),
        ("ΟΔΌΣ", vec!["οδος"]),
        ("请把服务部署到生产环境", vec!["部署", "环境 服务"]),
        ("本番のデータベースを更新", vec!["ﾃﾞｰﾀ", "更新 本番"]),
        ("don't use a.*b", vec!["don’t", ".*"]),
        (r#"open "C:\Users\me""#, vec![r"c:\users\ME", "“c:", "\\"]),
    ];
    for (text, _) in &cases {
        // A message that opens no thread is passed over unless its JSON has the word.
        site.run(&["send", "--thread", &site.send("+"), text]).ok();
    }
    for (text, queries) in cases {
        for query in queries {
            assert_eq!(each(&search(&site, query), "excerpt"), [text], "{query}");
        }
    }
    for query in ["deploy zebra", "cafe api", "テータ"] {
        assert_eq!(search(&site, query), json!([]), "{query}");
    }
    assert_eq!(each(&search(&site, " "), "id").len(), 9);
    site.run(&["threads", "--search", &(0..33).join(" ")]).fails(1, "at most 32 words");
}

#[test]
fn words_may_be_spread_over_a_thread_and_one_message_with_all_is_preferred() {
    let (site, _serve, mut operator) = served();
    site.run(&["send", "--subject", "Billing", "restart the api"]).ok();
    let thread = each(&site.json(&["threads"]), "id").remove(0);
    let long = format!("{}the api is\nready to deploy{}", "é ".repeat(500), " ü".repeat(500));
    for reply in [&long, "deploy done"] {
        site.run(&["reply", &thread, reply]).ok();
    }
    let messages = site.json(&["messages", &thread])["messages"].clone();
    let mut found = |query: &str| {
        let response = operator.request("threads", json!({"search": query}));
        let found = &response["result"]["matches"][0];
        assert_eq!(found["thread_id"], *thread, "{query}");
        (found["seq"].clone(), found["excerpt"].as_str().unwrap().to_owned())
    };

    let (seq, excerpt) = found("deploy api");
    assert_eq!(seq, messages[1]["seq"]);
    assert!(excerpt.contains("the api is ready to deploy") && excerpt.len() < 200, "{excerpt}");
    let spread = "restart the api…deploy done".to_owned();
    assert_eq!(found("done restart"), (messages[0]["seq"].clone(), spread));
    assert_eq!(found("billing done"), (messages[2]["seq"].clone(), "deploy done".into()));
    assert_eq!(found("billing"), (Value::Null, String::new()));
}

#[test]
fn a_search_goes_on_past_threads_that_have_only_some_words() {
    let site = Site::new();
    let text = |index| if index == 0 { "deployment x" } else { "deployment" }.to_owned();
    let time = "2020-01-01T00:00:00Z";
    import(&site, (0..4500).map(|it| (format!("t{}", it / 1500), time.into(), text(it))));
    assert_eq!(each(&search(&site, "x deployment"), "id"), ["t0"]);
}

#[test]
fn the_index_hides_no_word_and_keeps_none_of_a_deleted_thread() {
    let (site, _serve, mut operator) = served();
    let mut random = fastrand::Rng::with_seed(1);
    let letters: Vec<_> = "abcdefghijklmnopqrstuvwxyzéß部署".chars().collect();
    let mut word = |length| (0..length).map(|_| random.choice(&letters).unwrap()).join("");
    let words_in = |index| if index == 350 { 10_000 } else { 20 + index % 200 };
    let texts = (0..600).map(|it| (0..words_in(it)).map(|_| word(8)).join(" ")).collect_vec();
    let thread_of = |index: usize| format!("thread{}x", index % 300);
    let time = "2020-01-01T00:00:00Z";
    import(
        &site,
        texts.iter().enumerate().map(|(at, it)| (thread_of(at), time.into(), it.clone())),
    );
    let filters = || {
        let store = fs::read(site.home.join("store.redb")).unwrap();
        memchr::memmem::find_iter(&store, br#""bits":"#).count()
    };
    assert!(filters() >= 10);

    let mut found = |query: &str| {
        each(&operator.request("threads", json!({"search": query}))["result"]["threads"], "id")
    };
    for is_after_deleting in [false, true] {
        for (index, text) in texts.iter().enumerate().step_by(7) {
            let is_there = !is_after_deleting || index % 300 != 140;
            let expected = Vec::from_iter(is_there.then(|| thread_of(index)));
            let inside_word: String = text.chars().skip(10).take(6).collect();
            assert_eq!(found(&inside_word.to_uppercase()), expected, "{inside_word}");
            assert_eq!(found(&thread_of(index)), expected);
        }
        site.run(&["delete", "thread140x"]);
    }
    site.run(&["workspace", "remove", "--delete-history", WORKSPACE]).ok();
    assert_eq!(filters(), 0);
}

#[test]
fn imported_threads_are_listed_by_their_own_time() {
    let site = Site::new();
    let today = site.send("deploy today");
    // Out of order, and hundreds to each time, so that pages end between equal times.
    let time = |index| format!("{}-01-01T00:00:00Z", 2010 + index % 7);
    import(&site, (0..3000).map(|it| (format!("old{it}"), time(it), "deploy".into())));

    let threads = site.json(&["threads"]);
    let ids = each(&threads, "id");
    assert_eq!((ids.len(), &ids[0]), (3001, &today));
    assert!(each(&threads, "updated_at").iter().rev().is_sorted());
    for flags in [&["--limit", "3"][..], &["--limit", "3", "--search", "deploy"]] {
        assert_eq!(each(&site.json(&[&["threads"], flags].concat()), "id"), ids[..3]);
    }

    assert_eq!(each(&search(&site, "OLD1400"), "id"), ["old1400"]);

    site.run(&["reply", "old1400", "back"]).ok();
    assert_eq!(each(&site.json(&["threads", "--limit", "2"]), "id"), ["old1400", &today]);
}

#[test]
#[ignore = "needs faketime"]
fn a_new_message_is_on_top_whatever_the_clock_says() {
    let site = Site::new();
    import(&site, [("future".into(), "2999-01-01T00:00:00Z".into(), "x".into())].into_iter());
    site.send("second");
    Background::start(site.program("faketime").args(["-f", "-2d", "mship", "send", "third"]))
        .finish()
        .ok();
    assert_eq!(each(&site.json(&["threads"]), "subject"), ["third", "second", "future"]);
    assert_eq!(each(&site.json(&["threads", "--limit", "1"]), "subject"), ["third"]);
}
