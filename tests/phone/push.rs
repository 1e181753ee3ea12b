//! Web Push. A route's pushes come in order, so that a later one proves an earlier was not sent.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use mship_harness::{Background, Credential, HookedAgent, Peer, Serve, Site, WORKSPACE, text};
use serde_json::{Value, json};

use crate::{
    call, push_status,
    service::{Service, subscription},
};

/// A thread, and a phone that has subscribed at `service`. `spare` is allowed too.
struct Scene {
    serve: Serve,
    site: Site,
    thread: String,
    credential: Credential,
    phone: Peer,
    service: Service,
    spare: Service,
}

impl Scene {
    fn new() -> Scene {
        let (site, mut service, spare) = (Site::new(), Service::start(), Service::start());
        let (thread, credential) = (site.send("Ship it"), site.device("phone", "operator"));
        site.run(&["reply", &thread, "history"]).ok();
        let serve = serve(&site, [&service, &spare]);
        let mut phone = serve.connect(&credential);
        service.subscribe(&mut phone);
        Scene { serve, site, thread, credential, phone, service, spare }
    }

    fn reply(&self, text: &str) {
        self.site.run(&["reply", &self.thread, text]).ok();
    }

    fn ask(&self, question: &str) {
        self.site.run(&["ask", &self.thread, question, "--option=Yes", "--option=No"]).ok();
    }

    fn latest(&mut self) -> Value {
        let page = call(&mut self.phone, "messages", json!({"thread": self.thread, "limit": 1}));
        page["messages"][0].clone()
    }

    fn serve_again(&mut self) {
        self.serve = serve(&self.site, [&self.service, &self.spare]);
        self.phone = self.serve.connect(&self.credential);
    }

    /// Subscribes another device at the spare service.
    fn subscribe_spare(&mut self, name: &str) -> Peer {
        let mut peer = self.serve.connect(&self.site.device(name, "operator"));
        self.spare.subscribe(&mut peer);
        peer
    }
}

fn serve(site: &Site, allowed: [&Service; 2]) -> Serve {
    let mut command = site.command(&["serve"]);
    command.env("MSHIP_PUSH_ALLOW", allowed.map(|it| &*it.origin).join(","));
    site.serve_as(command.env("MSHIP_LOG", "debug"))
}

#[test]
fn replies_and_cards_are_pushed_and_a_button_answers_its_card() {
    let mut scene = Scene::new();
    scene.site.send("the operator's own message");
    scene.reply("On it");
    let note = scene.service.expect("On it");
    let token = note.authorization.clone();
    assert_eq!(note.accept()["actions"], json!([]));

    scene.site.run(&["reply", "--needs-you", &scene.thread, "Log in"]).ok();
    let task = scene.service.expect("Log in");
    assert_eq!(task.authorization, token);
    assert_eq!(task.accept()["actions"], json!([{"label": "Done", "options": []}]));

    scene.ask("Now?");
    let (push, card) = (scene.service.next().accept(), scene.latest());
    let expected = json!({
        "host_id": call(&mut scene.phone, "hello", json!({}))["host_id"], "workspace": WORKSPACE,
        "thread_id": scene.thread, "id": card["id"], "seq": card["seq"], "kind": "decision",
        "title": "Ship it", "body": "Now?",
        "actions": [{"label": "Yes", "options": [0]}, {"label": "No", "options": [1]}],
    });
    assert_eq!(push, expected);
    scene
        .phone
        .send(json!({"answer": {"card": push["id"], "options": push["actions"][1]["options"]}}));
    assert_eq!(scene.latest()["text"], "No");
}

#[test]
fn at_the_desk_a_script_is_pushed_at_once_and_doctor_says_why_a_report_is_not() {
    let mut scene = Scene::new();
    let agent = HookedAgent::start(&scene.site, "api");
    scene.site.run(&["delete", &scene.thread]).ok();
    agent.types("Fix the login");
    agent.finishes("Fixed.");
    scene.site.run(&["notify", "--from", "cron", "Disk full"]).ok();
    assert_eq!(scene.service.expect("Disk full").accept()["title"], "cron: Disk full");
    let mut confirm = scene.site.start(&["confirm", "Deploy?"]);
    let push = scene.service.expect("Deploy?").accept();

    let findings: Vec<Value> = serde_json::from_str(&scene.site.run(&["doctor"]).stdout).unwrap();
    let detail = text(findings.iter().find(|it| it["check"] == "presence").unwrap(), "detail");
    assert!(detail.contains("held: 1") && detail.contains("had just been typed"), "{detail}");

    let yes = json!({"card": push["id"], "options": push["actions"][0]["options"]});
    scene.phone.send(json!({"answer": yes}));
    confirm.finish().ok();
    scene.service.expect("Fixed.").accept();
}

