//! Records what a command does to the project's files, by looking at them before and after it.

mod copies;
mod index;
mod tree;
#[cfg_attr(target_os = "linux", path = "watch_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "watch_other.rs")]
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use kimbho_store::FileChange;

use self::copies::{Content, Objects};
use self::tree::{Difference, Node, Tree};
use super::file::{self, Version};
use crate::app::App;
use crate::error::{Error, Result};

/// Among unrecorded paths, this stands for whatever a step did that had no snapshot or was cut short.
pub const UNKNOWN_PATHS: &str = ".";

/// How much content goes into one commit, so that memory stays flat and other writers get a turn.
const BATCH_BYTES: u64 = 16 << 20;
/// How many unrecorded paths one step names.
const MAX_UNRECORDED: usize = 200;
/// How far a file's time of birth can lag behind the clock.
const CLOCK_LAG: Duration = Duration::from_millis(15);
/// How long a turn lasts before the first look is worth taking ahead of need.
const HEAD_START: Duration = Duration::from_millis(150);

/// What this process knows of one checkout.
#[derive(Default)]
struct Snapshots(Mutex<State>);

#[derive(Default)]
struct State {
    /// A first look that failed is not repeated at every command.
    tree: Option<Result<Tree>>,
    running: usize,
}

impl Snapshots {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What changed while a command ran.
#[derive(Debug, Default)]
pub struct Recorded {
    /// Sorted by path. Their content is in the store.
    pub changes: Vec<FileChange>,
    /// Ignored, oversized and unreadable files, and those that came from such a place.
    pub unrecorded: Vec<PathBuf>,
}

/// The state of the files just before a command.
pub struct Snapshot {
    app: Arc<App>,
    snapshots: Arc<Snapshots>,
    taken: SystemTime,
}

impl Snapshot {
    /// Takes the first, slow look in the background while the model thinks, so that no command has to
    /// wait for it. Outside git that would mean copying every file, which waits for a command.
    pub fn prepare(app: &Arc<App>) {
        let app = Arc::downgrade(app);
        tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            let app = app.upgrade().filter(|app| app.root.join(".git").exists())?;
            let look = move || {
                let snapshots = app.shared::<Snapshots>();
                if let Ok(mut state) = snapshots.0.try_lock()
                    && state.tree.is_none()
                    && state.running == 0
                {
                    state.tree = Some(Tree::new(&app));
                }
            };
            // Nothing waits for this thread, not even the end of the process.
            std::thread::Builder::new().spawn(look).ok()
        });
    }

    /// Looks at the files. It writes nothing to the store.
    pub fn take(app: &Arc<App>) -> Result<Self> {
        let snapshots = app.shared::<Snapshots>();
        let taken = SystemTime::now();
        let mut state = snapshots.lock();
        // A look during another command would pass that command's work off as the user's.
        if state.running == 0
            && let Some(Ok(tree)) = &mut state.tree
            && (tree.refresh().is_err() || tree.is_outdated)
        {
            state.tree = None;
        }
        let is_alone = state.running == 0;
        match state.tree.get_or_insert_with(|| Tree::new(app)) {
            Ok(tree) if is_alone => tree.watch(),
            Ok(_) => {}
            Err(error) => return Err(error.clone()),
        }
        state.running += 1;
        drop(state);
        Ok(Self {
            app: Arc::clone(app),
            snapshots,
            taken,
        })
    }

    /// Looks again, and stores both sides of every change.
    pub fn finish(self) -> Result<Recorded> {
        let mut state = self.snapshots.lock();
        let Some(Ok(tree)) = &mut state.tree else {
            return Err(Error::new("the snapshot was lost"));
        };
        let recorded = tree
            .refresh_watched()
            .and_then(|differences| self.record(tree, differences));
        if recorded.is_err() {
            state.tree = None;
        }
        recorded
    }

    fn record(&self, tree: &Tree, mut differences: Vec<Difference>) -> Result<Recorded> {
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        let recorded_before: HashSet<u64> = differences
            .iter()
            .filter_map(|difference| difference.before.as_ref())
            .filter(|node| node.content != Content::Unrecorded)
            .map(|node| node.stamp.inode)
            .collect();
        let mut recorded = Recorded::default();
        let mut size = 0;
        let is_full = |difference: &Difference| {
            size += sides(difference).map(|node| node.stamp.size).sum::<u64>();
            size > BATCH_BYTES && std::mem::take(&mut size) > 0
        };
        for batch in differences.split_inclusive(is_full) {
            let objects = Objects::fetch(
                &self.app.root,
                batch.iter().flat_map(sides).map(|node| &node.content),
            );
            let mut versions = Vec::new();
            for difference in batch {
                let pair = [&difference.before, &difference.after].map(|node| match node {
                    Some(node) => version(tree, node, &objects).map(Some),
                    None => Some(None),
                });
                match pair {
                    [Some(before), Some(after)] if before == after => {}
                    [Some(before), Some(after)]
                        if !self.was_moved_in(difference, &recorded_before) =>
                    {
                        recorded.changes.push(FileChange {
                            path: difference.path.clone(),
                            before: before.as_ref().map(Version::state),
                            after: after.as_ref().map(Version::state),
                            by_timing: true,
                        });
                        versions.push([before, after]);
                    }
                    _ => recorded.unrecorded.push(difference.path.clone()),
                }
            }
            if !versions.is_empty() {
                file::keep(self.app.store()?, versions.iter().map(file::contents))?;
            }
        }
        recorded.unrecorded.truncate(MAX_UNRECORDED);
        Ok(recorded)
    }

    /// Whether a file that looks new was moved here from where nothing is recorded. Undoing its
    /// "creation" would remove the only copy.
    fn was_moved_in(&self, difference: &Difference, recorded_before: &HashSet<u64>) -> bool {
        let is_older_than_command = || {
            let metadata = self.app.root.join(&difference.path).symlink_metadata();
            let born = metadata.and_then(|metadata| metadata.created());
            born.is_ok_and(|born| born > SystemTime::UNIX_EPOCH && born + CLOCK_LAG < self.taken)
        };
        let is_new =
            |node: &Node| !node.is_folder() && !recorded_before.contains(&node.stamp.inode);
        difference.before.is_none()
            && difference.after.as_ref().is_some_and(is_new)
            && is_older_than_command()
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.snapshots.lock().running -= 1;
    }
}

fn sides(difference: &Difference) -> impl Iterator<Item = &Node> {
    difference.before.iter().chain(&difference.after)
}

fn version(tree: &Tree, node: &Node, objects: &Objects) -> Option<Version> {
    if node.is_folder() {
        return (!node.is_ignored).then(|| Version::folder(node.stamp.mode));
    }
    Some(Version::new(
        tree.copies.bytes(&node.content, objects)?,
        node.stamp.mode,
    ))
}
