use std::num::NonZeroU32;
use std::path::PathBuf;

use regatta_forge::{Address, Issue};
use regatta_proto::{TaskKind, TaskSpec};
use regatta_scheduler::MAX_PROMPT_BYTES;
use regatta_worker_host::{Multiplexer, Panes};

use crate::config::{Config, Kind, List, Pick, PolicyArgs, Size, Timeout};
use crate::context::Context;
use crate::conversation::Conversation;
use crate::error::{Error, Exit, Result};
use crate::launch::{self, Draft, MissionArgs, Start, TermsArgs};
use crate::lineup::{self, Entries, Entry};
use crate::submission::Submission;
use crate::{origin, text_file, ui};

/// More would be too small to read.
const MAX_PANES: usize = 4;

/// Race agents on a task, and leave the best patch that passes the checks as a branch
#[derive(clap::Args)]
pub struct Args {
    /// What the agents are to do
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from standard input with `-`
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// Take the task from an issue on GitHub, which a pull request then closes
    #[arg(long, value_name = "URL", conflicts_with_all = ["task", "task_file"])]
    issue: Option<String>,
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
    /// A shell command that readies a clean worktree, such as `npm ci`
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// The kind of work, which the agents are told; a bugfix needs a test that fails on the base
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    /// Who chooses the winner [default: auto]
    #[arg(long, ignore_case = true)]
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
    context.panes = args.panes.map(|it| panes(context, it)).transpose()?;
    let Draft { client, request, detected, warnings } = draft(context, args).await?;
    warnings.iter().for_each(|warning| context.printer.warning(warning));
    if dry_run {
        let terms = client.scheduler().preview_mission(request).await?.into_inner();
        context.printer.result(&terms, &ui::terms(&terms, &client.hosts().await?));
        return Ok(Exit::Success);
    }
    launch::submit(context, client, request, detected.as_ref(), detach).await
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

pub async fn draft(context: &mut Context, args: Args) -> Result<Draft> {
    let Start { origin, base: given_base, aim, config, checkout } =
        args.mission.start(context, args.layer()).await?;
    if config.kind == Some(Kind::Review) {
        return Err(Error::bad_input("a review changes nothing, so there is no patch to race for")
            .with_hint("make it a task of a mission for `regatta run`"));
    }
    let issue = match &args.issue {
        Some(url) => Some(issue(url).await?),
        None => None,
    };
    let prompt = match &issue {
        Some(it) => format!("{}\n\n{}", it.title, it.body.replace("\r\n", "\n")),
        None => args.prompt()?,
    };
    let conversation = args
        .from_session
        .as_deref()
        .map(|which| Conversation::find(which, origin.checkout()))
        .transpose()?;
    let snapshot = match (args.include_dirty, &checkout) {
        (false, _) => None,
        (true, Some(repository)) => origin::snapshot(repository).await.map_err(|error| {
            Error::bad_input(format!("the uncommitted changes cannot be taken: {error}"))
                .with_hint("ignore what git cannot add, or commit the rest")
        })?,
        (true, None) => {
            return Err(Error::bad_input("--include-dirty needs a checkout, and HEAD as the base")
                .with_hint("leave out --base, and give --repo a folder"));
        }
    };
    let base = snapshot.clone().unwrap_or(given_base.clone());
    let submission = Submission::new(origin, base, config).await?;
    let config = &submission.config;

    let checkout = checkout.filter(|_| !args.include_dirty);
    let warnings =
        launch::warnings(&submission, checkout.as_ref(), "; --include-dirty takes them along");
    let (client, warnings) = tokio::join!(context.connect(), warnings);
    let client = client?;
    let entries = match (args.entries.0, List::values(config.agents.clone())) {
        (given, _) if !given.is_empty() => given,
        (_, configured) if !configured.is_empty() => {
            configured.into_iter().map(Entry::Agent).collect()
        }
        _ => lineup::installed(&client).await?.into_iter().map(Entry::Agent).collect(),
    };
    let per_agent = config.attempts.map_or(1, |attempts| attempts.get() as usize);
    let task = TaskSpec {
        prompt,
        kind: config.kind.map_or(TaskKind::Unspecified, Into::into).into(),
        attempts: lineup::attempts(&entries, per_agent, &submission, &client).await?,
        approaches: List::values(config.approaches.clone()),
        ..TaskSpec::default()
    };
    let mut request = submission
        .request(&client, vec![task], &args.mission.access.layer(), context.server().is_some())
        .await?;
    request.terms_digest = args.terms.terms.unwrap_or_default();
    let spec = request.spec.get_or_insert_default();
    aim.set(spec);
    spec.snapshot_of = snapshot.map(|_| given_base).unwrap_or_default();
    spec.task_key = args.task_key.or(issue.map(|it| it.url)).unwrap_or_default();
    if let Some(conversation) = conversation {
        let mut session = conversation.store(&client).await?;
        request.session_key = std::mem::take(&mut session.key);
        spec.session = Some(session);
    }
    Ok(Draft { client, request, warnings: warnings?, detected: submission.detected })
}

async fn issue(url: &str) -> Result<Issue> {
    let found = Address::of(url).filter(|(_, rest)| rest.len() == 2 && rest[0] == "issues");
    let (address, number) = found
        .and_then(|(address, rest)| Some((address, rest[1].parse().ok()?)))
        .ok_or_else(|| {
            Error::bad_input(format!("`{url}` is not the address of an issue"))
                .with_hint("one looks like https://github.com/OWNER/NAME/issues/7")
        })?;
    Ok(crate::pulls::forge(&address).await?.issue(number).await?)
}

impl Args {
    fn layer(&self) -> Config {
        Config {
            attempts: self.attempts,
            approaches: List::given(self.approaches.clone()),
            checks: List::given(self.checks.clone()),
            setup: self.setup.clone(),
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

    fn prompt(&self) -> Result<String> {
        let entries = &self.entries.0;
        let all_ready_made =
            !entries.is_empty() && !entries.iter().any(|entry| matches!(entry, Entry::Agent(_)));
        let prompt = match (&self.task, &self.task_file) {
            (Some(task), _) => task.clone(),
            (None, Some(path)) => text_file::read_text(path, MAX_PROMPT_BYTES)?,
            (None, None) if all_ready_made => return Ok(String::new()),
            (None, None) => String::new(),
        };
        if prompt.trim().is_empty() {
            return Err(Error::bad_input("the task is empty").with_hint(
                "say what to do, as in `regatta race \"Fix the date parser\"`, or use --task-file",
            ));
        }
        Ok(prompt)
    }
}
