//! Reading, writing and finding files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use serde_json::json;

use crate::support::bench::Bench;
use crate::support::mock::Step;
use crate::support::output::assert_holds;
use crate::support::steps::{bash, edit, read, write};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[test]
fn the_nine_core_tools_are_described_in_under_five_kilobytes() {
    let bench = Bench::default();
    bench.first_turn([]);
    let names = [
        "read", "write", "edit", "bash", "grep", "glob", "list", "todo", "question",
    ];
    let request = bench.mock.last_request();
    let tools = request["tools"].as_array().unwrap().iter();
    let sizes: Vec<usize> = tools
        .filter(|tool| names.contains(&tool["function"]["name"].as_str().unwrap()))
        .map(|tool| tool.to_string().len())
        .collect();
    assert_eq!(sizes.len(), names.len());
    assert!(sizes.iter().sum::<usize>() < 5000, "{sizes:?}");
}

#[test]
fn a_file_is_read_in_numbered_pages() {
    let bench = Bench::with_files(&[("a", "\u{feff}one\r\ntwo\r\nthree"), ("empty", "")]);
    let page = |offset, limit| {
        Step::call(
            "read",
            json!({"path": "a", "offset": offset, "limit": limit}),
        )
    };
    let results = bench.first_turn([
        read("a"),
        page(2, 1),
        page(9, 1),
        read("empty"),
        read("missing"),
    ]);
    assert_eq!(results[0], "1\tone\n2\ttwo\n3\tthree\n");
    assert_eq!(results[1], "2\ttwo\n[more follows: read on with offset 3]");
    assert_holds(&results[2], "the file has 3 lines");
    assert_holds(&results[3], "empty");
    assert_holds(&results[4], "No such file");
}

#[test]
fn pipes_devices_and_huge_files_do_no_harm() {
    let bench = Bench::with_files(&[("wide", &"🙂".repeat(100_000))]);
    bench.shell("mkfifo pipe; seq 5000 > huge; ln -s loop loop");
    let huge = fs::File::options()
        .write(true)
        .open(bench.project.join("huge"));
    huge.unwrap().set_len(1 << 32).unwrap();
    let results = bench.first_turn([
        read("pipe"),
        read("/dev/zero"),
        write("pipe", "x"),
        read("wide"),
        read("huge"),
        edit("huge", "1", "2"),
        read("loop"),
        Step::call("grep", json!({"pattern": "🙂"})),
    ]);
    results[..3]
        .iter()
        .for_each(|result| assert_holds(result, "not a regular file"));
    assert_holds(&results[3], "🙂 [line cut: it has 400000 bytes]");
    assert_holds(&results[4], "read on with offset 2001");
    assert_holds(&results[5], "over the limit");
    assert_holds(&results[6], "too many links");
    assert_holds(&results[7], "🙂 [line cut]");
}

#[test]
fn a_whole_image_is_sent_and_a_broken_one_is_described() {
    let bench = Bench::default();
    let png = base64::engine::general_purpose::STANDARD
        .decode(PIXEL)
        .unwrap();
    bench.write("whole.png", &png);
    bench.write("cut.png", &png[..40]);
    assert_holds(&bench.first_turn([read("cut.png")])[0], "damaged");
    assert!(!bench.mock.last_request().to_string().contains("image/png"));
    bench.next_turn("and this", [read("whole.png")]);
    assert_holds(&bench.mock.last_request().to_string(), PIXEL);
}

#[test]
fn writes_keep_the_mode_and_go_through_links() {
    let bench = Bench::with_files(&[("real", "old\n")]);
    bench.shell("chmod 751 real; ln -s real link; ln -s later dangling");
    bench.first_turn([
        edit("link", "old", "new"),
        write("dangling", "made"),
        write("a/b/c", "deep"),
    ]);
    assert_eq!(
        [bench.read("real"), bench.read("later"), bench.read("a/b/c")],
        ["new\n", "made", "deep"]
    );
    assert!(bench.project.join("link").is_symlink() && bench.project.join("dangling").is_symlink());
    assert_eq!(
        bench
            .project
            .join("real")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o751
    );
}

#[test]
fn only_a_change_of_content_makes_a_read_stale() {
    let bench = Bench::with_files(&[("a", "one\n")]);
    bench.first_turn([
        read("a"),
        bash("touch a"),
        edit("a", "one", "two"),
        write("a", "six\n"),
    ]);
    assert_eq!(bench.read("a"), "six\n");
    bench.shell("cp -p a times; echo sax > a; touch -r times a");
    let results = bench.next_turn(
        "again",
        [
            write("a", "lost\n"),
            edit("a", "x", "w"),
            write("a", "lost\n"),
        ],
    );
    assert_holds(&results[0], "changed since you last saw it");
    assert_eq!(bench.read("a"), "saw\n");
    bench.next_turn("again", [read("a"), write("a", "fresh\n")]);
    assert_eq!(bench.read("a"), "fresh\n");
}

#[test]
fn searches_skip_ignored_hidden_and_binary_files() {
    let bench = Bench::with_files(&[
        (".gitignore", "built/\r\n"),
        (".kimbhoignore", "private.rs\n"),
        ("built/a.rs", "needle\n"),
        ("private.rs", "needle\n"),
        ("blob.rs", "\0needle\n"),
        ("src/a.rs", "above\r\nneedle\r\n"),
        (".github/b.yml", "Needle\n"),
    ]);
    let grep = |input| Step::call("grep", input);
    let results = bench.first_turn([
        grep(json!({"pattern": "needle$"})),
        grep(json!({"pattern": "needle", "ignore_case": true, "files_only": true})),
        grep(json!({"pattern": "needle", "glob": "*.rs", "context": 1})),
        grep(json!({"pattern": "("})),
        Step::call("glob", json!({"pattern": "*.rs"})),
        Step::call("list", json!({})),
    ]);
    assert_eq!(results[0], "src/a.rs:2:needle\n");
    assert_eq!(results[1], ".github/b.yml\nsrc/a.rs\n");
    assert_eq!(results[2], "src/a.rs-1-above\nsrc/a.rs:2:needle\n");
    assert_holds(&results[3], "unclosed group");
    assert_eq!(results[4], "blob.rs\nsrc/a.rs");
    assert_holds(&results[5], "blob.rs\nbuilt/\nsrc/");
}

#[test]
fn a_flood_of_matches_is_cut_at_the_same_place_every_time() {
    let bench = Bench::default();
    (0..300).for_each(|number| bench.write(format!("{number:03}"), "needle\n".repeat(20)));
    let results =
        bench.first_turn([(); 2].map(|()| Step::call("grep", json!({"pattern": "needle"}))));
    assert!(results[0].starts_with("000:1:needle\n") && results[0].len() < 21_000);
    assert_holds(&results[0], "more matches follow");
    assert_eq!(results[0], results[1]);
}

#[test]
fn the_task_list_is_checked_and_counted() {
    let bench = Bench::default();
    let todos = |status| json!({"todos": [{"text": "a", "status": "done"}, {"text": "b", "status": status}]});
    assert_eq!(bench.call("todo", todos("in_progress")), "1 of 2 done");
    assert_holds(&bench.call("todo", todos("soon")), "todos[1].status");
}
