//! What dashboards read: retained state, Home Assistant's discovery, `/healthz` and `/metrics`.

use std::collections::BTreeMap;

use mship_harness::{Credential, HookedAgent, text, topic};
use serde_json::{Value, json};

use crate::{
    Hub,
    raw::{
        Client, PUBACK, Publish,
        Version::{V3, V5},
    },
    transports::get,
};

const DISCOVERY: &str = "homeassistant/device/mship/work/config";

/// Subscribes to everything, and gives the retained messages.
fn picture(client: &mut Client, count: usize) -> BTreeMap<String, Value> {
    client.subscribe("#", 1);
    let retained = (0..count).map(|_| client.receive()).inspect(|it| assert!(it.retain));
    let picture = retained.map(|it| (it.topic.clone(), it.json())).collect();
    assert_eq!(client.drain(), []);
    picture
}

#[test]
fn two_hundred_workspaces_are_right_on_one_subscription_also_after_a_restart() {
    let mut hub = Hub::new();
    let mut operator = hub.connect(V3, &hub.operator);
    for number in 1..200 {
        hub.add_workspace(&format!("w{number}"));
        (0..number % 3).for_each(|_| operator.publish(&format!("ws/w{number}/inbox"), "hello", 1));
    }
    for _ in 0..2 {
        let picture = picture(&mut hub.connect(V3, &hub.dashboard), 800);
        for number in 1..200 {
            assert_eq!(picture[&format!("ws/w{number}/state")]["awaiting_reply"], number % 3);
            assert_eq!(picture[&format!("ws/w{number}/listener")]["state"], "free");
        }
        hub.restart(|_| {});
    }
}

#[test]
fn state_is_never_older_than_an_acknowledgement() {
    let hub = Hub::new();
    let mut client = hub.connect(V3, &hub.operator);
    for count in 1..=200 {
        client.publish(&topic("inbox"), "hello", 1);
        client.subscribe(&topic("state"), 0);
        client.unsubscribe(&[&topic("state")]);
        assert_eq!(client.drain()[0].json()["threads"], count);
    }
}

#[test]
fn a_dashboard_learns_the_agents_states_and_nothing_of_their_work() {
    let hub = Hub::new();
    let (mut live, mut operator) =
        (hub.connect(V3, &hub.dashboard), hub.serve.connect(&hub.operator));
    live.subscribe("#", 1);
    operator.subscribe(&topic("activity"));
    hub.site.run(&["presence", "away"]).ok();
    let [mut working, blocked, idle] =
        ["secret-a", "secret-b", "secret-c"].map(|name| HookedAgent::start(&hub.site, name));
    for agent in [&working, &blocked, &idle] {
        agent.types("secret prompt");
    }
    blocked.blocks();
    idle.finishes("secret result");
    working.runs("cat secret");
    operator.expect("activity", |agents| agents.to_string().contains("cat secret"));
    for publish in live.drain() {
        assert!(!publish.text().contains("secret"), "{publish:?}");
    }

    let retained = picture(&mut hub.connect(V3, &hub.dashboard), 4);
    let state = &retained[&topic("state")];
    assert_eq!([&state["working"], &state["blocked"], &state["idle"]], [1, 1, 1]);
    let summaries = retained[&topic("agents")].as_array().unwrap();
    assert_eq!(summaries.len(), 3);
    for agent in hub.site.json(&["agents"]).as_array().unwrap() {
        let summary = json!({"id": agent["id"], "harness": "claude", "state": agent["state"]});
        assert!(summaries.contains(&summary), "{summaries:?}");
    }

    working.process.kill();
    operator.expect("state", |state| state["working"] == 0);
    let retained = picture(&mut hub.connect(V3, &hub.dashboard), 4);
    assert_eq!(retained[&topic("agents")].as_array().unwrap().len(), 2);
}

#[test]
fn home_assistants_select_sets_presence_with_an_operators_credential_only() {
    let hub = Hub::with(&["--home-assistant"]);
    let mut wall = hub.connect(V5, &hub.dashboard);
    let select = picture(&mut wall, 5)[DISCOVERY]["components"]["presence"].clone();
    assert_eq!(select["options"], json!(["auto", "away", "here"]));
    let choose = |option| {
        let command = text(&select, "command_template").replace("{{ value }}", option);
        Publish::new(&text(&select, "command_topic"), command, 1)
    };
    assert_eq!(wall.try_publish(choose("here")), Some(0x87));

    let mut home_assistant = hub.connect(V5, &hub.operator);
    for option in ["away", "here", "auto"] {
        assert_eq!(home_assistant.try_publish(choose(option)), Some(0));
        let shown = wall.receive();
        assert_eq!(
            (shown.json(), shown.topic),
            (json!({"mode": option}), text(&select, "state_topic"))
        );
        assert_eq!(hub.site.json(&["presence"])["mode"], option);
    }
}

