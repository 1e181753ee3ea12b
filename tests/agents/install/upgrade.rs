//! The settings that release 0.1.0 wrote.

use mship_harness::Site;
use serde_json::json;

use super::{changes, write_settings};
use crate::{
    Scene,
    player::{Player, settings},
};

const RELEASED: [(&str, &str); 4] = [
    ("claude", include_str!("../../fixtures/hooks-0.1.0/claude.json")),
    ("codex", include_str!("../../fixtures/hooks-0.1.0/codex.json")),
    ("gemini", include_str!("../../fixtures/hooks-0.1.0/gemini.json")),
    ("cursor", include_str!("../../fixtures/hooks-0.1.0/cursor.json")),
];

#[test]
fn doctor_says_to_install_again_and_that_replaces_them() {
    for (harness, released) in RELEASED {
        let (site, fresh) = (Site::new(), Site::new());
        write_settings(&site, harness, released);
        let advice = format!("run 'mship hooks install --agent {harness}' again");
        assert!(site.run(&["doctor"]).fails(1, "").stdout.contains(&advice));

        for site in [&site, &fresh] {
            changes(site, &["install", "--agent", harness]);
        }
        assert_eq!(settings(&site, harness)["hooks"], settings(&fresh, harness)["hooks"]);
        assert!(!site.run(&["doctor"]).stdout.contains("hooks install"));
    }
}

#[test]
fn until_then_a_ring_leads_to_the_mail() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let player = Player::new(&site, "claude");
    write_settings(&site, "claude", RELEASED[0].1);
    player.fire("SessionStart", json!({}));
    let mut idle = player.idle("SessionStart");
    scene.phone.send(json!({"text": "Deploy it"}));
    idle.finish().fails(2, "`mship inbox`");
    assert!(player.run(&["inbox"]).ok().stdout.contains("Deploy it"));
}
