//! Running an agent, and capturing what it leaves however it ends.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_agents::{Kind, Transcript};
use regatta_launcher::{Ending, Exit, MAX_LINE_BYTES, Process};
use regatta_proto::{Agent, Failure, FailureKind, RunAgent, time};

use super::process::{Finished, describe};
use super::{AGENT_LOG, Error, Run, log_path};
use crate::files;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::Worktree;

/// A worktree's note of the latest candidate that its files hold or build on.
const HOLDS: &str = "candidate";
const FOLLOW: Duration = Duration::from_millis(100);
const CARRY_ON: &str = "\nAn earlier run at this task was interrupted. Whatever it had changed is still here: \
                        look at `git status`, and carry on from there.\n";

impl Run<'_> {
    pub(super) async fn run_agent(
        &mut self,
        mirror: &Mirror,
        work: &RunAgent,
    ) -> Result<(), Error> {
        let agent = work.agent.clone().unwrap_or_default();
        let unknown = || {
            Failure::new(
                FailureKind::Host,
                format!("the host has no agent called `{}`", agent.name),
            )
        };
        let kind = Kind::named(&agent.name).ok_or_else(unknown)?;
        let log = log_path(&self.folder, AGENT_LOG);
        let (worktree, mut state) = self.worktree(mirror).await?;
        let kept_commit = work.kept.as_ref().map_or("", |kept| &kept.commit);
        // The attempt has been on another host since it was here, and what it did there is newer.
        if work.kept.is_some()
            && !log.exists()
            && files::read_or_empty(&worktree.note(HOLDS))? != kept_commit.as_bytes()
        {
            state = State::Used;
        }
        let has_work = matches!(state, State::Working | State::Captured);
        if !has_work && self.stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        if state == State::Used {
            self.set_up(&worktree, &self.job.base).await?;
        }
        if let Some(kept) = work.kept.as_ref().filter(|_| !has_work) {
            self.fetch(mirror, kept).await?;
            worktree.check_out(&kept.commit).await?;
        }

        let mut follower = Follower::new(&log, Transcript::new(kind, Some(&worktree.root())));
        let exit = match Exit::recorded(&log).filter(|_| has_work) {
            // It ended while its host was gone, or just before.
            Some(exit @ Exit { ending: Ending::Exited(_) | Ending::TimedOut, .. }) => Ok(exit),
            _ if self.stop.is_cancelled() => {
                Ok(Exit { ending: Ending::Stopped, duration: Duration::ZERO })
            }
            _ => {
                let prompt = [
                    work.prompt.as_str(),
                    if has_work || work.kept.is_some() { CARRY_ON } else { "" },
                ]
                .concat();
                let process = self.agent_process(
                    &worktree,
                    kind,
                    &agent,
                    &prompt,
                    time::to_std(work.timeout),
                )?;
                fs_err::write(worktree.note(HOLDS), kept_commit)?;
                self.mark(State::Working).await?;
                self.launch(&process, &mut follower).await
            }
        };

        // The log and the usage are wanted even if the work cannot be captured.
        let captured = self.capture(mirror, &worktree).await;
        while follower.read_some()? {
            tokio::task::yield_now().await;
        }
        self.result.report = Some(follower.transcript.report().clone());
        let logged = if log.exists() { self.keep_log(AGENT_LOG).await } else { Ok(()) };
        captured.and(logged)?;
        judge(exit?, &follower.transcript, &log)
    }

    fn agent_process(
        &self,
        worktree: &Worktree,
        kind: Kind,
        agent: &Agent,
        prompt: &str,
        timeout: Duration,
    ) -> Result<Process, Error> {
        let settings = &self.host.settings;
        let invocation = kind.invocation(agent, settings.confined, &settings.environment);
        let prompt_file = self.folder.join("prompt");
        fs_err::write(&prompt_file, prompt)?;
        let process = self.process(worktree, AGENT_LOG, kind.program(), invocation, timeout)?;
        Ok(Process { stdin: Some(prompt_file), whole_lines: kind != Kind::Command, ..process })
    }

    async fn launch(&self, process: &Process, follower: &mut Follower) -> io::Result<Exit> {
        let mut running = std::pin::pin!(self.supervised(process));
        let mut behind = false;
        loop {
            if let Ok(exit) =
                tokio::time::timeout(if behind { Duration::ZERO } else { FOLLOW }, &mut running)
                    .await
            {
                return exit;
            }
            // Progress is a nicety; a log that cannot be read is reported once the agent has ended.
            behind = follower.read_some().unwrap_or(false);
            let report = follower.transcript.report();
            if *self.progress.borrow() != *report {
                self.progress.send_replace(report.clone());
            }
        }
    }

    async fn capture(&mut self, mirror: &Mirror, worktree: &Worktree<'_>) -> Result<(), Error> {
        let base = &self.job.base;
        let captured =
            async { self.commit_candidate(mirror, base, &worktree.capture(base).await?).await };
        self.result.candidate = captured.await.map_err(|error| {
            Failure::new(FailureKind::Host, format!("its work could not be captured: {error}"))
                .with_hint(format!("the work is kept in {}", worktree.root().display()))
        })?;
        fs_err::write(
            worktree.note(HOLDS),
            self.result.candidate.as_ref().map_or("", |candidate| &candidate.commit),
        )?;
        self.mark(State::Captured).await
    }
}

/// An agent fails by its exit status, or by saying so.
fn judge(exit: Exit, transcript: &Transcript, log: &Path) -> Result<(), Error> {
    let failure = match (&exit.ending, transcript.failure()) {
        (Ending::Stopped, _) => return Err(Error::Stopped),
        (Ending::TimedOut, _) => {
            Failure::new(FailureKind::Timeout, describe(&exit)).with_hint("raise --timeout")
        }
        (_, Some(reported)) => reported.clone(),
        (Ending::Exited(0), None) => return Ok(()),
        (_, None) => {
            Failure::new(FailureKind::Agent, Finished { exit, tail: files::tail(log)? }.describe())
        }
    };
    Err(failure.into())
}

/// Reads a log as it grows.
struct Follower {
    path: PathBuf,
    reader: Option<BufReader<fs_err::File>>,
    line: Vec<u8>,
    transcript: Transcript,
}

impl Follower {
    fn new(path: &Path, transcript: Transcript) -> Self {
        Self { path: path.to_owned(), reader: None, line: Vec::new(), transcript }
    }

    /// Reads a bounded part of what is new, and says whether there may be more.
    fn read_some(&mut self) -> io::Result<bool> {
        const LINES: usize = 4096;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None if !self.path.exists() => return Ok(false),
            unopened => unopened.insert(BufReader::new(fs_err::File::open(&self.path)?)),
        };
        for _ in 0..LINES {
            let room = (MAX_LINE_BYTES - self.line.len()) as u64;
            reader.by_ref().take(room).read_until(b'\n', &mut self.line)?;
            if !self.line.ends_with(b"\n") && self.line.len() < MAX_LINE_BYTES {
                return Ok(false);
            }
            self.transcript.read(&String::from_utf8_lossy(&std::mem::take(&mut self.line)));
        }
        Ok(true)
    }
}
