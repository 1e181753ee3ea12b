//! A TCP proxy on loopback that behaves like a slow link. It loses nothing, and its handshake is instant.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

/// How much is timed as one packet.
const PACKET_BYTES: usize = 4096;

/// The proxy reads no more while it has this much to send, as a router's buffer fills.
const BUFFER_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct SlowLink {
    /// In each direction, shared by all connections.
    pub megabits_per_second: f64,
    pub round_trip: Duration,
}

/// When one direction of the link has sent all that it was given.
type BusyUntil = Arc<Mutex<Instant>>;

impl SlowLink {
    /// Returns an address that reaches `target` through this link, until the process ends.
    pub fn to(self, target: SocketAddr) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let [up, down] = [(); 2].map(|()| Arc::new(Mutex::new(Instant::now())));
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(target) else { continue };
                self.carry(near.try_clone().unwrap(), far.try_clone().unwrap(), up.clone());
                self.carry(far, near, down.clone());
            }
        });
        address
    }

    fn carry(self, mut from: TcpStream, mut to: TcpStream, busy_until: BusyUntil) {
        // Enough for all that is on its way, so only a receiver that does not read fills it.
        let seconds = (self.round_trip + BUFFER_TIME).as_secs_f64();
        let in_flight = 64 + 4 * (seconds / self.time_of(PACKET_BYTES).as_secs_f64()) as usize;
        let (packets, arriving) = mpsc::sync_channel(in_flight);
        thread::spawn(move || {
            let mut buffer = [0; PACKET_BYTES];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let sent = {
                    let mut busy_until = busy_until.lock().unwrap();
                    *busy_until = Instant::now().max(*busy_until) + self.time_of(length);
                    *busy_until
                };
                if packets.send((sent + self.round_trip / 2, buffer[..length].to_vec())).is_err() {
                    return;
                }
                sleep_until(sent - BUFFER_TIME);
            }
        });
        thread::spawn(move || {
            to.set_nodelay(true).ok();
            for (arrival, packet) in arriving {
                sleep_until(arrival);
                if to.write_all(&packet).is_err() {
                    break;
                }
            }
            to.shutdown(Shutdown::Write).ok();
        });
    }

    fn time_of(self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 * 8.0 / (self.megabits_per_second * 1e6))
    }
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}
