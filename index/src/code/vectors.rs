//! The embeddings of files, and how close each is to a query.
//!
//! Each model has one log, shared by all checkouts. A frame holds every card of one content at one
//! path, behind its length and checksum. Reading stops at the first frame that is not whole, so an
//! interrupted fill loses one batch at most.

use std::fs;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::Path;

use bincode::{BorrowDecode, Encode};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cards::Budget;
use super::manifest::ContentId;
use super::signals::{Signal, Signals};
use super::snapshot::{IndexedFile, Snapshot};
use crate::embed::Vector;

/// The cards of one file, the summary first.
#[derive(Debug, Encode, BorrowDecode)]
pub struct Frame<'a> {
    pub path: &'a [u8],
    pub content: ContentId,
    /// The lines and the vector of each card.
    pub cards: Vec<(Range<u32>, &'a [u8])>,
}

impl Frame<'_> {
    /// Appends the frame's stored form to `log`.
    pub fn write(&self, log: &mut Vec<u8>) {
        // Encoding plain data into memory cannot fail.
        let record = bincode::encode_to_vec(self, bincode::config::legacy()).unwrap_or_default();
        log.extend((record.len() as u32).to_le_bytes());
        log.extend(checksum(&record));
        log.extend(record);
    }
}

fn checksum(record: &[u8]) -> [u8; 8] {
    FxBuildHasher
        .hash_one((super::FORMAT, record))
        .to_le_bytes()
}

/// The vectors that one model has made for a project.
#[derive(Debug)]
pub struct Vectors {
    log: Vec<u8>,
}

impl Vectors {
    /// Reads a log. One that is missing or unreadable counts as empty.
    pub(super) fn read(path: &Path) -> Self {
        Self {
            log: fs::read(path).unwrap_or_default(),
        }
    }

    /// The whole frames, oldest first, and whether any bytes were left over.
    pub(super) fn frames(&self) -> (Vec<Frame<'_>>, bool) {
        let mut rest = &self.log[..];
        let next = || {
            let (length, after) = rest.split_first_chunk()?;
            let (stored, after) = after.split_first_chunk()?;
            let (record, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            if *stored != checksum(record) {
                return None;
            }
            let (frame, _) =
                bincode::borrow_decode_from_slice(record, bincode::config::legacy()).ok()?;
            rest = after;
            Some(frame)
        };
        let frames = std::iter::from_fn(next).collect();
        (frames, !rest.is_empty())
    }

    /// For each file, the frame of its content, or else the latest one made for its path: an edit
    /// seldom changes what a file is about.
    pub(super) fn by_file(&self, snapshot: &Snapshot) -> Vec<Option<Frame<'_>>> {
        let paths = snapshot
            .files
            .iter()
            .map(|file| file.path.as_os_str().as_encoded_bytes());
        let numbers: FxHashMap<&[u8], usize> = paths.zip(0..).collect();
        let mut chosen: Vec<Option<Frame<'_>>> = snapshot.files.iter().map(|_| None).collect();
        for frame in self.frames().0 {
            if let Some(&file) = numbers.get(frame.path)
                && chosen[file]
                    .as_ref()
                    .is_none_or(|kept| kept.content != snapshot.files[file].content)
            {
                chosen[file] = Some(frame);
            }
        }
        chosen
    }

    /// The numbers of the files whose present content has no vectors.
    pub(super) fn missing_files(&self, snapshot: &Snapshot) -> Vec<usize> {
        let frames = self.by_file(snapshot);
        let is_missing = |&file: &usize| {
            frames[file]
                .as_ref()
                .is_none_or(|frame| frame.content != snapshot.files[file].content)
        };
        (0..frames.len()).filter(is_missing).collect()
    }

    /// About how many cards have yet to be embedded for `snapshot`: the work that a fill would do.
    pub fn missing(&self, snapshot: &Snapshot) -> usize {
        let budget = Budget::of(snapshot);
        let files = self.missing_files(snapshot).into_iter();
        files
            .map(|file| 1 + budget.sections(&snapshot.files[file]))
            .sum()
    }

    /// Compares `query` with every card. `None` while most files have no vectors.
    pub fn closeness(&self, snapshot: &Snapshot, query: &Vector) -> Option<Closeness> {
        let compare = |(frame, file): (Option<Frame<'_>>, &IndexedFile)| {
            let frame = frame?;
            let similarities: Vec<f32> = frame
                .cards
                .iter()
                .map(|(_, vector)| query.similarity(vector))
                .collect();
            let cards = similarities.iter().copied().zip(frame.cards);
            let section = cards.skip(1).max_by(|a, b| a.0.total_cmp(&b.0));
            let summary = *similarities.first()?;
            Some(FileCloseness {
                summary,
                best: section
                    .as_ref()
                    .map_or(summary, |(best, _)| best.max(summary)),
                lines: section
                    .filter(|_| frame.content == file.content)
                    .map_or(0..0, |(_, (lines, _))| lines),
            })
        };
        let files: Vec<_> = self
            .by_file(snapshot)
            .into_iter()
            .zip(&snapshot.files)
            .map(compare)
            .collect();
        (files.iter().flatten().count() * 2 > files.len()).then_some(Closeness { files })
    }
}

#[derive(Debug)]
struct FileCloseness {
    summary: f32,
    best: f32,
    /// The closest section; empty if there is none, or the file has changed since.
    lines: Range<u32>,
}

/// How close in meaning each file of a snapshot is to one query.
#[derive(Debug)]
pub struct Closeness {
    files: Vec<Option<FileCloseness>>,
}

impl Closeness {
    /// The cosine of a file's closest card, and the lines of its closest section.
    pub(super) fn nearest(&self, file: usize) -> Option<(f32, Range<u32>)> {
        let file = self.files.get(file)?.as_ref()?;
        Some((file.best, file.lines.clone()))
    }

    /// Sets the signals of meaning. Standard scores make them alike for every model.
    pub(super) fn add_to(&self, signals: &mut [Signals]) {
        self.standardise(signals, Signal::Summary, |file| file.summary);
        self.standardise(signals, Signal::Section, |file| file.best);
    }

    fn standardise(
        &self,
        signals: &mut [Signals],
        signal: Signal,
        value: fn(&FileCloseness) -> f32,
    ) {
        let values: Vec<f32> = self.files.iter().flatten().map(value).collect();
        let count = values.len() as f32;
        let mean = values.iter().sum::<f32>() / count;
        let variance = values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f32>()
            / count;
        let standard = |value: f32| (value - mean) / variance.sqrt().max(f32::EPSILON);
        let highest = standard(values.into_iter().fold(mean, f32::max));
        for (file, signals) in self.files.iter().zip(signals) {
            // A file not yet embedded is taken to be as close in meaning as it is in words.
            signals[signal] = file
                .as_ref()
                .map_or(highest * signals[Signal::Body], |file| {
                    standard(value(file))
                });
        }
    }
}
