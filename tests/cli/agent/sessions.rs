use serde_json::json;

use super::turn;
use crate::support::bench::scripted;
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, Mock, Stall, Step, assert_extends, tool_results, whole_text};
use crate::support::output::of_kind;
use crate::support::steps::bash;

#[test]
fn each_request_extends_the_one_before_across_resume_and_fork() {
    for api in Api::ALL {
        let first = Step::call("read", json!({"path": "AGENTS.md"})).with_reasoning("Let me look.");
        let (home, mock) = (
            Home::default(),
            Mock::start(
                api,
                [
                    first,
                    Step::text("one"),
                    Step::text("two"),
                    Step::text("three"),
                ],
            ),
        );
        home.configure(&mock.config());
        home.write("AGENTS.md", "OLD-RULE");
        let session = turn(&home, &["first"]);
        home.write("AGENTS.md", "NEW-RULE");
        assert_eq!(turn(&home, &["--continue", "second"]), session);
        std::fs::remove_file(home.project.join("AGENTS.md")).unwrap();
        assert_ne!(
            turn(&home, &["--resume", &session[..6], "--fork", "third"]),
            session
        );

        let requests = mock.requests();
        requests
            .windows(2)
            .for_each(|pair| assert_extends(&pair[0], &pair[1]));
        assert!(
            whole_text(&requests[2]).contains("NEW-RULE")
                && whole_text(&requests[3]).contains("no longer applies")
        );
        assert_eq!(
            of_kind(&home.run(&["session", "export", &session]).rows(), "user").len(),
            2
        );
    }
}

#[test]
fn a_busy_session_names_its_holder_and_can_still_be_read_and_forked() {
    let stall = Stall::default();
    let (home, _mock) = scripted([
        Step::text("slow").stalled(&stall),
        Step::text("forked"),
        Step::text("free"),
    ]);
    let holder = home.command(&["run", "first"]).spawn().unwrap();
    stall.wait();
    let refused = home
        .run(&["run", "--continue", "second"])
        .failure(1, "--fork");
    assert!(
        refused.stderr.contains(&holder.id().to_string()),
        "{refused:?}"
    );
    let session = home.run(&["session", "list", "--json"]).rows()[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(of_kind(&home.latest_entries(), "user").len(), 1);
    turn(&home, &["--continue", "--fork", "second"]);
    stall.release();
    Run::from(holder.wait_with_output().unwrap()).success();
    turn(&home, &["--resume", &session, "third"]);
}

#[test]
fn a_session_follows_its_moved_project_and_resumes_from_anywhere() {
    let (home, mock) = scripted([
        Step::text("one"),
        bash("pwd"),
        Step::text("two"),
        bash("pwd"),
        Step::text("three"),
    ]);
    let session = turn(&home, &["first"]);
    let moved = home.base.join("moved");
    std::fs::rename(&home.project, &moved).unwrap();
    Run::of(
        home.command(&["run", "--auto", "--continue", "second"])
            .current_dir(&moved),
    )
    .success();
    Run::of(
        home.command(&["run", "--auto", "--resume", &session, "third"])
            .current_dir(&home.user),
    )
    .success();
    for result in tool_results(&mock.last_request()) {
        assert_eq!(result.trim(), moved.to_str().unwrap());
    }
}

#[test]
fn a_chosen_model_stays_with_its_session_until_its_provider_is_removed() {
    let (home, usual) = scripted([Step::text("usual")]);
    let other = Mock::start(Api::Anthropic, [Step::text("one"), Step::text("two")]);
    home.configure(&format!("{}{}", usual.config(), other.provider("other")));
    turn(&home, &["-m", "other/model", "first"]);
    turn(&home, &["--continue", "second"]);
    assert_eq!((other.requests().len(), usual.requests().len()), (2, 0));

    home.configure(&usual.config());
    let run = home.run(&["run", "--continue", "third"]).success();
    assert!(
        run.stderr
            .contains("used other/model, and goes on with mock/model"),
        "{run:?}"
    );
    assert!(whole_text(&usual.last_request()).contains("second"));
}

#[test]
fn a_prompt_is_stored_even_if_its_request_fails() {
    let (home, _mock) = scripted([Step::error(401, "bad key"), Step::text("ok")]);
    home.run(&["run", "precious words"]).failure(1, "bad key");
    assert_eq!(
        of_kind(&home.latest_entries(), "user")[0]["text"],
        "precious words"
    );
    assert_eq!(home.run(&["/resume"]).success().stdout, "ok\n");
}

#[test]
fn continuing_needs_a_session() {
    let (home, _mock) = scripted([]);
    home.run(&["run", "--continue", "x"])
        .failure(1, "no session yet");
    home.run(&["run", "--resume", "abc123", "x"])
        .failure(1, "abc123");
}