#[test]
fn discovery_is_sent_only_when_asked_for() {
    let hub = Hub::new();
    let mut client = hub.connect(V5, &hub.dashboard);
    client.publish("homeassistant/status", "online", 1);
    client.subscribe("homeassistant/device/#", 0);
    assert_eq!(client.drain(), []);
}

#[test]
fn discovery_names_real_topics_and_is_repeated_at_home_assistants_birth() {
    let hub = Hub::with(&["--home-assistant"]);
    let mut client = hub.connect(V5, &hub.dashboard);
    let picture = picture(&mut client, 5);
    let components = picture[DISCOVERY]["components"].as_object().unwrap();
    for (key, entity) in components.iter().filter(|(_, entity)| entity["platform"] != "notify") {
        let payload = &picture[entity["state_topic"].as_str().unwrap()];
        let fields = entity["value_template"].as_str().unwrap().split("value_json.").skip(1);
        for field in fields.map(|rest| rest.split(' ').next().unwrap()) {
            assert!(!payload[field].is_null(), "{key} reads '{field}' from {payload}");
        }
    }
    assert_eq!(components["attention"]["platform"], "binary_sensor");
    assert_eq!(components["inbox"]["command_topic"], topic("inbox"));

    client.publish("homeassistant/status", "online", 1);
    assert_eq!(client.receive().topic, "homeassistant/status");
    assert_eq!(client.receive().json(), picture[DISCOVERY]);
    hub.add_workspace("new");
    assert_eq!(client.receive().topic, DISCOVERY.replace("work", "new"));

    let essay = Publish::new("homeassistant/status", [b'x'; 1000], 1);
    assert_eq!(client.try_publish(essay), Some(0x87));
}

#[test]
fn a_flood_of_birth_messages_holds_up_neither_another_credential_nor_the_stop() {
    let hub = Hub::with(&["--home-assistant"]);
    let birth = Publish::new("homeassistant/status", "online", 1);
    let mut flooder = hub.connect(V3, &hub.dashboard);
    flooder.write(&birth.encode(V3).repeat(900));
    flooder.expect(PUBACK);

    let mut home_assistant = hub.connect(V3, &hub.operator);
    home_assistant.subscribe(DISCOVERY, 0);
    home_assistant.post(birth);
    while home_assistant.receive().retain {}
    hub.serve.stop();
}

#[test]
fn healthz_needs_no_credential() {
    let hub = Hub::new();
    let (status, body) = get(hub.serve.http, "/healthz", &[]);
    assert_eq!((status, body), (200, json!({"broker": "ok", "store": "ok"}).to_string()));
}

#[test]
#[cfg(target_os = "linux")]
fn healthz_fails_while_the_store_cannot_be_written() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let site = mship_harness::Site::new();
    let serve = site.serve_as(site.program("sh").args(["-c", "trap '' XFSZ; exec mship serve"]));
    let limit = |current| {
        let pid = Pid::from_raw(serve.process.pid().cast_signed());
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    limit(Some(0));
    let (status, body) = get(serve.http, "/healthz", &[]);
    assert_eq!((status, body), (503, json!({"broker": "ok", "store": "failing"}).to_string()));
    limit(None);
    assert_eq!(get(serve.http, "/healthz", &[]).0, 200);
}

#[test]
fn metrics_need_a_credential_and_show_what_it_reaches() {
    let hub = Hub::new();
    hub.add_workspace("other");
    hub.site.send("private");
    let agent = HookedAgent::start(&hub.site, "api");
    agent.blocks();
    let scrape = |Credential { username, password }: &Credential| {
        let login = data_encoding::BASE64.encode(format!("{username}:{password}").as_bytes());
        get(hub.serve.http, "/metrics", &[&format!("Authorization: Basic {login}")])
    };
    assert_eq!(get(hub.serve.http, "/metrics", &[]).0, 401);
    assert_eq!(scrape(&Credential { password: "wrong".into(), ..hub.dashboard.clone() }).0, 401);

    let (status, page) = scrape(&hub.dashboard);
    assert_eq!(status, 200);
    for line in [
        "# TYPE mship_awaiting_reply gauge",
        "mship_awaiting_reply{workspace=\"work\"} 1",
        "mship_listener{workspace=\"other\",state=\"free\"} 1",
        "mship_agents{workspace=\"work\",state=\"blocked\"} 1",
        "mship_agents{workspace=\"work\",state=\"working\"} 0",
        "mship_refused_publishes_total 0",
    ] {
        assert!(page.lines().any(|it| it == line), "no {line} in {page}");
    }
    let (_, page) = scrape(&hub.confined("guest", "dashboard", "other"));
    assert!(page.contains("\"other\"") && !page.contains("\"work\""), "{page}");
    assert!(!page.contains("mship_connections"), "{page}");
}
