//! A file that something else has damaged.

use std::path::Path;

use fastrand::Rng;
use kimbho_store::*;

use crate::support::*;

fn filled() -> (tempfile::TempDir, Vec<u8>, Vec<Entry>) {
    let (folder, store) = scratch();
    let mut random = Rng::with_seed(1);
    let bodies = (0..40).map(|_| prompt(words(&mut random, 8000))).collect();
    let entries = store
        .create_session(new_session("precious"), bodies)
        .unwrap()
        .2;
    store.collect_garbage(&[]).unwrap();
    (folder, std::fs::read(store.file()).unwrap(), entries)
}

/// What the one session holds after a salvage, and whether that is known to be incomplete.
fn salvaged(folder: &Path) -> (Vec<Body>, bool) {
    let target = tempfile::tempdir().unwrap();
    let Salvage {
        store, incomplete, ..
    } = Store::salvage(folder, target.path(), folder).unwrap();
    assert_sound(&store);
    let head = store
        .all_sessions()
        .unwrap()
        .pop()
        .and_then(|session| session.head);
    let bodies = store
        .path(head)
        .unwrap()
        .into_iter()
        .map(|entry| entry.body);
    (bodies.collect(), !incomplete.is_empty())
}

#[test]
fn salvage_needs_no_header_and_takes_the_newest_of_all_that_was_written() {
    let (folder, store) = scratch();
    let mut random = Rng::with_seed(3);
    let before = words(&mut random, 9000);
    let after = format!("{before} and more");
    store
        .put_versions([[Some(before.as_bytes()), Some(after.as_bytes())]])
        .unwrap();
    let mut bodies = Vec::from_iter((0..40).map(|_| prompt(words(&mut random, 5000))));
    bodies.extend([
        edit(before.as_bytes(), after.as_bytes()),
        prompt(words(&mut random, 50_000)),
    ]);
    let (lease, mut session, _) = store.create_session(new_session("grown"), vec![]).unwrap();
    for body in &bodies {
        session.head = Some(
            store
                .append(&lease, session.head, vec![body.clone()])
                .unwrap()[0]
                .id,
        );
    }
    store.close();
    let mut bytes = std::fs::read(store.file()).unwrap();
    bytes[..4096].fill(0);
    std::fs::write(store.file(), bytes).unwrap();
    assert!(salvaged(folder.path()) == (bodies, false));
}

#[test]
fn salvage_tells_frames_from_the_rows_of_other_tables() {
    // The numbers of the first commits are also those of frames.
    let (folder, store) = scratch();
    let mut random = Rng::with_seed(4);
    let bodies = Vec::from_iter((0..100).map(|_| prompt(words(&mut random, 20_000))));
    store
        .create_session(new_session("at once"), bodies.clone())
        .unwrap();
    store.put_record("space", "key", &1, &[]).unwrap();
    store.close();
    assert!(salvaged(folder.path()) == (bodies, false));
}

#[test]
fn a_file_that_is_cut_short_anywhere_fails_the_check() {
    let (folder, whole, entries) = filled();
    let mut most = 0;
    for length in (0..whole.len())
        .step_by(whole.len() / 9)
        .chain([whole.len() - 1])
    {
        std::fs::write(folder.path().join("store.redb"), &whole[..length]).unwrap();
        let report = Store::open(folder.path()).and_then(|store| store.check());
        assert!(
            !report.is_ok_and(|report| report.problems.is_empty()),
            "{length}"
        );
        most = most.max(salvaged(folder.path()).0.len());
    }
    assert_eq!(most, entries.len());
}

#[test]
fn a_file_that_is_no_store_is_refused_and_left_alone() {
    let (folder, whole, _) = filled();
    let file = folder.path().join("store.redb");
    for bytes in [
        &[][..],
        b"junk",
        &vec![0; 100_000],
        &whole[..100],
        &whole[..5000],
    ] {
        std::fs::write(&file, bytes).unwrap();
        let error = Store::open(folder.path())
            .and_then(|store| store.create_session(new_session("new"), vec![]))
            .unwrap_err();
        assert!(
            matches!(&error, Error::Damaged { path, .. } if *path == file),
            "{error}"
        );
        assert!(std::fs::read(&file).unwrap() == bytes);
    }
}

#[test]
fn damage_anywhere_gives_an_error_or_the_right_answer() {
    let (folder, whole, entries) = filled();
    let file = folder.path().join("store.redb");
    let (mut random, mut noticed) = (Rng::with_seed(2), 0);
    for round in 0..150 {
        let mut bytes = whole.clone();
        let page = random.usize(..whole.len() / 4096) * 4096;
        match round % 3 {
            0 => bytes[page..page + 4096].fill(0),
            1 => random.fill(&mut bytes[page + 1..page + 200]),
            _ => bytes[page + random.usize(..4096)] ^= 4,
        }
        std::fs::write(&file, &bytes).unwrap();
        if let Ok(store) = Store::open(folder.path()) {
            let is_sound = store.check().is_ok_and(|report| report.problems.is_empty());
            match store.path(entries[39].id) {
                Ok(path) => assert!(path == entries, "round {round}"),
                Err(_) => assert!(!is_sound, "round {round}"),
            }
            if !is_sound {
                noticed += 1;
                assert!(store.collect_garbage(&[]).is_err());
            }
        }
        if round % 5 == 0 {
            // One page holds a part of at most one pack, or of the tail.
            let (saved, _) = salvaged(folder.path());
            assert!(
                saved.len() >= 20
                    && saved
                        .iter()
                        .all(|body| entries.iter().any(|it| it.body == *body)),
                "round {round}"
            );
        }
        assert!(std::fs::read(&file).unwrap() == bytes, "round {round}");
    }
    assert!(noticed > 30);
}
