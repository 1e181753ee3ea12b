//! mship with little and much history, beside ntfy and Mosquitto.

use std::{path::Path, thread, time::Duration};

use mship_harness::brokers::Broker;

use crate::{
    agent::Agent,
    history::{History, text},
    load::Target,
    servers::{Mship, Ntfy, client, mosquitto},
    timing::{Samples, mebibytes, print_header, print_row, threads_total, time_process},
};

/// Each measure visits the servers in turn this often, so that drift in the machine hits them alike.
const ROUNDS: usize = 5;
const LOAD_SPAN: Duration = Duration::from_millis(600);
const IDLE_SPAN: Duration = Duration::from_secs(10);

const HISTORIES: [History; 3] = [
    History { threads: 10, messages_each: 2 },
    History { threads: 10_000, messages_each: 2 },
    History { threads: 100_000, messages_each: 10 },
];

/// One column of a measure, or none if the server has no such thing.
type Probe<'a> = Option<Box<dyn FnMut() -> Samples + 'a>>;

fn probe<'a>(count: usize, mut work: impl FnMut() -> Duration + 'a) -> Probe<'a> {
    Some(Box::new(move || Samples::of(count, &mut work)))
}

fn measure<'a>(probes: impl IntoIterator<Item = Probe<'a>>) -> Vec<Option<Samples>> {
    let mut columns: Vec<_> =
        probes.into_iter().map(|it| Some((it?, Samples::default()))).collect();
    for _ in 0..ROUNDS {
        for (probe, samples) in columns.iter_mut().flatten() {
            samples.0.extend(probe().0);
        }
    }
    columns.into_iter().map(|column| Some(column?.1)).collect()
}

fn report(label: &str, columns: &[Option<Samples>], quantile: f64) {
    print_row(label, columns.iter().map(|it| Some(it.as_ref()?.quantile(quantile))));
}

pub fn run(binary: &Path) {
    let ours = HISTORIES.map(|history| Mship::with(binary, history));
    let (ntfy, mosquitto) = (Ntfy::start(binary), mosquitto());
    let message = text(&mut fastrand::Rng::with_seed(2), 100);
    let others = [&ntfy.process, mosquitto.process()];
    let pids: Vec<_> =
        ours.iter().map(|it| &it.serve.process).chain(others).map(|it| it.pid()).collect();

    let columns = ["10 threads", "10,000 threads", "100,000 threads, 1,000,000 messages"];
    print_header(&[&["Measure"], &columns[..], &["ntfy", "Mosquitto"]].concat());
    idle(&pids);
    processes(&ours, &ntfy, &mosquitto, &message);

    load(binary, &ours, &mosquitto, &message);
    let peaks = pids[..ours.len()].iter().map(|pid| Some(mebibytes(*pid, "VmHWM")));
    print_row("Peak memory, MiB", peaks.chain([None, None]));
    idle_with_agents(binary);
}

fn idle(pids: &[u32]) {
    let wakeups = || pids.iter().map(|pid| threads_total(*pid, "voluntary_ctxt_switches"));
    thread::sleep(IDLE_SPAN);
    let before: Vec<_> = wakeups().collect();
    thread::sleep(IDLE_SPAN);
    print_row("Idle memory, MiB", pids.iter().map(|pid| Some(mebibytes(*pid, "VmRSS"))));
    print_row(
        "Idle wake-ups in 10 s",
        wakeups().zip(before).map(|(now, then)| Some((now - then).max(0.0))),
    );
}

/// Each agent's idle hook sends a keep-alive every four seconds.
fn idle_with_agents(binary: &Path) {
    let (mship, ntfy) = (Mship::with(binary, HISTORIES[0]), Ntfy::start(binary));
    let _agents: Vec<_> = (0..20).map(|_| Agent::idle(&mship.site)).collect();
    print_header(&["Measure", "mship with 20 idle agents", "ntfy with no client"]);
    idle(&[mship.serve.process.pid(), ntfy.process.pid()]);
}

fn processes(ours: &[Mship], ntfy: &Ntfy, mosquitto: &Broker, message: &str) {
    let port = mosquitto.address().port().to_string();
    let floor = || {
        let args = ["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", "bench", "-m", message];
        let mut publish = client("mosquitto_pub", &args);
        probe(100, move || time_process(&mut publish, ""))
    };

    let wakes = ours.iter().map(|it| probe(100, it.wakes(message)));
    let wakes = measure(wakes.chain([None, floor()]));
    report(
        "Publish to the exit of `inbox wait`, ms (Mosquitto: a whole `mosquitto_pub`)",
        &wakes,
        0.5,
    );
    report("The same, 99th percentile", &wakes, 0.99);

    let replies = ours.iter().map(|it| {
        probe(100, || {
            let thread = fastrand::choice(&it.threads).unwrap();
            time_process(&mut it.site.command(&["reply", thread, message]), "")
        })
    });
    let url = format!("http://{}/bench", ntfy.address);
    let mut publish = client("ntfy", &["publish", &url, message]);
    let publish = probe(20, || time_process(&mut publish, ""));
    let replies = measure(replies.chain([publish, floor()]));
    report("Whole `mship reply`, `ntfy publish` or `mosquitto_pub`, ms", &replies, 0.5);

    let drains = ours.iter().map(|it| {
        let (agent, site) = (it.site.agent(), &it.site);
        probe(100, move || time_process(&mut site.command_of(&agent, &["_drain"]), "{}"))
    });
    report("Whole `_drain` hook with no mail, ms", &measure(drains.chain([None, floor()])), 0.5);
}

fn load(binary: &Path, ours: &[Mship], mosquitto: &Broker, message: &str) {
    let floor = Target::Mqtt { address: mosquitto.address(), login: None, topic: "bench".into() };
    let row = |label: &str, sample: &dyn Fn(&Target) -> Samples| {
        let standing = |target| -> Probe { Some(Box::new(move || sample(&target))) };
        // ntfy slows down as its cache grows, so each round gets an empty one.
        let fresh: Probe = Some(Box::new(|| {
            let ntfy = Ntfy::start(binary);
            sample(&Target::Http { address: ntfy.address })
        }));
        let probes = ours.iter().map(Mship::target).map(standing);
        report(label, &measure(probes.chain([fresh, standing(floor.clone())])), 0.5);
    };

    row("Publish to acknowledgement, ms", &|target| {
        let mut connection = target.connect();
        Samples::of(400, || connection.round_trip(message))
    });
    let with_id = format!(r#"{{"id":"{{id}}","text":"{message}"}}"#);
    for (label, window, message) in [
        ("Messages a second, 16 connections, one in flight each", 1, message),
        ("The same, with the sender's own random ids", 1, &with_id),
        ("Messages a second, 16 connections, 64 in flight each", 64, message),
        ("The same, with the sender's own random ids", 64, &with_id),
    ] {
        row(label, &|target| Samples(vec![target.throughput(16, window, LOAD_SPAN, message)]));
    }
}
