//! Files through a slow link beside `curl`, and what five large ones at once do to `serve`.

use std::{
    collections::VecDeque,
    env, fs,
    net::SocketAddr,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use mship_harness::{
    Peer, Site,
    brokers::Broker,
    files::{content, describe},
    operator::{Operator, invite},
    proxy::SlowLink,
};
use mship_protocol::{FileId, RequestId, limits::BODY_BYTES, seal::SecretKey};
use serde_json::{Value, json};

use crate::{
    curl,
    servers::Mship,
    timing::{Samples, mebibytes, print_header, print_row, time},
};

const LINK: SlowLink =
    SlowLink { megabits_per_second: 20.0, round_trip: Duration::from_millis(100) };

/// How many requests are in flight. It is the most that the app has.
const WINDOW: usize = 8;

const AT_ONCE: usize = 5;

/// Five large files would take minutes through the link, so they get this long.
const LINK_SPAN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

/// A `serve`, and the external broker through which it is reached, if any.
struct Route {
    mship: Mship,
    broker: Option<Broker>,
}

impl Route {
    fn new(binary: &Path, is_sealed: bool) -> Route {
        let site = Site::of(binary).init();
        let broker = is_sealed.then(|| {
            Broker::mosquitto_with("max_packet_size 16384\nmax_queued_messages 10000", "")
        });
        let serve = match &broker {
            Some(broker) => {
                let flags = ["--broker", &broker.url(), "--phone-broker", "wss://localhost/mqtt"];
                let mut serve = site.serve_with(&flags);
                serve.process.expect_log("the link is up");
                serve
            }
            None => site.serve(),
        };
        let login = site.device("bench", "operator");
        Route { mship: Mship { serve, site, login, threads: Vec::new() }, broker }
    }

    fn name(&self) -> &'static str {
        if self.broker.is_some() { "Sealed" } else { "Direct" }
    }

    fn address(&self) -> SocketAddr {
        self.broker.as_ref().map_or(self.mship.serve.mqtt, Broker::address)
    }

    /// A phone that connects to `address`, which leads to [`Route::address`].
    fn phone(&self, address: SocketAddr) -> Operator {
        let Some(broker) = &self.broker else {
            return Operator::new(Peer::connect(address, Some(&self.mship.login)), None);
        };
        let key = Operator::pair(broker.connect(), &invite(&self.mship.site), SecretKey::random());
        let mut phone = Operator::new(Peer::connect(address, None), Some(key.unwrap()));
        phone.request("hello", json!({}));
        phone
    }
}

pub fn run(binary: &Path) {
    // A debug build needs smaller files to finish in good time.
    let divisor: usize = env::var("MSHIP_BENCH_SHRINK").map_or(1, |it| it.parse().unwrap());
    let routes = || [false, true].into_iter().map(|is_sealed| Route::new(binary, is_sealed));
    through_the_link(routes(), &content(1, (20 << 20) / divisor));
    several_at_once(routes(), &content(2, (100 << 20) / divisor));
}

fn through_the_link(routes: impl Iterator<Item = Route>, bytes: &[u8]) {
    let title = format!("{} MiB through 20 Mbit/s and 100 ms", bytes.len() >> 20);
    print_header(&[&title, "Up, Mbit/s", "% of curl", "Down, Mbit/s", "% of curl"]);
    let floor = curl::transfer_times(LINK, bytes);
    let report = |label, times: [Duration; 2]| {
        let figures = times.into_iter().zip(floor).flat_map(|(took, floor)| {
            [megabits_per_second(bytes.len(), took), 100.0 * floor.div_duration_f64(took)]
        });
        print_row(label, figures.map(Some));
    };
    report("`curl`", floor);
    for route in routes {
        let (mut phone, file) = (route.phone(LINK.to(route.address())), new_file(bytes));
        let up = time(|| {
            transfer(&mut phone, Direction::Up, &file, bytes, None);
            assert_eq!(phone.send(json!({"id": "m1", "files": [file]}))["status"], "stored");
        });
        let down = time(|| _ = transfer(&mut phone, Direction::Down, &file, bytes, None));
        report(route.name(), [up, down]);
    }
}

