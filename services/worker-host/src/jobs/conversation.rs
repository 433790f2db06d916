//! One run of an agent's program: starting it, following what it prints, and how it came out.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use regatta_agents::{InPane, Invocation, Kind, Login, Setup, Surroundings, Transcript};
use regatta_graph::result;
use regatta_launcher::{Ending, Exit, MAX_LINE_BYTES, Process, Terminal};
use regatta_proto::job::Work;
use regatta_proto::{AgentReport, Failure, FailureKind, RunAgent, Usage, time};
use regatta_runtime::FileLock;
use regatta_secrets::Secrets;
use tokio_util::sync::CancellationToken;

use super::login::LentLogin;
use super::metering::Meter;
use super::process::{Finished, describe, supervised};
use super::sandbox::Purpose;
use super::{AGENT_LOG, Error, Run, log_path};
use crate::files;
use crate::panes::Pane;
use crate::surroundings::private;
use crate::worktree::Worktree;

const FOLLOW: Duration = Duration::from_millis(100);
/// How long an agent has to exit once it has given its result.
const LINGER: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 64 << 10;
/// Both tmux and Zellij understand this much, and every system has its description.
const PANE_TERM: &str = "xterm-256color";

/// Reads an agent's log as it grows.
pub struct Conversation {
    name: String,
    pub kind: Kind,
    pub log: PathBuf,
    reader: Option<BufReader<fs_err::File>>,
    line: Vec<u8>,
    pub transcript: Transcript,
    usage: Option<Usage>,
    /// Taken out of each line before the transcript can cut it short.
    secrets: Arc<Secrets>,
    /// Set if it was stopped for what it had spent.
    overspent: Option<Failure>,
}

pub fn kind_of(work: &RunAgent) -> Result<Kind, Failure> {
    let name = work.agent.as_ref().map_or("", |agent| &agent.name);
    Kind::named(name).ok_or_else(|| {
        Failure::new(FailureKind::Host, format!("the host has no agent called `{name}`"))
    })
}

impl<'a> Run<'a> {
    /// Runs the agent to its end, in a fork of a session that is in the job's home if one is named.
    pub(super) async fn converse(
        &mut self,
        conversation: &mut Conversation,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        prompt: &str,
        fork: Option<&str>,
    ) -> Result<Exit, Error> {
        let (settings, kind, home) = (&self.host.settings, conversation.kind, self.agent_home());
        let agent = work.agent.clone().unwrap_or_default();
        // What the log has so far is no part of this run.
        conversation.catch_up().await?;
        let mut transcript = Transcript::new(kind, Some(&worktree.root()));
        transcript.expect(&agent.model, fork.is_some());
        let setup = Setup::read(kind, &agent, &settings.environment, worktree.mirror.checkout());
        let mut meter = self.meter((kind, &agent), &setup, &mut transcript).await?;
        let (prompt_file, turn_ended) =
            (self.temporary_folder().join("prompt"), home.join("turn-ended"));
        for stale in [&prompt_file, &turn_ended] {
            files::remove(stale)?;
        }
        fs_err::write(&prompt_file, prompt)?;
        let pane = self.pane(conversation).await?;
        let root = worktree.root();
        let around = Surroundings {
            setup: &setup,
            worktree: &root,
            confined: self.result.confined,
            permissions: self.access()?.permissions(),
            home: &home,
            routes: meter.routes(),
            is_limited: self.job.limit.is_some(),
            may_look_up: self.access()?.withheld.is_none(),
            fork,
            prompt_file: &prompt_file,
            pane: pane.as_ref().map(|_| InPane { prompt, turn_ended: &turn_ended }),
        };
        let invocation = around.invocation()?;
        let login = invocation.login.clone();
        let mut process =
            self.agent_process(conversation, worktree, work, &prompt_file, invocation)?;
        if let Some(pane) = &pane {
            process.env.remove("CI");
            process.terminal = Some(Terminal { device: pane.device.clone(), turn_ended });
            process.env.insert("TERM".to_owned(), PANE_TERM.into());
            process.idle_timeout = None;
        }
        meter.port().into_iter().for_each(|port| process.open_door(port));
        let guard = self.guard_database(&mut process).await?;
        let refresh = self.turn_to_refresh(kind, login.as_ref()).await?;
        let lent = LentLogin::lend(kind, login.clone(), settings, &home, &mut process).await?;
        self.keep_secret(private::secrets_of(&setup));
        self.keep_secret(login.iter().flat_map(Login::secrets).collect());
        conversation.secrets = self.secrets.clone();
        self.announce_spending().await?;

        (conversation.transcript, conversation.overspent) = (transcript, None);
        let (ended, secrets) = (CancellationToken::new(), self.secrets.clone());
        let serving = guard.map(|guard| tokio::spawn(guard.serve(secrets, ended.clone())));
        let attending =
            self.attend(conversation, &process, &mut meter, refresh.zip(login.as_ref()));
        let exit = match lent {
            Some(lent) => lent.keep_in_step_during(attending).await,
            None => attending.await,
        };
        ended.cancel();
        // Nothing may return from here on until the run has been charged.
        let tidied = kind.leavings(&root).iter().try_for_each(|path| files::remove(path));
        if let Some(serving) = serving {
            // A write that is under way has yet to be confirmed.
            let _ = serving.await;
        }
        self.keep_secret(login.iter().flat_map(Login::secrets).collect());
        let caught_up = conversation.catch_up().await;
        exit.iter().flat_map(Exit::code).for_each(|code| conversation.transcript.exited(code));
        if pane.is_some() {
            conversation.transcript.read_session(&home, &root);
        }
        // It, or a subagent of its, may have given up by itself when it was refused.
        let is_spent = meter.read(&mut conversation.transcript).await.1 || meter.has_cut_short();
        if is_spent && !conversation.transcript.went_smoothly() {
            conversation.overspent = Some(self.out_of_budget("it was stopped by its budget"));
        }
        if !matches!(exit, Ok(Exit { ending: Ending::NotStarted(_), .. })) {
            let (usage, charges) = meter.close(&conversation.transcript);
            conversation.usage = usage;
            self.result.charges.extend(charges);
        }
        Ok(tidied.and(caught_up).and(exit)?)
    }

