//! Stopping a plan at any point, and going on.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::home::wait_until;
use crate::support::mock::Stall;
use crate::support::steps::bash;

#[test]
fn a_killed_or_interrupted_plan_resumes_and_repeats_nothing() {
    for (signal, status) in [(Signal::KILL, None), (Signal::INT, Some(130))] {
        let (home, stall) = (Home::default(), Stall::default());
        let held = stall.clone();
        let mock = model(&home, "", move |asked| {
            match (&*asked.task, asked.results) {
                ("b", 1) => Step::text("").stalled(&held),
                _ => asked.play([bash(&format!("echo {} >>log", asked.task))]),
            }
        });
        let id = save(&home, &["a", "b a", "c b"]);
        let child = home.command(&EXECUTE).spawn().unwrap();
        stall.wait();
        home.run(&EXECUTE).failure(1, &id[..8]);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(Run::from(child.wait_with_output().unwrap()).status, status);
        assert_eq!(states(&home), ["done", "started", "waiting"]);
        assert_eq!(home.read("log"), "a\n");
        stall.release();
        home.run(&["--auto", "/resume"]).success();
        assert_eq!(home.read("log"), "a\nb\nc\n");
        assert_eq!(requests_of(&mock, "a").len(), 2);
        home.run(&["rewind", &id]).success();
        assert!(!home.has("log"));
    }
}

#[test]
fn a_task_that_is_killed_after_its_last_word_is_checked_and_integrated_without_the_model() {
    let home = Home::default();
    let (begun, go) = (home.base.join("tmp/begun"), home.base.join("tmp/go"));
    let check = format!(
        "touch {}; until test -e {}; do sleep 0.02; done",
        begun.display(),
        go.display()
    );
    let mock = model(&home, &format!("verify = ['{check}']"), |asked| {
        asked.write_own_file()
    });
    save(&home, &["a"]);
    let execute = ["resume", "--execute", "--yolo"];
    let mut child = home.command(&execute).spawn().unwrap();
    wait_until("the check", || begun.exists());
    child.kill().unwrap();
    child.wait().unwrap();
    home.write(go, "");
    assert!(home.run(&execute).success().stdout.contains("verified by"));
    assert!(home.has("a.txt") && mock.requests().len() == 2);
}

#[test]
fn max_auto_tasks_bounds_a_run_and_the_latest_plan_is_the_default() {
    let home = Home::default();
    let _mock = model(&home, "", |asked| asked.write_own_file());
    home.run(&EXECUTE).failure(1, "this project has no plan");
    let older = save(&home, &["old"]);
    save(&home, &["a", "b", "c a"]);
    home.run(&["run", "hello", "--auto"]).success();
    let run = home.run(&[&EXECUTE[..], &["--max-auto-tasks", "2", "--json"]].concat());
    assert_eq!(run.success().rows()[0]["tasks"][1]["tokens"], 220);
    assert_eq!(states(&home), ["done", "done", "waiting"]);
    home.run(&["/run", &older[..8], "--auto"]).success();
    assert!(home.has("old.txt") && !home.has("c.txt"));
}

#[test]
fn a_fork_and_an_import_carry_the_plan_and_what_is_done() {
    let home = Home::default();
    let _mock = model(&home, "", |asked| asked.write_own_file());
    let id = save(&home, &["a", "b a"]);
    home.run(&[&EXECUTE[..], &["--max-auto-tasks", "1"]].concat())
        .success();
    let other = Home::default();
    other.write(
        "plan.jsonl",
        home.run(&["session", "export", &id]).success().stdout,
    );
    for (home, command) in [
        (&home, &["fork", &id][..]),
        (&other, &["session", "import", "plan.jsonl"]),
    ] {
        let copy = home.run(&[command, &["--json"]].concat()).success().rows();
        let rows = home
            .run(&["/t", text(&copy[0]["id"]), "--json"])
            .success()
            .rows();
        assert_eq!([&rows[0]["state"], &rows[1]["state"]], ["done", "waiting"]);
    }
}

#[test]
fn a_timeout_pauses_the_plan() {
    let (home, stall) = (Home::default(), Stall::default());
    let held = stall.clone();
    let _mock = model(&home, "", move |asked| {
        asked.write_own_file().stalled(&held)
    });
    save(&home, &["a"]);
    home.run(&[&EXECUTE[..], &["--timeout", "0.3"]].concat())
        .failure(124, "timed out");
    stall.release();
    home.run(&EXECUTE).success();
    assert!(home.has("a.txt"));
}
