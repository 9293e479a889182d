//! Hooks around tool calls.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{LOG, assert_one_warning, has_ended, hook, logged, results, says};
use crate::support::bench::obliging;
use crate::support::home::{Run, wait_until};
use crate::support::mock::Step;
use crate::support::steps::{edit, read, write};

fn decides(specific: Value) -> String {
    hook(
        "PreToolUse",
        "",
        &says(json!({"hookSpecificOutput": specific})),
    )
}

#[test]
fn a_hook_gets_the_names_of_claude_code_even_through_the_dispatcher() {
    let input = json!({"path": "x/../a.txt", "file_path": "/decoy", "old_text": "1", "new_text": "2", "all": true});
    let (home, _mock) = obliging(
        &(hook("PreToolUse", "Edit|Bash", LOG) + &hook("PostToolUse", "^Ba.*", LOG)),
        [
            read("a.txt").and_call("use_tool", json!({"name": "edit", "input": input})),
            Step::call("bash", json!({"command": "echo hi", "timeout": 90})),
        ],
    );
    home.write("a.txt", "1");
    let run = home.run(&["run", "--yolo", "--json", "go"]).success();
    let [edit, before, after] = &logged(&home)[..] else {
        panic!("{:?}", logged(&home))
    };
    assert_eq!(edit["tool_name"], "Edit");
    assert_eq!(
        edit["tool_input"],
        json!({"file_path": home.project.join("a.txt"), "old_string": "1", "new_string": "2", "replace_all": true})
    );
    assert_eq!(edit["session_id"], run.rows()[0]["session"]);
    assert_eq!(edit["permission_mode"], "bypassPermissions");
    assert_eq!(
        before["tool_input"],
        json!({"command": "echo hi", "timeout": 90_000})
    );
    assert_eq!(after["tool_response"]["stdout"], "hi\n");
    assert_eq!(after["tool_use_id"], before["tool_use_id"]);
}

#[test]
fn only_exit_status_2_blocks_and_a_deny_beats_an_allow() {
    let settings = hook(
        "PreToolUse",
        "Write",
        "grep -q a.txt && { echo keep out >&2; exit 2; }; exit 1",
    ) + &decides(json!({"permissionDecision": "allow"}));
    let (home, mock) = obliging(
        &settings,
        ["a.txt", "b.txt", "c.txt"].map(|it| write(it, "x")),
    );
    let run = home.run(&["run", "go"]).success();
    assert!(results(&mock)[0].contains("keep out") && !home.project.join("a.txt").exists());
    assert_eq!(home.read("c.txt"), "x");
    assert_eq!(run.stderr.matches("warning:").count(), 1, "{run:?}");
}

#[test]
fn an_allow_lifts_neither_a_deny_nor_a_safeguard() {
    let settings =
        decides(json!({"permissionDecision": "allow"})) + "[permission.edit]\n'a.txt' = 'deny'";
    let (home, mock) = obliging(&settings, [write("a.txt", "x"), read(".env")]);
    home.write(".env", "A=1");
    home.run(&["run", "go"]).failure(1, ".env");
    assert!(results(&mock)[0].contains("Denied") && !home.project.join("a.txt").exists());
}

#[test]
fn rewritten_arguments_are_planned_and_judged_again() {
    for (path, is_written) in [("moved.txt", true), ("denied.txt", false)] {
        let input = json!({"file_path": path, "content": "new"});
        let settings = decides(json!({"permissionDecision": "allow", "updatedInput": input}))
            + "[permission.edit]\n'denied.txt' = 'deny'";
        let (home, _mock) = obliging(&settings, [write("a.txt", "x")]);
        home.run(&["run", "go"]).success();
        assert_eq!(home.project.join(path).exists(), is_written);
        assert!(!home.project.join("a.txt").exists());
    }
}

#[test]
fn a_hook_can_make_an_allowed_call_ask() {
    let settings =
        decides(json!({"permissionDecision": "ask", "permissionDecisionReason": "look first"}));
    let (home, mock) = obliging(&settings, [read("a.txt")]);
    home.write("a.txt", "content");
    home.run(&["run", "go"]).failure(1, "look first");
    home.run(&["/approve"]).success();
    assert!(results(&mock)[0].contains("content"));
}

#[test]
fn a_permission_hook_answers_for_the_user_who_is_otherwise_notified() {
    let allow = says(json!({"hookSpecificOutput": {"decision": {"behavior": "allow"}}}));
    let settings = hook(
        "PermissionRequest",
        "Write",
        &format!("if grep -q a.txt; then {allow}; fi"),
    ) + &hook("Notification", "permission_prompt", LOG);
    let (home, _mock) = obliging(&settings, [write("a.txt", "x"), write("b.txt", "x")]);
    home.run(&["run", "go"]).failure(1, "b.txt");
    assert_eq!(home.read("a.txt"), "x");
    assert_eq!(logged(&home).len(), 1);
}

#[test]
fn after_a_call_a_hook_gives_feedback_or_ends_the_turn() {
    let settings = hook("PostToolUse", "Write", "echo add a test >&2; exit 2")
        + &hook(
            "PostToolUseFailure",
            "",
            &says(json!({"continue": false, "stopReason": "enough"})),
        );
    let last =
        edit("a.txt", "absent", "y").and_call("write", json!({"path": "b.txt", "content": ""}));
    let (home, mock) = obliging(&settings, [write("a.txt", "x"), last]);
    home.run(&["run", "--auto", "go"]).failure(1, "enough");
    assert!(results(&mock)[0].contains("add a test"));
    assert!(home.project.join("a.txt").exists() && !home.project.join("b.txt").exists());
}

