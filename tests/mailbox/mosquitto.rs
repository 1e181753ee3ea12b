//! The README's first try, with Mosquitto's clients.

use mship_harness::{Background, text, topic};

use crate::{WAIT, listening, pending, served};

#[test]
#[ignore = "needs mosquitto-clients"]
fn mosquitto_pub_wakes_the_agent_and_mosquitto_sub_shows_the_reply() {
    let (site, serve, mut operator) = served();
    let laptop = site.device("laptop", "operator");
    let login = ["-u", &laptop.username, "-P", &laptop.password];
    let (port, inbox, reply) = (serve.mqtt.port().to_string(), topic("inbox"), topic("reply"));
    let run = |program: &str, login: &[&str], args: &[&str]| {
        let mut command = site.program(program);
        command.args(["-h", "127.0.0.1", "-p", &port, "-q", "1"]).args(login).args(args);
        Background::start(&mut command).finish()
    };

    let mut waiter = listening(&mut operator, site.start(WAIT));
    for (program, args) in [("mosquitto_pub", &["-m", "no"][..]), ("mosquitto_sub", &[])] {
        let refused = run(program, &["-t", &inbox], args);
        assert!(refused.code != Some(0) && refused.stderr.contains("Refused"), "{refused:?}");
    }
    run("mosquitto_pub", &login, &["-t", &inbox, "-m", "hello"]).ok();
    let woken = waiter.finish().json();
    assert_eq!(pending(&woken), ["hello"]);
    site.run(&["reply", &text(&woken["threads"][0], "id"), "hi"]).ok();
    assert_eq!(run("mosquitto_sub", &login, &["-t", &reply, "-C", "1"]).json()["text"], "hi");
}