#[test]
fn a_push_is_plain_text_and_only_a_short_command_gets_allow_and_deny() {
    let mut scene = Scene::new();
    scene.reply("## Done\n\nIt is **green**: `a_b`");
    scene.service.expect("Done\nIt is green: a_b").accept();

    let agent = scene.site.agent();
    let prompt = |tool: &str, input: Value| {
        let rules = json!([{"type": "setMode", "mode": "acceptEdits"}]);
        let call = json!({
            "session_id": "s", "cwd": scene.site.folder,
            "tool_name": tool, "tool_input": input, "permission_suggestions": rules,
        });
        let mut hook = scene.site.command_of(&agent, &["_approve"]);
        let hook = Background::with_input(&mut hook, call.to_string().as_bytes());
        (hook, scene.service.next().accept())
    };
    let (_hook, edit) = prompt("Write", json!({"file_path": "a.txt", "content": "hi\n"}));
    assert_eq!((&edit["title"], &edit["body"]), (&json!("project: Create a.txt"), &json!("+hi")));
    assert_eq!(edit["actions"], json!([]));
    for input in [
        json!({"command": format!("ls {}; rm -r .", " ".repeat(200))}),
        json!({"command": "ls \u{202e}. r- mr"}),
        json!({"command": "ls", "other": "x".repeat(200)}),
    ] {
        assert_eq!(prompt("Bash", input).1["actions"], json!([]));
    }

    let (mut hook, push) = prompt("Bash", json!({"command": "rm *.o *.a", "description": "Tidy"}));
    assert_eq!(push["title"], "project: Run rm *.o *.a");
    assert_eq!(push["body"], "rm *.o *.a");
    let buttons = json!([{"label": "Allow", "options": [0]}, {"label": "Deny", "options": [1]}]);
    assert_eq!(push["actions"], buttons);
    scene.phone.send(json!({"answer": {"card": push["id"], "options": buttons[0]["options"]}}));
    assert_eq!(
        hook.finish().json()["hookSpecificOutput"]["decision"],
        json!({"behavior": "allow"})
    );
}

#[test]
fn a_long_card_is_cut_to_fit_has_no_buttons_and_shrinks_if_asked() {
    let mut scene = Scene::new();
    for filler in ["😀", "\u{1}", "\""] {
        let opened = scene.phone.send(json!({"subject": "😀".repeat(500), "text": "Long"}));
        scene.thread = text(&opened, "thread_id");
        scene.ask(&format!("x{}", filler.repeat(5000)));
        let first = scene.service.next().answer(StatusCode::PAYLOAD_TOO_LARGE);
        assert!(text(&first, "body").ends_with('…') && text(&first, "title").ends_with("😀…"));
        assert_eq!(first["actions"], json!([]));
        let second = scene.service.next().accept();
        assert!(second["id"] == first["id"] && second.to_string().len() < first.to_string().len());
    }
}

#[test]
fn a_busy_service_is_given_the_time_that_it_asks_for() {
    let scene = Scene::new();
    scene.reply("one");
    scene.reply("two");
    let (push, asked) = (scene.service.expect("one"), Instant::now());
    push.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]));
    let again = scene.service.expect("one");
    // A lower bound holds on any machine.
    assert!(asked.elapsed() >= Duration::from_secs(2));
    assert_eq!(push_status(&scene.site)[0]["last"]["outcome"], "delayed");
    again.accept();
    scene.service.expect("two").answer(StatusCode::BAD_GATEWAY);
    scene.service.expect("two").accept();
    // Microsoft's service throttles with 406.
    scene.reply("three");
    scene.service.expect("three").answer(StatusCode::NOT_ACCEPTABLE);
    scene.service.expect("three").accept();
}

