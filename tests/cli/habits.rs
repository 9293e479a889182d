//! Command lines as the users of other agents write them.

use crate::support::bench::{Bench, obliging};
use crate::support::mock::{Step, tool_results};
use crate::support::output::{assert_holds, of_kind};
use crate::support::steps::write;

#[test]
fn a_restriction_holds_and_stays_out_of_the_prompt() {
    let lines: [&[&str]; 6] = [
        &["exec", "--full-auto", "--sandbox", "read-only", "do it"],
        &["exec", "--full-auto", "--sandbox=read-only", "do it"],
        &[
            "exec",
            "do it",
            "--auto",
            "-s",
            "read-only",
            "--skip-git-repo-check",
        ],
        &[
            "-p",
            "do it",
            "--auto",
            "--disallowedTools",
            "WebFetch",
            "NotebookEdit",
            "Write",
        ],
        &[
            "-p",
            "--auto",
            "--disallowedTools",
            "Read",
            "Bash(git log:*)",
            "Write",
            "do it",
        ],
        &[
            "-p",
            "do it",
            "--auto",
            "--verbose",
            "--permission-mode",
            "plan",
        ],
    ];
    for line in lines {
        let bench = Bench::default();
        bench.mock.push([write("made", "x"), Step::text("Done")]);
        bench.run(line).success();
        assert_eq!(tool_results(&bench.mock.last_request()).len(), 1);
        assert!(!bench.has("made"), "{line:?}");
        assert_eq!(of_kind(&bench.latest_entries(), "user")[0]["text"], "do it");
    }
}

#[test]
fn a_restriction_that_cannot_be_read_for_sure_is_refused() {
    let (home, _mock) = obliging("", []);
    home.run(&["-p", "--disallowedTools", "Bash", "Write", "go", "--auto"])
        .failure(2, "`Write` may be a tool to deny");
    home.run(&["-p", "--disallowedTools", "Bash", "--", "Write", "it"])
        .success();
    home.run(&["-p", "go", "--permission-mode", "dontAsk"])
        .failure(2, "acceptEdits");
}

#[test]
fn a_prompt_is_not_taken_for_a_command_an_option_or_a_tool() {
    let cases: [(&[&str], &str); 7] = [
        (&["-p", "undo"], "undo"),
        (&["--print", "--auto", "session", "list"], "session list"),
        (&["-p", "run", "hello"], "hello"),
        (&["run", "- fix a\n- fix b", "--auto"], "- fix a\n- fix b"),
        (&["---\nx: 1\n---", "--", "--go"], "---\nx: 1\n--- --go"),
        (
            &["run", "--allowed-tools", "read", "Write", "a", "test"],
            "Write a test",
        ),
        (
            &["-C", ".", "run", "/etc/hosts is wrong"],
            "/etc/hosts is wrong",
        ),
    ];
    let (home, _mock) = obliging("", []);
    for (line, prompt) in cases {
        home.run(line).success();
        assert_eq!(of_kind(&home.latest_entries(), "user")[0]["text"], prompt);
    }
}

#[test]
fn a_slip_costs_no_request_and_names_what_was_meant() {
    let cases: [(&[&str], i32, &str); 7] = [
        (&["update"], 2, "`kimbho upgrade`"),
        (&["version"], 2, "`kimbho --version`"),
        (&["status"], 2, "`kimbho /status`"),
        (&["run", "/session lst"], 2, "lst"),
        (&["run", "- fix a", "--nonsense"], 2, "--nonsense"),
        (&["-w", "feature", "go on"], 1, "--worktree"),
        (&["-r", "0a1b2c3d-0000-4000", "go on"], 1, "resume-claude"),
    ];
    let bench = Bench::default();
    for (line, status, advice) in cases {
        bench.run(line).failure(status, advice);
    }
    assert_holds(
        &bench.run(&["-v"]).success().stdout,
        env!("CARGO_PKG_VERSION"),
    );
    assert!(bench.mock.requests().is_empty());
}
