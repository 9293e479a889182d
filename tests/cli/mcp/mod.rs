//! The MCP client and `mcp serve`.

mod client;
mod commands;
mod faults;
mod http;
mod official;
mod serve;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::bench::Bench;
use crate::support::home::Run;
use crate::support::mock::Step;

impl Bench {
    fn add_settings(&self, toml: &str) {
        let before = self.read(self.kimbho.join("config.toml"));
        self.configure(&format!("{before}\n{toml}\n"));
    }

    /// Writes a stdio server. `cases` are shell `case` branches that come before its usual answers,
    /// and may use `reply JSON`. It notes its process id in NAME.starts and its input in NAME.log.
    fn script(&self, name: &str, cases: &str) -> PathBuf {
        let file = self.base.join(format!("{name}.sh"));
        let script = include_str!("server.sh").replace("# CASES", cases);
        self.write(&file, script);
        file
    }

    /// Writes a server and names it in the settings, where further keys of its table may follow.
    fn add_server(&self, name: &str, cases: &str) {
        let command = json!(["sh", self.script(name, cases)]);
        self.add_settings(&format!("[mcp.{name}]\ncommand = {command}"));
    }

    fn noted(&self, file: &str) -> String {
        std::fs::read_to_string(self.base.join(file)).unwrap_or_default()
    }

    /// Runs a turn under the memory cap in which the model makes `calls`, and gives their results.
    #[track_caller]
    fn calling(&self, flags: &[&str], calls: &[(&str, Value)]) -> (Vec<String>, Run) {
        let steps = calls.iter().map(|it| Step::call(it.0, it.1.clone()));
        let (run, results) = self.play(self.capped(&[&["run", "go"], flags].concat()), steps);
        (results, run.success())
    }
}

/// A branch that answers `method` with `result`.
fn answers(method: &str, result: Value) -> String {
    format!("*'\"{method}\"'*) reply '{result}' ;;\n")
}

fn tools(names: impl IntoIterator<Item: Into<String>>) -> Vec<Value> {
    let tool = |name: String| json!({"name": name, "inputSchema": {"type": "object"}});
    names.into_iter().map(|name| tool(name.into())).collect()
}
