//! Hooks around sessions, prompts, subagents, compaction and worktrees.

use serde_json::{Value, json};

use super::{LOG, hook, logged, says};
use crate::support::bench::obliging;
use crate::support::home::Home;
use crate::support::mock::{Step, whole_text};
use crate::support::steps::write;

fn logging(events: &[&str]) -> String {
    events.iter().map(|event| hook(event, "", LOG)).collect()
}

fn field(home: &Home, name: &str) -> Value {
    logged(home)
        .iter()
        .map(|input| input[name].clone())
        .collect()
}

#[test]
fn a_session_has_one_id_from_its_start_to_its_end() {
    let (home, _mock) = obliging(
        &logging(&["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]),
        [],
    );
    let session = home.run(&["run", "--json", "hello"]).success().rows()[0]["session"].clone();
    assert_eq!(
        field(&home, "hook_event_name"),
        json!(["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"])
    );
    assert_eq!(field(&home, "session_id"), json!(vec![session; 4]));
    home.run(&["run", "--continue", "again"]).success();
    home.run(&["run", "--continue", "--fork", "once more"])
        .success();
    let log = logged(&home);
    assert_eq!(
        [0, 4, 8].map(|at| &log[at]["source"]),
        ["startup", "resume", "fork"]
    );
    assert_eq!(log[1]["prompt"], "hello");
}

#[test]
fn what_a_hook_prints_at_the_start_reaches_the_model() {
    let output = json!({"systemMessage": "for you", "hookSpecificOutput": {"additionalContext": "sprint 9"}});
    let settings = hook("SessionStart", "startup", "echo be brief")
        + &hook("UserPromptSubmit", "", &says(output));
    let (home, mock) = obliging(&settings, []);
    assert!(
        home.run(&["run", "go"])
            .success()
            .stderr
            .contains("for you")
    );
    let sent = whole_text(&mock.last_request());
    assert!(sent.contains("be brief") && sent.contains("sprint 9") && !sent.contains("for you"));
}

#[test]
fn a_blocked_prompt_is_neither_sent_nor_stored() {
    let (home, mock) = obliging(
        &hook("UserPromptSubmit", "", "echo it holds a key >&2; exit 2"),
        [],
    );
    home.run(&["run", "go"]).failure(1, "it holds a key");
    assert!(mock.requests().is_empty());
    assert!(home.run(&["session", "list", "--json"]).rows().is_empty());
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let block = says(json!({"decision": "block", "reason": "run the tests"}));
    let (home, mock) = obliging(&hook("Stop", "", &format!("{LOG}; {block}")), []);
    assert!(
        home.run(&["run", "go"])
            .success()
            .stderr
            .contains("still objects")
    );
    assert_eq!(mock.requests().len(), 9);
    assert!(whole_text(&mock.requests()[1]).contains("run the tests"));
    let log = logged(&home);
    assert!(log[0]["stop_hook_active"] == false && log[1]["stop_hook_active"] == true);
}

#[test]
fn the_transcript_is_private_and_lasts_only_as_long_as_the_hook() {
    let command = r#"file=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/'); cat "$file" > ~/log; ls -l "$file" > ~/mode"#;
    let (home, _mock) = obliging(&hook("Stop", "", command), [write("a.txt", "x")]);
    home.run(&["run", "--auto", "hello"]).success();
    assert_eq!(
        field(&home, "type"),
        json!(["user", "assistant", "user", "assistant"])
    );
    let lines = logged(&home);
    assert_eq!(lines[0]["message"]["content"], "hello");
    assert_eq!(lines[1]["message"]["content"][0]["name"], "Write");
    assert_eq!(lines[3]["message"]["content"][0]["text"], "Done");
    assert!(home.read(home.user.join("mode")).starts_with("-rw-------"));
    assert_eq!(
        home.kimbho
            .join("data/transcripts")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_subagent_has_its_own_events_and_its_calls_are_hooked() {
    let events = [
        "UserPromptSubmit",
        "PreToolUse",
        "SubagentStart",
        "SubagentStop",
        "Stop",
    ];
    let steps = [
        Step::call("task", json!({"prompt": "do it", "agent": "code"})),
        write("a.txt", "x"),
    ];
    let (home, _mock) = obliging(&logging(&events), steps);
    home.run(&["run", "--auto", "go"]).success();
    assert_eq!(
        field(&home, "hook_event_name"),
        json!([
            "UserPromptSubmit",
            "PreToolUse",
            "SubagentStart",
            "PreToolUse",
            "SubagentStop",
            "Stop"
        ])
    );
    assert_eq!(
        field(&home, "agent_type"),
        json!([null, null, "code", "code", "code", null])
    );
    let log = logged(&home);
    assert_eq!(log[1]["tool_input"]["subagent_type"], "code");
    assert!(
        log.iter()
            .all(|input| input["session_id"] == log[0]["session_id"])
    );
}

#[test]
fn compaction_is_announced_and_start_hooks_speak_again() {
    let settings = "compaction.keep_recent = 10\n".to_owned()
        + &logging(&["PreCompact", "PostCompact"])
        + &hook("SessionStart", "compact", "echo remember the plan");
    let (home, mock) = obliging(&settings, [Step::text("word ".repeat(3000))]);
    home.run(&["run", "first"]).success();
    home.run(&["run", "--continue", "second"]).success();
    home.run(&["/compact"]).success();
    home.run(&["run", "--continue", "third"]).success();
    assert_eq!(field(&home, "trigger"), json!(["manual", "manual"]));
    assert!(whole_text(&mock.last_request()).contains("remember the plan"));
}

#[test]
fn every_way_of_making_or_removing_a_worktree_fires_its_hook() {
    let steps = [
        Step::call("task", json!({"prompt": "look", "agent": "apart"})),
        Step::text("Seen"),
        Step::call(
            "use_tool",
            json!({"name": "worktree", "input": {"action": "enter", "name": "tool"}}),
        ),
    ];
    let settings =
        logging(&["WorktreeCreate", "WorktreeRemove"]) + &hook("WorktreeRemove", "", "exit 7");
    let (home, _mock) = obliging(&settings, steps);
    home.write(
        ".kimbho/agents/apart.md",
        "---\nname: apart\ndescription: Apart\nisolation: worktree\n---\nLook.",
    );
    home.git(&["add", "."]);
    home.git(&["commit", "-qm", "first"]);
    home.run(&["run", "--yolo", "go"]).success();
    home.run(&["run", "--worktree", "flag", "go"]).success();
    home.run(&["run", "--worktree", "flag", "go"]).success();
    home.run(&["fork", "--last", "--files", "--json"]).success();
    assert!(
        home.run(&["worktree", "remove", "flag"])
            .success()
            .stderr
            .contains("exit status: 7")
    );
    let [made, gone] = ["WorktreeCreate", "WorktreeRemove"];
    assert_eq!(
        field(&home, "hook_event_name"),
        json!([made, gone, made, made, made, gone])
    );
    assert_eq!(
        logged(&home)[5]["worktree_path"],
        json!(home.project.join(".kimbho/worktrees/flag"))
    );
}

#[test]
fn the_worktrees_of_a_plan_fire_hooks_too() {
    let (home, _mock) = obliging(&logging(&["WorktreeCreate", "WorktreeRemove"]), []);
    let tasks = ["a", "b"].map(|id| json!({"id": id, "prompt": "look"}));
    home.write("plan.json", json!({"tasks": tasks}).to_string());
    home.run(&["plan", "--file", "plan.json"]).success();
    home.run(&["resume", "--execute", "--auto"]).success();
    let log = logged(&home);
    let count = |event: &str| {
        log.iter()
            .filter(|it| it["hook_event_name"] == event)
            .count()
    };
    assert_eq!(["WorktreeCreate", "WorktreeRemove"].map(count), [2, 2]);
}
