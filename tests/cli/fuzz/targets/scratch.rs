//! A home and a project that last as long as the value.

use std::path::PathBuf;
use std::sync::Arc;

use kimbho::app::App;
use kimbho::config::{Overrides, Paths};
use tempfile::TempDir;

pub struct Scratch {
    pub app: Arc<App>,
    _folder: TempDir,
}

impl Scratch {
    /// With `settings` as the user's.
    pub fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (home, project) = (folder.path().join("home"), folder.path().join("project"));
        std::fs::create_dir(&home).unwrap();
        std::fs::create_dir_all(project.join(".git")).unwrap();
        let paths = Paths {
            config: home.clone(),
            data: home.join("data"),
            cache: home.join("cache"),
            models: home.join("models"),
            home,
        };
        std::fs::write(paths.config_file(), settings).unwrap();
        Self {
            app: Arc::new(App::new(paths, &project, Overrides::default()).unwrap()),
            _folder: folder,
        }
    }

    /// Writes a file of the project, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.app.root.join(name);
        std::fs::write(&path, content).unwrap();
        path
    }
}