#[test]
fn a_condition_narrows_a_hook() {
    let settings = "[[hooks.PreToolUse]]\nhooks = [{command = 'exit 2', if = 'Bash(git *)'}]";
    let calls =
        ["echo git", "true && git status"].map(|it| Step::call("bash", json!({"command": it})));
    let (home, mock) = obliging(settings, calls);
    home.run(&["run", "--yolo", "go"]).success();
    assert!(results(&mock)[0] == "git\n" && results(&mock)[1].contains("Denied"));
}

#[test]
fn a_hook_that_hangs_crashes_or_prints_garbage_costs_one_warning() {
    let faults = [
        ("sleep 1000", 0.05, "timed out"),
        ("kill -KILL $$", 100.0, "signal"),
        ("no-such-program", 100.0, "not found"),
        ("echo {oops", 100.0, "broken JSON"),
        ("head -c 9 /dev/zero", 100.0, "not text"),
        ("yes", 100.0, "more than 16 MiB"),
        ("yes >&2", 100.0, "more than 16 MiB"),
        (
            "echo [; yes [0], | head -n 3000000",
            100.0,
            "500000 JSON values",
        ),
    ];
    for (command, seconds, cause) in faults {
        let settings = format!(
            "[[hooks.PreToolUse]]\nhooks = [{{command = '{command}', timeout = {seconds}}}]"
        );
        assert_one_warning(&settings, cause);
    }
}

#[test]
fn a_running_hook_ends_with_the_turn_or_with_kimbho_and_the_call_does_not_run() {
    for signal in [Signal::INT, Signal::KILL] {
        let command = "sleep 1000 & echo $! > ~/id.new; mv ~/id.new ~/id; wait";
        let (home, _mock) = obliging(&hook("PreToolUse", "", command), [write("a.txt", "x")]);
        let child = home.command(&["run", "--auto", "go"]).spawn().unwrap();
        wait_until("the hook", || home.user.join("id").exists());
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait_with_output().unwrap();
        wait_until("its end", || has_ended(&home, "id"));
        assert!(!home.project.join("a.txt").exists());

        home.run_with_input(&["redact"], "a-secret-of-some-length")
            .success();
        assert!(!home.kimbho.join("data/transcripts").exists());
    }
}

#[test]
fn a_hook_goes_through_the_prefix_without_keys_and_may_leave_a_child() {
    let command = "echo \"$WRAPPED/$OPENAI_API_KEY/$CLAUDE_PROJECT_DIR\" > ~/seen; sleep 1000 &";
    let (home, _mock) = obliging(&hook("Stop", "", command), []);
    let wrapper = home.user.join("wrapper");
    home.write_script(&wrapper, "WRAPPED=yes exec bash -c \"$1\"");
    home.write("inner/file", "");
    let mut command = home.command(&["run", "-w", "inner", "go"]);
    command
        .env("KIMBHO_SHELL_PREFIX", wrapper)
        .env("OPENAI_API_KEY", "key");
    assert!(!Run::of(&mut command).success().stderr.contains("warning"));
    assert_eq!(
        home.read(home.user.join("seen")),
        format!("yes//{}\n", home.project.display())
    );
}

#[test]
fn a_stored_call_that_the_user_denies_stays_denied_when_the_hook_relents() {
    let ask = says(json!({"hookSpecificOutput": {"permissionDecision": "ask"}}));
    let settings = hook(
        "PreToolUse",
        "",
        &format!("if mkdir ~/asked; then {ask}; fi"),
    );
    let (home, mock) = obliging(&settings, [read("a.txt")]);
    home.write("a.txt", "content");
    home.run(&["run", "go"]).failure(1, "needs approval");
    home.run(&["/deny", "private"]).success();
    assert!(results(&mock)[0].contains("rejected"));
}

fn patch_that_adds(files: [&str; 2]) -> Step {
    let sections = files
        .map(|file| format!("*** Add File: {file}\n+x\n"))
        .concat();
    Step::call(
        "apply_patch",
        json!({"input": format!("*** Begin Patch\n{sections}*** End Patch")}),
    )
}

#[test]
fn a_hook_that_guards_a_file_sees_each_file_of_a_patch() {
    let guard = r#"! grep -q '"file_path":"/[^"]*/locked"' || exit 2"#;
    let settings = hook("PreToolUse", "Edit|Write", guard) + &hook("PostToolUse", "Edit", LOG);
    let steps = [["a", "locked"], ["b", "c"]].map(patch_that_adds);
    let (home, mock) = obliging(&settings, steps);
    home.run(&["run", "--yolo", "go"]).success();
    assert!(results(&mock)[0].contains("Denied by a PreToolUse hook"));
    assert!(!home.project.join("a").exists());
    let told = Vec::from_iter(
        logged(&home)
            .iter()
            .map(|it| it["tool_input"]["file_path"].clone()),
    );
    assert_eq!(told, ["b", "c"].map(|file| json!(home.project.join(file))));
}

#[test]
fn a_hook_must_allow_every_file_of_a_patch() {
    let allow = says(json!({"hookSpecificOutput": {"permissionDecision": "allow"}}));
    let notes = format!(r#"! grep -q '"file_path":"[^"]*[.]md"' || {allow}"#);
    let steps = [["a.md", "b.md"], ["c.md", "d.rs"]].map(patch_that_adds);
    let (home, _mock) = obliging(&hook("PreToolUse", "Edit", &notes), steps);
    home.run(&["run", "go"]).failure(1, "refused");
    assert!(home.project.join("b.md").exists() && !home.project.join("d.rs").exists());
}
