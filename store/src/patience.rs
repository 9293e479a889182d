//! Waiting for another process: never in silence, and never for ever.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backend::{Disk, RealDisk};

/// Between two attempts at a lock; about the length of a commit.
pub const PAUSE: Duration = Duration::from_millis(2);

/// How a store is opened.
#[derive(Clone)]
pub struct Options {
    /// How long to wait for another process before [`crate::Error::Locked`]; a minute by default.
    pub patience: Duration,
    /// Is called once in a wait, on the thread that waits, after a thirtieth of that time.
    pub on_wait: Arc<dyn Fn(Holder) + Send + Sync>,
    /// What changes the file.
    pub disk: Arc<dyn Disk>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(60),
            on_wait: Arc::new(drop),
            disk: Arc::new(RealDisk),
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Options")
            .field("patience", &self.patience)
            .finish_non_exhaustive()
    }
}

/// The process that has locked the store. It reads as a sentence with the way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its id, where that is known.
    pub process: Option<u32>,
}

impl fmt::Display for Holder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.process {
            Some(id) => write!(
                out,
                "process {id} has locked it; if that is suspended, resume it with `kill -CONT {id}` or end it"
            ),
            None => out
                .write_str("another kimbho has locked it; if that is suspended, resume or end it"),
        }
    }
}

impl std::error::Error for Holder {}

impl Options {
    /// Repeats `attempt` until it gives something. The error of a wait in vain holds a [`Holder`].
    pub(crate) fn poll<T>(
        &self,
        holder: impl Fn() -> Option<u32>,
        mut attempt: impl FnMut() -> io::Result<Option<T>>,
    ) -> io::Result<T> {
        let (start, mut paused, mut has_told) = (Instant::now(), Duration::ZERO, false);
        let holder = || Holder { process: holder() };
        loop {
            if let Some(value) = attempt()? {
                return Ok(value);
            }
            // Counting pauses too keeps a process that was itself suspended from giving up as it wakes.
            let waited = start.elapsed().min(paused * 4);
            if waited >= self.patience {
                return Err(io::Error::new(io::ErrorKind::TimedOut, holder()));
            }
            if waited >= self.patience / 30 && !std::mem::replace(&mut has_told, true) {
                (self.on_wait)(holder());
            }
            std::thread::sleep(PAUSE);
            paused += PAUSE;
        }
    }
}
