//! The file as redb sees it. Readers and writers never wait for each other, writers take fair
//! turns, and writing can be cut off.
//!
//! The offsets and flags here are those of redb's `docs/design.md`.

use std::fmt::Debug;
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::locks::{Claim, Locks, Mode, WAITING, WRITING, lock};
use crate::patience::PAUSE;
use crate::{Error, Options, Result};

/// Where the lock on the header starts.
const HEADER: Bound<u64> = Bound::Included(0);
/// The byte that is locked for the length of a write transaction.
const WRITER: Bound<u64> = Bound::Included(1 << 62);
/// A lock on one of the bytes from here on keeps the pages of one commit from being used again.
const COMMITS: Bound<u64> = Bound::Included((1 << 62) + 1024);
const FLAGS_OFFSET: usize = 9;
/// "A writer has not closed the file" and "the newest commit is in its last sync".
const UNFINISHED_FLAGS: u8 = 2 | 8;

/// The calls that change the store's file. A test replaces them to make the disk fail on cue.
pub trait Disk: Debug + Send + Sync {
    /// Writes all of `data` at `offset`.
    fn write(&self, file: &File, offset: u64, data: &[u8]) -> io::Result<()> {
        file.write_all_at(data, offset)
    }

    /// Grows or shrinks the file.
    fn resize(&self, file: &File, length: u64) -> io::Result<()> {
        file.set_len(length)
    }

    /// Makes the earlier calls survive a loss of power.
    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }
}

#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {}

#[derive(Debug)]
pub struct Backend {
    file: File,
    locking: FileBackend,
    /// A second opening of the file, whose locks are apart from those of `locking`.
    keeping: FileBackend,
    options: Options,
    /// Absent if it only reads.
    queue: Option<Arc<Locks>>,
    /// Tells other writers whose turn it is.
    turn: Mutex<Option<Claim>>,
    /// Once set, nothing more is written, not even redb's closing commit.
    frozen: Arc<AtomicBool>,
    /// Whether a sync would have anything to do.
    dirty: AtomicBool,
}

type Outcome<T> = Result<T, BackendError>;

impl Backend {
    /// Opens the file for reading, and with a `queue` to take turns in, also for writing.
    pub fn open(
        path: &Path,
        options: Options,
        queue: Option<Arc<Locks>>,
        frozen: Arc<AtomicBool>,
    ) -> Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .write(queue.is_some())
            .open(path)?;
        if file.metadata()?.len() == 0 {
            return Err(Error::damaged("it is empty"));
        }
        Ok(Self {
            locking: FileBackend::new(file.try_clone()?),
            keeping: FileBackend::new(File::open(path)?),
            file,
            options,
            queue,
            turn: Mutex::default(),
            frozen,
            dirty: AtomicBool::new(true),
        })
    }

    fn disk_to_change(&self) -> io::Result<&dyn Disk> {
        if self.frozen.load(Ordering::SeqCst) {
            return Err(io::Error::other("an earlier operation on it failed"));
        }
        self.dirty.store(true, Ordering::SeqCst);
        Ok(&*self.options.disk)
    }

    /// Tries a lock until it is had or has failed.
    fn wait(&self, attempt: impl Fn() -> Outcome<bool>) -> Outcome<()> {
        let holder = || self.queue.as_ref()?.process_at(WRITING);
        self.options.poll(holder, || {
            Ok(match attempt() {
                Ok(false) => None,
                outcome => Some(outcome.map(drop)),
            })
        })?
    }

    fn read_header(&self, header: &mut [u8]) -> io::Result<()> {
        // No lock keeps a writer out, so only two equal readings are known to be whole.
        let mut earlier = Vec::new();
        while earlier != header {
            earlier = header.to_vec();
            self.file.read_exact_at(header, 0)?;
        }
        // The pages of a commit are synced before the header names it, so it is whole whatever has
        // become of its writer. Tidying up after one that crashed is left to the next writer.
        if let (None, Some(flags)) = (&self.queue, header.get_mut(FLAGS_OFFSET)) {
            *flags &= !UNFINISHED_FLAGS;
        }
        Ok(())
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        self.locking.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        Ok(match offset {
            0 => self.read_header(out),
            _ => self.file.read_exact_at(out, offset),
        }?)
    }

    fn set_len(&self, length: u64) -> Outcome<()> {
        Ok(self.disk_to_change()?.resize(&self.file, length)?)
    }

    fn sync_data(&self) -> Outcome<()> {
        if self.dirty.swap(false, Ordering::SeqCst) {
            self.options.disk.sync(&self.file)?;
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        Ok(self.disk_to_change()?.write(&self.file, offset, data)?)
    }

    fn close(&self) -> Outcome<()> {
        *lock(&self.turn) = None;
        self.locking.close().and(self.keeping.close())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        let is_locked = self.locking.try_lock_range(start, end)?;
        if let Some(queue) = self.queue.as_ref().filter(|_| is_locked && start == WRITER) {
            *lock(&self.turn) = queue.claim(WRITING, Mode::Shared)?;
        }
        Ok(is_locked)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locking.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        let attempt = || self.try_lock_range(start, end);
        let Some(queue) = self.queue.as_ref().filter(|_| start == WRITER) else {
            return self.wait(attempt);
        };
        // A writer that finds others waiting pauses like them, so it cannot take turn after turn.
        if !queue.is_claimed(WAITING)? && attempt()? {
            return Ok(());
        }
        let _waiting = queue.claim(WAITING, Mode::Shared)?;
        std::thread::sleep(PAUSE);
        self.wait(attempt)
    }

    /// redb locks the header so that the commit that it finds there is not reclaimed before it has
    /// locked that commit's byte. Locking the bytes of all commits meanwhile does the same, and a
    /// process that is suspended at that moment holds up no other.
    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.wait(|| match start {
            HEADER => self
                .keeping
                .try_lock_shared_range(COMMITS, Bound::Unbounded),
            _ => self.locking.try_lock_shared_range(start, end),
        })
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        match start {
            HEADER => self.keeping.unlock_range(COMMITS, Bound::Unbounded)?,
            WRITER => *lock(&self.turn) = None,
            _ => {}
        }
        self.locking.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locking.query_lock_range(start, end)
    }
}
