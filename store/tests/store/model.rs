//! Random operations give the same results as a plain model in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use kimbho_store::*;

use crate::support::*;

#[derive(Clone, Default)]
struct ModelSession {
    title: String,
    project: u64,
    head: Option<EntryId>,
    /// Every head that it ever had.
    heads: Vec<EntryId>,
    deleted: bool,
    used: usize,
}

#[derive(Default)]
struct Model {
    sessions: BTreeMap<SessionId, ModelSession>,
    /// In the order of their making, so that a seed always picks the same one.
    order: Vec<SessionId>,
    entries: HashMap<EntryId, (Option<EntryId>, Body, Sequence)>,
}

impl Model {
    fn path(&self, head: Option<EntryId>) -> Vec<EntryId> {
        let mut path: Vec<_> = std::iter::successors(head, |id| self.entries[id].0).collect();
        path.reverse();
        path
    }

    fn members(&self, session: &ModelSession) -> Vec<EntryId> {
        let members: BTreeSet<_> = session
            .heads
            .iter()
            .flat_map(|head| self.path(Some(*head)))
            .map(|id| (self.entries[&id].2, id))
            .collect();
        members.into_iter().map(|(_, id)| id).collect()
    }

    fn set_head(&mut self, id: SessionId, head: Option<EntryId>, step: usize) {
        let session = self.sessions.get_mut(&id).unwrap();
        (session.head, session.used) = (head, step);
        session.heads.extend(head);
    }

    fn add(&mut self, id: SessionId, session: ModelSession) {
        self.sessions.insert(id, session);
        self.order.push(id);
    }

    fn compare(&self, store: &Store) {
        assert_sound(store);
        assert_eq!(store.all_sessions().unwrap().len(), self.sessions.len());
        let ids =
            |entries: Vec<Entry>| -> Vec<_> { entries.iter().map(|entry| entry.id).collect() };
        for (id, wanted) in &self.sessions {
            let found = store.session(*id).unwrap();
            assert_eq!(
                (&found.title, found.head, found.deleted.is_some()),
                (&wanted.title, wanted.head, wanted.deleted)
            );
            assert_eq!(ids(store.path(found.head).unwrap()), self.path(wanted.head));
            assert!(
                store
                    .outline(*id)
                    .unwrap()
                    .iter()
                    .map(|link| link.id)
                    .eq(self.members(wanted))
            );
        }
        for project in [None, Some(1), Some(2)] {
            let mut wanted: Vec<_> = self
                .sessions
                .iter()
                .filter(|(_, session)| {
                    !session.deleted && project.is_none_or(|project| project == session.project)
                })
                .collect();
            wanted.sort_by_key(|(_, session)| std::cmp::Reverse(session.used));
            let mut listed = Vec::new();
            while let page @ [_, ..] = &store
                .sessions(project.map(ProjectId::from_bits), 2, listed.last().copied())
                .unwrap()[..]
            {
                listed.extend(page.iter().map(|session| session.id));
            }
            assert_eq!(
                listed,
                wanted.iter().map(|(id, _)| **id).collect::<Vec<_>>()
            );
        }
        let mut fed: Vec<Entry> = Vec::new();
        while let page @ [_, ..] = &store
            .entries_since(fed.last().map_or(Sequence(0), |entry| entry.sequence), 7)
            .unwrap()[..]
        {
            fed.extend_from_slice(page);
        }
        assert_eq!(fed.len(), self.entries.len());
        for entry in fed {
            assert!((entry.parent, entry.body, entry.sequence) == self.entries[&entry.id]);
        }
    }
}

fn step(store: &Store, model: &mut Model, random: &mut Rng, text: &str, number: usize) {
    let Some(&id) = random.choice(&model.order).filter(|_| random.u8(..12) > 0) else {
        let project = random.u64(1..3);
        let new = NewSession {
            project: ProjectId::from_bits(project),
            ..new_session("new")
        };
        let session = store.create_session(new, vec![]).unwrap().1;
        return model.add(
            session.id,
            ModelSession {
                title: session.title,
                project,
                used: number,
                ..ModelSession::default()
            },
        );
    };
    let session = model.sessions[&id].clone();
    let member = random.choice(model.members(&session));
    match random.u8(..20) {
        0..6 if session.deleted => {
            assert!(matches!(store.lease(id), Err(Error::Deleted(_))));
            store.restore_session(id).unwrap();
            model.sessions.get_mut(&id).unwrap().deleted = false;
        }
        _ if session.deleted => {
            store.collect_garbage(&[id]).unwrap();
            model.sessions.remove(&id);
            model.order.retain(|other| *other != id);
            let kept: BTreeSet<_> = model
                .sessions
                .values()
                .flat_map(|session| model.members(session))
                .collect();
            model.entries.retain(|id, _| kept.contains(id));
        }
        0..2 => {
            let fork = store.fork(id, member).unwrap().id;
            model.add(
                fork,
                ModelSession {
                    heads: vec![],
                    ..session
                },
            );
            model.set_head(fork, member, number);
        }
        2..5 => {
            let to = member.filter(|_| random.u8(..6) > 0);
            store.move_head(&store.lease(id).unwrap(), to).unwrap();
            model.set_head(id, to, number);
        }
        5 => {
            let (title, project) = (format!("title {number}"), random.u64(1..3));
            store.rename_session(id, &title).unwrap();
            store
                .move_session(id, ProjectId::from_bits(project), "/elsewhere".as_ref())
                .unwrap();
            model.sessions.insert(
                id,
                ModelSession {
                    title,
                    project,
                    ..session
                },
            );
        }
        6..8 => {
            store.delete_session(id).unwrap();
            model.sessions.get_mut(&id).unwrap().deleted = true;
        }
        8 if member != session.head => {
            let refusal = store.append(&store.lease(id).unwrap(), member, vec![prompt("stale")]);
            assert!(matches!(refusal, Err(Error::HeadMoved(_))));
        }
        _ => {
            let path = model.path(session.head);
            let body = |_| match random.u8(..10) {
                0 => Body::Compaction(Compaction {
                    keep_from: random.choice(&path).copied().filter(|_| random.bool()),
                    ..Compaction::default()
                }),
                1 => Body::Context(Context {
                    source: Source::Map,
                    text: text[..2000].into(),
                }),
                2 => Body::Notice(Notice {
                    text: text[..random.usize(..text.len())].into(),
                }),
                _ => prompt(&text[random.usize(..100)..random.usize(100..40_000)]),
            };
            let bodies: Vec<_> = (0..1 + number % 3).map(body).collect();
            let entries = store
                .append(&store.lease(id).unwrap(), session.head, bodies.clone())
                .unwrap();
            for (entry, body) in entries.iter().zip(bodies) {
                model
                    .entries
                    .insert(entry.id, (model.sessions[&id].head, body, entry.sequence));
                model.set_head(id, Some(entry.id), number);
            }
        }
    }
}

#[test]
fn random_operations_agree_with_a_model_in_memory() {
    for seed in 0..6 {
        let (folder, mut store) = scratch();
        let (mut model, mut random) = (Model::default(), Rng::with_seed(seed));
        let text = words(&mut random, 200_000);
        for number in 1..=120 {
            step(&store, &mut model, &mut random, &text, number);
            if number % 40 == 0 {
                drop(store);
                store = Store::open(folder.path()).unwrap();
                model.compare(&store);
            }
        }
    }
}
