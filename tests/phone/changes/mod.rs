//! An agent's changes, in real git repositories.

mod layouts;
mod planted;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use mship_harness::{Background, Peer, Serve, Site, text};
use serde_json::{Value, json};

use crate::call;

const HEAD: &str = "head";
const BRANCH: &str = "branch_point";
const HUGE_BYTES: usize = 3 << 20;

/// A `serve`, an operator, and an agent in one folder.
struct Rig {
    peer: Peer,
    agent: String,
    folder: PathBuf,
    processes: Vec<Background>,
    serve: Serve,
    site: Site,
}

impl Rig {
    fn new() -> Rig {
        let site = Site::new();
        let serve = site.serve();
        let peer = serve.connect(&site.device("phone", "operator"));
        let folder = site.folder.clone();
        let mut rig =
            Rig { peer, agent: String::new(), folder, processes: Vec::new(), serve, site };
        rig.start_agent_in("project");
        rig
    }

    /// From now on, scripts run in this folder under the site's root, and requests are about its agent.
    fn start_agent_in(&mut self, folder: &str) {
        self.folder = self.site.mkdir(folder);
        let process = self.site.agent();
        let input = json!({
            "hook_event_name": "SessionStart", "source": "startup",
            "session_id": process.pid().to_string(), "cwd": self.folder,
        });
        let mut hook = self.site.command(&["--workspace", "work", "_start"]);
        hook.env("CLAUDE_PID", process.pid().to_string());
        Background::with_input(&mut hook, input.to_string().as_bytes()).finish().ok();
        self.processes.push(process);
        let agents = call(&mut self.peer, "agents", json!({}));
        self.agent = text(agents.as_array().unwrap().last().unwrap(), "id");
    }

    /// Runs a script, in which `new` makes a repository and `save` commits everything.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let script = format!(
            "new() {{ git init -q -b main \"$@\"; }}
            save() {{ git add -A; git commit -qm Save; }}
            export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@example.com
            export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@example.com
            {script}"
        );
        let mut shell = self.site.program("sh");
        Background::start(shell.args(["-ec", &script]).current_dir(&self.folder))
            .finish()
            .ok()
            .stdout
    }

    fn request(&mut self, op: &str, mut args: Value) -> Value {
        args["agent"] = self.agent.clone().into();
        self.peer.request(op, args)
    }

    #[track_caller]
    fn pages(&mut self, op: &str, mut args: Value) -> Vec<Value> {
        args["agent"] = self.agent.clone().into();
        let mut pages = Vec::new();
        loop {
            let page = call(&mut self.peer, op, args.clone());
            assert!(page.to_string().len() < 70_000);
            args["through"] = page["next"].clone();
            pages.push(page);
            if args["through"].is_null() {
                return pages;
            }
        }
    }

    #[track_caller]
    fn first_page(&mut self, since: &str) -> Value {
        call(&mut self.peer, "changes", json!({"agent": self.agent, "since": since}))
    }

    #[track_caller]
    fn files(&mut self, since: &str) -> Vec<Value> {
        let pages = self.pages("changes", json!({"since": since}));
        pages.iter().flat_map(|page| page["files"].as_array().unwrap().clone()).collect()
    }

    /// A line for each file: its status, its paths, and its counts or why it has none.
    #[track_caller]
    fn list(&mut self, since: &str) -> Vec<String> {
        let line = |file: &Value| {
            let from = file["from"].as_str().map(|it| format!("{it} > ")).unwrap_or_default();
            let detail = match text(file, "content").as_str() {
                "text" => format!("+{} -{}", file["added"], file["removed"]),
                other => other.to_owned(),
            };
            format!("{} {from}{} {detail}", text(file, "status"), text(file, "path"))
        };
        self.files(since).iter().map(line).collect()
    }

    #[track_caller]
    fn diff(&mut self, since: &str, path: &str) -> String {
        let file = self.files(since).into_iter().find(|it| it["path"] == path).expect(path);
        let pages = self.pages("diff", json!({"since": since, "file": file["id"]}));
        assert!(pages.iter().all(|it| it["version"] == pages[0]["version"]));
        pages.iter().map(|page| text(page, "diff")).collect()
    }

    /// The code of the error that `changes` gives.
    #[track_caller]
    fn refusal(&mut self) -> String {
        text(&self.request("changes", json!({"since": BRANCH})), "code")
    }
}

