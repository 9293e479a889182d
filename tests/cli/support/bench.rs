//! A home whose model is a mock, and turns in it.

use std::ops::Deref;
use std::process::Command;

use super::home::{Home, Run};
use super::mock::{Api, Mock, Step, tool_results};

/// A new home whose model is `mock`, with more settings.
pub fn served_by(mock: Mock, settings: &str) -> (Home, Mock) {
    let home = Home::default();
    home.configure(&(mock.config() + settings));
    (home, mock)
}

/// A home whose model follows `steps`, and refuses any further request.
pub fn scripted(steps: impl IntoIterator<Item = Step>) -> (Home, Mock) {
    scripted_with("", steps)
}

pub fn scripted_with(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Home, Mock) {
    served_by(Mock::start(Api::Chat, steps), settings)
}

/// A home whose model follows `steps`, and answers any further request with "Done".
pub fn obliging(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Home, Mock) {
    let mock = Mock::responding(Api::Chat, |_| Step::text("Done"));
    mock.push(steps);
    served_by(mock, settings)
}

/// A home whose model gets its script a turn at a time.
pub struct Bench {
    pub home: Home,
    pub mock: Mock,
}

impl Deref for Bench {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Default for Bench {
    fn default() -> Self {
        Self::with_settings("")
    }
}

impl Bench {
    pub fn speaking(api: Api, settings: &str) -> Self {
        let (home, mock) = served_by(Mock::start(api, []), settings);
        Self { home, mock }
    }

    pub fn with_settings(settings: &str) -> Self {
        Self::speaking(Api::Chat, settings)
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let bench = Self::default();
        bench.write_all(files);
        bench
    }

    pub fn committed(files: &[(&str, &str)]) -> Self {
        let bench = Self::with_files(files);
        bench.commit();
        bench
    }

    /// Runs `kimbho` while the model takes `steps` and then says "done". Gives how the run ended,
    /// and the results of the calls in `steps`.
    pub fn play(
        &self,
        mut kimbho: Command,
        steps: impl IntoIterator<Item = Step>,
    ) -> (Run, Vec<String>) {
        let steps = Vec::from_iter(steps);
        let calls = steps.iter().map(Step::call_count).sum();
        self.mock.push(steps);
        self.mock.push([Step::text("done")]);
        let run = Run::of(&mut kimbho);
        let last = self.mock.requests().pop();
        let mut results = last.as_ref().map(tool_results).unwrap_or_default();
        (run, results.split_off(results.len().saturating_sub(calls)))
    }

    /// [`Self::play`] for `kimbho run go FLAGS`.
    pub fn attempt(
        &self,
        flags: &[&str],
        steps: impl IntoIterator<Item = Step>,
    ) -> (Run, Vec<String>) {
        self.play(self.command(&[&["run", "go"], flags].concat()), steps)
    }

    /// The results of an attempt that must succeed.
    #[track_caller]
    pub fn turn(&self, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        let (run, results) = self.attempt(flags, steps);
        run.success();
        results
    }
}
