//! Whose mail a message is.

use mship_harness::{Site, text};
use serde_json::json;

use crate::{Scene, player::Player};

#[test]
fn each_agent_is_woken_for_its_own_mail_and_the_holder_for_the_rest() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let [api, web] = ["api", "web"].map(|name| Player::named(&site, "claude", name));
    let (api_hook, web_hook) = (api.waits(), web.waits());
    assert_eq!(
        (&api.listed()["holds_lease"], &web.listed()["holds_lease"]),
        (&json!(true), &json!(false))
    );

    let for_web = text(&site.json(&["send", "--to", "WEB", "fix the header"]), "thread_id");
    assert!(web.wakes(web_hook).contains("> fix the header"));
    site.send("for anyone");
    let handed = api.wakes(api_hook);
    assert!(handed.contains("> for anyone") && !handed.contains("header"), "{handed}");

    scene.write_in(&for_web, "and the footer");
    assert_eq!(api.uses_tool(), None);
    assert!(!api.run(&["inbox"]).ok().stdout.contains("footer"));
    api.run(&["reply", &for_web, "Not mine."]).fails(0, "it is for the agent web");
    // Any other caller sees all, and marks none of it.
    assert!(site.run(&["inbox"]).ok().stdout.contains("footer"));
    assert!(web.uses_tool().unwrap().contains("> and the footer"));
}

#[test]
fn an_unknown_or_ambiguous_recipient_is_rejected() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let mut twins = [(); 2].map(|()| Player::named(&site, "claude", "api"));
    let names = site
        .json(&["agents"])
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(it, "name"))
        .collect::<Vec<_>>();
    assert_eq!(names, ["api", "api-2"]);
    site.run(&["send", "--to", "ap", "hello"]).fails(1, "ap");

    twins[0].process.kill();
    let mut third = Player::named(&site, "claude", "api");
    third.fire("SessionEnd", json!({"reason": "other"}));
    third.process.kill();
    let receipt = scene.phone.send(json!({"to": "api", "text": "hello"}));
    assert_eq!(
        (&receipt["status"], &receipt["code"]),
        (&json!("rejected"), &json!("ambiguous_agent"))
    );
    assert_eq!(site.json(&["threads"]), json!([]));
}

#[test]
fn a_card_is_answered_to_whoever_asked_with_the_question_quoted() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let [first, second] = ["first", "second"].map(|name| Player::named(&site, "claude", name));
    let thread = site.send("tidy up");
    first.wakes(first.idle("Stop"));
    first.says("On it.");
    let (mut first_hook, second_hook) = (first.waits(), second.waits());

    second
        .run(&["ask", &thread, "Drop my 2 commits?", "--option", "Drop", "--option", "Keep"])
        .ok();
    let card = scene.next_message(|it| it["kind"] == "decision");
    scene.phone.send(json!({"answer": {"card": card["id"], "options": [0]}}));
    let handed = second.wakes(second_hook);
    assert!(handed.contains("Drop my 2 commits?") && handed.ends_with("> Drop"), "{handed}");
    assert!(first_hook.is_running());

    scene.write_in(&thread, "anything else?");
    assert!(!first.wakes(first_hook).contains("Drop"));
}

#[test]
fn the_mail_of_an_agent_that_has_ended_waits_for_it_or_is_assigned() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let [mut api, web] = ["api", "web"].map(|name| Player::named(&site, "claude", name));
    let hook = web.waits();
    let [kept, moved] = ["keep this", "move this"].map(|words| scene.write_to("api", words));
    api.process.kill();
    for _ in 0..2 {
        assert!(text(&scene.next_message(|it| it["report"] == "ended"), "text").contains("assign"));
    }

    site.run(&["assign", &moved, "web"]).ok();
    let handed = web.wakes(hook);
    assert!(handed.contains("> move this") && !handed.contains("keep"), "{handed}");
    api.resumes();
    let handed = api.wakes(api.idle("SessionStart"));
    assert!(handed.contains("> keep this") && !handed.contains("move"), "{handed}");

    site.run(&["assign", &kept]).ok();
    assert!(web.uses_tool().unwrap().contains("> keep this"));
}

