//! Finds records in a damaged file page by page, needing neither its header nor its trees.
//!
//! A record is known by its checksum and its fields. Freed pages are found too, so there may be
//! several versions of one.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::Hash;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::blob::BlobRow;
use crate::catalog::Row;
use crate::encoding::{decompress, deserialize, verified};
use crate::log::Stored;
use crate::project::Place;
use crate::{BlobId, Memory, MemoryId, ProjectId, SessionId};

const PAGE_BYTES: usize = 4096;
/// How a leaf of redb starts: its type and padding. The number of its rows follows.
const LEAF_MARK: [u8; 2] = [1, 0];
/// A page that claims more is junk.
const LARGEST_LEAF_BYTES: usize = 1 << 20;

/// The newest version of each record that was found.
pub struct Remains {
    file: File,
    pub sessions: HashMap<SessionId, Row>,
    pub memories: HashMap<MemoryId, Memory>,
    pub projects: HashMap<ProjectId, Place>,
    pub blobs: HashMap<BlobId, BlobRow>,
    /// Unpacked entries by their sequence numbers.
    pub tail: BTreeMap<u64, Stored>,
    /// Where each piece of each frame is in the file.
    pieces: BTreeMap<u64, BTreeMap<u32, Range<usize>>>,
}

/// A leaf of a table whose keys have one width and whose values do not.
struct Leaf {
    bytes: Vec<u8>,
    value_ends: Vec<usize>,
}

impl Leaf {
    fn read(file: &File, offset: usize) -> Option<Self> {
        let page = read(file, offset..offset + PAGE_BYTES)?;
        let (count, rest) = page.strip_prefix(&LEAF_MARK)?.split_first_chunk()?;
        let ends = rest
            .as_chunks()
            .0
            .get(..u16::from_le_bytes(*count).into())?;
        let value_ends = Vec::from_iter(ends.iter().map(|end| u32::from_le_bytes(*end) as usize));
        let end = *value_ends.last()?;
        (value_ends.is_sorted() && end <= LARGEST_LEAF_BYTES).then_some(())?;
        let bytes = read(file, offset..offset + end)?;
        Some(Self { bytes, value_ends })
    }

    /// Its keys and the places of their values, supposing that a key has `N` bytes.
    fn rows<const N: usize>(&self) -> impl Iterator<Item = ([u8; N], Range<usize>)> {
        let first_key = 4 + 4 * self.value_ends.len();
        let keys = self.bytes.get(first_key..).unwrap_or_default();
        let mut start = first_key + N * self.value_ends.len();
        let values =
            (self.value_ends.iter()).map(move |&end| std::mem::replace(&mut start, end)..end);
        keys.as_chunks().0.iter().copied().zip(values)
    }

    /// The rows whose values match their checksums.
    fn records<const N: usize>(&self) -> impl Iterator<Item = ([u8; N], &[u8])> {
        let rows = self.rows();
        rows.filter_map(|(key, place)| Some((key, verified(self.bytes.get(place)?).ok()?)))
    }
}

fn read(file: &File, place: Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; place.len()];
    file.read_exact_at(&mut bytes, place.start as u64).ok()?;
    Some(bytes)
}

fn keep_newest<K: Eq + Hash, V, A: Ord>(all: &mut HashMap<K, V>, key: K, new: V, age: fn(&V) -> A) {
    if all.get(&key).is_none_or(|known| age(known) < age(&new)) {
        all.insert(key, new);
    }
}

impl Remains {
    pub fn find(file: File) -> std::io::Result<Self> {
        let length = file.metadata()?.len() as usize;
        let mut remains = Self {
            file,
            sessions: HashMap::new(),
            memories: HashMap::new(),
            projects: HashMap::new(),
            blobs: HashMap::new(),
            tail: BTreeMap::new(),
            pieces: BTreeMap::new(),
        };
        for offset in (0..length).step_by(PAGE_BYTES) {
            if let Some(leaf) = Leaf::read(&remains.file, offset) {
                remains.add_records(&leaf);
                // The numbers in the keys of other tables would pass for those of frames.
                if leaf.records::<8>().next().is_none() {
                    remains.add_pieces(&leaf, offset);
                }
            }
        }
        Ok(remains)
    }

    fn add_records(&mut self, leaf: &Leaf) {
        for (key, bytes) in leaf.records() {
            let key = u64::from_le_bytes(key);
            if let Ok(entry) = deserialize(bytes) {
                self.tail.insert(key, entry);
            } else if let Ok(row) = deserialize::<Row>(bytes) {
                keep_newest(&mut self.sessions, row.session.id, row, |row| {
                    (row.order, row.session.deleted.is_none())
                });
            } else if let Ok(place) = deserialize(bytes) {
                self.projects.insert(ProjectId(key), place);
            }
        }
        for (_, bytes) in leaf.records::<16>() {
            if let Ok(memory) = deserialize::<Memory>(bytes) {
                keep_newest(&mut self.memories, memory.id, memory, |memory| {
                    (memory.is_superseded(), memory.updated)
                });
            }
        }
        for (id, bytes) in leaf.records() {
            if let Ok(row) = deserialize::<BlobRow>(bytes) {
                keep_newest(&mut self.blobs, BlobId(id), row, |row| row.frame);
            }
        }
    }

    /// Pieces have no checksums, but their frames do.
    fn add_pieces(&mut self, leaf: &Leaf, offset: usize) {
        for (key, place) in leaf.rows::<12>() {
            if let (Some(frame), Some(position)) = (key.first_chunk(), key.last_chunk()) {
                let pieces = self.pieces.entry(u64::from_le_bytes(*frame)).or_default();
                let place = offset + place.start..offset + place.end;
                pieces.insert(u32::from_le_bytes(*position), place);
            }
        }
    }

    /// The numbers of what may be frames.
    pub fn frames(&self) -> impl Iterator<Item = u64> {
        self.pieces.keys().copied()
    }

    /// The content of a frame, if it is whole. `base` is empty for one that stands alone.
    pub fn frame(&self, base: &[u8], frame: u64) -> Option<Vec<u8>> {
        let numbered = self.pieces.get(&frame)?.iter().zip(0..);
        let pieces = numbered.take_while(|((position, _), expected)| *position == expected);
        let pieces = pieces.map(|((_, place), _)| read(&self.file, place.clone()));
        decompress(base, &pieces.collect::<Option<Vec<_>>>()?.concat()).ok()
    }
}
