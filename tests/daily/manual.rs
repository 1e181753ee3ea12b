//! Help, completions, man pages and the example settings.

use std::{fs, path::Path};

use mship_harness::Site;

/// The entries of one section of a help text, by their first word.
fn listed(help: &str, section: &str) -> Vec<String> {
    let lines = help.lines().skip_while(|line| *line != section).skip(1);
    let entries = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    entries.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let site = Site::bare();
    site.run(&["man", "pages"]).ok();
    let completions = site.run(&["completions", "bash"]).ok().stdout;
    let (mut commands, mut count) = (vec![Vec::<String>::new()], 0);
    while let Some(path) = commands.pop() {
        let words: Vec<_> = path.iter().map(String::as_str).collect();
        let help = site.run(&[&words[..], &["--help"]].concat()).ok().stdout;
        assert!(help.contains("\nExample"), "{words:?} has no example");
        let page = [&["mship"], &words[..]].concat().join("-") + ".1";
        assert!(site.folder.join("pages").join(&page).exists(), "no {page}");
        assert!(words.iter().all(|word| completions.contains(word)), "{words:?}");
        let inner = listed(&help, "Commands:").into_iter().filter(|name| name != "help");
        commands.extend(inner.map(|name| [&path[..], &[name]].concat()));
        count += 1;
    }
    assert!(count > 25, "only {count} commands were found");
}

#[test]
fn the_example_settings_and_the_manual_name_every_setting() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let example = fs::read_to_string(root.join("config/config.example.toml")).unwrap();
    let manual = fs::read_to_string(root.join("docs/settings.md")).unwrap();
    let site = Site::new();
    fs::write(site.home.join("config.toml"), "no_such_key = 1").unwrap();
    let error = site.run(&["serve"]).fails(1, "expected one of").stderr;
    for key in error.split("expected one of").nth(1).unwrap().split('`').skip(1).step_by(2) {
        assert!(example.contains(&format!("\n#{key} = ")), "{key} is not in the example");
        assert!(manual.contains(&format!("`{key}`")), "{key} is not in the manual");
    }
}
