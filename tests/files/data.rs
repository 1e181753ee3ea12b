//! Files through damage, deletion, export, import and backup.

use std::{fs, path::PathBuf};

use mship_harness::{Background, Finished, Site, files::content, text};
use serde_json::json;

use crate::{Scene, opening, paths, stored};

fn import(site: &Site, export: &str) -> Finished {
    Background::with_input(&mut site.command(&["import", "-"]), export.as_bytes()).finish()
}

fn read_first(site: &Site, thread: &str) -> Vec<u8> {
    fs::read(&paths(&opening(site, thread))[0]).unwrap()
}

#[test]
fn export_import_salvage_and_backup_carry_files() {
    let (mut scene, bytes) = (Scene::with(&[]), content(1, 600_000));
    scene.send_file("m1", "shot.png", &bytes);
    scene.send_file("m2", "empty", &[]);
    let export = scene.site.run(&["export"]).ok().stdout;
    scene.site.run(&["backup", "../backup"]).ok();
    scene.serve.process.stop();
    assert!(scene.site.run(&["export", "--salvage"]).ok().stdout == export);

    // A message comes in without a file that lacks a part, and a whole export then adds the file.
    let other = Site::new();
    import(&other, export.split_once('\n').unwrap().1).fails(1, r#""shot.png" is missing"#);
    assert!(text(&opening(&other, "m1")["files"][0], "error").contains("does not have the file"));
    assert_eq!(import(&other, &export).json(), json!({"added": 0, "known": 2, "failed": 0}));
    assert!(read_first(&other, "m1") == bytes && read_first(&other, "m2").is_empty());
    other.run(&["delete", "m1"]).ok();
    import(&other, &export).fails(1, "were deleted here");
    assert_eq!(stored(&other).len(), 1);

    let mut site = scene.site;
    fs::remove_dir_all(&site.home).unwrap();
    site.home = site.root().join("backup");
    assert!(site.run(&["export"]).ok().stdout == export);
}

#[test]
fn a_large_file_is_piped_from_one_workspace_to_another_with_no_serve() {
    let (site, bytes) = (Site::new(), content(1, 17 << 20));
    fs::write(site.folder.join("big"), &bytes).unwrap();
    let thread = text(&site.json(&["send", "--file", "big"]), "thread_id");
    let script = "mkdir ../other && cd ../other && mship init --id other >&2 && \
        mship export --workspace work | mship import - >&2 && mship messages $0";
    let imported = Background::start(site.program("sh").args(["-c", script, &thread])).finish();
    assert!(fs::read(&paths(&imported.json()["messages"][0])[0]).unwrap() == bytes);
}

#[test]
fn damaged_bytes_are_never_served() {
    let mut scene = Scene::with(&[]);
    let file = scene.send_file("m1", "log.txt", &content(1, 300_000));
    let path = stored(&scene.site).remove(0);
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[290_000] ^= 1;
    for damaged in [Some(&flipped[..]), Some(&whole[..299_999]), None] {
        damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        assert_eq!(scene.phone.download(&file), Err("damaged".into()));
        assert!(text(&opening(&scene.site, "m1")["files"][0], "error").contains("damaged"));
        let export = scene.site.run(&["export"]).fails(1, r#""log.txt" in thread m1"#);
        assert!(export.stdout.lines().last().unwrap().contains(r#""id":"m1","seq""#));
    }
    scene.send_file("m2", "kept", b"kept");
    scene.site.run(&["backup", "../backup"]).fails(1, r#"lost: the file "log.txt""#);
    scene.site.home = scene.site.root().join("backup");
    assert_eq!(read_first(&scene.site, "m2"), b"kept");
}

#[test]
fn an_imported_message_is_not_given_another_file_that_has_its_id() {
    let (mut source, mut target) = (Scene::with(&[]), Scene::with(&[]));
    let file = source.phone.upload("f1", "theirs", b"1111");
    source.phone.send(json!({"id": "m1", "files": [file]}));
    target.send_file("f1", "ours", b"2222");
    assert!(import(&target.site, &source.site.run(&["export"]).ok().stdout).stderr.contains("f1"));
    assert!(opening(&target.site, "m1")["files"][0]["error"].is_string());
    target.site.run(&["export"]).fails(1, r#""theirs" in thread m1"#);
}

#[test]
fn a_deletion_leaves_neither_bytes_nor_copy_nor_name() {
    let mut scene = Scene::with(&[]);
    let (gone, kept) =
        (scene.send_file("m1", "passport.jpg", b"1"), scene.send_file("m2", "b", b"2"));
    let copy = paths(&opening(&scene.site, "m1")).remove(0);
    scene.kill_and_restart();
    scene.phone.request("delete", json!({"thread": "m1"}));
    assert_eq!(scene.phone.download(&gone), Err("no_file".into()));
    assert_eq!(scene.phone.download(&kept), Ok(b"2".to_vec()));
    assert!(stored(&scene.site).len() == 1 && !copy.parent().unwrap().exists());
    let store = fs::read(scene.site.home.join("store.redb")).unwrap();
    assert_eq!(memchr::memmem::find(&store, b"passport"), None);

    // A folder that the agent has made is not removed, and fails no later deletion.
    scene.send_file("m4", "d", b"4");
    let folder = paths(&opening(&scene.site, "m4"))[0].parent().unwrap().to_owned();
    fs::create_dir(folder.join("unpacked")).unwrap();
    scene.site.run(&["delete", "m4"]).fails(1, folder.to_str().unwrap());

    // A folder in a file's place cannot be removed as one.
    scene.send_file("m3", "c", b"3333");
    let is_third = |path: &PathBuf| fs::read(path).unwrap().starts_with(b"3333");
    let stuck = stored(&scene.site).into_iter().find(is_third).unwrap();
    fs::remove_file(&stuck).and_then(|()| fs::create_dir(&stuck)).unwrap();
    scene.site.run(&["delete", "m3"]).fails(1, "files remain");
    fs::remove_dir(&stuck).and_then(|()| fs::write(&stuck, "3333")).unwrap();

    scene.site.run(&["workspace", "remove", "--delete-history", "work"]).ok();
    assert!(stored(&scene.site).is_empty());
}

#[test]
fn a_deletion_finds_the_copy_in_a_project_that_was_moved() {
    let mut scene = Scene::with(&[]);
    scene.send_file("m1", "passport.jpg", b"1");
    let copy = paths(&opening(&scene.site, "m1")).remove(0);
    let moved = scene.site.root().join("renamed");
    let copy = moved.join(copy.strip_prefix(&scene.site.folder).unwrap());
    fs::rename(&scene.site.folder, &moved).unwrap();
    scene.site.folder = moved;
    assert!(copy.exists());
    scene.site.run(&["delete", "m1"]).ok();
    assert!(!copy.parent().unwrap().exists());
}
