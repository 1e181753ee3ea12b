//! `mship mcp`, with the official Rust client.

use std::process::{Command, Stdio};

use mship_harness::{Site, text};
use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequest, CallToolRequestParams},
    service::{PeerRequestOptions, RunningService},
};
use serde_json::{Value, json};
use tokio::{process::Child, runtime::Runtime};

use crate::Scene;

struct Agent {
    client: RunningService<RoleClient, ()>,
    server: Child,
    runtime: Runtime,
}

impl Agent {
    fn start(site: &Site) -> Agent {
        Agent::of(site.command(&["mcp"]))
    }

    fn of(command: Command) -> Agent {
        let runtime = Runtime::new().unwrap();
        let (client, server) = runtime.block_on(async {
            let mut command = tokio::process::Command::from(command);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
            let mut server = command.spawn().unwrap();
            let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
            (().serve(pipes).await.unwrap(), server)
        });
        Agent { client, server, runtime }
    }

    fn call(&self, tool: &'static str, args: Value) -> Result<String, String> {
        let result = self.runtime.block_on(self.client.call_tool(params(tool, args)));
        let result = result.map_err(|error| error.to_string())?;
        let text = result.content[0].as_text().unwrap().text.clone();
        if result.is_error == Some(true) { Err(text) } else { Ok(text) }
    }

    fn json(&self, tool: &'static str, args: Value) -> Value {
        serde_json::from_str(&self.call(tool, args).unwrap()).unwrap()
    }
}

fn params(tool: &'static str, args: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(tool).with_arguments(args.as_object().unwrap().clone())
}

#[test]
fn the_tools_are_the_agents_commands() {
    let site = Site::bare();
    let agent = Agent::start(&site);
    let tools = agent.runtime.block_on(agent.client.list_all_tools()).unwrap();
    let mut names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["ack", "ask", "inbox", "messages", "notify", "reply", "threads", "wait"]);
    assert!(tools.iter().all(|tool| tool.description.is_some()));
    assert!(agent.call("inbox", json!({})).unwrap_err().contains("not in a workspace"));
}

#[test]
fn an_agent_runs_the_whole_loop() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Agent::start(&site));
    let woken = std::thread::scope(|scope| {
        let wait = scope.spawn(|| agent.json("wait", json!({"timeout": 600})));
        scene.phone.expect_listener("listening", agent.server.id());
        scene.phone.submit("which store?");
        wait.join().unwrap()
    });
    assert_eq!(woken["threads"][0]["pending"], "which store?");
    let thread = text(&woken["threads"][0], "id");
    let again = agent.json("wait", json!({"since": woken["cursor"], "timeout": 0}));
    assert_eq!(again["timed_out"], true);

    let ask = json!({"thread": thread, "question": "Pick", "options": ["A", "B"], "recommend": 1});
    agent.call("ask", ask).unwrap();
    let card = scene.phone.expect("reply", |it| it["decision"]["recommended"] == 1);
    scene.phone.send(json!({"answer": {"card": card["id"], "options": [1]}}));
    let early = agent.call("reply", json!({"thread": thread, "text": "-", "needs_you": true}));
    assert!(early.unwrap().contains("is waiting"));
    scene.phone.expect("reply", |it| it["kind"] == "needs_you" && it["text"] == "-");

    assert_eq!(agent.json("inbox", json!({}))["threads"][0]["pending"], "B");
    agent.call("ack", json!({"thread": thread})).unwrap();
    assert_eq!(agent.json("inbox", json!({})), json!({"threads": []}));
    assert_eq!(
        agent.json("threads", json!({"search": "store"}))["threads"][0]["id"],
        site.json(&["threads"])[0]["id"]
    );
    assert_eq!(
        agent.json("messages", json!({"thread": thread})),
        site.json(&["messages", &thread])
    );
}

#[test]
fn an_agent_speaks_first_and_waits_for_an_answer() {
    let (site, question) = (Site::new(), json!({"question": "Which?", "options": ["A", "B"]}));
    let (mut scene, harness) = (Scene::of(&site), site.agent());
    let agent = Agent::of(site.command_of(&harness, &["mcp"]));
    let told =
        agent.json("notify", json!({"text": "Log in", "subject": "Task", "needs_you": true}));
    let card = scene.phone.expect("reply", |it| it["thread_id"] == told["thread_id"]);
    assert!(card["kind"] == "needs_you" && card["subject"] == "Task", "{card}");
    assert_eq!(card["agent"], site.json(&["agents"])[0]["id"]);

    let asked = agent.json("ask", question.clone());
    scene.phone.send(json!({"thread_id": asked["thread_id"], "text": "b"}));
    assert_eq!(agent.json("inbox", json!({}))["threads"][0]["pending"], "B");

    let wait = |seconds: u32| {
        let mut args = question.clone();
        args["wait"] = seconds.into();
        agent.call("ask", args)
    };
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| wait(600));
        let card = scene.phone.expect("reply", |it| it["approval"] == true);
        scene.phone.send(json!({"answer": {"card": card["id"], "options": [0]}}));
        let answer = json!({"thread_id": card["thread_id"], "options": [0], "text": "A"});
        assert_eq!(waiting.join().unwrap(), Ok(answer.to_string()));
    });
    // The server lives on, so its end cannot be what withdraws the card.
    assert!(wait(0).unwrap_err().contains("timed out"));
    assert_eq!(site.json(&["threads"])[0]["cards"], json!([]));
}

