//! A key that a command of the user's prints, and that is good only for a while.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// A helper may wait for its user to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a command for a key, and again once that is old or has been refused.
pub struct KeyHelper {
    lifetime: Duration,
    state: Mutex<State>,
}

struct State {
    command: Command,
    key: Option<(String, Instant)>,
}

impl KeyHelper {
    /// One whose keys are each used for `lifetime`.
    pub fn new(mut command: Command, lifetime: Duration) -> Self {
        command.stdin(Stdio::null()).kill_on_drop(true);
        Self { lifetime, state: Mutex::new(State { command, key: None }) }
    }

    /// The key, or why there is none. That does not quote the command's output, which the agent would see.
    pub(crate) async fn key(&self) -> Result<String, String> {
        let mut state = self.state.lock().await;
        if let Some((key, _)) =
            state.key.as_ref().filter(|(_, since)| since.elapsed() < self.lifetime)
        {
            return Ok(key.clone());
        }
        let output = timeout(PATIENCE, state.command.output())
            .await
            .map_err(|_| format!("it ran for more than {}s", PATIENCE.as_secs()))?
            .map_err(|error| error.to_string())?;
        let key = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() || key.is_empty() {
            return Err(format!("it printed no key, or failed ({})", output.status));
        }
        Ok(state.key.insert((key, Instant::now())).0.clone())
    }

    pub(crate) async fn forget(&self) {
        self.state.lock().await.key = None;
    }
}
