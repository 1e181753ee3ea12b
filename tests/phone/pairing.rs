//! From `mship pair` to a credential.

use std::{thread, time::Instant};

use mship_broker::limits::LOGIN_PENALTY;
use mship_harness::{Background, Credential, Serve, Site, WORKSPACE, text};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::{call, http};

fn post(serve: &Serve) -> RequestBuilder {
    http().post(format!("http://{}/pair", serve.http))
}

fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

fn claim(serve: &Serve, code: &str, name: &str) -> (u16, Value) {
    answer(post(serve).json(&json!({"code": code, "name": name})))
}

fn code(site: &Site) -> String {
    text(&site.json(&["pair"]), "code")
}

#[test]
fn a_code_gives_one_credential_however_many_race_for_it() {
    let site = Site::new();
    let serve = site.serve();
    let code = code(&site);
    let claims = [(); 4].map(|()| post(&serve).json(&json!({"code": code, "name": "My iPhone"})));
    let mut answers = claims.map(|it| thread::spawn(|| answer(it))).map(|it| it.join().unwrap());
    answers.sort_by_key(|(status, _)| *status);
    assert_eq!(answers.each_ref().map(|(status, _)| *status), [200, 403, 403, 403]);

    let (_, credential) = &answers[0];
    let mut phone = serve.connect(&Credential::from(credential));
    let hello = call(&mut phone, "hello", json!({}));
    assert_eq!(
        (&hello["device"], &hello["host_id"]),
        (&json!("my-iphone"), &credential["host_id"])
    );
    assert_eq!(phone.send(json!({"text": "hello"}))["status"], "stored");
    assert!(text(&phone.request("offer_code", json!({})), "error").contains("may not"));

    let log = serve.stop();
    let log = log.stdout + &log.stderr;
    assert!(!log.contains("pair=") && !log.contains(&code), "{log}");
    assert!(!log.contains(&text(credential, "password")), "{log}");
}

#[test]
fn wrong_guesses_are_slowed_and_logged_and_end_no_code() {
    let site = Site::new();
    let mut serve = site.serve();
    let code = code(&site);
    let guess = |number| {
        let request = post(&serve).json(&json!({"code": format!("0000-0000-{number:04}")}));
        thread::spawn(|| {
            let began = Instant::now();
            assert_eq!(answer(request).0, 403);
            assert!(began.elapsed() >= LOGIN_PENALTY);
        })
    };
    let guesses: Vec<_> = (0..25).map(guess).collect();
    guesses.into_iter().for_each(|guess| guess.join().unwrap());
    assert_eq!(claim(&serve, &code, "").0, 200);
    let line = serve.process.expect_log("refused a pairing from 127.0.0.1");
    assert!(!line.contains("0000-"), "{line}");
}

#[test]
fn bad_claims_and_foreign_pages_use_up_nothing() {
    let site = Site::new();
    let serve = site.serve();
    let claim = json!({"code": code(&site)});
    for (request, status) in [
        (post(&serve).json(&claim).header("origin", "https://foreign.example"), 403),
        (post(&serve).body(claim.to_string()), 415),
        (post(&serve).json(&json!({"code": 7})), 422),
        (post(&serve).json(&json!({"code": "é\u{0}"})), 403),
        (post(&serve).json(&json!({"code": "7".repeat(5000)})), 413),
    ] {
        let (got, body) = answer(request);
        assert!(got == status && body["error"].is_string(), "{got} {body}");
    }
    assert_eq!(answer(post(&serve).json(&claim)).0, 200);
}

#[test]
fn a_suggested_name_is_made_safe_and_never_takes_over_a_device() {
    let site = Site::new();
    let serve = site.serve();
    let first = site.device("phone", "admin");
    let long = "x".repeat(100);
    for (suggested, given) in [
        ("Phone", "phone-2"),
        ("Телефон Анны", "telefon-anny"),
        ("…", "phone-3"),
        ("-../a\n#b", "a-b"),
        (&long, &long[..32]),
    ] {
        assert_eq!(claim(&serve, &code(&site), suggested).1["username"], given);
    }
    serve.connect(&first);
}

#[test]
fn only_the_workspace_flag_confines_a_credential() {
    let site = Site::new();
    Background::start(site.command(&["init", "--id", "other"]).current_dir(site.mkdir("other")))
        .finish()
        .ok();
    let serve = site.serve();
    for (args, reached) in [
        (&["pair"][..], json!(["other", WORKSPACE])),
        (&["pair", "--workspace", WORKSPACE], json!([WORKSPACE])),
    ] {
        let (_, credential) = claim(&serve, &text(&site.json(args), "code"), "");
        let mut phone = serve.connect(&Credential::from(&credential));
        assert_eq!(call(&mut phone, "hello", json!({}))["workspaces"], reached);
    }
    site.run(&["pair", "--workspace", "nowhere"]).fails(1, "nowhere");
}

#[test]
fn pair_says_what_to_run_next_until_a_phone_can_reach_the_link() {
    let site = Site::new();
    site.run(&["pair"]).fails(1, "mship serve");

    let serve = site.serve();
    let invitation = site.json(&["pair"]);
    assert_eq!(invitation["reachable"], false);
    let advice = text(&invitation, "advice");
    assert!(advice.contains("'mship setup'") && advice.contains("serve --tailscale"), "{advice}");
    serve.stop();

    let _serve = site.serve_with(&["--public-url", "https://laptop.tail1.ts.net"]);
    let invitation = site.json(&["pair"]);
    let link = format!("https://laptop.tail1.ts.net/#pair={}", text(&invitation, "code"));
    assert_eq!(invitation["link"], link);
    assert_eq!((&invitation["reachable"], &invitation["advice"]), (&json!(true), &Value::Null));
}

#[test]
#[ignore = "needs script from util-linux, and the app"]
fn serve_on_a_terminal_shows_a_code_while_no_phone_is_paired() {
    let site = Site::new();
    site.device("grafana", "dashboard");
    let mut on_terminal = site.program("script");
    let mut serve = site.serve_as(on_terminal.args(["-qc", "exec mship serve", "/dev/null"]));
    serve.process.expect_output("█▀▀▀▀▀█");
    let line = serve.process.expect_output("Code");
    assert_eq!(claim(&serve, line.split_whitespace().last().unwrap(), "").0, 200);
}
