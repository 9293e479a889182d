//! Listing, forking and tidying sessions.

use std::fs;

use serde_json::json;

use super::session;
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, Mock, Step, tool_results, whole_text};
use crate::support::output::column;

#[test]
fn listing_reads_no_message() {
    let home = Home::default();
    let many: String = (0..300)
        .map(|number| session(&format!("task {number}"), &["UNREAD BODY"]))
        .collect();
    let ids = home.import(many);
    let file = home.kimbho.join("data/store.redb");
    let mut bytes = fs::read(&file).unwrap();
    let bodies: Vec<_> = memchr::memmem::find_iter(&bytes, "UNREAD BODY").collect();
    bodies.into_iter().for_each(|at| bytes[at] = b'X');
    fs::write(&file, bytes).unwrap();

    assert_eq!(
        column(&home.rows(&["session", "list", "-n", "2"]), "title"),
        ["task 299", "task 298"]
    );
    assert_eq!(home.titles().len(), 300);
    home.run(&["session", "export", &ids[0]])
        .failure(1, "damaged");
}

#[test]
fn sessions_follow_their_project_when_its_folder_moves() {
    let mut home = Home::default();
    let mock = Mock::start(
        Api::Chat,
        [
            Step::text("noted"),
            Step::call("read", json!({"path": "here.txt"})),
            Step::text("done"),
        ],
    );
    home.configure(&mock.config());
    home.run(&["run", "before the move"]).success();
    let moved = home.base.join("moved");
    fs::rename(&home.project, &moved).unwrap();
    home.project = moved;
    home.write("here.txt", "IN THE NEW PLACE");

    assert_eq!(home.titles(), ["before the move"]);
    home.run(&["--continue", "run", "after the move"]).success();
    assert!(whole_text(&mock.last_request()).contains("before the move"));
    assert!(tool_results(&mock.last_request())[0].contains("IN THE NEW PLACE"));
}

#[test]
fn a_clone_is_another_project_until_a_session_is_moved_there() {
    let home = Home::default();
    let id = &home.import(session("mine", &["hello"]))[0];
    home.git(&["commit", "--allow-empty", "-qm", "first"]);
    home.git(&["clone", "-q", ".", "../clone"]);
    home.git(&["worktree", "add", "-q", "../tree"]);
    let list = |folder| home.rows(&["--cwd", folder, "session", "list"]).len();
    assert_eq!([list("../clone"), list("../tree")], [0, 1]);
    home.run(&["session", "move", &id[..6], "../clone"])
        .success();
    assert_eq!([list("../clone"), list(".")], [1, 0]);
    assert_eq!(home.rows(&["session", "list", "--all"]).len(), 1);
}

#[test]
fn old_sessions_and_those_of_a_deleted_file_stay() {
    let home = Home::default();
    home.configure("model = \"echo/echo\"");
    home.import(r#"{"kind":"user","text":"ancient","time":"2001-01-01T00:00:00Z"}"#);
    for _ in 0..2 {
        home.import(session("twice", &["hello"]));
        fs::remove_file(home.base.join("sessions.jsonl")).unwrap();
    }
    home.run(&["run", "today"]).success();
    home.run(&["store", "gc"]).success();
    assert_eq!(home.titles(), ["today", "twice", "twice", "ancient"]);
}

#[test]
fn a_fork_outlives_its_parent_which_can_be_restored_until_garbage_is_collected() {
    let home = Home::default();
    let parent = &home.import(session("parent", &["one", "two"]))[0];
    let first = &column(&home.export(parent), "id")[1];
    let fork = &column(&home.rows(&["fork", "--last", "--at", &first[..8]]), "id")[0];
    home.run(&["session", "rename", fork, "the", "fork"])
        .success();
    assert_eq!(
        column(&home.rows(&["session", "tree", parent]), "kind"),
        ["session", "user", "fork", "user"]
    );

    home.run(&["session", "delete", parent]).success();
    assert_eq!(home.titles(), ["the fork"]);
    home.run(&["session", "export", parent])
        .failure(1, "session restore");
    assert!(
        home.run(&["store", "gc", "--dry-run"])
            .success()
            .stdout
            .contains("parent")
    );
    home.run(&["session", "restore", parent]).success();
    assert_eq!(home.titles(), ["the fork", "parent"]);

    home.run(&["session", "delete", parent]).success();
    assert_eq!(
        column(&home.rows(&["session", "list", "--deleted"]), "title"),
        ["parent"]
    );
    assert_eq!(home.rows(&["store", "gc"])[0]["entries"], 1);
    home.run(&["session", "restore", parent])
        .failure(1, "no session has the id");
    assert_eq!(column(&home.export(fork), "text"), ["", "one"]);
    home.run(&["store", "check"]).success();
}

#[test]
fn a_title_cannot_command_the_terminal() {
    let home = Home::default();
    home.import(session(r"red \u001b[31m\nnext", &["hello"]));
    let Run { stdout, .. } = home.run(&["session", "list"]).success();
    assert!(
        !stdout.contains('\x1b') && stdout.lines().count() == 1,
        "{stdout}"
    );
}
