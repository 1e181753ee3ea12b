//! An agent that runs the loop, and now and then crashes and is succeeded by another.

use std::{
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use mship_harness::{Background, Finished, PATIENCE, text};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::Value;

use crate::{World, history::seq};

/// How long an agent that stood down stays away.
const AWAY: Duration = Duration::from_millis(100);

pub fn run(world: &World, number: usize, mut random: fastrand::Rng) {
    let (mut process, mut cursor, mut sending) = (world.site.agent(), None, Instant::now());
    loop {
        if !world.sent.load(SeqCst) {
            sending = Instant::now();
        } else if sending.elapsed() > PATIENCE || is_all_answered(world) {
            return;
        }
        let (printed, is_holder) = wait(world, number, &process, cursor.as_deref());
        let holds_from = Instant::now();
        let Some(woken) = printed.filter(|it| it["skipped_duplicate_listener"] != true) else {
            thread::sleep(AWAY);
            continue;
        };
        cursor = Some(text(&woken, "cursor"));

        // A crash comes before the answers, so the successor has to be shown the mail again.
        let crashes = random.u8(..6) == 0;
        for thread in woken["threads"].as_array().unwrap().iter().filter(|_| !crashes) {
            if !answer(world, &process, &text(thread, "id"), &mut random) {
                // Mail that was shown and is still unanswered wakes only a wait with no cursor.
                cursor = None;
            }
        }
        if is_holder {
            world.history.lock().unwrap().holds.push((process.pid(), holds_from..Instant::now()));
        }
        if crashes {
            process = world.site.agent();
        }
    }
}

/// What one wait printed, and whether it ended undisturbed, which leaves its agent the lease.
fn wait(
    world: &World,
    number: usize,
    agent: &Background,
    cursor: Option<&str>,
) -> (Option<Value>, bool) {
    let mut command = world.site.command_of(agent, &["inbox", "wait", "--timeout", "0.5"]);
    command.args(cursor.iter().flat_map(|cursor| ["--since", cursor]));
    let mut waiter = Background::start(&mut command);
    let (slot, pid) = (&world.waiters[number], Pid::from_raw(waiter.pid().cast_signed()).unwrap());
    *slot.lock().unwrap() = Some((pid, false));
    // It is not reaped while the nemesis can see it, so its PID cannot become another's.
    waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    let (_, was_disturbed) = slot.lock().unwrap().take().unwrap();

    let Finished { code, stdout, .. } = waiter.finish();
    let printed: Option<Value> = serde_json::from_str(&stdout).ok();
    let threads = printed.iter().flat_map(|woken| woken["threads"].as_array().unwrap());
    let messages = threads.flat_map(|thread| thread["messages"].as_array().unwrap());
    world.history.lock().unwrap().shown.extend(messages.map(seq));
    (printed, code == Some(0) && !was_disturbed)
}

/// Says whether the thread has nothing left that this agent was shown.
fn answer(world: &World, agent: &Background, thread: &str, random: &mut fastrand::Rng) -> bool {
    let run = |args: &[&str]| Background::start(&mut world.site.command_of(agent, args)).finish();
    let reply = random.bool().then(|| format!("reply {}", random.u64(..)));
    let answered = match &reply {
        Some(reply) => run(&["reply", thread, reply]),
        None => run(&["ack", thread]),
    };
    world.history.lock().unwrap().replies.extend(reply.filter(|_| answered.code == Some(0)));
    answered.code == Some(0) && !answered.stderr.contains("holds the lease")
}

fn is_all_answered(world: &World) -> bool {
    let threads = world.site.json(&["threads"]);
    threads.as_array().unwrap().iter().all(|thread| thread["awaiting_reply"] == false)
}