    /// A pane for an attempt's own work, if the host has one free and the agent can use it.
    async fn pane(&self, conversation: &Conversation) -> Result<Option<Pane<'a>>, Error> {
        let is_attempt = matches!(&self.job.work, Some(Work::RunAgent(work)) if !work.settles_dispute)
            && conversation.name == AGENT_LOG;
        let can_be_seen =
            is_attempt && conversation.kind.can_be_seen() && self.access()?.image.is_empty();
        Ok(match self.host.settings.panes.as_ref().filter(|_| can_be_seen) {
            Some(panes) => panes.open(&self.job.attempt_id).await,
            None => None,
        })
    }

    /// If a login is about to be refreshed, waits until no other job on this machine is doing that.
    async fn turn_to_refresh(
        &self,
        kind: Kind,
        login: Option<&Login>,
    ) -> Result<Option<FileLock>, Error> {
        let Some(login) = login.filter(|login| login.is_due()) else { return Ok(None) };
        let file = self.host.settings.folder.join(format!("{}-login.lock", kind.name()));
        let turn = self
            .stop
            .run_until_cancelled(FileLock::exclusive(&file))
            .await
            .ok_or(Error::Stopped)??;
        Ok(login.is_due().then_some(turn))
    }

    fn agent_process(
        &mut self,
        conversation: &Conversation,
        worktree: &Worktree<'_>,
        work: &RunAgent,
        prompt_file: &Path,
        mut invocation: Invocation,
    ) -> Result<Process, Error> {
        let (kind, agent) = (conversation.kind, work.agent.clone().unwrap_or_default());
        let inputs = self.temporary_folder().join("inputs");
        let screenshots = super::question::screenshot_files(work);
        let names =
            Vec::from_iter(work.inputs.iter().chain(&screenshots).map(|input| input.name.as_str()));
        if !names.is_empty() {
            invocation.attach(kind, &inputs, &names);
        }
        if let Some(schema) = self.reply_schema(work) {
            let file = self.temporary_folder().join("schema.json");
            files::remove(&file)?;
            fs_err::write(&file, schema.to_string())?;
            invocation.require_reply(kind, &schema, &file);
        }
        let (result, outbox) = (self.result_file(), self.result_file().with_file_name(""));
        files::remove(&result)?;
        fs_err::create_dir_all(&outbox)?;
        self.require_offered(&agent.env)?;
        let program = invocation.program.clone();
        let mut process = Process {
            stdin: (!invocation.is_interactive).then(|| prompt_file.to_owned()),
            whole_lines: kind.has_events(),
            winds_down: kind == Kind::Acp,
            idle_timeout: work.idle_timeout.map(|limit| time::to_std(Some(limit))),
            ..self.process(
                worktree,
                (Purpose::Agent, &conversation.name),
                program.as_deref().unwrap_or(kind.program()),
                invocation,
                time::to_std(work.timeout),
            )?
        };
        fs_err::create_dir_all(self.agent_home())?;
        process.allow_writing([outbox, self.agent_home()]);
        let told = [
            (result::VARIABLE, result.into()),
            ("REGATTA_INPUTS", inputs.into()),
            ("REGATTA_PROMPT_FILE", prompt_file.into()),
            ("REGATTA_MODEL", agent.model.into()),
            ("REGATTA_EFFORT", agent.effort.into()),
        ];
        process.env.extend(told.map(|(name, value): (_, OsString)| (name.to_owned(), value)));
        Ok(process)
    }

    async fn attend(
        &mut self,
        conversation: &mut Conversation,
        process: &Process,
        meter: &mut Meter,
        mut refresh: Option<(FileLock, &Login)>,
    ) -> io::Result<Exit> {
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
            // A log that cannot be read is reported once the agent has ended.
            behind = conversation.read_some().unwrap_or(false);
            let (usage, is_spent) = meter.read(&mut conversation.transcript).await;
            let transcript = &conversation.transcript;
            if transcript.was_answered() {
                self.turn.answered();
            }
            refresh.take_if(|(_, login)| transcript.was_answered() || !login.is_due());
            if !transcript.has_concluded() {
                last_at_work = Instant::now();
            }
            if (is_spent && !transcript.has_concluded()) || last_at_work.elapsed() > LINGER {
                stop.cancel();
            }
            let report = AgentReport { usage, ..transcript.report().clone() };
            if *self.progress.borrow() != report {
                self.progress.send_replace(report);
            }
        }
    }

    /// Puts the run's report and its log in the job's result.
    pub(super) async fn conclude(&mut self, conversation: &mut Conversation) -> Result<(), Error> {
        conversation.catch_up().await?;
        let Conversation { transcript, usage, .. } = &*conversation;
        // An earlier claim's run has only its log to tell of it.
        let usage =
            usage.or_else(|| transcript.usage(&self.job.prices.clone().unwrap_or_default()));
        self.result.report = Some(AgentReport { usage, ..transcript.report().clone() });
        if conversation.log.exists() { self.keep_log(&conversation.name).await } else { Ok(()) }
    }
}

