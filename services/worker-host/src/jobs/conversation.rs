//! One run of an agent's program: starting it, following what it prints, and how it came out.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use regatta_agents::{Kind, Transcript};
use regatta_graph::result;
use regatta_launcher::{Ending, Exit, MAX_LINE_BYTES, Process};
use regatta_proto::{Failure, FailureKind, RunAgent, time};

use super::process::{Finished, describe, supervised};
use super::{Error, Run, log_path, temporary_folder};
use crate::files;
use crate::worktree::Worktree;

const FOLLOW: Duration = Duration::from_millis(100);
/// How long an agent has to exit once it has given its result.
const LINGER: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 64 << 10;

/// Reads an agent's log as it grows.
pub struct Conversation {
    name: String,
    kind: Kind,
    pub log: PathBuf,
    reader: Option<BufReader<fs_err::File>>,
    line: Vec<u8>,
    pub transcript: Transcript,
}

pub fn kind_of(work: &RunAgent) -> Result<Kind, Failure> {
    let name = work.agent.as_ref().map_or("", |agent| &agent.name);
    Kind::named(name).ok_or_else(|| {
        Failure::new(FailureKind::Host, format!("the host has no agent called `{name}`"))
    })
}

impl Run<'_> {
    /// Runs the agent to its end.
    pub(super) async fn converse(
        &mut self,
        conversation: &mut Conversation,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        prompt: &str,
    ) -> Result<Exit, Error> {
        let (settings, kind) = (&self.host.settings, conversation.kind);
        let agent = work.agent.clone().unwrap_or_default();
        let mut invocation = kind.invocation(&agent, settings.confined, &settings.environment);
        let inputs = temporary_folder(&self.folder).join("inputs");
        if !work.inputs.is_empty() {
            invocation.attach(
                kind,
                &inputs,
                &work.inputs.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
            );
        }
        let (result, outbox) = (self.result_file(), self.result_file().with_file_name(""));
        files::remove(&result)?;
        fs_err::create_dir_all(&outbox)?;
        let prompt_file = self.folder.join("prompt");
        fs_err::write(&prompt_file, prompt)?;
        let mut process = Process {
            stdin: Some(prompt_file),
            whole_lines: kind != Kind::Command,
            idle_timeout: work.idle_timeout.map(|limit| time::to_std(Some(limit))),
            ..self.process(
                worktree,
                &conversation.name,
                kind.program(),
                invocation,
                time::to_std(work.timeout),
            )?
        };
        process.writable.iter_mut().for_each(|places| places.push(outbox.clone()));
        let told = [
            (result::VARIABLE, result.into()),
            ("REGATTA_INPUTS", inputs.into()),
            ("REGATTA_MODEL", agent.model.into()),
            ("REGATTA_EFFORT", agent.effort.into()),
        ];
        process.env.extend(told.map(|(name, value): (_, OsString)| (name.to_owned(), value)));
        let stop = self.stop.child_token();
        let mut running = std::pin::pin!(supervised(self.host, &process, &stop));
        let (mut behind, mut last_at_work) = (false, Instant::now());
        loop {
            if let Ok(exit) =
                tokio::time::timeout(if behind { Duration::ZERO } else { FOLLOW }, &mut running)
                    .await
            {
                return Ok(exit?);
            }
            // Progress is a nicety; a log that cannot be read is reported once the agent has ended.
            behind = conversation.read_some().unwrap_or(false);
            let transcript = &conversation.transcript;
            if transcript.was_answered() {
                self.turn.answered();
            }
            if !transcript.has_concluded() {
                last_at_work = Instant::now();
            } else if last_at_work.elapsed() > LINGER {
                stop.cancel();
            }
            if *self.progress.borrow() != *transcript.report() {
                self.progress.send_replace(transcript.report().clone());
            }
        }
    }

    /// Puts the run's report and its log in the job's result.
    pub(super) async fn conclude(&mut self, conversation: &mut Conversation) -> Result<(), Error> {
        conversation.catch_up().await?;
        self.result.report = Some(conversation.transcript.report().clone());
        if conversation.log.exists() { self.keep_log(&conversation.name).await } else { Ok(()) }
    }
}

impl Conversation {
    /// One whose log has this name, in a job's folder.
    pub fn new(folder: &Path, name: &str, kind: Kind, worktree: &Worktree) -> Self {
        let (log, transcript) =
            (log_path(folder, name), Transcript::new(kind, Some(&worktree.root())));
        Self { name: name.to_owned(), kind, log, reader: None, line: Vec::new(), transcript }
    }

    /// An agent fails by its exit status, or by saying so. One that gave its result has finished,
    /// however it was made to leave.
    pub fn outcome(&self, exit: Exit, did_work: bool) -> Result<(), Error> {
        let transcript = &self.transcript;
        let cut_short =
            matches!(exit.ending, Ending::Stopped | Ending::TimedOut | Ending::Silent(_));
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
            (Ending::Exited(0), None, refusal) if did_work || refusal.is_none() => return Ok(()),
            (_, None, Some(refusal)) => refusal,
            (_, None, None) => Failure::new(
                FailureKind::Agent,
                Finished { exit, tail: files::tail(&self.log)? }.describe(),
            ),
        };
        Err(failure.into())
    }

    /// Its closing message, or for a `cmd:` agent the end of its output.
    pub fn reply(&self) -> io::Result<String> {
        match self.kind {
            Kind::Command if self.log.exists() => files::end_of(&self.log, MAX_REPLY_BYTES),
            _ => Ok(self.transcript.closing_message().to_owned()),
        }
    }

    pub async fn catch_up(&mut self) -> io::Result<()> {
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
            None if !self.log.exists() => return Ok(false),
            unopened => unopened.insert(BufReader::new(fs_err::File::open(&self.log)?)),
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
