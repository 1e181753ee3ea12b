//! Who may connect, publish and receive.

use std::{collections::BTreeSet, fs};

use mship_harness::{Credential, topic};

use crate::{
    Hub,
    raw::{
        Client, Connect, Publish, VERSIONS,
        Version::{V3, V5},
    },
};

const DASHBOARD_CHANNELS: [&str; 4] = ["state", "listener", "agents", "presence"];

fn topics(client: &mut Client) -> BTreeSet<String> {
    client.drain().into_iter().map(|it| it.topic).collect()
}

fn channels<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(topic).into()
}

#[test]
fn a_wrong_login_gets_a_connack_and_no_secret_is_logged_or_stored() {
    let hub = Hub::new();
    let Credential { username, password } = hub.operator.clone();
    for (username, password) in [(&*username, "wrong"), (&password, &password), ("", "")] {
        let credential = Credential { username: username.into(), password: password.into() };
        for (version, code) in VERSIONS.into_iter().zip([4, 0x86]) {
            assert_eq!(Connect::new(version, &credential).code(hub.serve.mqtt), code);
        }
    }
    hub.connect(V3, &hub.operator).disconnect();
    let log = hub.serve.stop().stderr;
    assert!(log.contains("wrong user name or password") && !log.contains(&password), "{log}");
    let store = fs::read(hub.site.home.join("store.redb")).unwrap();
    assert!(!String::from_utf8_lossy(&store).contains(&password));
}

#[test]
fn each_role_on_the_widest_filter_gets_only_its_own() {
    let hub = Hub::new();
    let mut clients = [&hub.dashboard, &hub.operator, &hub.admin].map(|credential| {
        let mut client = hub.connect(V3, credential);
        assert_eq!([client.subscribe("#", 0), client.subscribe("$SYS/#", 0)], [0, 0]);
        client
    });
    let mut other = hub.serve.connect(&hub.operator);
    other.send(serde_json::json!({"id": "t", "text": "private"}));
    other.request("threads", serde_json::json!({}));
    hub.site.run(&["reply", "t", "private"]).ok();
    hub.connect(V3, &hub.admin).publish("lamp", "on", 1);

    let mut expected = channels(DASHBOARD_CHANNELS);
    assert_eq!(topics(&mut clients[0]), expected);
    expected.extend(channels(["receipt", "change", "reply"]));
    assert_eq!(topics(&mut clients[1]), expected);
    expected.insert("lamp".into());
    assert_eq!(topics(&mut clients[2]), expected);

    let mut late = hub.connect(V5, &hub.dashboard);
    late.subscribe(&topic("reply"), 1);
    assert_eq!(late.drain(), []);
}

#[test]
fn a_forbidden_publish_is_never_acknowledged_as_a_success() {
    let mut hub = Hub::new();
    let bridges = ["reply", "receipt", "change", "report", "activity", "wake", "response/cli", "x"];
    let bridges = DASHBOARD_CHANNELS.into_iter().chain(bridges);
    let mut cases: Vec<_> = bridges.map(|channel| (&hub.admin, topic(channel))).collect();
    cases.extend(["inbox", "inbox/a", "request/a"].map(|channel| (&hub.dashboard, topic(channel))));
    cases.push((&hub.operator, "lamp".into()));
    cases.push((&hub.admin, "homeassistant/device/mship/work/config".into()));
    for (credential, topic) in cases {
        for qos in [1, 2] {
            let publish = Publish::new(&topic, "x", qos);
            assert_eq!(hub.connect(V3, credential).try_publish(publish.clone()), None, "{topic}");
            assert_eq!(hub.connect(V5, credential).try_publish(publish), Some(0x87), "{topic}");
        }
        let will = |version| Connect::new(version, credential).will(Publish::new(&topic, "x", 0));
        assert_eq!(VERSIONS.map(|version| will(version).code(hub.serve.mqtt)), [5, 0x87]);
    }
    hub.serve.process.expect_log("'dashboard' may not publish to ws/work/inbox");
    assert_eq!(hub.site.json(&["inbox"]), serde_json::json!([]));
}

#[test]
fn no_credential_can_act_as_the_agent() {
    let hub = Hub::new();
    let thread = hub.site.send("hello");
    let reply = serde_json::json!({"thread": thread, "text": "forged", "kind": "note"});
    let mut admin = hub.serve.connect(&hub.admin);
    for op in ["respond", "claim", "add_device"] {
        assert_eq!(admin.request(op, reply.clone())["error"], "this credential may not do that");
    }
}

#[test]
fn a_confined_credential_reaches_one_workspace() {
    let hub = Hub::with(&["--home-assistant"]);
    hub.add_workspace("other");
    let mut client = hub.connect(V5, &hub.confined("guest", "operator", "work"));
    client.subscribe("#", 1);
    hub.site.run(&["send", "--workspace", "other", "private"]).ok();
    assert_eq!(client.try_publish(Publish::new("ws/other/inbox", "x", 1)), Some(0x87));
    let mut expected = channels(DASHBOARD_CHANNELS);
    expected.insert("homeassistant/device/mship/work/config".into());
    assert_eq!(topics(&mut client), expected);
}

#[test]
fn client_ids_are_separate_for_each_credential() {
    let hub = Hub::new();
    let mut own = Connect::new(V3, &hub.admin).persistent("same").open(hub.serve.mqtt);
    own.subscribe("alive", 1);
    let other = Connect::new(V3, &hub.dashboard).persistent("same").open(hub.serve.mqtt);
    assert!(!other.session_present());
    hub.assert_alive();
    assert_eq!(own.lines(), ["alive=yes q1"]);
}

#[test]
fn revoking_ends_connections_sessions_and_wills() {
    let mut hub = Hub::new();
    let will = Publish::new(&topic("inbox"), "last words", 1);
    let live = Connect::new(V5, &hub.operator).will(will).open(hub.serve.mqtt);
    let mut away = Connect::new(V3, &hub.operator).persistent("away").open(hub.serve.mqtt);
    away.subscribe("#", 1);
    away.disconnect();

    hub.site.run(&["device", "revoke", "operator"]).ok();
    assert_eq!(live.closed().1, Some(0x87));
    assert_eq!(Connect::new(V3, &hub.operator).code(hub.serve.mqtt), 4);
    let successor = Connect::new(V3, &hub.site.device("operator", "dashboard")).persistent("away");
    assert!(!successor.open(hub.serve.mqtt).session_present());
    hub.restart(|_| {});
    assert!(!successor.open(hub.serve.mqtt).session_present());
    assert_eq!(hub.site.json(&["inbox"]), serde_json::json!([]));
}

#[test]
fn a_session_does_not_pass_to_a_credential_made_while_serve_was_down() {
    let mut hub = Hub::new();
    let mut away = Connect::new(V3, &hub.operator).persistent("away").open(hub.serve.mqtt);
    away.subscribe("#", 1);
    let mut successor = None;
    hub.restart(|site| {
        site.run(&["device", "revoke", "operator"]).ok();
        successor = Some(site.device("operator", "dashboard"));
    });
    let mut back = Connect::new(V3, &successor.unwrap()).persistent("away").open(hub.serve.mqtt);
    assert!(!back.session_present());
    assert_eq!(back.drain(), []);
}
