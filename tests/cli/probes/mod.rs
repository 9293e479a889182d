//! The tools for checking, review and scaffolds.

mod browser;
mod patch;
mod process;
mod review;
mod scaffold;
mod web;

use serde_json::{Value, json};

use crate::support::mock::{Api, Mock, Step};

/// A call through the dispatcher.
fn call(tool: &str, input: Value) -> Step {
    Step::call("use_tool", json!({"name": tool, "input": input}))
}

/// A web server with these answers, by path.
fn site<'a>(pages: impl IntoIterator<Item = (&'a str, Step)>) -> Mock {
    let site = Mock::start(Api::Chat, []);
    for (path, answer) in pages {
        site.route(path, answer);
    }
    site
}

fn html(body: &str) -> Step {
    Step::http(200, body).with_header("content-type", "text/html")
}

fn redirect(to: &str) -> Step {
    Step::http(302, "").with_header("location", to)
}
