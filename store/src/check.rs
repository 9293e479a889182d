//! Looks for damage. Nothing here writes.

use std::collections::HashSet;

use redb::{ReadableTable, ReadableTableMetadata};

use crate::encoding::decode;
use crate::record::Record;
use crate::tables::{BLOBS, ENTRIES, MEMORIES, MEMORY_SCOPES, RECENT, RECORDS, SESSIONS};
use crate::transaction::{Reader, Tables};
use crate::{BlobId, Error, Memory, Result, Store};

/// What [`Store::check`] found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// How many sessions there are, with deleted ones and subagents.
    pub sessions: usize,
    /// How many entries.
    pub entries: usize,
    /// How many blobs.
    pub blobs: usize,
    /// How many memories, of any status.
    pub memories: usize,
    /// Empty if the store is sound.
    pub problems: Vec<String>,
}

impl Report {
    /// Records damage, and passes on any other failure.
    fn note(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(Error::Damaged { cause, .. }) => self.problems.push(cause),
            other => return other,
        }
        Ok(())
    }
}

impl Store {
    /// Verifies every page and record, and every reference between records.
    pub fn check(&self) -> Result<Report> {
        let mut report = Report::default();
        report.note(self.verify_file())?;
        if report.problems.is_empty() {
            self.read(|reader| {
                for part in [
                    Reader::check_sessions,
                    Reader::check_entries,
                    Reader::check_blobs,
                    Reader::check_memories,
                ] {
                    let outcome = part(reader, &mut report);
                    report.note(outcome)?;
                }
                Ok(())
            })?;
        }
        Ok(report)
    }
}

impl<T: Tables> Reader<'_, T> {
    fn check_sessions(&self, report: &mut Report) -> Result<()> {
        let (recent, mut listings) = (self.table(RECENT)?, 0);
        for row in self.rows()? {
            let id = row.session.id;
            report.sessions += 1;
            for tip in row.tips() {
                if self.number(ENTRIES, tip.0)?.is_none() {
                    report
                        .problems
                        .push(format!("entry {tip} of session {id} is missing"));
                }
            }
            for key in row.listings() {
                listings += 1;
                if recent.get(key)?.is_none_or(|listed| listed.value() != id.0) {
                    report.problems.push(format!("session {id} is not listed"));
                }
            }
        }
        if listings != recent.len()? {
            report
                .problems
                .push("the list of sessions does not match the sessions".into());
        }
        Ok(())
    }

    fn check_entries(&self, report: &mut Report) -> Result<()> {
        let (sessions, blobs) = (self.table(SESSIONS)?, self.table(BLOBS)?);
        let mut seen = HashSet::new();
        self.scan(0, |sequence, stored| {
            let id = stored.id;
            let mut require = |holds: bool, what: &str| {
                report
                    .problems
                    .extend((!holds).then(|| format!("entry {id} {what}")));
            };
            require(
                self.number(ENTRIES, id.0)? == Some(sequence),
                "cannot be found by its id",
            );
            require(sessions.get(stored.session.0)?.is_some(), "has no session");
            let parent = stored
                .parent
                .map(|(id, _)| id)
                .zip(stored.parent_sequence(sequence));
            require(
                parent.is_none_or(|parent| seen.contains(&parent)),
                "has lost its parent",
            );
            for blob in stored.blobs() {
                require(blobs.get(blob.0)?.is_some(), "has lost saved content");
            }
            seen.insert((id, sequence));
            Ok(true)
        })?;
        report.entries = seen.len();
        if self.table(ENTRIES)?.len()? != seen.len() as u64 {
            report.problems.push("some entries are missing".into());
        }
        Ok(())
    }

    fn check_blobs(&self, report: &mut Report) -> Result<()> {
        for row in self.table(BLOBS)?.iter()? {
            report.blobs += 1;
            report.note(self.blob(BlobId(row?.0.value())).map(drop))?;
        }
        for row in self.table(RECORDS)?.iter()? {
            decode::<Record>(row?.1.value())?;
        }
        Ok(())
    }

    fn check_memories(&self, report: &mut Report) -> Result<()> {
        for row in self.table(MEMORIES)?.iter()? {
            let (key, memory) = row?;
            let id = decode::<Memory>(memory.value())?.id;
            report.memories += 1;
            if self.number(MEMORY_SCOPES, id.0)? != Some(key.value().0) {
                report
                    .problems
                    .push(format!("memory {id} cannot be found by its id"));
            }
        }
        Ok(())
    }
}
