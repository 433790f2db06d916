//! Panes of the user's tmux or Zellij, for agents to run in.
//!
//! A pane only lends its terminal. It runs a shell that names the device and then waits on a pipe
//! from this process, so it closes when its job is over or the host has died.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::{Semaphore, SemaphorePermit};

const LEND: &str =
    r#"exec 3<"$1/held"; tty >"$1/named" && mv "$1/named" "$1/device"; exec cat <&3"#;
const PATIENCE: Duration = Duration::from_secs(10);

/// A program that has panes.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Multiplexer {
    Tmux,
    Zellij,
}

/// The panes that a host may open, in the session that it runs in.
pub struct Panes {
    multiplexer: Multiplexer,
    free: Semaphore,
}

/// Open until it is dropped.
pub struct Pane<'a> {
    pub device: PathBuf,
    _held: (fs_err::File, TempDir, SemaphorePermit<'a>),
}

impl Panes {
    /// At most `count` at once.
    pub fn new(multiplexer: Multiplexer, count: usize) -> Self {
        Self { multiplexer, free: Semaphore::new(count) }
    }

    /// None if all are taken, or the window has no room for another.
    pub(crate) async fn open(&self, title: &str) -> Option<Pane<'_>> {
        let permit = self.free.try_acquire().ok()?;
        let opened = tokio::time::timeout(PATIENCE, self.lend(title, permit)).await;
        let opened = opened.unwrap_or_else(|late| Err(late.into()));
        opened.inspect_err(|error| tracing::warn!(%error, "{title} runs without a pane")).ok()
    }

    async fn lend<'a>(&self, title: &str, permit: SemaphorePermit<'a>) -> io::Result<Pane<'a>> {
        let folder = tempfile::tempdir()?;
        let place = folder.path().display().to_string();
        let pipe = folder.path().join("held");
        mkfifoat(CWD, &pipe, Mode::RUSR | Mode::WUSR)?;
        let held = fs_err::OpenOptions::new().read(true).write(true).open(pipe)?;
        let lend = ["sh", "-c", LEND, "sh", &place];
        match self.multiplexer {
            Multiplexer::Tmux => {
                // Splitting the whole window leaves room that a split of one pane would soon lack.
                let pane = run(
                    "tmux",
                    &[&["split-window", "-d", "-f", "-h", "-P", "-F", "#{pane_id}"], &lend[..]]
                        .concat(),
                )
                .await?;
                let at = |command| [command, "-t", pane.trim()];
                let dress =
                    [&at("select-pane")[..], &["-T", title, ";"], &at("select-layout"), &["tiled"]];
                run("tmux", &dress.concat()).await?;
            }
            Multiplexer::Zellij => {
                run(
                    "zellij",
                    &[&["run", "--close-on-exit", "--name", title, "--"], &lend[..]].concat(),
                )
                .await?;
            }
        }
        loop {
            if let Ok(device) = fs_err::read_to_string(folder.path().join("device")) {
                return Ok(Pane { device: device.trim().into(), _held: (held, folder, permit) });
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

async fn run(program: &str, args: &[&str]) -> io::Result<String> {
    let output =
        Command::new(program).args(args).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(format!(
            "{program}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
