//! Jobs whose cost could grow with their size, each small and large.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::Duration};

use mship_harness::{
    Peer, Site, WORKSPACE,
    operator::{Operator, invite},
};
use mship_protocol::{RequestId, seal::SecretKey};
use serde_json::{Value, json};

use crate::{
    history::{History, text},
    servers::{Mship, mosquitto},
    timing::{compare, print_header, print_row, time, time_process},
};

/// Like [`compare`], for a job that is too long to repeat.
fn compare_once<T>(label: &str, cases: &mut [T; 2], mut job: impl FnMut(&mut T) -> Duration) {
    print_row(label, cases.each_mut().map(|case| Some(job(case).as_secs_f64() * 1e3)));
}

fn command(mship: &Mship, args: &[&str]) -> Duration {
    time_process(&mut mship.site.command(args), "")
}

pub fn run(binary: &Path) {
    print_header(&["Job (small / large)", "Small, ms", "Large, ms"]);
    let with = |threads, messages_each| Mship::with(binary, History { threads, messages_each });
    long_history(&mut [with(10, 10), with(100_000, 10)]);

    let mut long = [with(1, 10), with(1, 10_000)];
    compare("`messages` (10 / 10,000 in the thread)", &mut long, |it| {
        command(it, &["messages", &it.threads[0]])
    });
    compare("`reply` there", &mut long, |it| command(it, &["reply", &it.threads[0], "ok"]));

    unanswered(&mut [with(5, 1), with(5000, 1)]);
    sync(&mut [with(10, 2), with(10_000, 2)]);
    workspaces(&mut [with(10, 2), with(10, 2)]);
    texts(&with(10, 2));
    subscribers(&[with(10, 2), with(10, 2)]);
    sealed(binary);
}

fn long_history(cases: &mut [Mship; 2]) {
    compare("`threads --limit 20` (100 / 1,000,000 messages)", cases, |it| {
        command(it, &["threads", "--limit", "20"])
    });
    // Each query is a new word like those in the history, and is very unlikely to be in it.
    let mut random = fastrand::Rng::with_seed(7);
    compare("Search that finds nothing", cases, |it| {
        let word = format!("{}{}", text(&mut random, 6), random.lowercase());
        command(it, &["threads", "--search", &word])
    });
    compare("The same for three letters, which the index does not help", cases, |it| {
        command(it, &["threads", "--search", "zé!"])
    });
    compare("Wake during that search", cases, |it| {
        let mut wake = it.wakes("hello");
        let mut search = it.site.start(&["threads", "--search", "zé!"]);
        let took = wake();
        search.finish().ok();
        took
    });
    compare_once("`backup` (one run)", cases, |it| command(it, &["backup", "../backup"]));
    compare_once("`doctor` (one run)", cases, |it| command(it, &["doctor"]));
    compare_once(
        "From `delete` until the file is replaced, while mail flows (one run)",
        cases,
        |it| {
            let inode = || fs::metadata(it.site.home.join("store.redb")).unwrap().ino();
            let (before, mut sender) = (inode(), it.target().connect());
            time(|| {
                command(it, &["delete", &it.threads[1]]);
                while inode() == before {
                    sender.round_trip("meanwhile");
                }
            })
        },
    );
    compare("Start after `kill -9`", cases, |it| {
        command(it, &["reply", &it.threads[0], "just before the crash"]);
        it.serve.process.kill();
        time(|| it.serve = it.site.serve())
    });
    compare("Start after a clean stop", cases, |it| {
        it.serve.process.stop();
        time(|| it.serve = it.site.serve())
    });
    cases.iter_mut().for_each(|it| drop(it.serve.process.stop()));
    compare("`reply` with no `serve`", cases, |it| command(it, &["reply", &it.threads[0], "ok"]));
}

