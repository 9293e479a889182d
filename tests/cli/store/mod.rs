//! Sessions, their files, imports and the upkeep of the store.

mod contention;
mod import;
mod limits;
mod mutation;
mod session_file;
mod sessions;
mod upkeep;

/// A session file with one session of these prompts.
fn session(title: &str, prompts: &[&str]) -> String {
    let lines = prompts
        .iter()
        .map(|text| format!("{}\n", serde_json::json!({"kind": "user", "text": text})));
    format!(
        "{{\"kind\":\"session\",\"title\":\"{title}\"}}\n{}",
        lines.collect::<String>()
    )
}
