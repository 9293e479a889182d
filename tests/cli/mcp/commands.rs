//! `kimbho mcp`, prompts, resources, and servers from other agents' settings.

use serde_json::{Value, json};

use super::answers;
use crate::support::bench::Bench;
use crate::support::home::Home;
use crate::support::mock::{Step, whole_text};
use crate::support::output::assert_holds;

fn settings(home: &Home) -> Value {
    toml::from_str(&home.read(home.kimbho.join("config.toml"))).unwrap()
}

#[test]
fn servers_are_added_listed_and_removed() {
    let bench = Bench::default();
    let (home, script) = (&bench.home, bench.script("tracker", ""));
    let script = script.to_str().unwrap();
    let add = [
        "mcp", "add", "tracker", "-e", "A=b=c", "--", "sh", script, "-p",
    ];
    home.run(&add).success();
    home.run(&add).failure(1, "has `tracker` already");
    home.run(&["mcp", "add", "a.b", "x"]).failure(2, "`a_b`");
    let wanted = json!({"tracker": {"command": ["sh", script, "-p"], "env": {"A": "b=c"}}});
    assert_eq!(settings(home)["mcp"], wanted);
    home.run(&["mcp", "add", "--project", "gone", "no-such-program"])
        .success();

    let rows = home.rows(&["/mcp"]);
    assert_eq!(rows[0]["tools"], json!(["mcp__tracker__echo"]));
    assert_holds(rows[1]["error"].as_str().unwrap(), "not found");

    home.run(&["mcp", "remove", "gone"]).failure(1, "--project");
    home.run(&["mcp", "remove", "gone", "--project"]).success();
    home.run(&["mcp", "remove", "tracker"]).success();
    assert_holds(&home.run(&["mcp"]).success().stdout, "No MCP server");
}

#[test]
fn prompts_are_slash_commands_and_resources_are_listed_and_read() {
    let bench = Bench::default();
    let greeting =
        json!({"protocolVersion": "2025-06-18", "capabilities": {"prompts": {}, "resources": {}}});
    let arguments = json!([{"name": "id", "required": true}, {"name": "note"}]);
    let message = json!({"role": "user", "content": {"type": "text", "text": "TRIAGE IT"}});
    let cases = [
        answers("initialize", greeting),
        answers(
            "prompts/list",
            json!({"prompts": [{"name": "triage", "arguments": arguments}]}),
        ),
        answers("prompts/get", json!({"messages": [message]})),
        answers(
            "resources/list",
            json!({"resources": [{"uri": "doc://guide", "name": "Guide"}]}),
        ),
        answers(
            "resources/read",
            json!({"contents": [{"uri": "doc://guide", "text": "Be kind."}]}),
        ),
    ];
    bench.add_server("docs", &cases.concat());
    let (home, prompt) = (&bench.home, "/mcp__docs__triage");
    home.run(&[prompt]).failure(2, "needs `id`");
    assert_holds(&home.run(&["/help"]).stdout, prompt);
    bench.mock.push([Step::text("done")]);
    home.run(&[prompt, "7", "very", "urgent"]).success();
    assert_holds(&whole_text(&bench.mock.last_request()), "TRIAGE IT");
    assert_holds(
        &bench.noted("docs.log"),
        r#"{"id":"7","note":"very urgent"}"#,
    );

    assert_eq!(
        home.run(&["mcp", "resources", "docs"]).stdout,
        "doc://guide  Guide\n"
    );
    assert_eq!(
        home.run(&["mcp", "resources", "docs", "doc://guide"])
            .stdout,
        "Be kind.\n"
    );
    let reader = "mcp__docs__read_resource";
    let calls = [(reader, json!({})), (reader, json!({"uri": "doc://guide"}))];
    let (results, _) = bench.calling(&["--auto"], &calls);
    assert_eq!(results, ["Resource doc://guide: Guide", "Be kind."]);
}

#[test]
fn servers_are_imported_from_each_agents_settings() {
    let home = Home::default();
    let claude = json!({"mcpServers": {
        "a": {"type": "stdio", "command": "npx", "args": ["-y", "a"], "env": {"KEY": "${A_KEY}"}},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
    }});
    let opencode = json!({"mcp": {"b": {"type": "local", "command": ["b"], "enabled": false, "environment": {"X": "y"}}}});
    let codex = "[mcp_servers.c]\nurl = 'http://127.0.0.1:1'\nbearer_token_env_var = 'C'\ntool_timeout_sec = 5";
    let mut report = String::new();
    for (file, content) in [
        ("claude.json", claude.to_string()),
        ("opencode.json", opencode.to_string()),
        ("codex.toml", codex.to_owned()),
    ] {
        home.write(file, content);
        report += &home
            .run(&["import", "config", file, "--apply"])
            .success()
            .stdout;
    }
    let wanted = json!({
        "a": {"command": ["npx", "-y", "a"], "env": {"KEY": "{env:A_KEY}"}},
        "b": {"command": ["b"], "enabled": false, "env": {"X": "y"}},
        "c": {"url": "http://127.0.0.1:1", "headers": {"Authorization": "Bearer {env:C}"}, "call_seconds": 5},
    });
    assert_eq!(settings(&home)["mcp"], wanted);
    assert_holds(&report, "unsupported mcpServers.old.url");
}
