//! Runs the user's status line command.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::app::App;
use crate::error::{Error, Explain, Result};
use crate::protocol::Status;

const PATIENCE: Duration = Duration::from_secs(5);
const MOST_BYTES: u64 = 4096;

/// What the command prints when it is given `status` as JSON; nothing if there is no command.
pub fn run(app: &App, status: &Status) -> Result<String> {
    let Some(line) = app
        .settings()
        .interface
        .status_line
        .as_deref()
        .filter(|line| !line.is_empty())
    else {
        return Ok(String::new());
    };
    let mut command: tokio::process::Command = crate::sandbox::shell(app, line)?.into();
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let printed = async {
        let mut child = command.spawn()?;
        let mut bytes = Vec::new();
        if let Some(mut input) = child.stdin.take() {
            // The command need not read it.
            let _ = input.write_all(&serde_json::to_vec(status)?).await;
        }
        if let Some(output) = child.stdout.take() {
            output.take(MOST_BYTES).read_to_end(&mut bytes).await?;
        }
        match child.wait().await? {
            status if bytes.is_empty() && !status.success() => Err(Error::new(status.to_string())),
            _ => Ok(crate::text::decode(&bytes)),
        }
    };
    tokio::runtime::Handle::current()
        .block_on(async { tokio::time::timeout(PATIENCE, printed).await })
        .unwrap_or_else(|_| Err(Error::new(format!("it did not end within {PATIENCE:?}"))))
        .explain("the status_line command failed")
}
