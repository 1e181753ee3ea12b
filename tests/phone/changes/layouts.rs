//! Where the agent's folder stands in its repository, and what its branch began from.

use serde_json::Value;

use super::{BRANCH, HEAD, Rig, snapshot};

#[test]
#[ignore = "needs git"]
fn from_no_repository_to_a_detached_head() {
    let mut rig = Rig::new();
    assert_eq!(rig.refusal(), "no_repository");
    rig.sh("new");
    assert_eq!(rig.list(BRANCH), [""; 0]);
    rig.sh("echo a >staged; git add staged; echo b >untracked");
    assert_eq!(rig.list(BRANCH), ["added staged +1 -0", "added untracked +1 -0"]);

    rig.sh("save; git update-ref refs/remotes/elsewhere/main HEAD; echo c >unpushed; save");
    assert_eq!(rig.list(BRANCH), [""; 0]);
    assert_eq!(rig.first_page(BRANCH)["base_branch"], Value::Null);
    rig.sh("git update-ref refs/remotes/origin/trunk HEAD~
        git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk");
    assert_eq!(rig.list(BRANCH), ["added unpushed +1 -0"]);
    assert_eq!(rig.first_page(BRANCH)["base_branch"], "origin/trunk");

    rig.sh("git checkout -qb other; echo d >staged; save
        git checkout -q main; echo e >staged; save; git checkout -q --detach other; git gc -q");
    assert_eq!(rig.list(BRANCH), ["modified staged +1 -1"]);
    assert_eq!(rig.list(HEAD), [""; 0]);
    rig.sh("git merge -q main || true");
    assert!(rig.diff(HEAD, "staged").contains("+<<<<<<< HEAD\n d\n+=======\n+e\n"));

    rig.agent = "nobody".into();
    assert_eq!(rig.refusal(), "no_agent");
}

#[test]
#[ignore = "needs git"]
fn a_linked_worktree_is_compared_with_the_branch_that_it_left() {
    // Git 2.45 brought the reftable format.
    for format in ["", "--object-format=sha256", "--ref-format=reftable"] {
        let mut rig = Rig::new();
        if rig.sh(&format!("new {format} || echo unknown")).contains("unknown") {
            assert!(format.contains("reftable"));
            continue;
        }
        rig.sh("echo a >first; save; git checkout -qb release; echo b >released; save
            git worktree add -q ../linked; echo c >later; save; echo d >first");
        assert_eq!(rig.list(HEAD), ["modified first +1 -1"]);
        rig.start_agent_in("linked");
        rig.sh("echo e >committed; save; echo f >untracked");
        let before = snapshot(&rig.site.folder);
        assert_eq!(rig.list(HEAD), ["added untracked +1 -0"]);
        assert_eq!(rig.list(BRANCH), ["added committed +1 -0", "added untracked +1 -0"]);
        assert_eq!(rig.first_page(BRANCH)["base_branch"], "release");
        assert_eq!(snapshot(&rig.site.folder), before);

        rig.sh("cd ../project; git worktree remove --force ../linked");
        assert_eq!(rig.refusal(), "no_repository");
    }
}

#[test]
#[ignore = "needs git"]
fn a_workspace_in_a_subfolder_shows_only_that_folder() {
    let mut rig = Rig::new();
    rig.sh("cd ..; new; printf 'state\nlinked\n' >.gitignore; echo a >project/in; echo a >project-out
        save; git worktree add -q linked
        for top in . linked; do echo b >$top/project/in; echo b >$top/project-out; echo c >$top/new; done");
    for folder in ["project", "linked/project"] {
        rig.start_agent_in(folder);
        assert_eq!(rig.list(BRANCH), ["modified project/in +1 -1"]);
        assert_eq!(rig.first_page(HEAD)["within"], "project");
        assert_eq!(rig.diff(HEAD, "project/in"), "@@ -1 +1 @@\n-a\n+b\n");
        assert_eq!(rig.diff_by_path("project-out")["code"], "invalid");
    }
}

#[test]
#[ignore = "needs git"]
fn submodules_sparse_checkouts_and_line_endings_are_understood() {
    let mut rig = Rig::new();
    rig.sh(r"new ../library; (cd ../library; echo a >code; save)
        new; git -c protocol.file.allow=always submodule -q add ../library
        mkdir kept left; echo a >left/file; git config core.autocrlf true; printf 'a\r\n' >kept/file; save
        git sparse-checkout set --sparse-index kept
        printf 'b\r\n' >>kept/file; echo c >kept/new; cd library; echo b >code; save; echo c >code");
    // To expand a sparse index git stores its trees again, which renews the times of their files.
    let without_objects = |mut files: Vec<String>| {
        files.retain(|it| !it.contains("/objects/"));
        files
    };
    let before = without_objects(snapshot(&rig.folder));
    let expected =
        ["modified kept/file +1 -0", "added kept/new +1 -0", "modified library repository"];
    assert_eq!(rig.list(HEAD), expected);
    assert_eq!(without_objects(snapshot(&rig.folder)), before);
    rig.start_agent_in("project/library");
    assert_eq!(rig.diff(HEAD, "code"), "@@ -1 +1 @@\n-b\n+c\n");
}

#[test]
#[ignore = "needs git"]
fn a_nested_workspace_is_left_out() {
    let mut rig = Rig::new();
    rig.sh("new; mkdir -p lib/sub; seq 9 >lib/sub/moved; echo a >lib/sub/file; save
        (cd lib/sub; mship init --id sub); git worktree add -q ../linked
        mv lib/sub/moved lib/moved; echo b >lib/sub/file; echo c >lib/sub/new; echo d >lib/sub2
        rm -r ../linked/lib");
    assert_eq!(rig.list(HEAD), ["added lib/moved +9 -0", "added lib/sub2 +1 -0"]);
    assert_eq!(rig.diff_by_path("lib/sub/file")["code"], "invalid");
    rig.start_agent_in("linked");
    assert!(rig.list(HEAD).is_empty());
    rig.sh("new ../project/lib/sub");
    rig.start_agent_in("project/lib/sub");
    assert_eq!(rig.refusal(), "forbidden");
}
