//! Random kills of whole processes, in the middle of everything that writes.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use super::turn;
use crate::support::home::{Home, Run};
use crate::support::mock::{Api, Mock, Step, tool_results};

const WORKERS: u64 = 8;

/// Kills `kills` running processes, then checks that nothing they had acknowledged is lost.
fn survives(kills: u64) {
    let home = Home::default();
    let mock = Mock::responding(Api::Anthropic, |request| {
        match tool_results(request).len() % 4 {
            0 => Step::call(
                "write",
                json!({"path": "a.txt", "content": fastrand::u64(..).to_string()}),
            )
            .with_reasoning("Writing."),
            1 => Step::calls([
                ("bash", json!({"command": "echo more >> a.txt"})),
                ("read", json!({"path": "a.txt"})),
            ]),
            _ => Step::text("done"),
        }
    });
    home.configure(&mock.config());
    let lines = (0..200).map(|n| {
        format!(
            "{}\n",
            json!({"kind": "user", "text": format!("imported {n}")})
        )
    });
    home.write(
        "../import.jsonl",
        "{\"kind\":\"session\",\"title\":\"imported\"}\n".to_owned() + &lines.collect::<String>(),
    );
    let acknowledged: Mutex<Vec<(String, String)>> = Mutex::default();

    let work = |worker: u64| {
        let (mut random, mut killed, mut patience) = (fastrand::Rng::with_seed(worker), 0, 100);
        let project = home.base.join(format!("project-{worker}"));
        home.write(project.join("main.rs"), "fn main() {}\n");
        let import = home.base.join("import.jsonl");
        while killed < kills / WORKERS {
            let args: &[&str] = match random.u8(..10) {
                0 => &["session", "import", import.to_str().unwrap()],
                1 => &["index", "--keywords-only"],
                2 => &["rewind", "--last"],
                3 => &["store", "gc", "--yes"],
                4..7 => &["run", "--auto", "-o", "stream-json", "--continue", "go on"],
                _ => &["run", "--auto", "-o", "stream-json", "go"],
            };
            let mut child = home.command(args).current_dir(&project).spawn().unwrap();
            // The delay picks the moment. It adapts, so that kills fall all over a run on any machine.
            std::thread::sleep(Duration::from_millis(random.u64(..patience)));
            child.kill().unwrap();
            let run = Run::from(child.wait_with_output().unwrap());
            assert!(
                !run.stderr.contains("panicked") && run.status.is_none_or(|status| status < 2),
                "{args:?}: {run:?}"
            );
            killed += u64::from(run.status.is_none());
            patience = if run.status.is_none() {
                patience + patience / 20 + 1
            } else {
                patience - patience / 5
            };
            let rows: Vec<Value> = run
                .stdout
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .collect();
            let session = rows.iter().find_map(|row| row["session"].as_str());
            let stored = rows
                .iter()
                .filter_map(|row| Some((session?.to_owned(), row["id"].as_str()?.to_owned())));
            acknowledged.lock().unwrap().extend(stored);
        }
    };
    std::thread::scope(|scope| {
        (0..WORKERS).for_each(|worker| drop(scope.spawn(move || work(worker))))
    });

    home.run(&["store", "check"]).success();
    let mut acknowledged = acknowledged.into_inner().unwrap();
    acknowledged.sort();
    for entries in acknowledged.chunk_by(|a, b| a.0 == b.0) {
        let export = home
            .run(&["session", "export", &entries[0].0])
            .success()
            .stdout;
        assert!(
            entries.iter().all(|(_, entry)| export.contains(entry)),
            "{entries:?} in {export}"
        );
    }
    for session in home.rows(&["session", "list", "--all"]) {
        turn(
            &home,
            &[
                "--auto",
                "--resume",
                session["id"].as_str().unwrap(),
                "and now?",
            ],
        );
    }
}

#[test]
fn kills_lose_nothing_and_every_session_resumes() {
    survives(24);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_kills_lose_nothing_and_every_session_resumes() {
    survives(1000);
}
