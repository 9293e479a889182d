//! Code search through the binary.

mod commands;
mod download;
mod meaning;
mod models;
mod server;
#[cfg(target_os = "linux")]
mod watcher;

use crate::support::home::{Home, Run};

/// A project whose files are about different things.
fn project() -> Home {
    let home = Home::default();
    home.write("src/retry.rs", "use std::time;\n\n/// Doubles the delay after each failed attempt.\npub fn backoff(attempt: u32) -> u32 {\n    1 << attempt\n}\n");
    home.write("src/garage.py", "def park_car(car):\n    return car.slot\n");
    home.write(
        "src/invoice.go",
        "// Total adds tax to the price.\nfunc Total() {}\n",
    );
    home
}

#[track_caller]
fn paths(run: Run) -> Vec<String> {
    let rows = run.success().rows();
    rows.iter()
        .map(|row| row["path"].as_str().unwrap().to_owned())
        .collect()
}

#[track_caller]
fn found(home: &Home, query: &str) -> Vec<String> {
    paths(home.run(&["search", "--json", "--", query]))
}

/// The one line that a command prints under `--json`.
#[track_caller]
fn report(home: &Home, args: &[&str]) -> serde_json::Value {
    home.rows(args).remove(0)
}
