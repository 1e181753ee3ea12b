//! Reports, activity and the requests about agents: who gets them, on each kind of link.

use std::time::Instant;

use mship_harness::{HookedAgent, brokers::Broker, topic};
use serde_json::{Value, json};

use crate::{
    operator::Operator,
    rig::{Rig, overheard, spy},
};

/// Runs `scenario` on the embedded link and on a sealed external one.
fn on_trusted_links(scenario: fn(&Rig, Operator)) {
    for rig in [Rig::embedded(), Rig::sealed(Broker::rumqttd())] {
        let mut operator = rig.operator();
        for channel in ["report", "activity"] {
            operator.peer.subscribe(&operator.topic(channel));
        }
        scenario(&rig, operator);
    }
}

#[track_caller]
fn call(operator: &mut Operator, op: &str, args: Value) -> Value {
    let mut response = operator.request(op, args);
    assert_eq!(response["error"], Value::Null, "{op}");
    response["result"].take()
}

/// The requests that only an operator's credential or a paired device may make.
fn trusted_requests(thread: &str) -> [(&'static str, Value); 5] {
    [
        ("changes", json!({"agent": "api"})),
        ("diff", json!({"agent": "api", "file": "YQ"})),
        ("stop", json!({"agent": "api"})),
        ("assign", json!({"thread": thread, "agent": "api"})),
        ("presence", json!({"mode": "here"})),
    ]
}

#[track_caller]
fn assert_untouched(rig: &Rig, agent: &HookedAgent) {
    assert!(agent.runs("ls"));
    assert_eq!(rig.site.json(&["threads"])[0]["agent"], Value::Null);
    assert_eq!(rig.site.json(&["presence"])["mode"], "auto");
}

#[test]
fn a_report_is_on_change_at_once_on_report_when_it_is_pushed_and_never_on_reply() {
    on_trusted_links(|rig, mut operator| {
        let agent = HookedAgent::start(&rig.site, "api");
        agent.types("Fix the login");
        agent.finishes("Read at the desk.");
        operator.expect("change", |it| it["message"]["report"] == "finished");
        agent.types("Now the tests");
        agent.finishes("All pass.");
        assert_eq!(call(&mut operator, "presence", json!({}))["held"], 1);

        assert_eq!(call(&mut operator, "presence", json!({"mode": "away"}))["held"], 0);
        let report = operator.expect("report", |_| true);
        assert!(report["text"] == "All pass." && report["subject"] == "Fix the login", "{report}");
        assert_eq!(report["agent"], call(&mut operator, "agents", json!({}))[0]["id"]);

        rig.site.run(&["notify", "No report"]).ok();
        assert_eq!(operator.expect("reply", |_| true)["text"], "No report");
    });
}

#[test]
fn an_operator_lists_assigns_and_stops() {
    on_trusted_links(|rig, mut operator| {
        let agent = HookedAgent::start(&rig.site, "api");
        agent.types("Fix the login");
        assert!(agent.runs("cargo test"));
        let listed = call(&mut operator, "agents", json!({}))[0].take();
        assert!(
            listed["name"] == "api" && listed["activity"]["detail"] == "cargo test",
            "{listed}"
        );

        operator.send(json!({"id": "m1", "text": "Hello"}));
        let thread = call(&mut operator, "assign", json!({"thread": "m1", "agent": "api"}));
        assert_eq!(thread["agent"], listed["id"]);
        assert_eq!(call(&mut operator, "assign", json!({"thread": "m1"}))["agent"], Value::Null);

        assert_eq!(operator.request("stop", json!({"agent": "web"}))["code"], "no_agent");
        assert_eq!(call(&mut operator, "stop", json!({"agent": "api"}))["status"], "after_step");
        assert!(!agent.runs("rm -r target"));
    });
}

#[test]
#[ignore = "needs git"]
fn an_operator_reads_an_agents_changes() {
    on_trusted_links(|rig, mut operator| {
        let _agent = HookedAgent::start(&rig.site, "api");
        let script = "git init -q api; seq -f %0100g 900 >api/file";
        assert!(rig.site.program("sh").args(["-ec", script]).status().unwrap().success());
        let file = call(&mut operator, "changes", json!({"agent": "api"}))["files"][0].take();
        assert_eq!(file["added"], 900);
        let page = call(&mut operator, "diff", json!({"agent": "api", "file": file["id"]}));
        assert!(page["diff"].as_str().unwrap().len() > 60_000 && page["next"].is_u64());
    });
}

#[test]
fn activity_comes_at_most_once_a_second_and_ends_on_the_latest() {
    on_trusted_links(|rig, mut operator| {
        call(&mut operator, "agents", json!({}));
        let (began, mut publishes) = (Instant::now(), 1);
        let agent = HookedAgent::start(&rig.site, "api");
        agent.types("Fix the login");
        (1..=20).for_each(|step| assert!(agent.runs(&format!("step {step}"))));
        while operator.expect("activity", |_| true)[0]["activity"]["detail"] != "step 20" {
            publishes += 1;
        }
        assert!(publishes <= began.elapsed().as_secs() + 1, "{publishes} in {:?}", began.elapsed());
    });
}

#[test]
fn an_external_broker_gets_activity_only_sealed_and_only_for_a_device_that_is_looking() {
    let rig = Rig::plain(Broker::rumqttd());
    let [mut looking, elsewhere] =
        [(); 2].map(|()| Operator::new(rig.broker().connect(), Some(rig.pair())));
    let (mut spy, mut unsealed) = (spy(&rig), rig.operator());
    looking.peer.subscribe(&looking.topic("activity"));
    call(&mut looking, "agents", json!({}));

    let agent = HookedAgent::start(&rig.site, "api");
    agent.types("Fix the login");
    assert!(agent.runs("cat secret"));
    looking.expect("activity", |it| it[0]["activity"]["detail"] == "cat secret");
    let listed = call(&mut unsealed, "agents", json!({}))[0].take();
    assert!(listed["state"] == "working" && listed["activity"].is_null(), "{listed}");
    spy.expect("state", |state| state["working"] == 1);

    let heard = overheard(&mut spy);
    assert!(heard.iter().any(|it| it.topic == looking.topic("activity")));
    let never =
        [topic("activity"), elsewhere.topic("activity"), topic("agents"), topic("presence")];
    for publish in heard {
        assert!(!never.contains(&publish.topic), "{}", publish.topic);
        assert!(!String::from_utf8_lossy(&publish.payload).contains("secret"), "{publish:?}");
    }
}

#[test]
fn an_unsealed_sender_cannot_stop_assign_or_set_presence() {
    let rigs = [(Rig::plain as fn(_) -> _, "forbidden"), (Rig::sealed, "unsealed")];
    for (rig, code) in rigs.map(|(rig, code)| (rig(Broker::rumqttd()), code)) {
        let agent = HookedAgent::start(&rig.site, "api");
        agent.types("Fix the login");
        let mut stranger = Operator::new(rig.broker().connect(), None);
        for (op, args) in trusted_requests(&rig.site.send("Hello")) {
            assert_eq!(stranger.request(op, args)["code"], code, "{op}");
        }
        assert_eq!(stranger.request("agents", json!({}))["code"] == "unsealed", rig.key.is_some());
        assert_untouched(&rig, &agent);
    }
}

#[test]
fn a_dashboard_can_make_none_of_those_requests() {
    let rig = Rig::embedded();
    let (agent, wall) =
        (HookedAgent::start(&rig.site, "api"), rig.site.device("wall", "dashboard"));
    agent.types("Fix the login");
    let requests = trusted_requests(&rig.site.send("Hello"));
    for (op, args) in requests.into_iter().chain([("agents", json!({}))]) {
        let mut dashboard = rig.serve.as_ref().unwrap().connect(&wall);
        let request = json!({"id": "r1", "op": op, "args": args}).to_string();
        assert!(!dashboard.publish(&topic("request/wall"), request), "{op}");
    }
    assert_untouched(&rig, &agent);
}

#[test]
fn only_a_paired_device_answers_a_card_that_a_process_waits_on() {
    let rig = Rig::plain(Broker::rumqttd());
    rig.site.run(&["confirm", "Deploy?"]).fails(1, "nobody could answer");
    let mut sealed = Operator::new(rig.broker().connect(), Some(rig.pair()));
    let mut confirm = rig.site.start(&["confirm", "Deploy?"]);
    let card = sealed.expect("reply", |reply| reply["text"] == "Deploy?")["id"].take();

    let mut unsealed = rig.operator();
    let choose = |id, option| json!({"id": id, "answer": {"card": card, "options": [option]}});
    assert_eq!(unsealed.send(choose("a1", 0))["code"], "forbidden");
    unsealed.send(json!({"id": "a2", "thread_id": card, "text": "Yes"}));
    assert_eq!(sealed.send(choose("a3", 1))["status"], "stored");
    let done = confirm.finish();
    assert!(done.code == Some(1) && done.stdout.contains("\"No\""), "{done:?}");
}

#[test]
fn home_assistant_is_offered_no_presence_select_at_an_external_broker() {
    let broker = Broker::rumqttd();
    let (url, mut home_assistant) = (broker.url(), broker.connect());
    home_assistant.subscribe("homeassistant/#");
    let _rig = Rig::sealed_with(broker, &["--broker", &url, "--home-assistant"]);
    let config = home_assistant.receive("homeassistant/#").unwrap().payload;
    let entities = serde_json::from_slice::<Value>(&config).unwrap()["components"].take();
    assert!(entities["blocked"].is_object() && entities["presence"].is_null(), "{entities}");
}
