//! Many processes on one store, one of which is suspended while it writes.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::Duration;

use rustix::process::{
    Flock, FlockType, Pid, Signal, WaitId, WaitIdOptions, fcntl_getlk, kill_process, waitid,
};
use serde_json::json;

use crate::support::bench::served_by;
use crate::support::home::{Home, Run, wait_until};
use crate::support::mock::{Api, Mock, Step, tool_results};
use crate::support::output::{assert_holds, column, of_kind};

const RUNS: usize = 16;
const STEPS: usize = 50;

/// Runs that have started at once on an empty home.
struct Crowd {
    home: Home,
    runs: Vec<Child>,
    _mock: Mock,
}

/// A process that goes on when this is dropped.
struct Suspended(Pid);

impl Drop for Suspended {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}

impl Crowd {
    fn start() -> Self {
        let mock = Mock::responding(Api::Chat, |request| match tool_results(request).len() {
            STEPS => Step::text("ok"),
            _ => Step::call("read", json!({"path": "a"})),
        });
        let (home, mock) = served_by(mock, "");
        home.write("a", "a");
        let start = |_| home.command(&["run", "read it"]).spawn().unwrap();
        let runs = (0..RUNS).map(start).collect();
        mock.wait_for_requests(1);
        Self {
            home,
            runs,
            _mock: mock,
        }
    }

    fn suspend_the_writer(&self) -> Suspended {
        let locks = File::open(self.home.kimbho.join("data/store.lock")).unwrap();
        // The process whose turn it is holds this byte.
        let turn = Flock {
            start: 3,
            length: 1,
            ..FlockType::WriteLock.into()
        };
        let writer = || fcntl_getlk(&locks, &turn).unwrap()?.pid;
        let mut suspended = None;
        wait_until("a run is stopped in a commit", || {
            suspended = writer().and_then(|process| {
                kill_process(process, Signal::STOP).unwrap();
                let events = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                waitid(WaitId::Pid(process), events).unwrap();
                Some(Suspended(process)).filter(|_| writer() == Some(process))
            });
            suspended.is_some()
        });
        suspended.unwrap()
    }

    fn assert_nothing_is_lost(self) {
        for run in self.runs {
            Run::from(run.wait_with_output().unwrap()).success();
        }
        let sessions = column(&self.home.rows(&["session", "list"]), "id");
        let steps = |session: &String| of_kind(&self.home.export(session), "tool_result").len();
        assert_eq!(Vec::from_iter(sessions.iter().map(steps)), [STEPS; RUNS]);
        self.home.run(&["store", "check"]).success();
    }
}

impl Suspended {
    fn remedy(&self) -> String {
        format!("`kill -CONT {}`", self.0.as_raw_nonzero())
    }
}

#[test]
fn sixteen_first_runs_outlast_a_suspended_writer_which_stops_no_reader() {
    let crowd = Crowd::start();
    let (home, suspended) = (&crowd.home, crowd.suspend_the_writer());
    let session = home.latest_session();
    assert!(!home.export(&session).is_empty());
    assert!(!home.rows(&["session", "search", "read"]).is_empty());
    home.run(&["store", "check"]).success();
    home.run(&["store", "backup", "../backup"]).success();

    let mut waiting = home
        .command(&["memory", "add", "Builds need protoc"])
        .spawn()
        .unwrap();
    let mut warnings = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert_holds(&warnings.next().unwrap().unwrap(), &suspended.remedy());
    // With the wait before that warning, the lock is held for over six seconds.
    std::thread::sleep(Duration::from_secs(4));
    drop(suspended);
    assert!(waiting.wait().unwrap().success());
    assert_eq!(home.rows(&["memory", "list"]).len(), 1);
    crowd.assert_nothing_is_lost();
}

#[test]
#[ignore = "needs a minute"]
fn a_writer_that_waits_in_vain_fails_and_names_the_way_out() {
    let crowd = Crowd::start();
    let suspended = crowd.suspend_the_writer();
    let run = crowd
        .home
        .run(&["run", "late"])
        .failure(1, "gave up waiting");
    assert_eq!(
        run.stderr.matches(&suspended.remedy()).count(),
        2,
        "{run:?}"
    );
    drop(suspended);
    for mut run in crowd.runs {
        run.wait().unwrap();
    }
    crowd.home.run(&["run", "again"]).success();
    crowd.home.run(&["store", "check"]).success();
}
