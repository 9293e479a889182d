use rustix::process::Signal;
use serde_json::json;

use super::end_with;
use crate::support::bench::scripted;
use crate::support::home::Home;
use crate::support::mock::{Stall, Step, system_text, tool_names, tool_results, whole_text};
use crate::support::output::of_kind;
use crate::support::steps::bash;

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let (home, _mock) = scripted([
        Step::text("Looking.").and_call("read", json!({"path": "a.txt"})),
        Step::text("It says hello."),
    ]);
    home.write("a.txt", "hello\n");
    let run = home.run(&["run", "what does a.txt say?"]).success();
    assert_eq!(run.stdout, "It says hello.\n");
    assert_eq!(run.stderr, "Looking.\n> read a.txt\n");
}

#[test]
fn json_is_one_line_at_the_end() {
    let (home, _mock) = scripted([
        Step::call("list", json!({})).with_usage(30, 4),
        Step::text("Done").with_usage(50, 6),
    ]);
    let rows = home.run(&["run", "--json", "look"]).success().rows();
    assert_eq!(rows.len(), 1);
    assert_eq!(
        (&rows[0]["status"], &rows[0]["text"]),
        (&json!("done"), &json!("Done"))
    );
    assert_eq!(
        (
            &rows[0]["usage"]["input_tokens"],
            &rows[0]["usage"]["output_tokens"]
        ),
        (&json!(80), &json!(10))
    );
    assert_eq!(
        rows[0]["session"],
        home.run(&["session", "list", "--json"]).rows()[0]["id"]
    );
}

#[test]
fn stream_json_reports_each_event_and_then_the_result() {
    let (home, _mock) = scripted([Step::call("list", json!({})), Step::text("Done")]);
    let rows = home
        .run(&["run", "-o", "stream-json", "look"])
        .success()
        .rows();
    let mut types: Vec<&str> = rows
        .iter()
        .map(|row| row["type"].as_str().unwrap())
        .collect();
    types.dedup();
    assert_eq!(
        types,
        [
            "session",
            "user",
            "assistant",
            "tool_result",
            "text",
            "assistant",
            "result"
        ]
    );
}

#[test]
fn piped_input_is_added_to_the_prompt() {
    let (home, _mock) = scripted([Step::text("a"), Step::text("b")]);
    home.run_with_input(&["-p", "explain"], "\u{feff}line one\r\nline two\r\n")
        .success();
    assert_eq!(
        of_kind(&home.latest_entries(), "user")[0]["text"],
        "explain\n\nline one\nline two"
    );
    home.run_with_input(&[], "only piped").success();
    assert_eq!(
        of_kind(&home.latest_entries(), "user")[0]["text"],
        "only piped"
    );
    home.run_with_input(&["run", "x"], vec![b'a'; 17 << 20])
        .failure(1, "larger than 16 MB");
}

#[test]
fn escape_sequences_in_an_answer_stay_text() {
    let (home, _mock) = scripted([Step::text("\x1b]0;title\x07 \u{9b}2J red")]);
    assert_eq!(
        home.run(&["run", "hi"]).success().stdout,
        "␛]0;title␇ \u{fffd}2J red\n"
    );
}

#[test]
fn without_a_model_the_error_says_how_to_set_one_up() {
    let home = Home::default();
    let run = home.run(&["run", "--json", "hi"]).failure(1, "hint:");
    assert_eq!(run.rows()[0]["status"], "failed");
    assert_eq!(
        home.run(&["session", "list", "--json"]).success().stdout,
        ""
    );
}

#[test]
fn max_turns_stops_the_run_and_resume_goes_on() {
    let (home, mock) = scripted([bash("echo 1"), bash("echo 2"), Step::text("Done")]);
    home.run(&["run", "--auto", "--max-turns", "2", "count"])
        .failure(1, "--max-turns");
    assert_eq!(mock.requests().len(), 2);
    assert_eq!(home.run(&["/resume"]).success().stdout, "Done\n");
    assert_eq!(tool_results(&mock.last_request()).len(), 2);
    home.run(&["/resume"]).failure(1, "no unfinished turn");
}

