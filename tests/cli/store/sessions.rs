//! Listing, forking and tidying sessions.

use std::fs;
use std::os::unix::fs::MetadataExt;

use bstr::ByteSlice;
use kimbho_store::{Entry, EntryId, Imported, Session, SessionId, Store};
use serde_json::json;

use super::{new_session, prompt, session};
use crate::support::bench::obliging;
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, Mock, Step, tool_results, whole_text};
use crate::support::output::{column, of_kind};

#[test]
fn listing_five_thousand_sessions_reads_no_message() {
    let home = Home::default();
    let store = Store::open(home.kimbho.join("data")).unwrap();
    let bodies = vec![prompt("x".repeat(1 << 20)); 300];
    let (_, huge, entries) = store
        .create_session(new_session(&home, &store), bodies)
        .unwrap();
    let small = |number| {
        let id = EntryId::from_bits(number);
        Imported {
            session: Session {
                id: SessionId::from_bits(number),
                title: format!("task {number}"),
                head: Some(id),
                ..huge.clone()
            },
            entries: vec![Entry {
                id,
                parent: None,
                body: prompt("UNREAD BODY"),
                ..entries[0]
            }],
            branches: Vec::new(),
        }
    };
    store.import((1..5_000).map(small).collect()).unwrap();
    drop(store);

    // Every message is destroyed: the loose ones, and the start of each compressed frame.
    let file = home.kimbho.join("data/store.redb");
    let bytes = fs::read(&file)
        .unwrap()
        .replace("UNREAD BODY", "XXXXXXXXXXX");
    fs::write(&file, bytes.replace(b"\x28\xb5\x2f\xfd\xa4", "XXXXX")).unwrap();
    assert_eq!(
        column(&home.rows(&["session", "list", "-n", "2"]), "title"),
        ["task 4999", "task 4998"]
    );
    assert_eq!(home.titles().len(), 5_000);
    for session in [
        huge.id,
        SessionId::from_bits(1),
        SessionId::from_bits(4_999),
    ] {
        home.run(&["session", "export", &session.to_string()])
            .failure(1, "damaged");
    }
}

#[test]
fn a_transcript_whose_first_prompt_comes_late_is_listed_by_it() {
    let home = Home::default();
    let bookkeeping = json!({"type": "file-history-snapshot", "snapshot": {}});
    let prompt = json!({"type": "user", "uuid": "1", "cwd": home.project, "message": {"content": "At last"}});
    home.write(
        "late.jsonl",
        format!("{bookkeeping}\n").repeat(500) + &prompt.to_string(),
    );
    home.run(&["import", "claude", "late.jsonl"]).success();
    assert_eq!(home.titles(), ["At last"]);
}

#[test]
fn a_picture_is_stored_once_through_compactions_and_forks() {
    let (home, _mock) = obliging("", []);
    let mut picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x10\0\0\0\x10\x08\x02\0\0\0".to_vec();
    // The header's checksum, then a chunk of pixels that cannot be compressed.
    picture.extend(b"\0\0\0\0\0\x10\0\0IDAT");
    let mut random = fastrand::Rng::with_seed(1);
    picture.extend(std::iter::repeat_with(|| random.u8(..)).take(1 << 20));
    picture.extend(b"\0\0\0\0\0\0\0\0IEND\xaeB`\x82");
    home.write("shot.png", picture);
    home.run(&["run", "hello"]).success();
    let room = || {
        home.kimbho
            .join("data/store.redb")
            .metadata()
            .unwrap()
            .blocks()
            * 512
    };
    let before = room();
    home.run(&["--continue", "run", "Look at @shot.png"])
        .success();
    for _ in 0..20 {
        home.run(&["--continue", "run", "more"]).success();
        home.run(&["--continue", "/compact"]).success();
        home.rows(&["fork", "--last"]);
    }
    assert_eq!(of_kind(&home.latest_entries(), "compaction").len(), 20);
    assert!(
        (1 << 20..3 << 20).contains(&(room() - before)),
        "{}",
        room() - before
    );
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
