//! Files that are far too large, or never end.

use kimbho_store::{Body, Context, Source, Store};
use serde_json::json;

use super::{new_session, prompt, session};
use crate::support::home::Home;
use crate::support::output::assert_holds;

const TOO_LARGE: u64 = 600 << 20;

#[test]
fn an_endless_or_oversized_file_is_refused_in_bounded_memory() {
    let home = Home::default();
    home.write("wide.jsonl", b"\xff\xfe");
    let wide = std::fs::File::options()
        .append(true)
        .open(home.project.join("wide.jsonl"));
    wide.unwrap().set_len(TOO_LARGE).unwrap();
    home.write_sparse("rollout-1.json", "{}\n", 100 << 20);
    for (command, cause) in [
        ("session import /dev/zero", "longer than 256 MB"),
        ("import claude /dev/zero", "longer than 256 MB"),
        ("session import wide.jsonl", "larger than 64 MB"),
        ("import codex rollout-1.json", "larger than 64 MB"),
        ("store restore /dev/zero", "not a file"),
        ("memory add fact --cite wide.jsonl", "at most 16 MB"),
    ] {
        home.run_capped(&Vec::from_iter(command.split(' ')))
            .failure(1, cause);
    }
    assert!(home.titles().is_empty());
}

#[test]
fn an_overlong_line_is_skipped_and_the_rest_is_imported() {
    let home = Home::default();
    home.write_sparse("long.jsonl", &session("kept", &["hello"]), TOO_LARGE);
    let run = home
        .run_capped(&["session", "import", "long.jsonl"])
        .success();
    assert_holds(&run.stderr, "line 3 (longer than 256 MB)");
    assert_eq!(home.titles(), ["kept"]);
}

#[test]
fn a_fault_on_every_line_gives_few_warnings() {
    let home = Home::default();
    let line = json!({"kind": "user", "text": "hello", "time": "noon"});
    home.write("late.jsonl", format!("{line}\n").repeat(100));
    let run = home.run(&["session", "import", "late.jsonl"]).success();
    assert!(run.warnings().len() <= 21, "{run:?}");
    assert_eq!(home.latest_entries().len(), 101);
}

#[test]
fn a_history_larger_than_memory_is_searched() {
    let home = Home::default();
    let store = Store::open(home.kimbho.join("data")).unwrap();
    // A map is read like any entry, but takes no time to index.
    let long = Body::Context(Context {
        source: Source::Map,
        text: "x".repeat(3 << 20),
    });
    let (lease, mut session, _) = store
        .create_session(new_session(&home, &store), vec![prompt("needle")])
        .unwrap();
    for _ in 0..10 {
        let added = store
            .append(&lease, session.head, vec![long.clone(); 20])
            .unwrap();
        session.head = Some(added[19].id);
    }
    let finds = || {
        home.run_capped(&["session", "search", "needle", "--json"])
            .success()
            .rows()
            .len()
    };
    assert_eq!(finds(), 1);
    home.run_capped(&["index", "--keywords-only"]).success();
    store.rename_session(session.id, "renamed").unwrap();
    assert_eq!(finds(), 1);
}