#[test]
fn max_cost_stops_a_run_whose_price_is_unknown() {
    let (home, mock) = scripted([Step::call("list", json!({}))]);
    home.run(&["run", "--max-cost", "5", "look"])
        .failure(1, "price of mock/model is unknown");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_timeout_exits_124() {
    let (home, _mock) = scripted([bash("sleep 600")]);
    let run = home
        .run(&["run", "--auto", "--json", "--timeout", "0.5", "wait"])
        .failure(124, "timed out");
    assert_eq!(run.rows()[0]["status"], "timed_out");
}

#[test]
fn an_interrupt_exits_130_and_keeps_the_text_that_had_arrived() {
    let stall = Stall::default();
    let (home, mock) = scripted([
        Step::text("The first half").stalled(&stall),
        Step::text("and the rest"),
    ]);
    let mut child = home
        .command(&["run", "-o", "stream-json", "talk"])
        .spawn()
        .unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    lines
        .find(|line| line.as_ref().unwrap().contains("half"))
        .unwrap()
        .unwrap();
    end_with(Signal::INT, child).failure(130, "interrupted");
    stall.release();
    assert_eq!(
        of_kind(&home.latest_entries(), "assistant")[0]["text"],
        "The first half"
    );
    home.run(&["/resume"]).success();
    assert!(whole_text(&mock.last_request()).contains("Go on from where it stopped"));
}

#[test]
fn a_question_is_left_to_the_model_under_auto_and_refused_otherwise() {
    let ask = || Step::call("question", json!({"question": "Tabs or spaces?"}));
    let (home, mock) = scripted([
        ask(),
        Step::text("Tabs"),
        ask(),
        Step::text("I need to know"),
    ]);
    home.run(&["run", "--auto", "indent"]).success();
    assert!(tool_results(&mock.last_request())[0].contains("decide yourself"));
    home.run(&["run", "indent"]).failure(1, "Tabs or spaces?");
}

#[test]
fn prompt_and_tool_flags_shape_the_request_and_stay_with_the_session() {
    let (home, mock) = scripted([
        Step::text("a"),
        bash("touch made"),
        Step::text("b"),
        Step::text("c"),
        Step::text("d"),
    ]);
    home.run(&[
        "run",
        "--tools",
        "Read,GREP",
        "--system-prompt",
        "Be terse.",
        "--append-system-prompt",
        "- No lists.",
        "one",
    ])
    .success();
    home.run(&["run", "--continue", "--auto", "two"]).success();
    for request in mock.requests() {
        assert_eq!(system_text(&request), "Be terse.\n\n- No lists.");
        assert_eq!(tool_names(&request), ["read", "grep"]);
    }
    assert!(!home.project.join("made").exists());
    home.run(&["run", "--continue", "--tools", "default", "three"])
        .success();
    assert!(tool_names(&mock.last_request()).contains(&"bash".to_owned()));
    home.run(&["run", "--tools", "", "four"]).success();
    assert_eq!(tool_names(&mock.last_request()), [""; 0]);
    home.run(&["run", "--tools", "raed", "five"])
        .failure(2, "did you mean `read`?");
}

#[test]
fn an_answer_that_breaks_the_output_schema_is_sent_back() {
    let (home, mock) = scripted([
        Step::text("{\"count\": \"two\"}"),
        Step::text("```json\n{\"count\": 2}\n```"),
    ]);
    let schema = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    home.write("schema.json", format!("\u{feff}{schema}\r\n"));
    assert_eq!(
        home.run(&["run", "--output-schema", "schema.json", "count"])
            .success()
            .stdout,
        "{\"count\": 2}\n"
    );
    assert!(whole_text(&mock.last_request()).contains("does not match"));

    mock.push([Step::text("no"), Step::text("no"), Step::text("no")]);
    home.run(&["run", "--output-schema", &schema.to_string(), "count"])
        .failure(1, "not JSON");
    home.run(&["run", "--output-schema", "{\"type\": 7}", "count"])
        .failure(2, "not valid");
}

#[test]
fn a_mentioned_file_is_attached_unless_it_needs_approval() {
    let (home, mock) = scripted([Step::text("ok")]);
    home.write("notes/a b.txt", "spaced content");
    home.write("plain.txt", "plain content");
    home.write(".env", "TOKEN=hidden");
    let run = home
        .run(&[
            "run",
            "see @plain.txt, @\"notes/a b.txt\", @.env and me@plain.txt or @nobody",
        ])
        .failure(1, "nobody can be asked");
    let sent = whole_text(&mock.last_request());
    assert!(
        sent.contains("spaced content")
            && sent.matches("plain content").count() == 1
            && !sent.contains("hidden"),
        "{sent}"
    );
    assert!(run.stderr.contains(".env is not attached"), "{run:?}");
}
