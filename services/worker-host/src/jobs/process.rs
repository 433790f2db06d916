//! Starting a job's processes, all through the launcher.

use std::time::Duration;

use regatta_agents::{Environment, Invocation, Kind, one_line};
use regatta_graph::item::Fields;
use regatta_launcher::{Ending, Exit, Process};
use regatta_proto::{Item, Log, time};
use tokio_util::sync::CancellationToken;

use super::sandbox::Purpose;
use super::{Error, Run, log_path};
use crate::mirror::Origin;
use crate::surroundings::ports::{self, Ports};
use crate::surroundings::{private, redirect};
use crate::worktree::Worktree;
use crate::{Host, files, surroundings};

/// A process that has ended, with the end of what it printed.
pub struct Finished {
    pub exit: Exit,
    pub tail: String,
}

/// How long a process may take, and how long it may print nothing.
#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    pub silence: Option<Duration>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit.ending == Ending::Exited(0)
    }

    /// The last line that says something of its own.
    pub fn last_line(&self) -> String {
        const BOILERPLATE: [&str; 15] = [
            "husky - ",
            "[ERROR] [Help",
            "info Visit https",
            "error Command failed",
            "error Found incompatible",
            "ELIFECYCLE",
            "npm error",
            "npm ERR!",
            "npm notice",
            "Node.js v",
            "[notice]",
            "at ",
            "> ",
            "make: *** [",
            "note: run with",
        ];
        let plain = console::strip_ansi_codes(&self.tail);
        let lines = || {
            plain.lines().rev().map(one_line).filter(|line| line.contains(char::is_alphanumeric))
        };
        let telling = lines().find(|line| !BOILERPLATE.iter().any(|start| line.starts_with(start)));
        telling
            .or_else(|| lines().find(|line| !line.contains("log of this run")))
            .unwrap_or_default()
    }

    /// The end of what it printed, as far as that fits on a card.
    pub fn last_lines(&self) -> String {
        const LINES: usize = 12;
        let plain = console::strip_ansi_codes(&self.tail);
        let lines = plain.lines().filter(|line| !line.trim().is_empty()).rev().take(LINES);
        let lines =
            Vec::from_iter(lines.map(|line| String::from_iter(line.trim_end().chars().take(160))));
        Vec::from_iter(lines.into_iter().rev()).join("\n")
    }

    /// How it ended and its last words, as a phrase.
    pub fn describe(&self) -> String {
        match self.last_line() {
            line if line.is_empty() => describe(&self.exit),
            line => format!("{}: {line}", describe(&self.exit)),
        }
    }
}

