//! Commands in the background.

use serde_json::json;

use super::call;
use crate::support::bench::Bench;
use crate::support::home::{has_ended, wait_until};
use crate::support::mock::Step;
use crate::support::output::{assert_holds, assert_holds_all};

/// Prints its id, and never ends.
const SERVER: &str = "sleep 600 & echo $! > server.pid; echo ready; wait";

fn start(command: &str, wait_for: &str) -> Step {
    call(
        "process_start",
        json!({"command": command, "wait_for": wait_for, "timeout": 120}),
    )
}

#[test]
fn a_process_is_started_read_listed_and_stopped() {
    let bench = Bench::default();
    let command = "mkfifo go; echo fir''st; read < go; echo sec''ond; sleep 600";
    let results = bench.turn(
        &["--yolo"],
        [
            start(command, "first"),
            Step::call("bash", json!({"command": "echo > go"})),
            call("process_logs", json!({"id": "p1", "wait_for": "second"})),
            call("process_logs", json!({"id": 1, "all": true})),
            call("process_stop", json!({"id": "p1"})),
            start("echo broken; exit 3", "listening"),
            call("process_list", json!({})),
            call("process_logs", json!({"id": "p9"})),
        ],
    );
    assert_holds_all(&results[0], &["p1  running", "first"]);
    assert!(
        results[2].ends_with("sleep 600\nsecond\n"),
        "{}",
        results[2]
    );
    assert_holds(&results[3], "first\nsecond\n");
    assert_holds_all(
        &results[5],
        &["p2  exit status 3", "broken\n", "it has not printed"],
    );
    assert_holds_all(&results[6], &["p1  stopped", "p2  exit status 3"]);
    assert_holds_all(&results[7], &["no process", "process_list"]);
}

#[test]
fn a_flood_of_output_is_cut_and_keeps_its_end() {
    let flood = start("head -c 30000000 /dev/zero | tr '\\0' x; echo EN''D", "END");
    let results = Bench::default().turn(&["--yolo"], [flood]);
    assert_holds_all(&results[0], &["bytes were not kept", "xEND\n"]);
    assert!(results[0].len() < 30_000);
}

#[test]
fn processes_end_with_kimbho() {
    let bench = Bench::default();
    bench.turn(&["--yolo"], [start(SERVER, "ready")]);
    wait_until("the process ended", || has_ended(&bench.read("server.pid")));
}

#[test]
fn the_processes_of_a_subagent_end_with_it() {
    let bench = Bench::default();
    let wait = "id=$(cat server.pid); while kill -0 $id 2>/dev/null && ! grep -qs ') Z ' /proc/$id/stat; do sleep 0.05; done; echo gone";
    let results = bench.turn(
        &["--yolo"],
        [
            Step::call("task", json!({"prompt": "serve"})),
            start(SERVER, "ready"),
            Step::text("serving"),
            Step::call("bash", json!({"command": wait})),
        ],
    );
    assert_eq!(results[1], "gone\n");
}

#[test]
fn the_rules_for_bash_bind_a_background_command() {
    let bench = Bench::with_settings("[permission.bash]\n\"touch *\" = \"deny\"\n");
    let results = bench.turn(&["--yolo"], [start("true && touch made", "")]);
    assert_holds(&results[0], "Denied");
    assert!(!bench.has("made"));

    let (run, _) = Bench::default().attempt(&[], [start("touch made", "")]);
    run.failure(1, "needs approval");
}

#[test]
fn a_hook_that_guards_bash_guards_a_background_command() {
    let guard = r#"[[hooks.PreToolUse]]
        matcher = 'Bash'
        hooks = [{command = "grep -q '.tool_name.:.Bash.*touch' && echo guarded >&2 && exit 2", timeout = 100}]"#;
    let bench = Bench::with_settings(guard);
    assert_holds(
        &bench.turn(&["--yolo"], [start("touch made", "")])[0],
        "guarded",
    );
    assert!(!bench.has("made"));
}
