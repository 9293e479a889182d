//! Embeds the files that have no vectors yet, a batch at a time.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::cards::{Budget, Card, cards};
use super::manifest::Manifest;
use super::snapshot::{IndexedFile, Snapshot};
use super::vectors::{Frame, Vectors};
use super::{CodeError, CodeIndex, IfBusy, Progress};
use crate::embed::Embedder;
use crate::files::replace;

/// Held briefly, around each change to a log.
const LOG_LOCK: &str = "vectors.lock";
/// Held by the one process that is filling in behind.
const BEHIND_LOCK: &str = "behind.lock";
const BATCH_CARDS: usize = 96;
/// A log is rewritten once the frames that no checkout uses outnumber the others by this much.
const SPARE_FRAMES: usize = 1000;

impl CodeIndex {
    /// Embeds every file of `snapshot` that needs it, and says how many did.
    pub fn fill(
        &self,
        snapshot: &Snapshot,
        embedder: &dyn Embedder,
        progress: Progress<'_>,
    ) -> Result<usize, CodeError> {
        let embedded = self.fill_while(snapshot, embedder, progress, IfBusy::Wait)?;
        Ok(embedded.unwrap_or(0))
    }

    /// As [`Self::fill`], but gives way as soon as another process turns out to be filling too.
    /// True if it embedded some files and was not interrupted.
    pub fn fill_unless_busy(
        &self,
        snapshot: &Snapshot,
        embedder: &dyn Embedder,
    ) -> Result<bool, CodeError> {
        let embedded = self.fill_while(snapshot, embedder, &|_, _| {}, IfBusy::Skip)?;
        Ok(embedded.is_some_and(|files| files > 0))
    }

    /// Claims the work of filling in behind, until the value is dropped; `None` if it is taken.
    pub fn claim_behind(&self) -> Result<Option<impl Sized + use<>>, CodeError> {
        self.lock(BEHIND_LOCK, IfBusy::Skip)
    }

    /// The number of files embedded; `None` if it gave way.
    fn fill_while(
        &self,
        snapshot: &Snapshot,
        embedder: &dyn Embedder,
        progress: Progress<'_>,
        if_busy: IfBusy,
    ) -> Result<Option<usize>, CodeError> {
        let log = self.vector_path(embedder.model());
        let missing = match self.lock(LOG_LOCK, if_busy)? {
            Some(_lock) => self.tidy(&log)?.missing_files(snapshot),
            None => return Ok(None),
        };
        let log_length = || fs::metadata(&log).map_or(0, |metadata| metadata.len());
        let mut expected_length = log_length();
        let budget = Budget::of(snapshot);
        let mut batch: Vec<(&IndexedFile, Vec<Card>)> = Vec::new();
        let mut embedded = 0;
        for (done, &number) in (1..).zip(&missing) {
            let file = &snapshot.files[number];
            batch.extend(
                snapshot
                    .read(file)
                    .map(|text| (file, cards(file, &text, budget))),
            );
            if done < missing.len()
                && batch.iter().map(|(_, cards)| cards.len()).sum::<usize>() < BATCH_CARDS
            {
                continue;
            }
            let frames = embed(&batch, embedder)?;
            let lock = self.lock(LOG_LOCK, if_busy)?;
            if lock.is_none() || if_busy == IfBusy::Skip && log_length() != expected_length {
                return Ok(None);
            }
            let opened = OpenOptions::new().create(true).append(true).open(&log);
            opened
                .and_then(|mut file| file.write_all(&frames))
                .map_err(CodeError::at(&log))?;
            expected_length += frames.len() as u64;
            embedded += batch.len();
            batch.clear();
            progress(done as u64, missing.len() as u64);
        }
        Ok(Some(embedded))
    }

    /// Rewrites the log if its end is torn or most of it is unused, and returns what it holds.
    /// The caller holds the lock.
    fn tidy(&self, log: &Path) -> Result<Vectors, CodeError> {
        let vectors = Vectors::read(log);
        let (frames, is_torn) = vectors.frames();
        let manifests = Manifest::surviving(&self.manifest_folder());
        let records = manifests.iter().flat_map(|manifest| &manifest.records);
        let used: FxHashSet<_> = records
            .filter_map(|record| Some((&record.path[..], record.content?)))
            .collect();
        if !is_torn && frames.len() <= 2 * used.len() + SPARE_FRAMES {
            return Ok(vectors);
        }
        let mut kept = Vec::new();
        for frame in frames
            .iter()
            .filter(|frame| used.contains(&(frame.path, frame.content)))
        {
            frame.write(&mut kept);
        }
        replace(log, &[&kept]).map_err(CodeError::at(log))?;
        Ok(Vectors::read(log))
    }
}

/// The stored form of the frames for `batch`.
fn embed(
    batch: &[(&IndexedFile, Vec<Card>)],
    embedder: &dyn Embedder,
) -> Result<Vec<u8>, CodeError> {
    let texts: Vec<&str> = batch
        .iter()
        .flat_map(|(_, cards)| cards)
        .map(|card| card.text.as_str())
        .collect();
    let vectors = embedder.embed(&texts)?;
    let mut vectors = vectors.iter();
    let mut frames = Vec::new();
    for (file, cards) in batch {
        let cards = cards.iter().zip(&mut vectors);
        let frame = Frame {
            path: file.path.as_os_str().as_encoded_bytes(),
            content: file.content,
            cards: cards
                .map(|(card, vector)| (card.lines.clone(), vector.as_bytes()))
                .collect(),
        };
        frame.write(&mut frames);
    }
    Ok(frames)
}
