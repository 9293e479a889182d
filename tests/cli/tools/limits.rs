//! Each limit of the tools refuses far larger input under a memory cap, and changes nothing.

use serde_json::json;

use crate::support::bench::Bench;
use crate::support::mock::Step;
use crate::support::output::assert_holds;
use crate::support::steps::{bash, edit, read, write};

#[test]
fn a_call_past_a_limit_is_refused_by_its_name() {
    let bench = Bench::default();
    let files = [
        ("lines", "x".to_owned() + &"\n".repeat(2_000_001)),
        ("few", "x\n".repeat(20_000)),
        ("many", "x".repeat(1_000_001)),
    ];
    for (path, content) in &files {
        bench.write(path, content);
    }
    bench.write("wide", "x".repeat(33 << 20));
    bench.write_sparse("huge", "x", 1 << 32);
    bench.write_sparse("listed/.kimbhoignore", "x\n", 1 << 32);
    bench.write("listed/a", "");
    let everywhere = |path, new: &str| {
        let input = json!({"path": path, "old_text": "x", "new_text": new, "all": true});
        Step::call("edit", input)
    };
    let patch = "*** Begin Patch\n*** Update File: lines\n-x\n+y\n*** End Patch";
    let anchored = patch.replace("-x", &("@@ x\n".repeat(2000) + "-x"));
    let long_path = "a/".repeat(20_000);
    let (steps, wanted): (Vec<_>, Vec<_>) = [
        (edit("lines", "x", "y"), "limit of 2000000 lines"),
        (
            Step::call("apply_patch", json!({"input": patch})),
            "limit of 2000000 lines",
        ),
        (
            Step::call("why", json!({"path": "lines", "line": 1})),
            "limit of 2000000 lines",
        ),
        (
            everywhere("few", &"y".repeat(50_000)),
            "64 MiB for the file",
        ),
        (everywhere("many", "y"), "limit of 1000000 places"),
        (
            Step::call("apply_patch", json!({"input": anchored})),
            "its 16 lines of @@",
        ),
        (
            Step::call("grep", json!({"pattern": "y", "path": "wide"})),
            "line of over 32 MiB",
        ),
        (write("huge", ""), "limit of 64 MiB"),
        (read(&long_path), "limit of 4096 bytes"),
        (write(&long_path, ""), "limit of 4096 bytes"),
        (read("listed/a"), "unreadable or over 1 MiB"),
    ]
    .into_iter()
    .unzip();
    let (_, results) = bench.play(bench.capped(&["run", "--auto", "go"]), steps);
    assert_eq!(results.len(), wanted.len());
    for (result, wanted) in results.iter().zip(wanted) {
        assert_holds(result, wanted);
    }
    assert!(
        files
            .iter()
            .all(|(path, content)| bench.read(path) == *content)
    );
}

#[test]
fn a_command_of_over_128_kilobytes_is_not_run() {
    let bench = Bench::default();
    let long = bash(&format!("touch made #{}", "x".repeat(140_000)));
    let (_, results) = bench.play(bench.capped(&["run", "--yolo", "go"]), [long]);
    assert_holds(&results[0], "at most 131071 bytes");
    assert!(!bench.has("made"));
}