fn unanswered(cases: &mut [Mship; 2]) {
    compare("`inbox` (5 / 5,000 unanswered threads)", cases, |it| command(it, &["inbox"]));
    compare("`_drain` with all of them to hand over", cases, |it| {
        time_process(&mut it.site.command(&["_drain"]), "{}")
    });
    compare("`_drain` in a continuation, with nothing new", cases, |it| {
        time_process(&mut it.site.command(&["_drain"]), r#"{"stop_hook_active":true}"#)
    });
    let mut wakes = cases.each_ref().map(|it| it.wakes("one more"));
    compare("Wake for one more", &mut wakes, |wake| wake());
}

fn sync(cases: &mut [Mship; 2]) {
    let mut phones = cases.each_ref().map(Mship::operator);
    compare("A phone's first sync (10 / 10,000 threads)", &mut phones, |phone| {
        time(|| drop(sync_from(phone, &json!(0))))
    });
    compare("Its catch-up on 10 changes", &mut phones, |phone| {
        let since = sync_from(phone, &json!(u64::MAX));
        (0..10).for_each(|_| drop(phone.submit("news")));
        time(|| drop(sync_from(phone, &since)))
    });
}

/// Follows every page, and gives the sequence number reached.
fn sync_from(phone: &mut Peer, since: &Value) -> Value {
    let mut through = Value::Null;
    loop {
        let mut page = phone.request("sync", json!({"since": since, "through": through}));
        through = page["result"]["next"].take();
        if through.is_null() {
            return page["result"]["seq"].take();
        }
    }
}

fn workspaces(cases: &mut [Mship; 2]) {
    let site = &cases[1].site;
    for number in 1..200 {
        let folder = site.mkdir(&format!("{WORKSPACE}-{number}"));
        site.run(&["init", "--workspace", folder.to_str().unwrap()]).ok();
    }
    compare("Empty `_drain` (1 / 200 workspaces)", cases, |it| {
        time_process(&mut it.site.command(&["_drain"]), "{}")
    });
    compare("Wake", &mut cases.each_ref().map(|it| it.wakes("hello")), |wake| wake());
    compare("Start", cases, |it| {
        it.serve.process.stop();
        time(|| it.serve = it.site.serve())
    });
}

fn texts(mship: &Mship) {
    let mut texts = [100, 256 * 1024].map(|bytes| text(&mut fastrand::Rng::with_seed(3), bytes));
    compare(
        "Wake (text of 100 bytes / 256 KiB)",
        &mut texts.each_ref().map(|it| mship.wakes(it)),
        |wake| wake(),
    );
    compare("`reply` with it", &mut texts, |text| {
        time_process(&mut mship.site.command(&["reply", &mship.threads[0], "-"]), text)
    });
    let mut sender = mship.target().connect();
    compare("Publish to acknowledgement", &mut texts, |text| sender.round_trip(text));
}

fn subscribers(cases: &[Mship; 2]) {
    let _idle: Vec<_> =
        (0..1000).map(|_| cases[1].target().connect().follow("ws/+/state")).collect();
    let mut wakes = cases.each_ref().map(|it| it.wakes("hello"));
    compare("Wake (0 / 1,000 subscribers to `state`)", &mut wakes, |wake| wake());
}

fn sealed(binary: &Path) {
    let (site, broker) = (Site::of(binary).init(), mosquitto());
    let mut serve =
        site.serve_with(&["--broker", &broker.url(), "--phone-broker", "ws://localhost"]);
    serve.process.expect_log("the link is up");
    let key = Operator::pair(broker.connect(), &invite(&site), SecretKey::random()).unwrap();
    let mut phone = Operator::new(broker.connect(), Some(key));
    let mut texts = [100, 256 * 1024].map(|bytes| text(&mut fastrand::Rng::with_seed(4), bytes));
    compare(
        "Sealed, through Mosquitto, to the receipt (100 bytes / 256 KiB)",
        &mut texts,
        |text| {
            time(|| {
                assert_eq!(
                    phone.send(json!({"id": RequestId::random(), "text": text}))["status"],
                    "stored"
                )
            })
        },
    );
}
