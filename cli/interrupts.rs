//! Ctrl-C, and the request to terminate that means the same.

use regatta_client::error::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupts([Signal; 2]);

impl Interrupts {
    /// From now on neither signal ends the process by itself.
    pub fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
