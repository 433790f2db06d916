//! Fixtures for tests that go through the `regatta` binary. They panic on any failure.

#![expect(clippy::unwrap_used, reason = "a fixture that cannot be built fails its test")]

mod cluster;
mod forge;
mod model;
mod process;
pub mod specs;
mod tmux;
mod world;
mod xfs;

use std::time::{Duration, Instant};

use axum::serve::ListenerExt;

pub use cluster::{Cluster, Machine, Postgres};
pub use forge::{Fault, Settings, StandIn};
pub use model::{ScriptedModel, Turn};
pub use process::{Ran, Running, is_alive};
pub use tmux::Tmux;
pub use world::World;
pub use xfs::on_xfs;

/// Only a test that is going to fail waits so long.
const PATIENCE: Duration = Duration::from_secs(180);

/// Serves on loopback until it is dropped.
struct Server {
    url: String,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Server {
    fn start(router: axum::Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let router = router.layer(axum::extract::DefaultBodyLimit::disable());
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
        });
        Self { url, runtime: Some(runtime) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike a plain drop, this may happen inside another runtime.
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// Polls until `condition` gives a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
