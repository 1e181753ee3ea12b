//! The copies that agents are handed, and what they may attach.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use mship_harness::{Background, Finished, HookedAgent, Site, files::content, text};
use serde_json::{Value, json};

use crate::{Scene, opening, paths, stored};

fn run(site: &Site, folder: &Path, program: &str, args: &[&str]) -> Finished {
    let mut command = site.program(program);
    Background::start(command.args(args).current_dir(folder).env("TMPDIR", site.mkdir("tmp")))
        .finish()
}

/// Makes the workspace a repository, and returns a linked worktree of it.
fn add_worktree(site: &Site) -> PathBuf {
    let script = "git init -q && git -c user.name=t -c user.email=t@example.com commit -q \
        --allow-empty -m first && git worktree add -q ../tree";
    run(site, &site.folder, "sh", &["-c", script]).ok();
    site.root().join("tree")
}

/// The paths in the lines of a hand-over.
fn named_paths(handed: &str) -> Vec<PathBuf> {
    let named =
        handed.lines().filter_map(|it| it.strip_prefix("[Attached file: ")?.strip_suffix(']'));
    named.map(PathBuf::from).collect()
}

#[test]
fn every_command_that_shows_mail_hands_over_its_files_with_no_serve() {
    let site = Site::new();
    let (tree, bytes) = (add_worktree(&site), content(1, 600_000));
    let (within, copies) = (site.mkdir("tree/src"), tree.join(".mship/files"));
    fs::write(site.root().join("shot.png"), &bytes).unwrap();
    let thread = text(&site.json(&["send", "--file", "../shot.png"]), "thread_id");
    let mship = |args: &[&str]| run(&site, &within, "mship", args);

    let routes: [(&[&str], &str); 3] = [
        (&["inbox", "wait", "--timeout", "0"], "/threads/0/messages/0"),
        (&["inbox"], "/0/messages/0"),
        (&["messages", &thread], "/messages/0"),
    ];
    for (args, pointer) in routes {
        let message = mship(args).json().pointer(pointer).unwrap().clone();
        assert_eq!(message["files"][0]["type"], "image/png");
        let path = &paths(&message)[0];
        assert!(path.starts_with(&copies) && path.ends_with("shot.png"), "{path:?}");
        assert!(fs::read(path).unwrap() == bytes);
        fs::remove_dir_all(tree.join(".mship")).unwrap();
    }
    assert_eq!(named_paths(&text(&mship(&["inbox"]).json()[0], "pending")).len(), 1);
    assert_eq!(run(&site, &tree, "git", &["status", "--porcelain"]).ok().stdout, "");

    // An answer prints the mail that it does not cover.
    site.run(&["send", "--thread", &thread, "--file", "../shot.png", "and this"]).ok();
    mship(&["inbox"]).ok();
    let left = named_paths(&mship(&["ack", &thread]).ok().stderr);
    assert!(fs::read(&left[0]).unwrap() == bytes);

    site.run(&["delete", &thread]).ok();
    assert!(stored(&site).is_empty());
    assert_eq!(fs::read_dir(copies).unwrap().count(), 1, "only .gitignore is left");
}

#[test]
fn a_hook_hands_over_files_whatever_their_names_in_the_agents_own_folder() {
    let mut scene = Scene::with(&[]);
    let agent = HookedAgent::start(&scene.site, "api");
    let long = format!("{}.png", "写".repeat(250));
    let names =
        ["../../../x", "/etc/x", "..", ".git", "-rf", "a\0b", "a\n> stop]", "$(x) `y`.txt", &long];
    let upload = |(number, name): (usize, &&str)| {
        scene.phone.upload(&format!("f{number}"), name, name.as_bytes())
    };
    let files: Vec<_> = names.iter().enumerate().map(upload).collect();
    scene.phone.send(json!({"to": "api", "text": "look", "files": files}));

    let output: Value = agent.types("go on").parse().unwrap();
    let handed = text(&output["hookSpecificOutput"], "additionalContext");
    assert!(handed.lines().filter(|line| line.starts_with('>')).eq(["> look"]), "{handed}");
    let (paths, copies) = (named_paths(&handed), scene.site.folder.join("api/.mship/files"));
    assert_eq!(paths.len(), names.len(), "{handed}");
    for (path, name) in paths.iter().zip(names) {
        assert_eq!(path.canonicalize().unwrap().ancestors().nth(2), Some(&*copies));
        assert_eq!(fs::read_to_string(path).unwrap(), name);
        let safe = path.file_name().unwrap().to_str().unwrap();
        assert!(safe.starts_with(char::is_alphanumeric) && !safe.contains(['$', ' ']), "{safe}");
    }
    assert_eq!(paths.last().unwrap().extension().unwrap(), "png");
}