/// Every file and folder under `folder`, with its size and time of modification.
fn snapshot(folder: &Path) -> Vec<String> {
    let describe = |entry: walkdir::Result<walkdir::DirEntry>| {
        let entry = entry.unwrap();
        let file = entry.metadata().unwrap();
        format!("{:?} {} {:?}", entry.path(), file.len(), file.modified().unwrap())
    };
    walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(describe).collect()
}

#[test]
#[ignore = "needs git"]
fn every_kind_of_change_is_listed_and_nothing_is_written() {
    let mut rig = Rig::new();
    fs::write(rig.folder.join("shrunk"), "line\n".repeat(HUGE_BYTES / 5)).unwrap();
    rig.sh(r"new; seq 10 >edited; seq 20 40 >moved; seq 50 70 >staged-move; echo a >deleted
        echo a >touched; echo a >script; echo a >became-link; echo a >became-folder; : >empty
        printf 'a\0' >image; echo '*.log' >.gitignore; echo 'edited -diff' >.gitattributes; save
        git checkout -qb work; echo c >committed; save
        git update-index --split-index; git mv staged-move staged-moved; echo 71 >>staged-moved
        echo 11 >>edited; mv moved moved-too; rm deleted; touch -t 200101010000 touched
        rm became-link became-folder; ln -s edited became-link
        mkdir became-folder; echo b >became-folder/inner; printf 'b\0' >image; echo small >shrunk
        printf new >untracked; new nested; echo a >build.log; echo a >local; echo a >global
        mkdir -p .git/info ~/.config/git; echo local >.git/info/exclude; echo global >~/.config/git/ignore");
    fs::write(rig.folder.join("huge"), vec![b'a'; HUGE_BYTES]).unwrap();
    fs::set_permissions(rig.folder.join("script"), PermissionsExt::from_mode(0o755)).unwrap();
    let before = snapshot(&rig.folder);

    let mut expected = vec![
        "deleted became-folder +0 -1",
        "added became-folder/inner +1 -0",
        "modified became-link +1 -1",
        "deleted deleted +0 -1",
        "modified edited +1 -0",
        "added huge huge",
        "modified image binary",
        "renamed moved > moved-too +0 -0",
        "added nested repository",
        "modified script +0 -0",
        "modified shrunk huge",
        "renamed staged-move > staged-moved +1 -0",
        "added untracked +1 -0",
    ];
    assert_eq!(rig.list(HEAD), expected);
    expected.insert(3, "added committed +1 -0");
    assert_eq!(rig.list(BRANCH), expected);
    let page = rig.first_page(BRANCH);
    assert_eq!(page["base_branch"], "main");
    assert_eq!(page["total"], json!({"files": 14, "added": 6, "removed": 3, "uncounted": 0}));

    assert_eq!(rig.diff(HEAD, "edited"), "@@ -8,3 +8,4 @@\n 8\n 9\n 10\n+11\n");
    assert_eq!(rig.diff(HEAD, "untracked"), "@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n");
    assert_eq!(rig.diff(HEAD, "staged-moved"), "@@ -19,3 +19,4 @@\n 68\n 69\n 70\n+71\n");
    assert_eq!(rig.diff(HEAD, "became-folder"), "@@ -1 +0,0 @@\n-a\n");
    assert!(rig.diff(HEAD, "became-link").contains("-a\n\\ new file mode 120000\n@@"));
    assert_eq!(rig.diff(HEAD, "script"), "\\ old mode 100644\n\\ new mode 100755\n");
    assert_eq!(rig.diff(BRANCH, "committed"), "@@ -0,0 +1 @@\n+c\n");
    for path in ["huge", "image", "moved-too", "nested", "shrunk"] {
        assert_eq!(rig.diff(HEAD, path), "");
    }
    assert_eq!(snapshot(&rig.folder), before);
    assert_eq!(fs::read_dir(rig.site.home.join("mship-git-shadows")).unwrap().count(), 0);

    rig.sh("git config --global core.excludesFile '~/ignored'; echo untracked >~/ignored");
    assert!(!rig.list(HEAD).concat().contains("untracked"));
}

#[test]
#[ignore = "needs git"]
fn a_file_may_have_any_name() {
    let mut rig = Rig::new();
    rig.sh("new; echo a >first; save");
    let mut names =
        ["--output=x", ":(glob)*", "*", "a\tb\nc", " \"q\" \\", "é 日本", "$(id)", ":1"];
    names.sort_unstable();
    for (index, name) in names.iter().enumerate() {
        fs::write(rig.folder.join(name), format!("{index}\n")).unwrap();
    }
    assert_eq!(rig.list(HEAD), names.map(|name| format!("added {name} +1 -0")));
    for (index, name) in names.iter().enumerate() {
        assert_eq!(rig.diff(HEAD, name), format!("@@ -0,0 +1 @@\n+{index}\n"));
    }
    // The file systems of macOS take only UTF-8.
    if cfg!(target_os = "linux") {
        rig.sh(r#"printf 'caf\351\n' >"$(printf 'caf\351')""#);
        assert_eq!(rig.diff(HEAD, "caf\u{fffd}"), "@@ -0,0 +1 @@\n+caf\u{fffd}\n");
    }
}

#[test]
#[ignore = "needs git"]
fn a_large_change_comes_in_pages() {
    let mut rig = Rig::new();
    rig.sh("new; seq 2500 >long; head -c 9000 /dev/zero | tr '\\0' x >minified; mkdir many");
    let lines: String = (1..=2500).map(|it| format!("+{it}\n")).collect();
    assert_eq!(rig.diff(HEAD, "long"), format!("@@ -0,0 +1,2500 @@\n{lines}"));
    assert!(
        rig.diff(HEAD, "minified").contains("x\n\\ 5001 more bytes of this line are not shown\n")
    );
    fs::write(rig.folder.join("escaped"), format!("{}\n", "\x01".repeat(1000)).repeat(30)).unwrap();
    assert_eq!(rig.diff(HEAD, "escaped").lines().count(), 31);

    let args = json!({"file": rig.files(HEAD)[1]["id"]});
    let version = rig.request("diff", args.clone())["result"]["version"].take();
    rig.sh("echo more >>long");
    assert_ne!(rig.request("diff", args.clone())["result"]["version"], version);
    rig.sh("rm long minified escaped");
    assert_eq!(rig.request("diff", args)["result"].get("file"), Some(&Value::Null));

    for index in 0..2010 {
        fs::write(rig.folder.join(format!("many/{index:04}")), "a\n").unwrap();
    }
    let total = json!({"files": 2010, "added": 2000, "removed": 0, "uncounted": 10});
    assert_eq!(rig.first_page(HEAD)["total"], total);
    let files = rig.files(HEAD);
    assert!(
        files.iter().map(|it| text(it, "path")).eq((0..2010).map(|it| format!("many/{it:04}")))
    );
    let last = rig.request("diff", json!({"file": files[2009]["id"]}));
    assert_eq!(last["result"]["diff"], "@@ -0,0 +1 @@\n+a\n");
}

#[test]
#[ignore = "needs git"]
fn a_host_without_git_says_so() {
    let rig = Rig::new();
    rig.sh("new");
    let Rig { site, serve, agent, .. } = rig;
    serve.stop();
    let serve = site.serve_as(site.command(&["serve"]).env("PATH", site.mkdir("empty")));
    let mut peer = serve.connect(&site.device("other", "operator"));
    assert!(text(&peer.request("changes", json!({"agent": agent})), "error").contains("PATH"));
}

#[test]
#[ignore = "needs git"]
fn a_file_that_cannot_be_read_is_only_named() {
    let mut rig = Rig::new();
    rig.sh("new; echo a >tracked; save; for it in tracked untracked plain; do echo b >$it; done
        chmod 0 tracked untracked");
    // Root reads any file, unless it gives up these capabilities.
    if fs::read(rig.folder.join("tracked")).is_ok() {
        let mut serve = rig.site.program("setpriv");
        serve.args(["--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]);
        rig.serve.process.stop();
        rig.serve = rig.site.serve_as(serve.args(["mship", "serve"]));
        rig.peer = rig.serve.connect(&rig.site.device("other", "operator"));
    }
    let expected =
        ["added plain +1 -0", "modified tracked unreadable", "added untracked unreadable"];
    assert_eq!(rig.list(HEAD), expected);
    assert_eq!(rig.diff(HEAD, "tracked"), "");
}