#[test]
fn bad_arguments_are_errors_that_name_the_cause() {
    let site = Site::new();
    let (thread, agent) = (site.send("hello"), Agent::start(&site));
    for (tool, args, cause) in [
        ("reply", json!({"thread": "nope", "text": "x"}), "no thread 'nope'"),
        ("reply", json!({"thread": thread}), "text"),
        ("reply", json!({"thread": thread, "text": "x".repeat(2 << 20)}), "KiB"),
        ("ask", json!({"thread": thread, "question": "?", "options": ["A"]}), "options"),
        ("wait", json!({"since": "junk"}), "cursor"),
        // A model cannot name another conversation as its own.
        ("threads", json!({"threadId": "other"}), "threadId"),
        ("threads", json!({"opencode_session": "other"}), "opencode_session"),
    ] {
        let error = agent.call(tool, args).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_wait_frees_the_lease_when_it_is_cancelled_or_its_client_leaves() {
    let site = Site::new();
    let (mut scene, Agent { client, mut server, runtime }) =
        (Scene::of(&site), Agent::start(&site));
    let wait = |scene: &mut Scene| {
        let request = CallToolRequest::new(params("wait", json!({"timeout": 600}))).into();
        let sent = client.send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle = runtime.block_on(sent).unwrap();
        scene.phone.expect_listener("listening", server.id());
        handle
    };
    runtime.block_on(wait(&mut scene).cancel(None)).unwrap();
    scene.phone.expect_listener("free", None);

    let _handle = wait(&mut scene);
    runtime.block_on(client.cancel()).unwrap();
    scene.phone.expect_listener("free", None);
    assert!(runtime.block_on(server.wait()).unwrap().success());
}

/// No response tells of its end, but each call has an event loop of its own while it runs.
#[cfg(target_os = "linux")]
#[test]
fn a_wait_that_is_cancelled_with_no_serve_ends() {
    use std::{thread, time::Instant};

    use mship_harness::PATIENCE;

    let site = Site::new();
    let Agent { client, server, runtime } = Agent::start(&site);
    let event_loops = || open_files(&server, "eventpoll");
    let (at_rest, began) = (event_loops(), Instant::now());
    let until_running_is = |wanted| {
        while (event_loops() > at_rest) != wanted {
            assert!(began.elapsed() < PATIENCE);
            thread::sleep(PATIENCE / 6000);
        }
    };
    let request = CallToolRequest::new(params("wait", json!({"timeout": 600}))).into();
    let sent = client.send_cancellable_request(request, PeerRequestOptions::no_options());
    let wait = runtime.block_on(sent).unwrap();
    until_running_is(true);
    runtime.block_on(wait.cancel(None)).unwrap();
    until_running_is(false);
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_session_watches_its_agent_once() {
    let site = Site::new();
    let harness = site.agent();
    let agent = Agent::of(site.command_of(&harness, &["mcp"]));
    site.send("unanswered");
    for _ in 0..5 {
        assert_eq!(agent.json("wait", json!({}))["threads"][0]["pending"], "unanswered");
    }
    assert_eq!(open_files(&agent.server, "pidfd"), 1);
}

/// How many of the server's descriptors are of a `kind`.
#[cfg(target_os = "linux")]
fn open_files(server: &Child, kind: &str) -> usize {
    let files = std::fs::read_dir(format!("/proc/{}/fd", server.id().unwrap())).unwrap();
    let targets = files.filter_map(|file| file.ok()?.path().read_link().ok());
    targets.filter(|target| target.to_string_lossy().contains(kind)).count()
}

/// Codex's sandbox on Linux is a filter that fails `connect` with `EPERM`.
#[cfg(target_os = "linux")]
#[test]
fn a_command_in_a_sandbox_points_to_the_server() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let site = Site::new();
    let _serve = site.serve();
    let (rules, refuse) = ([(libc::SYS_connect, Vec::new())], libc::EPERM.cast_unsigned());
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter =
        SeccompFilter::new(rules.into(), SeccompAction::Allow, SeccompAction::Errno(refuse), arch);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // The filter binds this one thread and the processes that it starts.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            for args in [&["inbox"][..], &["inbox", "wait"], &["status"]] {
                site.run(args).fails(1, "Its command is 'mship mcp'.");
            }
            let harnesses = [
                ("CLAUDE_CODE_SESSION_ID", "If Claude Code has no"),
                ("CODEX_THREAD_ID", "mship hooks install --agent codex"),
                ("CURSOR_AGENT", "mship hooks install --agent cursor"),
            ];
            for (variable, advice) in harnesses {
                let mut command = site.command(&["inbox"]);
                let done = mship_harness::Background::start(command.env(variable, "1"))
                    .finish()
                    .fails(1, advice);
                assert_eq!(harnesses.iter().filter(|it| done.stderr.contains(it.1)).count(), 1);
            }
        });
    });
}

#[test]
fn files_go_both_ways() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Agent::start(&site));
    let file = scene.phone.upload("f1", "bug.png", b"a picture");
    scene.phone.send(json!({"id": "m1", "files": [file]}));
    let path =
        agent.json("inbox", json!({}))["threads"][0]["messages"][0]["files"][0]["path"].take();
    for (tool, args) in
        [("reply", json!({"thread": "m1", "files": [path]})), ("notify", json!({"files": [path]}))]
    {
        agent.call(tool, args).unwrap();
        let sent = scene.phone.expect("reply", |_| true);
        assert_eq!(scene.phone.download(&sent["files"][0]).unwrap(), b"a picture");
    }
    let own = json!({"files": [site.home.join("store.redb")]});
    assert!(agent.call("notify", own).unwrap_err().contains("mship's own files"));
}
