//! The ntfy route, against the real server.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use mship_harness::{Background, PATIENCE, Site, WORKSPACE, text};
use serde_json::{Value, json};

use crate::{http, push_status};

const TOKEN: &str = "tk_0123456789abcdefghijklmnopqrs";

/// Starts a server that takes only [`TOKEN`] and three messages a day, and gives a topic's URL and its messages.
fn ntfy(site: &Site) -> (Background, String, impl Iterator<Item = Value> + use<>) {
    let config = site.root().join("ntfy.yml");
    let began = Instant::now();
    // ntfy cannot be given a socket or report its port, so a port can be lost to another test.
    'start: loop {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let settings = json!({
            "listen-http": address, "auth-default-access": "deny-all",
            "visitor-message-daily-limit": 3,
            "auth-file": site.root().join(format!("ntfy-{}.db", address.port())),
            "auth-users": [format!("operator:$2a$10${}:admin", "a".repeat(53))],
            "auth-tokens": [format!("operator:{TOKEN}")],
        });
        fs::write(&config, settings.to_string()).unwrap();
        let mut server = Background::start(site.program("ntfy").args(["serve", "-c"]).arg(&config));
        let topic = format!("http://{address}/k3f9");
        while began.elapsed() < PATIENCE {
            let stream = http().get(format!("{topic}/json")).bearer_auth(TOKEN).send();
            if let Ok(stream) = stream.and_then(|stream| stream.error_for_status()) {
                let events = BufReader::new(stream).lines();
                let mut events = events.map(|line| line.unwrap().parse::<Value>().unwrap());
                assert_eq!(events.next().unwrap()["event"], "open");
                return (server, topic, events.take(20).filter(|it| it["event"] == "message"));
            }
            if !server.is_running() && began.elapsed() < PATIENCE / 2 {
                continue 'start;
            }
            thread::sleep(Duration::from_millis(50));
        }
        panic!("ntfy did not start: {:?}", server.kill());
    }
}

#[test]
#[ignore = "needs ntfy"]
fn ntfy_gets_no_text_until_asked_and_no_history() {
    let site = Site::new();
    let (_server, topic, mut messages) = ntfy(&site);
    let thread = site.send("Secret subject");
    site.run(&["reply", &thread, "history"]).ok();
    fs::write(site.root().join("token"), format!("{TOKEN}\n")).unwrap();
    let settings = format!(
        "ntfy = '{topic}'\nntfy_token_file = '../token'\npublic_url = 'https://laptop.example'"
    );
    fs::write(site.home.join("config.toml"), settings).unwrap();

    let mut serve = site.serve_as(site.command(&["serve"]).env("MSHIP_LOG", "debug"));
    site.run(&["ask", &thread, "Secret question", "--option=Secret A", "--option=Secret B"]).ok();
    let bare = messages.next().unwrap();
    assert!(!bare.to_string().contains("Secret"), "{bare}");
    assert_eq!(
        (&bare["message"], &bare["priority"]),
        (&json!("The agent needs a decision"), &json!(4))
    );
    let click = text(&bare, "click");
    assert!(click.starts_with("https://laptop.example/#/t/"), "{click}");
    assert!(click.ends_with(&format!("/{WORKSPACE}/{thread}")), "{click}");
    serve.process.expect_log("pushed to ntfy");
    serve.stop();

    site.run(&["reply", &thread, &format!("Grüße\n{}", "😀".repeat(5000))]).ok();
    let _serve = site.serve_with(&["--ntfy-text"]);
    let full = messages.next().unwrap();
    assert_eq!((&full["title"], &full["attachment"]), (&json!("Secret subject"), &Value::Null));
    assert!(text(&full, "message").starts_with("Grüße\n😀"), "{full}");
}

#[test]
#[ignore = "needs ntfy"]
fn a_missing_token_is_reported() {
    let site = Site::new();
    let (_server, topic, _) = ntfy(&site);
    let mut serve = site.serve_with(&["--ntfy", &topic]);
    site.run(&["reply", &site.send("Hello"), "Hello"]).ok();
    serve.process.expect_log("a push to ntfy was refused");
    assert!(text(&push_status(&site)[0]["last"], "detail").starts_with("403"));
}

#[test]
#[ignore = "needs ntfy"]
fn once_the_daily_quota_is_used_up_nothing_is_sent_until_midnight_utc() {
    let site = Site::new();
    let (_server, topic, _) = ntfy(&site);
    let mut command = site.command(&["serve", "--ntfy", &topic]);
    let mut serve = site.serve_as(command.env("MSHIP_NTFY_TOKEN", TOKEN));
    let thread = site.send("Hello");
    (0..4).for_each(|_| drop(site.run(&["reply", &thread, "Hello"]).ok()));
    let line = serve.process.expect_log("nothing is pushed to ntfy until");
    assert!(line.contains("T00:05:"), "{line}");
    let last = &push_status(&site)[0]["last"];
    assert!(last["outcome"] == "delayed" && text(last, "detail").contains("daily"), "{last}");
}

#[test]
fn an_address_with_no_topic_is_refused() {
    let site = Site::new();
    for url in ["http://127.0.0.1:1", "http://127.0.0.1:1/two%20words"] {
        let flags = ["serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0", "--ntfy", url];
        site.run(&flags).fails(1, "topic");
    }
}