#[test]
#[ignore = "needs faketime"]
fn a_push_that_is_still_throttled_after_a_day_is_given_up() {
    let mut scene = Scene::new();
    scene.serve.process.stop();
    let reply = ["-f", "-25h", "mship", "reply", &scene.thread, "old"];
    Background::start(scene.site.program("faketime").args(reply)).finish().ok();
    scene.reply("new");
    scene.serve_again();
    scene.service.expect("old").answer(StatusCode::TOO_MANY_REQUESTS);
    scene.service.expect("new").answer(StatusCode::TOO_MANY_REQUESTS);
    scene.service.expect("new").accept();
}

#[test]
fn a_refused_push_is_given_up_with_its_reason_and_no_redirect_is_followed() {
    let mut scene = Scene::new();
    for text in ["one", "two", "three"] {
        scene.reply(text);
    }
    let redirect = (StatusCode::TEMPORARY_REDIRECT, [("location", scene.spare.origin.clone())]);
    scene.service.expect("one").answer(redirect);
    scene.service.expect("two").answer((StatusCode::FORBIDDEN, r#"{"reason":"BadJwtToken"}"#));
    let _unanswered = scene.service.expect("three");
    assert!(scene.spare.has_nothing());

    let route = &push_status(&scene.site)[0];
    assert_eq!((&route["device"], &route["last"]["outcome"]), (&json!("phone"), &json!("refused")));
    assert!(text(&route["last"], "detail").contains("BadJwtToken"), "{route}");
    assert!(scene.phone.request("push_status", json!({}))["error"].is_string());
    assert!(!scene.serve.stop().stderr.contains("secret-path"));
}

#[test]
fn a_subscription_that_is_gone_is_dropped_and_the_next_gets_what_it_missed() {
    let mut scene = Scene::new();
    scene.reply("one");
    scene.service.expect("one").answer(StatusCode::GONE);
    scene.serve.process.expect_log("has ended");
    assert_eq!(push_status(&scene.site)[0]["active"], false);
    assert!(text(&scene.phone.request("push_test", json!({})), "error").contains("no push"));

    scene.reply("two");
    scene.spare.subscribe(&mut scene.phone);
    scene.reply("three");
    for text in ["one", "two", "three"] {
        scene.spare.expect(text).accept();
    }
    assert!(scene.service.has_nothing());
}

#[test]
fn pending_pushes_survive_a_kill_and_none_is_sent_twice() {
    let mut scene = Scene::new();
    scene.reply("delivered");
    scene.reply("in flight");
    scene.service.expect("delivered").accept();
    let _unanswered = scene.service.expect("in flight");
    scene.serve.process.kill();
    scene.reply("while down");

    scene.serve_again();
    call(
        &mut scene.phone,
        "push_subscribe",
        subscription(&format!("{}/send/secret-path", scene.service.origin)),
    );
    scene.service.expect("in flight").accept();
    scene.service.expect("while down").accept();
    scene.reply("after");
    scene.service.expect("after").accept();
}

#[test]
fn imported_history_is_not_pushed_and_costs_no_pending_push() {
    let mut source = Scene::new();
    source.ask("An open card from elsewhere");
    source.serve.process.kill();
    let history = source.site.run(&["export"]).ok().stdout;

    let mut scene = Scene::new();
    scene.serve.process.kill();
    scene.reply("before");
    let mut import = scene.site.command(&["import", "-"]);
    Background::with_input(&mut import, history.as_bytes()).finish().ok();
    assert_eq!(scene.site.json(&["messages", &source.thread])["needs_decision"], true);
    scene.reply("after");
    scene.serve_again();
    scene.service.expect("before").accept();
    scene.service.expect("after").accept();
}

#[test]
fn a_stalled_service_delays_no_message_and_no_other_device() {
    let mut scene = Scene::new();
    let _tablet = scene.subscribe_spare("tablet");
    scene.reply("one");
    let stalled = scene.service.expect("one");
    scene.spare.expect("one").accept();

    scene.ask("Answered meanwhile?");
    scene.spare.expect("Answered meanwhile?").accept();
    assert_eq!(
        scene.phone.send(json!({"thread_id": scene.thread, "text": "Yes"}))["status"],
        "stored"
    );
    scene.reply("two");
    scene.spare.expect("two").accept();

    stalled.accept();
    scene.service.expect("two").accept();
}

#[test]
fn only_the_device_that_confirms_a_message_is_spared_its_push() {
    let mut scene = Scene::new();
    let _tablet = scene.subscribe_spare("tablet");
    // The stall leaves the confirmation all the time that it needs.
    scene.reply("stall");
    let stalled = scene.service.expect("stall");
    scene.reply("confirmed");
    call(&mut scene.phone, "viewing", json!({"visible": true, "seq": u32::MAX}));
    stalled.accept();

    let mut dashboard = scene.serve.connect(&scene.site.device("grafana", "dashboard"));
    dashboard.expect("state", |_| true);
    scene.reply("suspended in view");
    scene.service.expect("suspended in view").accept();
    for body in ["stall", "confirmed", "suspended in view"] {
        scene.spare.expect(body).accept();
    }

    call(&mut scene.phone, "push_test", json!({}));
    assert_eq!(scene.service.next().accept()["title"], "mship");
}

#[test]
fn a_device_that_left_gets_nothing_and_its_name_inherits_nothing() {
    let mut scene = Scene::new();
    let mut tablet = scene.subscribe_spare("tablet");
    call(&mut tablet, "push_unsubscribe", json!({}));
    scene.reply("one");
    scene.service.expect("one").accept();
    scene.spare.subscribe(&mut tablet);

    scene.serve.process.kill();
    scene.site.run(&["device", "revoke", "phone"]).ok();
    scene.credential = scene.site.device("phone", "operator");
    scene.serve_again();
    scene.reply("two");
    scene.spare.expect("two").accept();
    assert!(scene.service.has_nothing());

    scene.site.run(&["device", "revoke", "tablet"]).ok();
    assert_eq!(push_status(&scene.site), json!([]));
}

#[test]
fn a_new_workspace_is_pushed_but_not_to_a_device_confined_to_another() {
    let mut scene = Scene::new();
    let add = ["device", "add", "guest", "--role", "operator", "--workspace", WORKSPACE];
    let mut guest = scene.serve.connect(&Credential::from(&scene.site.json(&add)));
    scene.spare.subscribe(&mut guest);

    scene.serve.process.kill();
    let (site, folder) = (&scene.site, scene.site.mkdir("other"));
    let run =
        |args: &[&str]| Background::start(site.command(args).current_dir(&folder)).finish().ok();
    run(&["init", "--id", "other"]);
    run(&["reply", &text(&run(&["send", "Elsewhere"]).json(), "thread_id"), "private"]);
    scene.serve_again();
    scene.reply("shared");
    assert_eq!(scene.service.expect("private").accept()["workspace"], "other");
    scene.spare.expect("shared").accept();
}

#[test]
fn an_endpoint_must_be_public_or_allowed_and_its_keys_sound() {
    let mut scene = Scene::new();
    let unlisted = Service::start();
    let secure = unlisted.origin.replace("http", "https");
    let mut bad_point = subscription(&scene.spare.origin);
    bad_point["keys"]["p256dh"] = format!("BA{}", "A".repeat(85)).into();
    for (subscription, cause) in [
        (subscription(&unlisted.origin), "public address"),
        (subscription(&secure), "public address"),
        (subscription(&secure.replace("127.0.0.1", "localhost")), "public address"),
        (subscription("not a URL"), "URL"),
        (bad_point, "keys"),
    ] {
        let error = text(&scene.phone.request("push_subscribe", subscription), "error");
        assert!(error.contains(cause), "{error}");
    }
    scene.reply("still subscribed");
    scene.service.expect("still subscribed").accept();

    scene.serve.process.kill();
    let mut strict = scene.site.serve();
    scene.reply("no longer allowed");
    strict.process.expect_log("public address");
    assert!(scene.service.has_nothing() && unlisted.has_nothing());
}

#[test]
fn a_permission_prompt_of_no_known_agent_is_pushed() {
    let mut scene = Scene::new();
    let prompt = json!({"tool_name": "Bash", "tool_input": {"command": "git push"}}).to_string();
    let mut hook =
        Background::with_input(&mut scene.site.command(&["_approve"]), prompt.as_bytes());
    let push = scene.service.next().accept();
    assert_eq!(push["title"], "Run git push");
    assert!(text(&push, "body").contains("git push"), "{push}");
    scene.phone.send(json!({"answer": {"card": push["id"], "options": [0]}}));
    assert_eq!(hook.finish().json()["hookSpecificOutput"]["decision"]["behavior"], "allow");
}
