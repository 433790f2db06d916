//! Running an agent, and capturing what it leaves however it ends.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use regatta_agents::{Kind, Transcript};
use regatta_launcher::{Ending, Exit, MAX_LINE_BYTES, Process};
use regatta_proto::{Candidate, Failure, FailureKind, RunAgent, time};

use super::process::{Finished, describe, supervised};
use super::{AGENT_LOG, Error, Run, log_path};
use crate::files;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::{Builder, Worktree};

/// A worktree's note of the latest candidate that its files hold or build on.
const HOLDS: &str = "candidate";
const FOLLOW: Duration = Duration::from_millis(100);
/// How long an agent has to exit once it has given its result.
const LINGER: Duration = Duration::from_secs(5);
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
            self.set_up(&worktree, &self.job.base, Builder::Agent).await?;
        }
        if let Some(kept) = work.kept.as_ref().filter(|_| !has_work) {
            self.fetch(mirror, kept).await?;
            worktree.check_out(&mirror.flatten(&kept.commit).await?).await?;
        }

        let mut follower = Follower::new(&log, Transcript::new(kind, Some(&worktree.root())));
        if has_work {
            follower.catch_up().await?;
        }
        let exit = match Exit::recorded(&log).filter(|_| has_work) {
            // It ended while its host was gone, or just before.
            Some(
                exit @ Exit {
                    ending: Ending::Exited(_) | Ending::TimedOut | Ending::Silent(_), ..
                },
            ) => Ok(exit),
            _ if self.stop.is_cancelled() || follower.transcript.has_concluded() => {
                Ok(Exit { ending: Ending::Stopped, duration: Duration::ZERO })
            }
            _ => {
                let prompt = [
                    work.prompt.as_str(),
                    if has_work || work.kept.is_some() { CARRY_ON } else { "" },
                ]
                .concat();
                let process = self.agent_process(&worktree, kind, &prompt, work)?;
                fs_err::write(worktree.note(HOLDS), kept_commit)?;
                self.mark(State::Working).await?;
                self.launch(&process, &mut follower).await
            }
        };

        // The log and the usage are wanted even if the work cannot be captured.
        let captured = self.capture(mirror, &worktree).await;
        follower.catch_up().await?;
        self.result.report = Some(follower.transcript.report().clone());
        let logged = if log.exists() { self.keep_log(AGENT_LOG).await } else { Ok(()) };
        captured.and(logged)?;
        let trees = [&self.result.candidate, &work.kept].map(|it| it.as_ref().map(|it| &it.tree));
        let outcome = judge(exit?, &follower.transcript, trees[0] != trees[1], &log);
        match &outcome {
            Err(Error::Failed(failure)) if failure.kind() == FailureKind::RateLimit => {
                self.turn.limited()
            }
            Err(Error::Stopped) => {}
            _ => self.turn.answered(),
        }
        outcome
    }

    fn agent_process(
        &mut self,
        worktree: &Worktree,
        kind: Kind,
        prompt: &str,
        work: &RunAgent,
    ) -> Result<Process, Error> {
        let (settings, agent) = (&self.host.settings, work.agent.clone().unwrap_or_default());
        let invocation = kind.invocation(&agent, settings.confined, &settings.environment);
        let prompt_file = self.folder.join("prompt");
        fs_err::write(&prompt_file, prompt)?;
        Ok(Process {
            stdin: Some(prompt_file),
            whole_lines: kind != Kind::Command,
            idle_timeout: work.idle_timeout.map(|limit| time::to_std(Some(limit))),
            ..self.process(
                worktree,
                AGENT_LOG,
                kind.program(),
                invocation,
                time::to_std(work.timeout),
            )?
        })
    }

    async fn launch(&mut self, process: &Process, follower: &mut Follower) -> io::Result<Exit> {
        let stop = self.stop.child_token();
        let mut running = std::pin::pin!(supervised(self.host, process, &stop));
        let (mut behind, mut last_at_work) = (false, Instant::now());
        loop {
            if let Ok(exit) =
                tokio::time::timeout(if behind { Duration::ZERO } else { FOLLOW }, &mut running)
                    .await
            {
                return exit;
            }
            // Progress is a nicety; a log that cannot be read is reported once the agent has ended.
            behind = follower.read_some().unwrap_or(false);
            if follower.transcript.was_answered() {
                self.turn.answered();
            }
            if !follower.transcript.has_concluded() {
                last_at_work = Instant::now();
            } else if last_at_work.elapsed() > LINGER {
                stop.cancel();
            }
            let report = follower.transcript.report();
            if *self.progress.borrow() != *report {
                self.progress.send_replace(report.clone());
            }
        }
    }

    async fn capture(&mut self, mirror: &Mirror, worktree: &Worktree<'_>) -> Result<(), Error> {
        self.result.candidate = self.candidate_in(mirror, worktree).await.map_err(|error| {
            let kept = format!("the work is kept in {}", worktree.root().display());
            match error {
                Error::Failed(failure) => {
                    let hint = format!("{kept}; {}", failure.hint);
                    failure.with_hint(hint)
                }
                error => Failure::new(
                    FailureKind::Host,
                    format!("its work could not be captured: {error}"),
                )
                .with_hint(kept),
            }
        })?;
        fs_err::write(
            worktree.note(HOLDS),
            self.result.candidate.as_ref().map_or("", |candidate| &candidate.commit),
        )?;
        self.mark(State::Captured).await
    }

    async fn candidate_in(
        &self,
        mirror: &Mirror,
        worktree: &Worktree<'_>,
    ) -> Result<Option<Candidate>, Error> {
        let base = &self.job.base;
        // Before git has spent minutes on reading them.
        let new = worktree
            .new_files(&files::read_or_empty(&self.litter_file())?, &self.job.build_folders)
            .await?;
        let sizes = new.sizes.into_iter().map(|(path, size)| (path.display().to_string(), size));
        if let Err(too_large) = self.require_small(sizes.collect())
            && !worktree.lacks_files().await?
        {
            return Err(too_large.into());
        }
        let captured = worktree.capture(&mirror.flatten(base).await?).await?;
        let heads = worktree.submodule_heads(base).await?;
        let candidate = self.commit_candidate(mirror, base, &captured.files, &heads).await?;
        Ok(candidate.map(|candidate| Candidate {
            notes: [captured.notes, new.notes].concat(),
            ..candidate
        }))
    }
}

/// An agent fails by its exit status, or by saying so. One that gave its result has finished,
/// however it was made to leave.
fn judge(exit: Exit, transcript: &Transcript, has_changes: bool, log: &Path) -> Result<(), Error> {
    let cut_short = matches!(exit.ending, Ending::Stopped | Ending::TimedOut | Ending::Silent(_));
    let ending =
        if cut_short && transcript.has_concluded() { &Ending::Exited(0) } else { &exit.ending };
    let timeout = |flag| {
        Failure::new(FailureKind::Timeout, describe(&exit)).with_hint(format!("raise {flag}"))
    };
    let failure = match (ending, transcript.failure(), transcript.refusal()) {
        (Ending::Stopped, ..) => return Err(Error::Stopped),
        (Ending::TimedOut, ..) => timeout("--timeout"),
        (Ending::Silent(_), ..) => timeout("--idle-timeout"),
        (_, Some(reported), _) => reported.clone(),
        (Ending::Exited(0), None, refusal) if has_changes || refusal.is_none() => return Ok(()),
        (_, None, Some(refusal)) => refusal,
        (_, None, None) => {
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

    async fn catch_up(&mut self) -> io::Result<()> {
        while self.read_some()? {
            tokio::task::yield_now().await;
        }
        Ok(())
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
