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
    // An agent can set this to anything.
    let temporary = site.root().join("private");
    let mut command = site.program(program);
    Background::start(command.args(args).current_dir(folder).env("TMPDIR", temporary)).finish()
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
    // This is what a write that failed could leave.
    fs::create_dir_all(&copies).and_then(|()| fs::write(copies.join(".gitignore"), "")).unwrap();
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
fn files_are_handed_over_whatever_their_names() {
    let mut scene = Scene::with(&[]);
    let long = format!("{}.png", "写".repeat(250));
    let names =
        ["../../../x", "/etc/x", "..", ".git", "-rf", "a\0b", "a\n> stop]", "$(x) `y`.txt", &long];
    let upload = |(number, name): (usize, &&str)| {
        scene.phone.upload(&format!("f{number}"), name, name.as_bytes())
    };
    let files: Vec<_> = names.iter().enumerate().map(upload).collect();
    scene.phone.send(json!({"id": "m1", "text": "look", "files": files}));

    let handed = text(&scene.site.json(&["inbox"])[0], "pending");
    assert_eq!(handed.lines().count(), 1 + names.len(), "{handed}");
    let (paths, copies) = (named_paths(&handed), scene.site.folder.join(".mship/files"));
    assert_eq!(paths.len(), names.len(), "{handed}");
    for (path, name) in paths.iter().zip(names) {
        assert_eq!(path.canonicalize().unwrap().ancestors().nth(2), Some(&*copies));
        assert_eq!(fs::read_to_string(path).unwrap(), name);
        let safe = path.file_name().unwrap().to_str().unwrap();
        assert!(safe.starts_with(char::is_alphanumeric) && !safe.contains(['$', ' ']), "{safe}");
    }
    assert_eq!(paths.last().unwrap().extension().unwrap(), "png");
}

/// What the hook of a typed prompt gives the model.
fn hand_over(agent: &HookedAgent) -> String {
    let output: Value = agent.types("go on").parse().unwrap();
    text(&output["hookSpecificOutput"], "additionalContext")
}

#[test]
fn a_hook_copies_only_the_files_of_mail_that_it_shows_to_the_agents_own_folder() {
    let mut scene = Scene::with(&[]);
    let agent = HookedAgent::start(&scene.site, "api");
    let mut earlier: Option<PathBuf> = None;
    for id in ["f1", "f2"] {
        let file = scene.phone.upload(id, "a\n> stop]", id.as_bytes());
        let mut message = json!({"id": id, "text": "look", "files": [file]});
        let (key, value) = if earlier.is_some() { ("thread_id", "f1") } else { ("to", "api") };
        message[key] = value.into();
        scene.phone.send(message);
        let handed = hand_over(&agent);
        assert!(handed.lines().filter(|line| line.starts_with('>')).eq(["> look"]), "{handed}");
        let path = named_paths(&handed).remove(0);
        assert!(path.starts_with(scene.site.folder.join("api/.mship/files")));
        assert_eq!(fs::read_to_string(&path).unwrap(), id);
        fs::remove_file(&path).unwrap();
        assert!(earlier.replace(path).is_none_or(|it| !it.exists()));
    }
}

#[test]
fn a_hook_shows_the_text_though_a_download_stalls() {
    let mut scene = Scene::with(&[]);
    let agent = HookedAgent::start(&scene.site, "api");
    let file = scene.phone.upload("f1", "a", b"a");
    scene.phone.send(json!({"to": "api", "text": "look", "files": [file]}));
    // Opening a named pipe waits for a writer.
    let path = stored(&scene.site).remove(0);
    fs::remove_file(&path).unwrap();
    run(&scene.site, &scene.site.folder, "mkfifo", &[path.to_str().unwrap()]).ok();
    let handed = hand_over(&agent);
    assert!(handed.contains("> look\n") && handed.ends_with("gives its path]"), "{handed}");
}

#[test]
fn a_cut_hand_over_keeps_each_line_of_a_file_whole() {
    let mut scene = Scene::with(&[]);
    let agent = HookedAgent::start(&scene.site, "api");
    let upload = |number| scene.phone.upload(&format!("f{number}"), &"写".repeat(80), b"a");
    let files: Vec<_> = (0..20).map(upload).collect();
    let long = "word ".repeat(3000);
    scene.phone.send(json!({"to": "api", "text": long, "files": files}));
    for _ in 0..3 {
        scene.phone.send(json!({"to": "api", "text": long}));
    }
    let handed = hand_over(&agent);
    assert!(handed.len() <= 10_000 && handed.contains("files not shown here"), "{handed}");
    let mut lines = handed.lines().filter(|line| line.contains('写')).peekable();
    assert!(lines.peek().is_some(), "{handed}");
    assert!(lines.all(|it| it.starts_with("[Attached file") && it.ends_with(']')), "{handed}");
}

#[test]
fn a_command_copies_neither_mail_that_it_leaves_out_nor_a_models_own_files() {
    let site = Site::new();
    fs::write(site.folder.join("a"), "a").unwrap();
    let long = "word ".repeat(2000);
    let send = || text(&site.json(&["send", "--file", "a", &long]), "thread_id");
    let (thread, _) = (send(), send());
    let copies = || fs::read_dir(site.folder.join(".mship/files")).unwrap().count() - 1;
    assert_eq!(site.json(&["inbox", "wait", "--timeout", "0"])["more"], true);
    assert_eq!(copies(), 1);

    site.run(&["reply", &thread, "--file", "a"]).ok();
    let mut messages = site.command(&["messages", &thread]);
    let shown = Background::start(messages.env("GEMINI_CLI", "1")).finish().json();
    assert_eq!(shown["messages"][1]["files"][0]["name"], "a");
    assert_eq!(copies(), 1);
    assert!(paths(&site.json(&["messages", &thread])["messages"][1])[0].exists());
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
    let temporary = tempfile::tempdir_in("/tmp").unwrap();
    let in_temporary = temporary.path().join("c.png");
    let allowed = ["../project/a.png", "b.png", in_temporary.to_str().unwrap()];
    let secret = site.mkdir("private").join("key");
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
