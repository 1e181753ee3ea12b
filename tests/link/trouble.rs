//! Each way in which a link fails has its own name, in `status` and in the log.

use mship_harness::{
    Background, Peer, Serve, Site,
    brokers::{Broker, MUTUAL, TLS, free_port, login},
    text, topic,
};
use rumqttc::MqttOptions;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    operator::{Operator, invite},
    rig::{PHONE_BROKER, Rig, UP, expect_cleared, link},
};

const LOGINS: &str = "allow_anonymous false\npassword_file {dir}/passwords\n";

fn serve_as_host(site: &Site, broker: &Broker, password: &str) -> Serve {
    let mut command = site.command(&["serve", "--broker", &broker.url(), "--broker-user", "host"]);
    site.serve_as(command.env("MSHIP_BROKER_PASSWORD", password))
}

/// Waits for the log to say `words`, and gives the detail that `status` has for `cause`.
#[track_caller]
fn expect_down(site: &Site, serve: &mut Serve, words: &str, cause: &str) -> String {
    serve.process.expect_log(&format!("the link is down: {words}"));
    let link = link(site);
    assert!(link["state"] == "down" && link["trouble"]["cause"] == cause, "{link}");
    text(&link["trouble"], "detail")
}

#[test]
#[ignore = "needs mosquitto"]
fn a_wrong_password_is_named_and_never_shown() {
    let (broker, site) = (Broker::mosquitto_with(LOGINS, ""), Site::new());
    let mut serve = serve_as_host(&site, &broker, "hunter2");
    expect_down(&site, &mut serve, "the broker refused the user name or password", "credentials");
    let status = site.run(&["status"]);
    assert!(!format!("{status:?} {:?}", serve.stop()).contains("hunter2"));

    let file = broker.write("password", &format!("{}\n", login("host").password));
    let login = ["--broker-user", "host", "--broker-password-file", file.to_str().unwrap()];
    let mut serve = site.serve_with(&[&["--broker", &broker.url()], &login[..]].concat());
    serve.process.expect_log(UP);
    assert!(link(&site)["state"] == "up" && link(&site)["trouble"].is_null());
}