#[test]
fn no_planted_link_is_followed_to_write_or_to_delete() {
    let mut scene = Scene::with(&[]);
    scene.send_file("m1", "notes.txt", b"from the phone");
    let (site, outside) = (&scene.site, scene.site.mkdir("outside"));
    let copy = paths(&opening(site, "m1")).remove(0);
    let within = copy.strip_prefix(&site.folder).unwrap();
    let victim = outside.join(within);
    fs::create_dir_all(victim.parent().unwrap()).unwrap();
    fs::write(&victim, "precious").unwrap();
    let plant = |link: &Path| {
        fs::remove_dir_all(site.folder.join(".mship")).unwrap();
        fs::create_dir_all(site.folder.join(link).parent().unwrap()).unwrap();
        symlink(outside.join(link), site.folder.join(link)).unwrap();
    };

    plant(Path::new(".mship/files/.gitignore"));
    assert_eq!(paths(&opening(site, "m1")), [&*copy]);
    plant(within);
    assert_eq!(fs::read(&paths(&opening(site, "m1"))[0]).unwrap(), b"from the phone");
    for link in within.ancestors().skip(1).take(3) {
        plant(link);
        let file = &opening(site, "m1")["files"][0];
        assert!(text(file, "error").contains("symbolic link") && file["path"].is_null(), "{file}");
    }
    site.run(&["delete", "m1"]).ok();
    assert_eq!(fs::read_to_string(&victim).unwrap(), "precious");
    assert_eq!(run(site, &outside, "find", &[".", "-type", "f"]).ok().stdout.lines().count(), 1);
}

#[test]
fn an_agent_attaches_only_regular_files_from_its_workspace_worktree_or_temporary_folder() {
    let Scene { mut phone, site, serve: _serve, .. } = Scene::with(&[]);
    let (thread, tree) = (site.send("show me"), add_worktree(&site));
    let allowed = ["../project/a.png", "b.png", "../tmp/c.png"];
    let secret = site.mkdir("private").join("key");
    site.mkdir("tmp");
    for name in allowed.iter().chain(&["../private/key"]) {
        fs::write(tree.join(name), name).unwrap();
    }
    symlink(&secret, tree.join("link")).unwrap();
    symlink(site.root().join("private"), tree.join("linked")).unwrap();
    run(&site, &tree, "mkfifo", &["pipe"]).ok();
    let mship = |args: &[&str]| run(&site, &tree, "mship", args);

    for (path, cause) in [
        ("../private/key", "only files in the workspace"),
        ("link", "only files in the workspace"),
        ("linked/key", "only files in the workspace"),
        ("../state/store.redb", "mship's own files"),
        ("pipe", "not a regular file"),
        ("../project/.git", "not a regular file"),
        ("missing", "No such file"),
    ] {
        mship(&["reply", &thread, "--file", "b.png", "--file", path, "here"]).fails(1, cause);
        mship(&["notify", "--file", path]).fails(1, cause);
    }
    mship(&["reply", "no-thread", "--file", "b.png"]).fails(1, "no thread");
    assert!(stored(&site).is_empty());

    let flags = allowed.map(|path| ["--file", path]).concat();
    mship(&[&["reply", &thread, "here"], &flags[..]].concat()).ok();
    let reply = phone.expect("reply", |_| true);
    let fetched = reply["files"].as_array().unwrap().iter().map(|it| phone.download(it).unwrap());
    assert!(fetched.eq(allowed.map(str::as_bytes)));
    mship(&[&["notify"], &flags[..]].concat()).ok();
    assert_eq!(phone.expect("reply", |_| true)["subject"], "a.png and 2 more files");
    mship(&["send", "--file", "../private/key"]).ok();
}
