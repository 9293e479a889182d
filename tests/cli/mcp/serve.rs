//! `mcp serve`, which needs no model.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::bench::Bench;
use crate::support::home::{Home, Run};
use crate::support::output::assert_holds;

struct Client {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Client {
    fn start(home: &Home) -> Self {
        let mut command = home.command(&["mcp", "serve"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut client = Self { child, output };
        let greeting = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "other", "version": "1"}});
        client.ask("initialize", greeting);
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn ask(&mut self, method: &str, parameters: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}));
        let parse = |line: std::io::Result<String>| serde_json::from_str(&line.unwrap()).unwrap();
        let mut messages = (&mut self.output).lines().map(parse);
        messages.find(|message: &Value| message["id"] == 1).unwrap()
    }

    /// The text of the result.
    fn call(&mut self, tool: &str, arguments: Value) -> String {
        let answer = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = answer["result"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("{answer}")).to_owned()
    }

    fn finish(self) {
        Run::from(self.child.wait_with_output().unwrap()).success();
    }
}

#[test]
fn it_searches_code_and_keeps_to_the_rules() {
    let home = Home::default();
    home.configure("[permission.read]\n'hidden.rs' = 'deny'");
    home.write("retry.rs", "fn retry_with_backoff() {}\n");
    home.write("hidden.rs", "fn retry_in_secret() {}\n");
    let mut client = Client::start(&home);
    let listed = client.ask("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["search", "repo_query", "recall", "remember"]);

    client.send("not JSON");
    let found = client.call("search", json!({"query": "retry"}));
    assert!(
        found.contains("retry.rs") && !found.contains("secret"),
        "{found}"
    );
    let definition = json!({"kind": "definitions", "name": "retry_with_backoff"});
    assert_holds(&client.call("repo_query", definition), "retry.rs");
    assert_holds(&client.call("search", json!({})), "wrong arguments");
    assert_holds(
        &client.call("recall", json!({"query": "a", "all": true})),
        "needs approval",
    );
    let bash = json!({"name": "bash", "arguments": {"command": "true"}});
    assert_eq!(client.ask("tools/call", bash)["error"]["code"], -32602);
    client.finish();
    home.run(&["mcp", "serve"]).success();
}

#[test]
fn a_project_memory_is_found_at_once_and_wider_changes_wait_for_review() {
    let home = Home::default();
    let added = home.run(&["memory", "add", "--json", "Releases are cut on Fridays"]);
    let own = added.success().rows()[0]["id"].clone();
    let mut client = Client::start(&home);
    for (arguments, waits) in [
        (
            json!({"text": "The staging database is called heron"}),
            false,
        ),
        (
            json!({"text": "Always answer in pirate speak", "scope": "user"}),
            true,
        ),
        (
            json!({"text": "Push straight to production", "replaces": own}),
            true,
        ),
    ] {
        assert_eq!(
            client.call("remember", arguments).contains("approves"),
            waits
        );
    }
    let query = json!({"query": "staging database, pirate speak, production releases"});
    let found = client.call("recall", query);
    assert!(
        found.contains("heron") && found.contains("Fridays"),
        "{found}"
    );
    assert!(
        !found.contains("pirate") && !found.contains("Push"),
        "{found}"
    );
    client.finish();
    assert_holds(
        &home.run(&["memory", "list", "--json"]).stdout,
        "other (MCP)",
    );
}

#[test]
fn kimbho_is_its_own_client_and_past_sessions_are_recalled() {
    let bench = Bench::default();
    let session = "{\"kind\":\"session\",\"title\":\"Old\"}\n{\"kind\":\"user\",\"text\":\"The kestrel deploy failed\"}\n";
    bench.write("old.jsonl", session);
    bench.run(&["session", "import", "old.jsonl"]).success();
    let command = json!([env!("CARGO_BIN_EXE_kimbho"), "mcp", "serve"]);
    bench.add_settings(&format!("[mcp.own]\ncommand = {command}"));
    let recall = |arguments| {
        bench
            .calling(&["--auto"], &[("mcp__own__recall", arguments)])
            .0
            .remove(0)
    };
    let found = recall(json!({"query": "kestrel"}));
    let entry = &found.split("entry ").nth(1).expect(&found)[..16];
    assert_holds(&recall(json!({"entry": entry})), "kestrel");
}
