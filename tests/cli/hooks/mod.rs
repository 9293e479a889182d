//! Hooks, language servers, formatters and telemetry.

mod calls;
mod formatters;
mod language_servers;
mod lifecycle;
mod sources;
mod telemetry;

use serde_json::Value;

use crate::support::home::Home;
use crate::support::mock::{Mock, tool_results};

/// Appends the hook's input to a file in the home folder.
const LOG: &str = "cat >> ~/log";

/// The settings of one hook.
fn hook(event: &str, matcher: &str, command: &str) -> String {
    let command = toml::Value::from(command);
    format!(
        "[[hooks.{event}]]\nmatcher = '{matcher}'\nhooks = [{{command = {command}, timeout = 100}}]\n"
    )
}

/// A command that prints `output`.
fn says(output: Value) -> String {
    format!("echo '{output}'")
}

fn logged(home: &Home) -> Vec<Value> {
    let log = std::fs::read_to_string(home.user.join("log")).unwrap_or_default();
    log.lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

fn results(mock: &Mock) -> Vec<String> {
    tool_results(&mock.last_request())
}

/// Whether the process whose id is in this file of the home folder has ended.
fn has_ended(home: &Home, file: &str) -> bool {
    crate::support::home::has_ended(&home.read(home.user.join(file)))
}
