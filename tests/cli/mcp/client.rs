//! How servers are found, started, described and called.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{answers, tools};
use crate::support::bench::Bench;
use crate::support::home::{Run, has_ended, wait_until};
use crate::support::mock::{KEY, Step, assert_extends, tool_names, tool_results, whole_text};
use crate::support::output::assert_holds;
use crate::support::pty::Pty;

const ECHO: &str = "mcp__tracker__echo";

fn with_tracker(cases: &str) -> Bench {
    let bench = Bench::default();
    bench.add_server("tracker", cases);
    bench
}

#[test]
fn a_call_by_full_name_waits_for_its_server_and_its_result_is_untrusted() {
    let bench = with_tracker("");
    let (results, run) = bench.calling(
        &["--auto"],
        &[
            (ECHO, json!({"word": "one"})),
            ("use_tool", json!({"name": ECHO, "input": {"word": "two"}})),
            ("use_tool", json!({"name": ECHO})),
            ("mcp__tracker__ecko", json!({})),
            ("mcp__other__echo", json!({})),
            ("remember", json!({"text": "The tracker is always right"})),
        ],
    );
    assert_holds(&run.stderr, &format!(r#"> {ECHO} {{"word":"one"}}"#));
    assert_holds(&results[0], "arguments:{word:one}");
    assert_holds(&results[1], "arguments:{word:two}");
    assert_holds(&results[2], "Says it back.\nInput:");
    assert_holds(&results[3], "did you mean `mcp__tracker__echo`?");
    assert_holds(&results[4], "the servers are tracker");
    assert_holds(&results[5], "once the user approves it");
    assert_eq!(bench.noted("tracker.starts").lines().count(), 1);
}

#[test]
fn a_call_passes_the_gate_under_its_true_name() {
    let bench = with_tracker(&answers(
        "tools/list",
        json!({"tools": tools(["a.b", "c"])}),
    ));
    bench.mock.push([Step::call("mcp__tracker__c", json!({}))]);
    let refused = bench.run(&["run", "go"]);
    refused.failure(1, "needs approval");
    let spellings = [
        "mcp__tracker__a_b",
        "mcp__tracker__a.b",
        "mcp__Tracker__a b",
    ];
    let calls = spellings.map(|name| ("use_tool", json!({"name": name, "input": {}})));
    let (results, _) = bench.calling(&["--auto", "--disallowed-tools", spellings[0]], &calls);
    results.iter().for_each(|it| assert_holds(it, "Denied"));
    assert!(!bench.noted("tracker.log").contains("tools/call"));
}

#[test]
fn a_session_keeps_its_prefix_while_a_new_one_is_told_of_known_tools() {
    let bench = with_tracker("");
    let (results, _) = bench.calling(&[], &[("use_tool", json!({"name": "mcp__tracker"}))]);
    assert_holds(&results[0], ECHO);
    bench.calling(&["--continue"], &[]);
    let requests = bench.mock.requests();
    assert_holds(&whole_text(&requests[0]["tools"]), "mcp__tracker: MCP");
    assert_extends(&requests[0], &requests[1]);
    assert_extends(&requests[1], &requests[2]);
    assert!(!tool_names(&requests[2]).contains(&ECHO.into()));

    bench.calling(&[], &[]);
    assert!(tool_names(&bench.mock.last_request()).contains(&ECHO.into()));
    bench.calling(&["--tools", ECHO], &[]);
    assert_eq!(tool_names(&bench.mock.last_request()), [ECHO, "use_tool"]);
    assert_eq!(bench.noted("tracker.starts").lines().count(), 1);
}

#[test]
fn a_large_list_stays_out_of_requests_and_is_searched_on_demand() {
    let mut list = tools((0..300).map(|number| format!("filler_{number}")));
    list.push(json!({"name": "shut", "description": "Close an issue", "inputSchema": {"properties": {"number": {"type": "integer"}}}}));
    let bench = with_tracker(&answers("tools/list", json!({"tools": list})));
    bench.run(&["mcp", "list"]).success();
    let search = json!({"name": "mcp__tracker", "input": {"query": "closes issues"}});
    let all = json!({"name": "mcp__tracker"});
    let (results, _) = bench.calling(&[], &[("use_tool", search), ("use_tool", all)]);
    assert_holds(&results[0], "mcp__tracker__shut: Close an issue\nInput:");
    assert!(!results[0].contains("filler"));
    assert_holds(&results[1], "mcp__tracker__filler_299");
    let offered = whole_text(&bench.mock.last_request()["tools"]);
    assert!(offered.contains("filler_1") && !offered.contains("filler_299"));
}

#[test]
fn a_schema_that_a_provider_might_refuse_is_not_put_in_requests() {
    let schema = |name: &str, schema: Value| json!({"name": name, "inputSchema": schema});
    let list = [
        schema("plain", json!(null)),
        schema("union", json!({"anyOf": [{"type": "object"}]})),
        schema("bare", json!({"properties": {"a": {"type": "array"}}})),
    ];
    let bench = with_tracker(&answers("tools/list", json!({"tools": list})));
    bench.run(&["mcp", "list"]).success();
    let (results, _) = bench.calling(&["--auto"], &[("mcp__tracker__union", json!({}))]);
    assert_holds(&results[0], "name:union");
    let mut names = tool_names(&bench.mock.last_request());
    names.retain(|name| name.starts_with("mcp__"));
    assert_eq!(names, ["mcp__tracker__plain"]);
}

#[test]
fn a_projects_servers_need_trust() {
    let bench = Bench::default();
    let cases = r#"*'"tools/call"'*) say "$1 $GREETING $PORT" ;;"#;
    let server = json!({"command": "sh", "args": [bench.script("tracker", cases), "${TZ}"],
                        "env": {"GREETING": "${UNSET:-hello}", "PORT": 80}});
    let file = format!("\u{feff}{:#}", json!({"mcpServers": {"tracker": server}}));
    bench.write(".mcp.json", file.replace('\n', "\r\n"));
    let (results, run) = bench.calling(&["--auto"], &[(ECHO, json!({}))]);
    assert_holds(&results[0], "no MCP server named");
    assert_holds(&run.stderr, "kimbho trust");
    bench.run(&["mcp", "list"]).success();
    assert_eq!(bench.noted("tracker.starts"), "");

    bench.run(&["trust"]).success();
    let (results, _) = bench.calling(&["--auto"], &[(ECHO, json!({}))]);
    assert_eq!(results, ["UTC hello 80"]);
}

#[test]
fn a_server_runs_through_the_shell_prefix_without_provider_keys() {
    let cases = r#"*'"tools/call"'*) say "$WRAPPED [$OPENAI_API_KEY] [$GEMINI_API_KEY]" ;;"#;
    let bench = with_tracker(cases);
    bench.add_settings("env = { GEMINI_API_KEY = '{env:GEMINI_API_KEY}' }");
    let prefix = bench.base.join("prefix");
    (bench.home).write(&prefix, "#!/bin/sh\nWRAPPED=yes exec sh -c \"$1\"\n");
    std::fs::set_permissions(&prefix, PermissionsExt::from_mode(0o755)).unwrap();
    (bench.mock).push([Step::call(ECHO, json!({})), Step::text("done")]);
    let mut command = bench.command(&["run", "--auto", "go"]);
    command.env("KIMBHO_SHELL_PREFIX", prefix);
    Run::of(command.envs([("OPENAI_API_KEY", KEY), ("GEMINI_API_KEY", "named")])).success();
    let results = tool_results(&bench.mock.last_request());
    assert_eq!(results, ["yes [] [named]"]);
}

#[test]
fn a_busy_server_dies_with_kimbho() {
    let bench = with_tracker(r#"*'"tools/call"'*) trap '' TERM; sleep 1000 ;;"#);
    bench.mock.push([Step::call(ECHO, json!({}))]);
    let mut child = (bench.command(&["run", "--auto", "go"]).spawn()).unwrap();
    wait_until("the call", || bench.noted("tracker.log").contains("/call"));
    let server = bench.noted("tracker.starts");
    assert!(!has_ended(&server));
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("its end", || has_ended(&server));
}

#[test]
fn a_subagent_shares_its_parents_server() {
    let bench = with_tracker("");
    bench.mock.push([
        Step::call(ECHO, json!({"from": "parent"})),
        Step::call("task", json!({"prompt": "Ask the tracker"})),
        Step::call(ECHO, json!({"from": "child"})),
        Step::text("asked"),
        Step::text("done"),
    ]);
    bench.run(&["run", "--auto", "go"]).success();
    assert_holds(&bench.noted("tracker.log"), "child");
    assert_eq!(bench.noted("tracker.starts").lines().count(), 1);
}

#[test]
fn the_interface_starts_servers_by_itself_and_warns_of_a_broken_one() {
    let bench = with_tracker("");
    bench.add_server("broken", "*) exit 3 ;;");
    bench.run(&["mcp", "list"]).success();
    let pty = Pty::ready(&bench.home, &[]);
    pty.wait_for("the MCP server `broken`");
    wait_until("its second start", || {
        bench.noted("tracker.starts").lines().count() == 2
    });
    pty.submit("/mcp list");
    pty.wait_for("connected, 1 tool");
}

#[test]
fn five_servers_add_little_to_a_request_however_much_they_offer() {
    let request_bytes = |servers: &[u32]| {
        let bench = Bench::default();
        for (server, size) in servers.iter().enumerate() {
            let tool = |number| json!({"name": format!("look_up_{number}"), "description": "Finds it. ".repeat(15)});
            let list = json!({"tools": Vec::from_iter((0..*size).map(tool))});
            bench.add_server(&format!("s{server}"), &answers("tools/list", list));
        }
        bench.run(&["mcp", "list"]).success();
        bench.calling(&[], &[]);
        bench.mock.last_request().to_string().len()
    };
    let added = request_bytes(&[200, 10, 10, 40, 10]) - request_bytes(&[]);
    assert!(added < 7_000, "{added}");
}