/// How a process ended, as a phrase.
pub fn describe(exit: &Exit) -> String {
    match &exit.ending {
        Ending::Exited(code) => format!("exited with status {code}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        Ending::TimedOut => format!("timed out after {:.0}s", exit.duration.as_secs_f64()),
        Ending::Silent(limit) => format!("printed nothing for {:.0}s", limit.as_secs_f64()),
        Ending::Exceeded(limit) => limit.clone(),
        Ending::Stopped => "was stopped".to_owned(),
        Ending::NotStarted(reason) => format!("could not be started: {reason}"),
    }
}

impl Run<'_> {
    /// That for the setup and for each check.
    pub(super) fn patience(&self) -> Patience {
        Patience { timeout: time::to_std(self.job.check_timeout), silence: None }
    }

    /// Runs a shell command at the worktree's root, and keeps its output as the log `name`.
    pub(super) async fn shell(
        &mut self,
        worktree: &Worktree<'_>,
        name: &str,
        command: &str,
        Patience { timeout, silence }: Patience,
    ) -> Result<Finished, Error> {
        if self.stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        let invocation =
            Invocation { args: vec!["-c".to_owned(), command.to_owned()], ..Invocation::default() };
        let purpose = if name == "setup" { Purpose::Setup } else { Purpose::Check };
        let mut process =
            self.process(worktree, (purpose, name), Kind::Command.program(), invocation, timeout)?;
        process.idle_timeout = silence;
        // Otherwise pytest names only the tests that fail.
        process.env.entry("PYTEST_ADDOPTS".to_owned()).or_default().push(" -rfEp");
        files::remove(&process.log)?;
        let exit = supervised(self.host, &process, self.stop).await?;
        self.keep_log(name).await?;
        if exit.ending == Ending::Stopped {
            return Err(Error::Stopped);
        }
        // Before a line is cut short, which could leave too little of a secret to be known.
        Ok(Finished { exit, tail: self.secrets.redact(&files::tail(&process.log)?) })
    }

    /// A process with the surroundings that every job gets, and those that `invocation` asks for.
    pub(super) fn process(
        &mut self,
        worktree: &Worktree,
        (purpose, log): (Purpose, &str),
        program: &str,
        invocation: Invocation,
        timeout: Duration,
    ) -> Result<Process, Error> {
        let (host, mut asked) = (&self.host.settings.environment, self.access()?.env);
        asked.retain(|name| purpose == Purpose::Agent || !private::is_for_agents(name, host));
        let mut env = surroundings::variables(host, asked.iter().chain(&invocation.env));
        self.tell_it_where_it_is(&mut env, worktree)?;
        let sandbox = self.sandbox(worktree, purpose, &invocation, &mut env)?;
        env.extend(self.job.item.iter().flat_map(item_variables));
        surroundings::add_agents_own(&mut env, &invocation);
        Ok(Process {
            job_id: self.ticket.job_id.clone(),
            program: program.to_owned(),
            args: invocation.args,
            dir: worktree.root(),
            env,
            stdin: None,
            timeout,
            idle_timeout: None,
            sandbox,
            log: log_path(&self.folder, log),
            whole_lines: false,
            winds_down: false,
            terminal: None,
        })
    }

    fn tell_it_where_it_is(
        &mut self,
        env: &mut Environment,
        worktree: &Worktree,
    ) -> Result<(), Error> {
        let root = worktree.root();
        if let Origin::Local(source) = &worktree.mirror.origin {
            let checkouts = source.checkouts();
            redirect::paths(env, &checkouts, &root);
            redirect::python(env, &checkouts, &root, &worktree.note(redirect::PYTHON_FILES))?;
            env.insert("REGATTA_CHECKOUT".to_owned(), source.root.clone().into());
        }
        redirect::cargo(env, &self.host.settings.environment, &root);
        if !self.job.setup.is_empty() {
            redirect::virtual_environment(env, &[root.join(&self.job.folder), root.clone()]);
        }
        let port = match &self.ports {
            Some(ports) => ports.first,
            None => self.ports.insert(Ports::take()?).first,
        };
        let own: [(&str, std::ffi::OsString); 9] = [
            ("PWD", root.into()),
            ("TMPDIR", self.temporary_folder().into()),
            // If it deletes `.git`, git must not go on up to a repository around Regatta's home.
            ("GIT_CEILING_DIRECTORIES", worktree.note("").into()),
            ("PORT", port.to_string().into()),
            ("REGATTA_PORT", port.to_string().into()),
            ("REGATTA_PORT_COUNT", ports::COUNT.to_string().into()),
            ("REGATTA_MISSION_ID", self.ticket.mission_id.clone().into()),
            ("REGATTA_TASK_ID", self.ticket.task_id.clone().into()),
            ("REGATTA_ATTEMPT_ID", self.job.attempt_id.clone().into()),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        Ok(())
    }

    pub(super) async fn keep_log(&mut self, name: &str) -> Result<(), Error> {
        if !self.keeps_logs {
            return Ok(());
        }
        let file = log_path(&self.folder, name);
        let span = Exit::recorded(&file)
            .and_then(|exit| Some((exit.started?, exit.started? + exit.duration)));
        self.result.logs.push(Log {
            name: name.to_owned(),
            blob: Some(self.store_log(&file).await?),
            start_time: span.map(|(start, _)| time::at(start)),
            end_time: span.map(|(_, end)| time::at(end)),
        });
        Ok(())
    }
}

pub fn item_variables(item: &Item) -> Vec<(String, std::ffi::OsString)> {
    let fields = Fields::of(item);
    let each = fields
        .iter()
        .flat_map(Fields::variables)
        .chain([("REGATTA_ITEM".to_owned(), item.json.clone())]);
    each.map(|(name, value)| (name, value.into())).collect()
}

/// Runs a process. It counts as stopped, and so is run again, only if it was told to stop.
pub async fn supervised(
    host: &Host,
    process: &Process,
    stop: &CancellationToken,
) -> std::io::Result<Exit> {
    const SIGTERM: i32 = 15;
    // A machine that shuts down signals the supervisor a moment before the order to stop arrives.
    const ORDER_DELAY: Duration = Duration::from_secs(2);
    let exit = host.settings.launcher.run(process, stop).await?;
    if exit.ending == Ending::Stopped
        && tokio::time::timeout(ORDER_DELAY, stop.cancelled()).await.is_err()
    {
        return Ok(Exit { ending: Ending::Signalled(SIGTERM), ..exit });
    }
    Ok(exit)
}
