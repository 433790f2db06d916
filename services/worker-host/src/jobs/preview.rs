//! Serving a commit from the sandbox, for a person to look at.

use std::net::Ipv4Addr;
use std::time::Duration;

use regatta_agents::{Invocation, Kind};
use regatta_launcher::{Ending, Exit, Process};
use regatta_proto::{Candidate, Failure, FailureKind, RunPreviewRequest, time};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;

use super::process::{Finished, supervised};
use super::sandbox::Purpose;
use super::{Error, Run, log_path};
use crate::files;
use crate::pages::proxy;
use crate::worktree::{Builder, Worktree};

pub const PREVIEW_LOG: &str = "preview";
/// How long the command has before it must listen. It may build the project first.
pub const START_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LONGEST: Duration = Duration::from_secs(24 * 3600);
const HINT: &str = "the `preview` command has to serve HTTP on $PORT, and stay in the foreground";

impl Run<'_> {
    /// Serves until the preview is idle or told to stop. `announce` gets its address once it answers.
    pub async fn preview(
        &mut self,
        request: &RunPreviewRequest,
        announce: impl FnOnce(String),
    ) -> Result<(), Error> {
        let mirror = self.mirror().await?;
        let (worktree, _) = self.worktree(&mirror).await?;
        self.set_up_candidate(&worktree, request.candidate.as_ref()).await?;
        let (mut server, port) = self.preview_process(&worktree, &request.command)?;
        server.sandbox.iter_mut().for_each(|sandbox| sandbox.is_reached = true);

        let until_idle = async {
            let listening = async {
                while proxy::connect(port).await.is_err() {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            };
            timeout(START_TIMEOUT, listening).await.map_err(|_| silent())?;
            let (listener, (used, mut uses)) =
                (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, watch::channel(()));
            announce(format!("http://{}/", listener.local_addr()?));
            let idle = async {
                while timeout(time::to_std(request.idle_timeout), uses.changed()).await.is_ok() {}
            };
            tokio::select! {
                served = proxy::serve(listener, port, used) => Ok(served?),
                () = idle => Ok(()),
            }
        };
        let stop = self.stop.child_token();
        let mut serving = std::pin::pin!(supervised(self.host, &server, &stop));
        tokio::select! {
            exit = &mut serving => Err(self.preview_ended(exit?)),
            outcome = until_idle => {
                stop.cancel();
                serving.await?;
                outcome
            }
        }
    }

    /// Readies a worktree as for the checks of a candidate, or else of the base.
    pub(super) async fn set_up_candidate(
        &mut self,
        worktree: &Worktree<'_>,
        candidate: Option<&Candidate>,
    ) -> Result<(), Error> {
        let commit = match candidate {
            Some(candidate) => {
                self.fetch(worktree.mirror, candidate).await.map(|()| &candidate.commit)?
            }
            None => &self.job.base,
        };
        self.set_up(worktree, commit, Builder::Checks).await.map(drop)
    }

    /// The preview command with all that a check would get, and the port that it is to listen on.
    pub(super) fn preview_process(
        &mut self,
        worktree: &Worktree,
        command: &str,
    ) -> Result<(Process, u16), Error> {
        let invocation =
            Invocation { args: vec!["-c".to_owned(), command.to_owned()], ..Invocation::default() };
        let mut process = self.process(
            worktree,
            (Purpose::Check, PREVIEW_LOG),
            Kind::Command.program(),
            invocation,
            LONGEST,
        )?;
        // Development servers go by these to stay on loopback, and to open no window.
        process.env.extend(
            [("HOST", "127.0.0.1"), ("BROWSER", "none")]
                .map(|(name, value)| (name.to_owned(), value.into())),
        );
        files::remove(&process.log)?;
        Ok((process, self.ports.as_ref().map_or(0, |ports| ports.first)))
    }

    pub(super) fn preview_ended(&self, exit: Exit) -> Error {
        if exit.ending == Ending::Stopped {
            return Error::Stopped;
        }
        let tail = self
            .secrets
            .redact(&files::tail(&log_path(&self.folder, PREVIEW_LOG)).unwrap_or_default());
        Failure::new(
            FailureKind::Check,
            format!("the preview {}", Finished { exit, tail }.describe()),
        )
        .with_hint(HINT)
        .into()
    }
}

pub fn silent() -> Failure {
    let message = format!(
        "the preview did not listen on $PORT within {} minutes",
        START_TIMEOUT.as_secs() / 60
    );
    Failure::new(FailureKind::Timeout, message).with_hint(HINT)
}
