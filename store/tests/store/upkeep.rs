//! Garbage collection, backups and redaction.

use std::os::unix::fs::PermissionsExt;

use fastrand::Rng;
use kimbho_store::*;

use crate::support::*;

#[test]
fn garbage_collection_keeps_what_forks_records_and_differences_need() {
    let (folder, store) = scratch();
    let first = words(&mut Rng::with_seed(1), 9000).into_bytes();
    let [second, third] = ["two", "three"].map(|end| [&first, end.as_bytes()].concat());
    store
        .put_versions([
            [Some(&first[..]), Some(&second)],
            [Some(&second), Some(&third)],
        ])
        .unwrap();
    let [pinned, loose, own] =
        ["pinned", "loose", "own"].map(|it| store.put_blob(it.as_bytes()).unwrap());
    let (_, parent, entries) = store
        .create_session(
            new_session("parent"),
            vec![edit(&second, &third), edit(b"own", b"own")],
        )
        .unwrap();
    let fork = store.fork(parent.id, Some(entries[0].id)).unwrap();
    store.put_record("space", "key", &1, &[pinned]).unwrap();
    store
        .put_record("space", &format!("{}/plan", parent.id), &2, &[own])
        .unwrap();
    store.delete_session(parent.id).unwrap();

    // The first store may be about to refer to the blobs that it put.
    let other = Store::open(folder.path()).unwrap();
    let (preview, epoch) = (other.garbage().unwrap(), other.version().unwrap().epoch);
    assert_eq!(
        (
            preview.sessions.len(),
            preview.entries,
            preview.blobs,
            preview.spared_blobs
        ),
        (1, 1, 0, 2)
    );
    assert_eq!(other.collect_garbage(&[parent.id]).unwrap(), preview);
    assert_eq!(store.blob(loose).unwrap(), b"loose");
    drop(store);

    assert_eq!(other.collect_garbage(&[]).unwrap().blobs, 2);
    assert!(matches!(other.blob(own), Err(Error::MissingBlob(_))));
    assert_eq!(
        (
            other.blob(pinned).unwrap(),
            other.blob(BlobId::of(&third)).unwrap()
        ),
        (b"pinned".to_vec(), third)
    );
    assert_eq!(other.records("space", "").unwrap(), [("key".to_owned(), 1)]);
    let changing = other.entries_changing(PROJECT, "a".as_ref()).unwrap();
    assert_eq!(
        changing
            .iter()
            .map(|entry| (entry.id, entry.session))
            .collect::<Vec<_>>(),
        [(entries[0].id, fork.id)]
    );
    assert_ne!(other.version().unwrap().epoch, epoch);
    assert_sound(&other);
}

#[test]
fn a_backup_replaces_even_a_destroyed_store_and_a_bad_one_replaces_nothing() {
    let (folder, store) = scratch();
    let (backup, file) = (folder.path().join("backup"), store.file().to_owned());
    let (_, session, entries) = store
        .create_session(new_session("kept"), vec![prompt("hello")])
        .unwrap();
    store.backup(&backup).unwrap();
    assert!(matches!(store.backup(&backup), Err(Error::Exists(_))));
    assert!(matches!(
        Store::restore(folder.path(), &backup),
        Err(Error::InUse { .. })
    ));
    let epoch = store.version().unwrap().epoch;
    drop(store);

    std::fs::write(&file, "junk").unwrap();
    assert!(matches!(
        Store::restore(folder.path(), &file),
        Err(Error::BadBackup { .. })
    ));
    let old = Store::restore(folder.path(), &backup).unwrap().unwrap();
    assert_eq!(std::fs::read(&old).unwrap(), b"junk");
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.path(session.head).unwrap(), entries);
    assert_ne!(store.version().unwrap().epoch, epoch);
    assert_eq!(
        [backup, file, old].map(|file| file.metadata().unwrap().permissions().mode() & 0o777),
        [0o600; 3]
    );
}

#[test]
fn a_redacted_secret_is_nowhere_and_no_changed_snapshot_passes_as_exact() {
    const SECRET: &str = "tok\"en-1234567890";
    let (folder, store) = scratch();
    let filler = words(&mut Rng::with_seed(1), 40_000);
    let (before, after) = (format!("{filler} {SECRET}"), format!("{filler} gone"));
    store
        .put_versions([[Some(before.as_bytes()), Some(after.as_bytes())]])
        .unwrap();
    let call = Call {
        id: CallId("1".into()),
        tool: "bash".into(),
        input: serde_json::json!({SECRET: [SECRET]}),
    };
    let reply = Reply {
        calls: vec![call],
        native: Some("signed".into()),
        ..Reply::default()
    };
    let quoted = serde_json::to_string(SECRET).unwrap();
    let bodies = vec![
        prompt(SECRET),
        prompt(&before),
        prompt(quoted),
        Body::Assistant(reply),
        edit(before.as_bytes(), after.as_bytes()),
    ];
    let (_, session, _) = store
        .create_session(new_session("use tok\"en-1234…"), bodies)
        .unwrap();
    store
        .put_memory(&Memory::new(Scope::User, format!("it is {SECRET}"), Author::User).unwrap())
        .unwrap();
    store.put_record("history", SECRET, &[SECRET], &[]).unwrap();
    store.backup(&folder.path().join("backup")).unwrap();
    drop(store);
    let old = Store::restore(folder.path(), &folder.path().join("backup"))
        .unwrap()
        .unwrap();

    let store = Store::open(folder.path()).unwrap();
    let redaction = store
        .redact(&Secret::new(&format!("{SECRET}\r\n")).unwrap())
        .unwrap();
    assert_eq!(
        (
            redaction.entries,
            redaction.blobs,
            redaction.memories,
            redaction.others
        ),
        (4, 1, 1, 2)
    );
    for store in [store, Store::open(old.parent().unwrap()).unwrap()] {
        let all = format!(
            "{:?}",
            (
                store.path(session.head),
                store.all_sessions(),
                store.memories(None),
                store.records::<Vec<String>>("history", "")
            )
        );
        assert!(
            !all.contains("en-1234")
                && !all.contains("signed")
                && all.matches("[redacted]").count() == 9
        );
        assert!(
            !String::from_utf8_lossy(&std::fs::read(store.file()).unwrap()).contains("en-1234")
        );
        let snapshot = BlobId::of(before.as_bytes());
        assert!(matches!(store.blob(snapshot), Err(Error::Redacted(_))));
        assert!(
            store
                .blob_to_show(snapshot)
                .unwrap()
                .ends_with(b" [redacted]")
        );
        assert_eq!(
            store.blob(BlobId::of(after.as_bytes())).unwrap(),
            after.as_bytes()
        );
        assert_sound(&store);
    }
    assert!(Secret::new(" abc\n").is_err());
}

#[test]
fn redaction_takes_the_pieces_that_a_cut_left_of_a_secret() {
    let (_folder, store) = scratch();
    let output = ToolResult {
        text: "one zebraquag\n[left out]\nggaokapi two\nzebra".into(),
        whole: Some(store.put_blob(b"zebraquaggaokapi").unwrap()),
        ..ToolResult::default()
    };
    let bodies = vec![Body::ToolResult(output)];
    let (_, _, entries) = store.create_session(new_session("cut"), bodies).unwrap();
    store
        .redact(&Secret::new("zebraquaggaokapi").unwrap())
        .unwrap();
    let Body::ToolResult(output) = store.entry(entries[0].id).unwrap().body else {
        panic!("it is no longer a result");
    };
    assert_eq!(
        output.text,
        "one [redacted]\n[left out]\n[redacted] two\nzebra"
    );
    assert_sound(&store);
}
