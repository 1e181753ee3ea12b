//! Repositories that an agent has prepared, to have the host run a program or show another file.

use std::fs;

use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};

use super::{BRANCH, HEAD, Rig};

/// Makes `~/trap`, which notes its first argument in `~/ran`.
const TRAP: &str =
    r#"printf '#!/bin/sh\necho "$1" >>"$HOME/ran"\nexit 1\n' >~/trap; chmod +x ~/trap"#;

/// Makes a repository outside the workspace, with a linked worktree.
const PRIVATE: &str =
    "new ~/private; (cd ~/private; echo secret >file; save; git worktree add -q ~/private-linked)";

impl Rig {
    /// Asks for a file that no list has named.
    pub fn diff_by_path(&mut self, path: &str) -> Value {
        self.request("diff", json!({"file": BASE64URL_NOPAD.encode(path.as_bytes())}))
    }

    fn programs_run(&self) -> String {
        fs::read_to_string(self.site.root().join("ran")).unwrap_or_default()
    }
}

#[test]
#[ignore = "needs git"]
fn nothing_that_the_repository_names_is_run() {
    let mut rig = Rig::new();
    rig.sh(TRAP);
    rig.sh(r#"new; new sub; (cd sub; echo a >file; save)
        files='clean process textconv command included global'
        for it in $files touched; do echo a >$it; done; save; git checkout -qb work
        for it in $files sub/file; do echo b >$it; done; touch -t 200101010000 touched
        for it in clean process included global; do echo "$it filter=$it"; done >.gitattributes
        for it in textconv command; do echo "$it diff=$it"; done >>.gitattributes
        git config filter.clean.clean '~/trap clean'
        git config filter.process.process '~/trap process'
        git config diff.textconv.textconv '~/trap textconv'
        git config diff.command.command '~/trap command'
        git config diff.external '~/trap external'
        git config core.fsmonitor '~/trap fsmonitor'
        git config core.pager '~/trap pager'; git config pager.diff '~/trap pager'
        git config -f .git/more filter.included.clean '~/trap included'
        git config -f .git/more core.excludesFile ~/everything; echo '*' >~/everything
        git config include.path more
        git config --global filter.global.clean '~/trap global'
        git -C sub config core.fsmonitor '~/trap submodule'; git config diff.submodule diff
        git config -f .gitmodules submodule.sub.path sub; git config -f .gitmodules submodule.sub.ignore none
        mkdir -p .git/hooks; printf '#!/bin/sh\n~/trap hook\n' >.git/hooks/post-index-change
        chmod +x .git/hooks/post-index-change; cp ~/trap git"#);

    let list = rig.list(BRANCH);
    assert_eq!(list.len(), 9);
    for path in ["clean", "process", "included", "global"] {
        assert!(list.contains(&format!("modified {path} filtered")), "{list:?}");
        assert_eq!(rig.diff(BRANCH, path), "");
    }
    for path in ["textconv", "command"] {
        assert_eq!(rig.diff(BRANCH, path), "@@ -1 +1 @@\n-a\n+b\n");
    }
    assert_eq!(rig.programs_run(), "");

    // Git itself runs them, so the repository is a fair test. It shows no pager without a terminal.
    rig.sh("for it in *; do git diff -- $it || true; done; git read-tree HEAD
        git diff --no-ext-diff textconv || true");
    let ran = rig.programs_run();
    let traps = "clean process textconv command external fsmonitor included global submodule hook";
    for trap in traps.split(' ') {
        assert!(ran.contains(trap), "{trap} is not in {ran}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_partial_clone_fetches_nothing() {
    let mut rig = Rig::new();
    rig.sh(TRAP);
    rig.sh(
        "new ~/origin; (cd ~/origin; echo a >file; save; git checkout -qb work; echo b >file; save
            git config uploadpack.allowFilter true)
        git clone -q --filter=blob:none file://$HOME/origin .; git remote set-head origin main
        git config remote.origin.uploadpack '~/trap fetch'; echo c >file",
    );
    assert_eq!(rig.diff(HEAD, "file"), "@@ -1 +1 @@\n-b\n+c\n");
    assert_eq!(rig.refusal(), "unavailable");
    assert_eq!(rig.programs_run(), "");
    rig.sh("git diff origin/main || true");
    assert!(rig.programs_run().contains("fetch"));
}

#[test]
#[ignore = "needs git"]
fn no_link_leads_to_another_repository() {
    let mut rig = Rig::new();
    rig.sh(PRIVATE);
    let head = "git -C ~/private rev-parse HEAD >.git/HEAD";
    let plants = [
        "echo gitdir: ~/private/.git >.git".to_owned(),
        "ln -s ~/private/.git .git".to_owned(),
        "cp ~/private-linked/.git .git".to_owned(),
        "ln -s ~/private-linked/.git .git".to_owned(),
        format!("new; {head}; rm -r .git/objects; ln -s ~/private/.git/objects .git/objects"),
        format!("new; {head}; ln -s ~/private/.git/objects/?? .git/objects/"),
        format!("new; {head}; echo ~/private/.git/objects >.git/objects/info/alternates"),
        "mkdir own; echo gitdir: own >.git; echo $PWD/.git >own/gitdir
        cp ~/private/.git/HEAD own; echo ~/private/.git >own/commondir"
            .to_owned(),
    ];
    for plant in plants {
        assert!(
            rig.sh(&format!("rm -rf .git; {plant}; git diff HEAD")).contains("secret"),
            "{plant}"
        );
        assert_eq!(rig.refusal(), "forbidden", "{plant}");
    }

    rig.sh("rm -r .git own; new; echo a >file; save; echo b >file
        git config core.worktree ~/private; echo ~/private/.git >.git/commondir");
    assert_eq!(rig.diff(HEAD, "file"), "@@ -1 +1 @@\n-a\n+b\n");

    // Git's error would quote the file.
    rig.sh("rm .git/commondir; ln -s ~/private/file .git/packed-refs");
    let response = rig.request("changes", json!({"since": BRANCH}));
    assert!(response["code"] == "unavailable" && !response.to_string().contains("secret"));

    rig.start_agent_in("private");
    assert_eq!(rig.refusal(), "forbidden");
}

#[test]
#[ignore = "needs git"]
fn no_path_leads_out_of_the_worktree() {
    let mut rig = Rig::new();
    rig.sh(PRIVATE);
    rig.sh("new; mkdir folder; echo a >folder/file; echo ignored >.gitignore; save
        rm -r folder; ln -s ../private folder; ln -s ../private/file link; echo secret >ignored");
    let expected = ["added folder +1 -0", "deleted folder/file +0 -1", "added link +1 -0"];
    assert_eq!(rig.list(HEAD), expected);
    assert_eq!(rig.diff(HEAD, "folder/file"), "@@ -1 +0,0 @@\n-a\n");
    assert!(rig.diff(HEAD, "link").contains("+../private/file\n"));

    let absolute = rig.site.root().join("private/file");
    for path in ["../private/file", "folder/../../private/file", absolute.to_str().unwrap(), ""] {
        assert_eq!(rig.diff_by_path(path)["code"], "invalid", "{path}");
    }
    rig.sh("ln -s ../private other");
    for path in ["other/file", "ignored", ".git/config", ":(top)*"] {
        assert_eq!(rig.diff_by_path(path)["result"].get("file"), Some(&Value::Null), "{path}");
    }

    // Git refuses to write such an index, but reads one.
    rig.sh("rm -r .git; new; mkdir -p ++/private; echo a >++/private/file; git add ++; rm -r ++");
    let path = rig.folder.join(".git/index");
    let mut index = fs::read(&path).unwrap();
    let at = index.windows(3).position(|it| it == b"++/").unwrap();
    index[at..at + 2].copy_from_slice(b"..");
    fs::write(path, index).unwrap();
    assert!(rig.sh("git diff").contains("secret"));
    assert_eq!(rig.refusal(), "forbidden");
}

#[test]
#[ignore = "needs git"]
fn a_git_that_never_ends_is_killed_and_delays_no_other_request() {
    let mut rig = Rig::new();
    rig.sh("new; mkfifo .gitignore");
    // There are more of each than the connection's window could hold.
    for op in ["changes", "threads"] {
        for number in 0..20 {
            let args = if op == "changes" { json!({"agent": rig.agent}) } else { json!({}) };
            let request = json!({"id": format!("{op}{number}"), "op": op, "args": args});
            assert!(rig.peer.post("ws/work/request/slow", request.to_string(), false));
        }
    }
    for number in 0..40 {
        let response = rig.peer.receive("ws/work/response/slow").unwrap();
        let response = String::from_utf8_lossy(&response.payload);
        assert_eq!(response.contains("did not finish"), number >= 32, "{response}");
    }
    rig.sh("rm .gitignore; echo a >file");
    assert_eq!(rig.list(HEAD), ["added file +1 -0"]);
}
