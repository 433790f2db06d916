use std::num::NonZeroU32;
use std::path::PathBuf;

use regatta_admission::MAX_PROMPT_BYTES;
use regatta_client::attachment::Attachment;
use regatta_client::config::{Config, Kind, List, Pick, Size, Timeout};
use regatta_client::draft::{Draft, Prompt, RaceRequest};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::text_file;
use regatta_worker_host::{Multiplexer, Panes};

use crate::context::Context;
use crate::flags::{Entries, MissionArgs, PolicyArgs, TermsArgs, choice};
use crate::{launch, ui};

/// More would be too small to read.
const MAX_PANES: usize = 4;

/// Race agents on a task, and leave the best patch that passes the checks as a branch
#[derive(clap::Args)]
#[group(id = "race")]
pub struct Args {
    /// What the agents are to do
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from standard input with `-`
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// Take the task from an issue on GitHub or GitLab, which a pull request then closes
    #[arg(long, value_name = "URL", conflicts_with_all = ["task", "task_file"])]
    issue: Option<String>,
    /// Give the agents and the judge a file, such as a mock-up or a log
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Start from a snapshot of your uncommitted changes; the checkout is left alone
    #[arg(long)]
    include_dirty: bool,
    #[command(flatten)]
    entries: Entries,
    /// Attempts for each agent; a race has at most 16 in all [default: 1]
    #[arg(short = 'n', long, value_name = "N")]
    attempts: Option<NonZeroU32>,
    /// An approach for one agent to take, in place of the built-in ones
    #[arg(long = "approach", value_name = "TEXT")]
    approaches: Vec<String>,
    /// A shell command that a candidate must pass [default: the project's own tests]
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// A shell command that readies a clean worktree, such as `npm ci` [default: the project's own install]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// A shell command that formats each candidate before its checks
    #[arg(long, value_name = "CMD")]
    format: Option<String>,
    /// The kind of work, which the agents are told; a bugfix needs a test that fails on the base
    #[arg(long, ignore_case = true, value_parser = choice::<Kind>())]
    kind: Option<Kind>,
    /// Who chooses the winner [default: auto]
    #[arg(long, ignore_case = true, value_parser = choice::<Pick>())]
    pick: Option<Pick>,
    /// How long an agent may print nothing [default: 15m]
    #[arg(long, value_name = "DURATION")]
    idle_timeout: Option<Timeout>,
    /// The time limit for the setup and for each check [default: 30m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<Timeout>,
    /// The most that a candidate's changed files may have in all [default: 100MiB]
    #[arg(long, value_name = "SIZE")]
    max_candidate_size: Option<Size>,
    /// Run only on hosts with this label
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Run only on hosts with this much memory, such as 8GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Fork every agent from your current conversation, or name an agent or a session's id
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    from_session: Option<String>,
    /// A name for the task, on which only one race at a time may work [default: its prompt, base, checks and lineup]
    #[arg(long, value_name = "KEY")]
    task_key: Option<String>,
    /// Run up to four agents interactively, each in a pane of the session that you are in
    #[arg(long, value_name = "PROGRAM", ignore_case = true, conflicts_with = "detach")]
    panes: Option<PaneProgram>,
    #[command(flatten)]
    terms: TermsArgs,
    #[command(flatten)]
    mission: MissionArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PaneProgram {
    Tmux,
    Zellij,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (dry_run, detach) = (args.terms.dry_run, args.mission.detach);
    context.panes = args.panes.map(|kind| panes(context, kind)).transpose()?;
    let race = args.request(context)?;
    let Draft { client, mut request, detected, warnings } = race.draft(context.connect()).await?;
    request.terms_digest = args.terms.terms.unwrap_or_default();
    warnings.iter().for_each(|warning| context.printer.warning(warning));
    if dry_run {
        let terms = client.scheduler().preview_mission(request).await?.into_inner();
        context.printer.result(&terms, &ui::terms(&terms, &client.hosts().await?));
        return Ok(Exit::Success);
    }
    launch::submit(context, client, request, &detected, detach).await
}

fn panes(context: &Context, program: PaneProgram) -> Result<Panes> {
    let (multiplexer, name) = match program {
        PaneProgram::Tmux => (Multiplexer::Tmux, "tmux"),
        PaneProgram::Zellij => (Multiplexer::Zellij, "zellij"),
    };
    if context.server().is_some() {
        Err(Error::bad_input("a server's agents cannot run in your panes")
            .with_hint("leave out --server, or follow them with `regatta watch`"))
    } else if std::env::var_os(name.to_uppercase()).is_none() {
        Err(Error::bad_input(format!("--panes {name} works from inside {name}"))
            .with_hint(format!("start `{name}`, and run this there")))
    } else {
        Ok(Panes::new(multiplexer, MAX_PANES))
    }
}

impl Args {
    pub fn request(&self, context: &Context) -> Result<RaceRequest> {
        Ok(RaceRequest {
            mission: self.mission.request(context, self.layer())?,
            prompt: self.prompt()?,
            attachments: self
                .attach
                .iter()
                .map(|path| Attachment::read(path))
                .collect::<Result<_>>()?,
            entries: self.entries.0.clone(),
            include_dirty: self.include_dirty,
            from_session: self.from_session.clone(),
            task_key: self.task_key.clone(),
        })
    }

    fn layer(&self) -> Config {
        Config {
            attempts: self.attempts,
            approaches: List::given(self.approaches.clone()),
            checks: List::given(self.checks.clone()),
            setup: self.setup.clone(),
            format: self.format.clone(),
            kind: self.kind,
            pick: self.pick,
            idle_timeout: self.idle_timeout,
            check_timeout: self.check_timeout,
            max_candidate_size: self.max_candidate_size,
            labels: List::given(self.labels.clone()),
            memory: self.memory,
            ..self.policy.layer()
        }
    }

    fn prompt(&self) -> Result<Option<Prompt>> {
        let in_file =
            self.task_file.as_ref().map(|path| text_file::read_text(path, MAX_PROMPT_BYTES));
        let text = self.task.clone().or(in_file.transpose()?);
        Ok(text.map(Prompt::Text).or(self.issue.clone().map(Prompt::Issue)))
    }
}