impl Conversation {
    /// One whose log has this name, in a job's folder.
    pub fn new(folder: &Path, name: &str, kind: Kind, worktree: &Worktree) -> Self {
        let (log, transcript) =
            (log_path(folder, name), Transcript::new(kind, Some(&worktree.root())));
        Self {
            name: name.to_owned(),
            kind,
            log,
            reader: None,
            line: Vec::new(),
            transcript,
            usage: None,
            secrets: Secrets::shaped().clone().into(),
            overspent: None,
        }
    }

    /// An agent fails by its exit status, or by saying so. One that gave its result has finished,
    /// however it was made to leave.
    pub fn outcome(&self, exit: Exit, did_work: bool) -> Result<(), Error> {
        if let Some(failure) = &self.overspent {
            return Err(failure.clone().into());
        }
        let transcript = &self.transcript;
        let cut_short =
            matches!(exit.ending, Ending::Stopped | Ending::TimedOut | Ending::Silent(_));
        let ending =
            if cut_short && transcript.has_concluded() { &Ending::Exited(0) } else { &exit.ending };
        let timeout = |flag| {
            let during =
                transcript.unfinished().map(|what| format!(", with `{what}` still running"));
            Failure::new(FailureKind::Timeout, describe(&exit) + &during.unwrap_or_default())
                .with_hint(format!("raise {flag}"))
        };
        let failure = match (ending, transcript.failure(), transcript.refusal()) {
            (Ending::Stopped, ..) => return Err(Error::Stopped),
            (Ending::TimedOut, ..) => timeout("--timeout"),
            (Ending::Exceeded(limit), ..) => {
                Failure::new(FailureKind::Limit, format!("it {limit}"))
            }
            (Ending::Silent(_), ..) => timeout("--idle-timeout"),
            (_, Some(reported), _) => reported.clone(),
            (Ending::Exited(0), None, refusal) if did_work || refusal.is_none() => return Ok(()),
            (_, None, Some(refusal)) => refusal,
            (_, None, None) => Failure::new(
                FailureKind::Agent,
                Finished { exit, tail: self.secrets.redact(&files::tail(&self.log)?) }.describe(),
            ),
        };
        Err(failure.into())
    }

    /// What it left running was cut off, so its work may be only a part of the change.
    pub fn left_unfinished(&self) -> Option<Failure> {
        let message = format!("it ended with `{}` still running", self.transcript.unfinished()?);
        let hint = "its work is kept; `regatta continue` has it finish";
        Some(Failure::new(FailureKind::Agent, message).with_hint(hint))
    }

    /// Its closing message, or for an agent that prints plain text the end of its output.
    pub fn reply(&self) -> io::Result<String> {
        match self.kind {
            kind if !kind.has_events() && self.log.exists() => {
                files::end_of(&self.log, MAX_REPLY_BYTES)
            }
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
            self.transcript.read(
                &self.secrets.redact(&String::from_utf8_lossy(&std::mem::take(&mut self.line))),
            );
        }
        Ok(true)
    }
}
