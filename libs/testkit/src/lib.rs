//! Fixtures for tests that go through the `regatta` binary. They panic on any trouble.

#![expect(clippy::unwrap_used, reason = "a fixture that cannot be built fails its test")]

mod cluster;
mod model;
mod process;
mod world;

use std::time::{Duration, Instant};

pub use cluster::{Cluster, Machine};
pub use model::{ScriptedModel, Turn};
pub use process::{Ran, Running, is_alive};
pub use world::World;

/// Polls until `condition` gives a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
