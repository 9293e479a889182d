//! The rarely used tools: processes, the web, the browser, patches and scaffolds.

mod browser;
mod changeset;
mod fetch;
mod html;
mod network;
pub mod patch;
mod process;
pub mod scaffold;
mod web_search;

use std::sync::Arc;

use kimbho_store::{SessionId, ToolResult};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::process::background_processes;
use super::{CallContext, Plan, Tool, answer, spec};
use crate::app::App;
use crate::error::{Error, Result};
use crate::provider::ToolSpec;

/// A tool without state of its own. What a call leaves running belongs to its session, which
/// outlives the tool when the agent or the settings change.
struct Extra {
    name: &'static str,
    /// Its first sentence is in every request.
    description: &'static str,
    required: &'static [&'static str],
    properties: fn() -> Value,
    plan: fn(&Value, CallContext) -> Result<Plan>,
}

impl Tool for Extra {
    fn spec(&self) -> ToolSpec {
        let properties = (self.properties)();
        spec(self.name, self.description, self.required, properties)
    }

    fn plan(self: Arc<Self>, input: &Value, context: CallContext) -> Result<Plan> {
        (self.plan)(input, context)
    }
}

pub fn tools(_app: &Arc<App>) -> Vec<Arc<dyn Tool>> {
    process::TOOLS
        .into_iter()
        .chain([fetch::TOOL, web_search::TOOL])
        .chain(browser::TOOLS)
        .chain([patch::TOOL, scaffold::TOOL])
        .map(|tool| Arc::new(tool) as Arc<dyn Tool>)
        .collect()
}

/// Stops the processes and the browser of `session`. If it has any, this blocks for a moment.
pub fn end_session(session: SessionId) {
    browser::end_session(session);
    process::end_session(session);
}

/// A result whose text came from outside.
fn untrusted(text: impl Into<String>) -> ToolResult {
    ToolResult {
        untrusted: true,
        ..answer(text)
    }
}

async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let outcome = cancel.run_until_cancelled(work).await;
    outcome.ok_or_else(|| Error::new("interrupted"))?
}
