//! `kimbho doctor`: tries each thing that kimbho needs, without using the network.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use kimbho_store::{Memory, ProjectId, Salvage, Scope, Store, Time};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::app::App;
use crate::command::Invocation;
use crate::error::{Error, Explain, Result};
use crate::import::session_file::Exporter;
use crate::provider::Model;
use crate::text::count;

/// Below this much free space, a warning.
const LOW_SPACE_BYTES: u64 = 100 << 20;

/// What a check found, short of a failure.
enum Finding {
    Fine(String),
    Warning(String),
}

type Check = fn(&App) -> Result<Finding>;

const CHECKS: [(&str, Check); 5] = [
    ("settings", settings),
    ("folder", folder),
    ("store", store),
    ("model", model),
    ("git", git),
];

pub fn run(invocation: &mut Invocation) -> Result<()> {
    let mut failed = Vec::new();
    for (name, check) in CHECKS {
        let (status, text) = match check(invocation.app) {
            Ok(Finding::Fine(text)) => ("ok", text),
            Ok(Finding::Warning(text)) => ("warning", text),
            Err(error) => {
                failed.push(name);
                ("failed", error.to_string())
            }
        };
        let line = format!(
            "{status:8} {name:9} {}",
            text.replace('\n', &format!("\n{:19}", ""))
        );
        invocation.out.row(
            &line,
            json!({"check": name, "status": status, "text": text}),
        )?;
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Error::new(format!(
            "{} failed: {}",
            count(failed.len(), "check"),
            failed.join(", ")
        ))),
    }
}

fn settings(app: &App) -> Result<Finding> {
    Ok(match app.config.warnings.is_empty() {
        true => Finding::Fine(format!("read; yours are in {}", app.paths.config.display())),
        false => Finding::Warning(app.config.warnings.join("\n")),
    })
}

fn folder(app: &App) -> Result<Finding> {
    let folder = &app.paths.data;
    // Opening makes the folder. Whether the store is sound is the next check.
    let _ = app.store();
    tempfile::tempfile_in(folder)
        .on_file("write in", folder)
        .map_err(|error| error.hint("make it writable, or set KIMBHO_HOME to a folder that is"))?;
    let space = rustix::fs::statvfs(folder).on_file("measure", folder)?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    let is_shared = app.store().is_ok_and(|store| {
        store
            .file()
            .metadata()
            .is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    });
    let text = format!("{} has {} MB free", folder.display(), free >> 20);
    Ok(if free < LOW_SPACE_BYTES {
        Finding::Warning(format!("{text}; free some space"))
    } else if is_shared {
        Finding::Warning(format!(
            "others may read the store; run `chmod -R go= {}`",
            folder.display()
        ))
    } else {
        Finding::Fine(text)
    })
}

fn store(app: &App) -> Result<Finding> {
    let checked = Store::open(&app.paths.data).and_then(|store| Ok((store.check()?, store)));
    let (file, cause) = match checked {
        Ok((report, store)) => match report.problems.first() {
            None => {
                return Ok(Finding::Fine(format!(
                    "sound: {}",
                    super::contents(&report)
                )));
            }
            Some(first) => (store.file().to_owned(), first.clone()),
        },
        Err(kimbho_store::Error::Damaged { path, cause }) => (path, cause),
        Err(error) => return Err(error.into()),
    };
    let saved = salvage(app).unwrap_or_else(|error| format!("Nothing was saved: {error}"));
    let file = file.display();
    Err(
        Error::new(format!("{file} is damaged: {cause}\n{saved}")).hint(format!(
            "run `kimbho store restore BACKUP`, or move {file} away to start afresh"
        )),
    )
}

/// Saves what can be read as a store and as text, and says where.
fn salvage(app: &App) -> Result<String> {
    let scratch = tempfile::tempdir_in(&app.cwd).on_file("write in", &app.cwd)?;
    let Salvage { store, incomplete } = Store::salvage(&app.paths.data, scratch.path(), &app.root)?;
    let (mut sessions, mut memories) = (store.all_sessions()?, store.memories(None)?);
    sessions.retain(|session| session.deleted.is_none());
    sessions.sort_by_key(|session| session.created);
    memories.retain(Memory::is_active);
    if sessions.is_empty() && memories.is_empty() {
        return Ok("Nothing can be read from it.".to_owned());
    }
    let mut out = salvage_file(app, ".jsonl")?;
    let mut exporter = Exporter::new(&store, &mut out);
    (sessions.iter()).try_for_each(|session| exporter.session(session.id))?;
    let file = keep(out)?;
    let backup = file.with_extension("redb");
    store.backup(&backup)?;
    let mut saved = format!(
        "Saved {} ({} with known gaps) and {}. To go on with them: kimbho store restore {}\n\
         The sessions are also in {}, for `kimbho session import`.",
        count(sessions.len(), "session"),
        sessions
            .iter()
            .filter(|session| incomplete.contains(&session.id))
            .count(),
        count(memories.len(), "memory"),
        backup.display(),
        file.display(),
    );
    if !memories.is_empty() {
        let file = write_memories(app, &store, &memories)?;
        saved += &format!("\nThe memories are also in {}.", file.display());
    }
    Ok(saved)
}

/// A new file in the working folder, which goes away unless it is kept.
fn salvage_file(app: &App, suffix: &str) -> Result<BufWriter<NamedTempFile>> {
    let today = Time::now().timestamp().strftime("%Y-%m-%d");
    let file = tempfile::Builder::new()
        .prefix(&format!("kimbho-salvage-{today}-"))
        .suffix(suffix)
        .tempfile_in(&app.cwd)
        .on_file("write in", &app.cwd)?;
    Ok(BufWriter::new(file))
}

fn keep(out: BufWriter<NamedTempFile>) -> Result<PathBuf> {
    let file = out.into_inner().map_err(|error| error.into_error())?;
    file.as_file().sync_all()?;
    Ok(file.keep()?.1)
}

fn write_memories(app: &App, store: &Store, memories: &[Memory]) -> Result<PathBuf> {
    let mut by_scope: BTreeMap<Option<ProjectId>, Vec<String>> = BTreeMap::new();
    for memory in memories {
        let project = match memory.scope {
            Scope::User => None,
            Scope::Project(project) => Some(project),
        };
        // In `memory manage`, the further lines of a memory are indented.
        let text = memory.text.replace('\n', "\n  ");
        by_scope.entry(project).or_default().push(text);
    }
    let mut out = salvage_file(app, ".md")?;
    for (project, texts) in by_scope {
        let heading = project.map_or("All projects".to_owned(), |project| {
            let folder = store.project_folder(project).ok().flatten();
            folder.map_or(format!("Project {project}"), |it| it.display().to_string())
        });
        writeln!(out, "# {heading}\n\n{}\n", texts.join("\n\n"))?;
    }
    keep(out)
}

fn model(app: &App) -> Result<Finding> {
    Ok(match Model::resolve(app, None) {
        Ok(model) => Finding::Fine(model.name),
        Err(error) => Finding::Warning(error.to_string()),
    })
}

fn git(_: &App) -> Result<Finding> {
    let output = Command::new("git")
        .arg("--version")
        .stdin(Stdio::null())
        .output();
    Ok(match output.ok().filter(|output| output.status.success()) {
        Some(output) => Finding::Fine(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        None => Finding::Warning(
            "it is not installed, so there are no worktrees and no history of the code".to_owned(),
        ),
    })
}