#[test]
#[ignore = "needs mosquitto"]
fn a_bad_certificate_is_named_on_either_side() {
    let (broker, site) = (Broker::mosquitto_with(&format!("{TLS}{MUTUAL}"), ""), Site::new());
    let (port, ca) = (broker.second_port, broker.path("ca.pem"));
    let (right, misnamed) =
        (format!("mqtts://127.0.0.1:{port}"), format!("mqtts://localhost:{port}"));
    for (flags, sign) in [
        (vec!["--broker", &right], "UnknownIssuer"),
        (vec!["--broker", &misnamed, "--broker-ca", &ca], "not valid for name"),
        (vec!["--broker", &right, "--broker-ca", &ca], "--broker-cert"),
    ] {
        let mut serve = site.serve_with(&flags);
        let said = serve.process.expect_log("the link is down: TLS failed on a certificate");
        assert!(said.contains(sign), "{said}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_denying_acl_is_named_although_every_publish_is_acknowledged() {
    for (rules, missing) in [
        ("topic read ws/#", "ws/work/link"),
        ("topic readwrite ws/#\ntopic deny ws/+/inbox/#", "ws/work/inbox/_"),
        ("topic readwrite ws/#\ntopic deny ws/+/receipt/#", "ws/work/receipt/-"),
    ] {
        let config = format!("{LOGINS}acl_file {{dir}}/acl");
        let (broker, site) =
            (Broker::mosquitto_with(&config, &format!("user host\n{rules}")), Site::new());
        let mut serve = serve_as_host(&site, &broker, &login("host").password);
        let detail = expect_down(&site, &mut serve, "the broker's access rules deny", "denied");
        assert!(detail.contains(missing) && detail.contains("ws/work/#"), "{detail}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn the_second_host_to_claim_an_id_says_so_and_waits() {
    let (mut first, second) = (Rig::plain(Broker::mosquitto()), Site::new());
    let mut serve = second.serve_with(&["--broker", &first.broker().url(), "--plain"]);
    expect_down(&second, &mut serve, "another host claims this workspace id", "conflict");
    first.expect_log("another host claims this workspace id");
    let holder = link(&first.site);
    assert!(holder["state"] == "up" && holder["trouble"]["cause"] == "conflict", "{holder}");

    let mut operator = first.operator();
    operator.send(json!({"id": "m1", "text": "For the first"}));
    first.stop();
    serve.process.expect_log(UP);
    operator.send(json!({"id": "m2", "text": "For the second"}));
    assert_eq!(first.subjects(), ["For the first"]);
    assert_eq!(second.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_host_that_has_given_way_collects_no_more_mail() {
    let (mut older, newer) = (Rig::plain(Broker::mosquitto()), Site::new());
    let flags = ["--broker", &older.broker().url(), "--plain"];
    // While the older host is frozen, the newer one takes the id.
    older.serve.as_ref().unwrap().process.signal(Signal::STOP);
    let mut serve = newer.serve_with(&flags);
    serve.process.expect_log(UP);
    older.serve.as_ref().unwrap().process.signal(Signal::CONT);
    serve.process.expect_log("was there first");
    serve.stop();

    let mut operator = older.operator();
    operator.send(json!({"id": "m1", "text": "For the older"}));
    older.stop();
    let mut serve = newer.serve_with(&flags);
    serve.process.expect_log(UP);
    operator.send(json!({"id": "m2", "text": "For the newer"}));
    assert_eq!(newer.json(&["threads"]).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_host_on_a_copy_of_the_store_is_named_as_a_conflict() {
    let (mut rig, copy) = (Rig::plain(Broker::mosquitto()), Site::bare());
    rig.stop();
    Background::start(copy.program("cp").arg("-Rp").args([&rig.site.home, &copy.home]))
        .finish()
        .ok();
    rig.start();
    let _twin = copy.serve_with(&["--broker", &rig.broker().url(), "--workspace", "work"]);
    assert!(rig.expect_log("the link is down: another host claims").contains("a copy of"));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_huge_retained_message_is_rejected_and_cleared_without_being_buffered() {
    const HUGE: usize = 100 << 20;
    for mut rig in [Rig::plain(Broker::mosquitto()), crate::scenarios::websocket()] {
        rig.stop();
        let mut options = MqttOptions::new("huge", "127.0.0.1", rig.broker().port);
        options.set_max_packet_size(2 * HUGE, 2 * HUGE);
        let mut sender = Peer::with_options(options);
        assert!(sender.post(&topic("inbox/huge"), vec![b'x'; HUGE], true) && sender.acknowledged());
        let mut watcher = Operator::new(rig.broker().connect(), None);
        rig.start();
        assert_eq!(watcher.expect("receipt", |it| it["id"] == "huge")["code"], "too_large");
        assert_eq!(rig.operator().send(json!({"id": "m1", "text": "Small"}))["seq"], 1);
        expect_cleared(rig.broker(), &topic("inbox/huge"));
        #[cfg(target_os = "linux")]
        assert!(rig.peak_memory() < HUGE * 3 / 4, "{} bytes", rig.peak_memory());
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn pairing_hands_out_the_phones_login_and_not_the_hosts() {
    let (broker, site) = (Broker::mosquitto_with(LOGINS, ""), Site::new());
    let mut command = site.command(&["serve", "--broker", &broker.url(), "--broker-user", "host"]);
    command.args(PHONE_BROKER).env("MSHIP_BROKER_PASSWORD", login("host").password);
    command.args(["--phone-user", "phone"]).env("MSHIP_PHONE_PASSWORD", login("phone").password);
    let mut serve = site.serve_as(&mut command);
    serve.process.expect_log(UP);
    let invitation = invite(&site);
    assert_eq!(invitation["password"], login("phone").password.as_str());
    assert!(!invitation.to_string().contains(&login("host").password));
}

#[test]
fn pair_says_what_keeps_a_phone_from_the_broker() {
    let (site, port) = (Site::new(), free_port());
    let serve = site.serve_with(&["--broker", &format!("mqtt://127.0.0.1:{port}")]);
    let direct = site.json(&["pair"]);
    assert!(direct["broker"].is_null() && text(&direct, "advice").contains("--phone-broker"));
    serve.stop();

    let url = format!("ws://127.0.0.1:{port}/mqtt");
    let mut serve = site.serve_with(&["--broker", &url, "--broker-user", "host"]);
    serve.process.expect_log("the link is down");
    let brokered = site.json(&["pair"]);
    assert!(brokered["broker"] == url.as_str() && brokered["reachable"] == false);
    for words in ["cannot be reached", "app export", "--phone-broker", "--phone-user"] {
        assert!(text(&brokered, "advice").contains(words), "{brokered}");
    }
    assert!(site.json(&["pair", "--direct"])["broker"].is_null());
}

#[test]
fn wrong_settings_stop_serve_with_a_reason() {
    let site = Site::new();
    std::fs::write(site.folder.join("password"), "same").unwrap();
    let both = "--broker-password-file password --phone-password-file password";
    for (flags, code, words) in [
        ("--broker http://127.0.0.1:1", 2, "expected mqtt://"),
        ("--broker mqtt://host:secret@127.0.0.1:1", 2, "MSHIP_BROKER_PASSWORD"),
        ("--broker mqtts://127.0.0.1:1 --broker-ca nowhere.pem", 1, "cannot read nowhere.pem"),
        ("--broker mqtt://127.0.0.1:1 --broker-ca password", 1, "mqtts:// or wss://"),
        ("--broker mqtts://127.0.0.1:1 --broker-cert password", 1, "--broker-key"),
        ("--broker mqtt://127.0.0.1:1 --broker-password-file password", 1, "needs --broker-user"),
        ("--broker mqtt://127.0.0.1:1 --phone-broker mqtt://127.0.0.1:1", 1, "ws:// or wss://"),
        (
            &format!("--broker ws://127.0.0.1:1 --broker-user a --phone-user b {both}"),
            1,
            "host's own",
        ),
    ] {
        let line = format!("serve --http 127.0.0.1:0 --mqtt 127.0.0.1:0 {flags}");
        site.run(&line.split(' ').collect::<Vec<_>>()).fails(code, words);
    }
}