#[test]
fn after_clear_the_new_conversation_has_the_old_ones_place_and_finds_its_mail_new() {
    let site = Site::new();
    let (mut scene, mut agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let old_id = text(&agent.listed(), "id");
    let thread = site.send("through the lease");
    agent.wakes(agent.idle("Stop"));

    agent.clears();
    let agents = site.json(&["agents"]);
    assert!(
        agents.as_array().unwrap().len() == 1 && agents[0]["id"] != old_id.as_str(),
        "{agents}"
    );
    assert_eq!((&agents[0]["name"], &agents[0]["holds_lease"]), (&json!("api"), &json!(true)));
    scene.write_to(&old_id, "to the old id");
    let handed = agent.wakes(agent.idle("SessionStart"));
    assert!(
        handed.contains("> through the lease") && handed.contains("> to the old id"),
        "{handed}"
    );
    agent.run(&["ack", &thread]).ok();
    assert!(scene.is_answered(&thread));
}

#[test]
fn two_codex_conversations_never_both_get_a_message_and_one_that_quits_frees_the_lease() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let [first, second] = ["first", "second"].map(|name| Player::named(&site, "codex", name));
    let thread = site.send("deploy");
    assert!(first.types("go").unwrap().contains("> deploy"));
    assert_eq!(second.types("go"), None);
    assert_eq!(second.run(&["inbox"]).json(), json!([]));

    first.fire("SessionEnd", json!({}));
    assert_eq!(scene.next_message(|it| it["report"] == "ended")["thread_id"], thread.as_str());
    assert!(second.uses_tool().unwrap().contains("> deploy"));
}

#[test]
fn an_agent_that_no_hook_can_wake_waits_for_its_own_mail_without_the_lease() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "gemini", "docs"));
    let mut wait = agent.start_in(&agent.folder, &["inbox", "wait", "--mine", "--timeout", "600"]);
    site.send("for the lease");
    scene.write_to("docs", "for docs");
    let woken = wait.finish().json();
    assert_eq!(woken["threads"].as_array().unwrap().len(), 1);
    assert_eq!(woken["threads"][0]["pending"], "for docs");
    assert_eq!(agent.listed()["holds_lease"], false);
}

#[test]
fn shown_mail_rings_again_after_a_resume_and_after_assign() {
    let site = Site::new();
    let (_scene, mut agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let thread = site.send("deploy");
    agent.wakes(agent.idle("Stop"));
    agent.resumes();
    assert!(agent.wakes(agent.idle("SessionStart")).contains("> deploy"));

    for assign in [&["assign", &thread][..], &["assign", &thread, "api"]] {
        agent.fire("StopFailure", json!({}));
        site.run(&["stop", "api"]).ok();
        site.run(assign).ok();
        assert!(agent.wakes(agent.idle("Stop")).contains("> deploy"));
    }
}

#[test]
fn an_answer_to_another_agents_report_comes_with_that_report() {
    let site = Site::new();
    let mut scene = Scene::of(&site);
    let [api, web] = ["api", "web"].map(|name| Player::named(&site, "claude", name));
    let thread = site.send("tidy up");
    api.wakes(api.idle("Stop"));
    api.run(&["reply", &thread, "On it."]).ok();
    api.uses_tool();
    api.says("Delete the old branches too?");
    api.fire("SessionEnd", json!({"reason": "other"}));

    scene.write_in(&thread, "Yes");
    assert!(web.wakes(web.idle("Stop")).contains("Delete the old branches too?"));
}

#[test]
fn the_answer_to_a_one_shot_runs_card_goes_where_the_threads_mail_goes() {
    let site = Site::new();
    let (mut scene, agent) = (Scene::of(&site), Player::named(&site, "claude", "api"));
    let thread = text(&agent.run(&["notify", "Migrating."]).json(), "thread_id");
    let mut run = Player::new(&site, "claude");
    run.env = vec![("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")];
    run.run(&["ask", &thread, "Which one?", "--option", "Old", "--option", "New"]).ok();

    let card = scene.next_card();
    scene.answer(&card, &[1], "");
    let handed = agent.wakes(agent.idle("Stop"));
    assert!(handed.contains("Which one?") && handed.ends_with("> New"), "{handed}");
}
