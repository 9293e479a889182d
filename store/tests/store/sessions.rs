//! Sessions, entries and leases.

use kimbho_store::*;

use crate::support::*;

#[test]
fn short_and_long_entries_come_back_equal_in_a_fork_and_in_the_feed() {
    let (folder, store) = scratch();
    let bodies = (0..40).map(|number| prompt(number.to_string().repeat(number * 600)));
    let (lease, session, entries) = store
        .create_session(new_session("long"), bodies.collect())
        .unwrap();
    drop((store, lease));

    let store = Store::open(folder.path()).unwrap();
    let fork = store.fork(session.id, None).unwrap();
    assert_eq!(store.path(fork.head).unwrap(), entries);
    assert_eq!(store.entries_since(Sequence(0), 100).unwrap(), entries);
    assert_eq!(store.sessions(Some(PROJECT), 1, None).unwrap(), [fork]);
}

#[test]
fn a_lease_excludes_other_stores_until_its_last_copy_is_gone() {
    let (folder, store) = scratch();
    let (lease, session, _) = store.create_session(new_session("busy"), vec![]).unwrap();
    let again = store.lease(session.id).unwrap();
    let other = Store::open(folder.path()).unwrap();
    drop(lease);
    let refusal = other.lease(session.id).unwrap_err().to_string();
    assert!(refusal.contains("--fork") && refusal.contains(&std::process::id().to_string()));
    other.fork(session.id, None).unwrap();
    drop(again);
    other.lease(session.id).unwrap();
}

#[test]
fn an_entry_is_found_by_its_prefix_only_in_sessions_that_hold_it() {
    let (_folder, store) = scratch();
    let (_, parent, entries) = store
        .create_session(new_session("many"), vec![prompt("same"); 40])
        .unwrap();
    let fork = store.fork(parent.id, Some(entries[0].id)).unwrap();
    let first = entries[0].id.to_string();
    assert_eq!(
        store
            .find_entry(fork.id, &first[..1].to_uppercase())
            .unwrap(),
        entries[0]
    );
    for prefix in [
        &entries[1].id.to_string(),
        "",
        "+1",
        "é",
        "00000000000000000",
    ] {
        assert!(matches!(
            store.find_entry(fork.id, prefix),
            Err(Error::NotFound { .. })
        ));
    }
    assert!(store.fork(fork.id, Some(entries[1].id)).is_err());
    assert!((0..16).any(|digit| matches!(
        store.find_entry(parent.id, &format!("{digit:x}")),
        Err(Error::Ambiguous { .. })
    )));
}

#[test]
fn rewinds_are_redone_in_reverse_order() {
    let (_folder, store) = scratch();
    let (lease, session, entries) = store
        .create_session(new_session("undo"), vec![prompt("step"); 3])
        .unwrap();
    let branches_after = |to: usize| -> Vec<_> {
        store.move_head(&lease, Some(entries[to].id)).unwrap();
        store
            .branches(session.id)
            .unwrap()
            .iter()
            .map(|branch| branch.head)
            .collect()
    };
    assert_eq!(branches_after(1), [entries[2].id]);
    assert_eq!(branches_after(0), [entries[2].id, entries[1].id]);
    assert_eq!(branches_after(1), [entries[2].id]);
    assert_eq!(branches_after(2), []);
}

#[test]
fn usage_is_summed_by_session_and_by_model() {
    let (_folder, store) = scratch();
    let reply = |model: &str| {
        Body::Assistant(Reply {
            model: model.into(),
            usage: Usage {
                input_tokens: 5,
                ..Usage::default()
            },
            ..Reply::default()
        })
    };
    let (_, session, _) = store
        .create_session(
            new_session("used"),
            vec![reply("a"), reply("b"), reply("a")],
        )
        .unwrap();
    assert_eq!(store.session(session.id).unwrap().usage.input_tokens, 15);
    let rows: Vec<_> = store
        .usage(Time(0))
        .unwrap()
        .into_iter()
        .map(|row| (row.model, row.steps, row.usage.input_tokens))
        .collect();
    assert_eq!(rows, [("a".into(), 2, 10), ("b".into(), 1, 5)]);
}

#[test]
fn memories_change_scope_and_are_announced() {
    let (_folder, store) = scratch();
    let mut memory = Memory {
        pinned: true,
        ..Memory::new(Scope::User, "fact".into(), Author::User).unwrap()
    };
    store.put_memory(&memory).unwrap();
    let seen = store.version().unwrap().sequence;
    memory.scope = Scope::Project(PROJECT);
    store.put_memory(&memory).unwrap();
    assert!(
        !store.has_memories(Scope::User).unwrap()
            && store.pinned_memories(Scope::User).unwrap().is_empty()
    );
    assert_eq!(
        store.pinned_memories(memory.scope).unwrap(),
        [store.find_memory(&memory.id.short()).unwrap()]
    );
    assert!(
        !store
            .change_memories_as_of(seen, &[], &[memory.id])
            .unwrap()
    );
    store.change_memories(&[], &[memory.id]).unwrap();
    assert_eq!(store.memories(None).unwrap(), []);
    let changes: Vec<_> = store
        .changes_since(seen, 9)
        .unwrap()
        .into_iter()
        .map(|(_, change)| change)
        .collect();
    assert_eq!(changes, [Change::Memory(memory.id); 2]);
}

#[test]
fn imported_sessions_cannot_be_their_own_ancestors() {
    let (_folder, store) = scratch();
    let model = store.create_session(new_session("ring"), vec![]).unwrap().1;
    let forks = [(1, 2), (2, 3), (3, 1), (4, 4)].map(|(id, parent)| Imported {
        session: Session {
            id: SessionId::from_bits(id),
            origin: Origin::Fork {
                parent: SessionId::from_bits(parent),
                at: None,
            },
            ..model.clone()
        },
        entries: Vec::new(),
        branches: Vec::new(),
    });
    store.import(forks.into()).unwrap();
    let has_parent = |id| store.session(SessionId::from_bits(id)).unwrap().origin != Origin::New;
    assert_eq!([1, 2, 3, 4].map(has_parent), [true, true, false, false]);
}
