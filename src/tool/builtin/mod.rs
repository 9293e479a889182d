//! The tools that work on files, run commands and talk to the user.

mod attachment;
mod bash;
mod change;
mod dialogue;
mod find;
mod grep;
mod image;
mod read;
pub mod replace;
pub(super) mod shell;
mod timeline;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::attachment::{Attachment, attachment};
pub(super) use self::change::load_for_writing;
pub use self::image::image;
pub use self::shell::{Capture, run_user_command};
pub use self::timeline::take_destination;
use super::{Tool, spec};
use crate::app::App;
use crate::sandbox::Sandbox;

/// The built-in tools, in the order in which the model is told of them.
pub fn tools(app: &Arc<App>) -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(change::Write),
        Arc::new(change::Edit),
        Arc::new(bash::Bash::new(Sandbox::new(app))),
        Arc::new(grep::Grep),
        Arc::new(find::Glob),
        Arc::new(find::List),
        Arc::new(dialogue::Todo),
        Arc::new(dialogue::Ask),
        Arc::new(timeline::Why),
        Arc::new(timeline::Switch),
    ]
}

/// The absolute form of a path that the model or the user wrote. Links are not resolved.
pub fn locate(app: &App, written: &str) -> PathBuf {
    let path = match Path::new(written).strip_prefix("~") {
        Ok(rest) => app.paths.home.join(rest),
        Err(_) => app.cwd.join(written),
    };
    path.components().collect()
}

/// `path` in the form that [`locate`] takes back.
pub fn shown<'a>(app: &App, path: &'a Path) -> std::path::Display<'a> {
    path.strip_prefix(&app.cwd).unwrap_or(path).display()
}