fn several_at_once(routes: impl Iterator<Item = Route>, bytes: &[u8]) {
    let title = format!("{AT_ONCE} files of {} MiB at once", bytes.len() >> 20);
    let columns = ["Mbit/s", "Added memory, MiB", "Wake before, ms", "Wake meanwhile, ms", "Ratio"];
    print_header(&[&[&*title], &columns[..]].concat());
    for route in routes {
        let (pid, mut wake) = (route.mship.serve.process.pid(), route.mship.wakes("Stop"));
        let idle_wake = Samples::of(100, &mut wake).median();
        let idle_memory = mebibytes(pid, "VmRSS");
        let mut measure = |label: &str, address, direction, files: &[Value], span: Option<_>| {
            let mut phones: Vec<_> = files.iter().map(|_| route.phone(address)).collect();
            // This resets the peak.
            fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
            let (began, mut wakes) = (Instant::now(), Samples::default());
            let deadline = span.map(|span| began + span);
            let moved: usize = thread::scope(|scope| {
                let transfers = phones.iter_mut().zip(files).map(|(phone, file)| {
                    scope.spawn(move || transfer(phone, direction, file, bytes, deadline))
                });
                let transfers: Vec<_> = transfers.collect();
                while wakes.0.is_empty() || transfers.iter().any(|it| !it.is_finished()) {
                    wakes.0.push(wake().as_secs_f64() * 1e3);
                }
                transfers.into_iter().map(|it| it.join().unwrap()).sum()
            });
            let rate = megabits_per_second(moved, began.elapsed());
            let added = (mebibytes(pid, "VmHWM") - idle_memory).max(0.0);
            let figures = [rate, added, idle_wake, wakes.median(), wakes.median() / idle_wake];
            print_row(&format!("{}, {label}", route.name()), figures.map(Some));
        };
        let [slow, fast] = [(); 2].map(|()| [(); AT_ONCE].map(|()| new_file(bytes)));
        let (loopback, link) = (route.address(), LINK.to(route.address()));
        measure("up, through the link", link, Direction::Up, &slow, Some(LINK_SPAN));
        measure("up, at full speed", loopback, Direction::Up, &fast, None);
        measure("down, through the link", link, Direction::Down, &fast, Some(LINK_SPAN));
        measure("down, at full speed", loopback, Direction::Down, &fast, None);
    }
}

fn new_file(bytes: &[u8]) -> Value {
    describe(FileId::random().as_str(), "file", bytes.len())
}

fn megabits_per_second(bytes: usize, took: Duration) -> f64 {
    bytes as f64 * 8.0 / 1e6 / took.as_secs_f64()
}

/// Moves `bytes` and checks each response. Returns how many it has moved by the deadline.
fn transfer(
    phone: &mut Operator,
    direction: Direction,
    file: &Value,
    bytes: &[u8],
    deadline: Option<Instant>,
) -> usize {
    let part_at = |offset: usize| &bytes[offset..bytes.len().min(offset + BODY_BYTES)];
    let (mut in_flight, mut offset) = (VecDeque::<(RequestId, usize)>::new(), 0);
    loop {
        let has_time = deadline.is_none_or(|it| Instant::now() < it);
        while has_time && in_flight.len() < WINDOW && offset < bytes.len() {
            let part = part_at(offset);
            let (id, payload) = match direction {
                Direction::Up => {
                    phone.request_payload("upload", &json!({"file": file, "offset": offset}), part)
                }
                Direction::Down => {
                    let args = json!({"file": file["id"], "offset": offset, "length": part.len()});
                    phone.request_payload("download", &args, &[])
                }
            };
            phone.post_to(&phone.topic("request"), &payload, false);
            in_flight.push_back((id, offset));
            offset += part.len();
        }
        if in_flight.is_empty() {
            return offset;
        }
        let (response, body) = phone.expect_with_body("response", |_| true);
        phone.peer.forget_passed();
        let at = in_flight.iter().position(|(id, _)| response["id"] == id.as_str());
        let Some(at) = at else { continue };
        if response["code"] == "stale_ticket" {
            phone.request("hello", json!({}));
            offset = in_flight[0].1;
            in_flight.clear();
            continue;
        }
        let part = part_at(in_flight.remove(at).unwrap().1);
        match direction {
            Direction::Up => assert!(response["result"]["received"].is_u64(), "{response}"),
            Direction::Down => assert!(body == part, "{response}"),
        }
    }
}
