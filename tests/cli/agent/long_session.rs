//! What a long session costs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::support::bench::served_by;
use crate::support::home::{Run, wait_until};
use crate::support::mock::{Api, Mock, Step, tool_names};
use crate::support::steps::read;

const STEPS: usize = 2000;

/// The kilobytes of memory that a process has allocated and uses.
fn allocated(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.split_once("RssAnon:").unwrap().1;
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "takes minutes"]
fn two_thousand_steps_with_large_outputs_keep_flat_memory() {
    let (process, sizes) = (Arc::new(OnceLock::new()), Arc::new(Mutex::new(Vec::new())));
    let (watched, measured) = (Arc::clone(&process), Arc::clone(&sizes));
    let summaries = Arc::new(AtomicUsize::new(0));
    let summarised = Arc::clone(&summaries);
    let mock = Mock::responding(Api::Chat, move |request| {
        if tool_names(request).is_empty() {
            summarised.fetch_add(1, Ordering::SeqCst);
            return Step::text("Summary");
        }
        let mut sizes = measured.lock().unwrap();
        sizes.push(allocated(*watched.wait()));
        match sizes.len() {
            STEPS => Step::text("done"),
            // With no count from the provider, the estimate decides.
            _ => read("large").with_usage(0, 0),
        }
    });
    let window = mock.config_with_context(80_000);
    let (home, mock) = served_by(mock, "");
    home.configure(&window);
    home.write("large", format!("{}\n", "x".repeat(99)).repeat(400));

    let mut command = home.command(&["run", "go"]);
    let mut child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    process.set(child.id()).unwrap();
    for step in 1..=STEPS {
        wait_until("the next step", || {
            sizes.lock().unwrap().len() >= step || child.try_wait().unwrap().is_some()
        });
        mock.forget();
    }
    Run::from(child.wait_with_output().unwrap()).success();

    let sizes = sizes.lock().unwrap();
    let (early, most) = (sizes[99], sizes.iter().max().unwrap());
    assert!(sizes.len() == STEPS && summaries.load(Ordering::SeqCst) > 0);
    assert!(
        most - early < 16_000,
        "{early} kB at step 100, then {most} kB"
    );
}
