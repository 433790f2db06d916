use std::num::NonZeroU32;
use std::path::PathBuf;

use regatta_proto::{SubmitMissionRequest, TaskKind, TaskSpec};
use regatta_scheduler::MAX_PROMPT_BYTES;

use crate::client::Client;
use crate::config::{Config, Kind, List, Pick, PolicyArgs, Size, Timeout};
use crate::context::Context;
use crate::detect::Detected;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::lineup::{self, Entries, Entry};
use crate::origin::{self, Origin};
use crate::submission::Submission;
use crate::{text_file, ui};

const EXAMPLES: &str = "\
Examples:
  regatta race \"Accept ISO weeks\" --agent claude --agent codex --check \"pytest -q\"
  regatta race --task-file bug.md --agent claude:opus -n 3 --land
  regatta race --patch mine.diff --branch theirs --check \"cargo test\"";

/// Race agents on a task, and leave the best patch that passes the checks as a branch
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What the agents are to do
    #[arg(conflicts_with = "task_file")]
    task: Option<String>,
    /// Read the task from a file, or from standard input with `-`
    #[arg(long, value_name = "FILE")]
    task_file: Option<PathBuf>,
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    repo: Option<String>,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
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
    /// Also commit the winner to the branch that the race starts from
    #[arg(long)]
    land: bool,
    /// The time limit for each agent, such as 90s or 20m [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Timeout>,
    /// How long an agent may print nothing [default: 15m]
    #[arg(long, value_name = "DURATION")]
    idle_timeout: Option<Timeout>,
    /// The time limit for the setup and for each check [default: 30m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<Timeout>,
    /// The most that a candidate's changed files may have in all [default: 100MiB]
    #[arg(long, value_name = "SIZE")]
    max_candidate_size: Option<Size>,
    /// Pass this variable on to agents, the setup and the checks
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Let them write to this path too
    #[arg(long, value_name = "PATH")]
    writable: Vec<String>,
    /// Run only on hosts with this label
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Run only on hosts with this much memory, such as 8GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Print the mission's id and leave it to the server
    #[arg(long)]
    detach: bool,
    /// Refused, so that a script which counts on a cap does not run without one
    #[arg(long, value_name = "USD", hide = true)]
    budget: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    refuse_what_cannot_be(context, args.budget.is_some(), args.detach)?;
    let origin = Origin::open(args.repo.as_deref()).await?;
    let (given_base, target) = origin.starting_point(&args.base, args.land).await?;
    let config = args
        .layer()
        .over(context.config(origin.checkout().map(|repository| repository.root.as_path()))?);
    if config.kind == Some(Kind::Review) {
        return Err(Error::bad_input("a review changes nothing, so there is no patch to race for")
            .with_hint("make it a task of a mission for `regatta run`"));
    }
    let prompt = args.prompt()?;
    let is_head = origin.commit("HEAD").await.as_ref() == Some(&given_base);
    let checkout =
        origin.checkout().filter(|repository| repository.has_checkout && is_head).cloned();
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
    let Submission { origin, config, base, .. } = &submission;

    let left_out = async {
        match checkout.as_ref().filter(|_| !args.include_dirty) {
            Some(repository) => origin::is_dirty(repository).await,
            None => false,
        }
    };
    let (client, left_out, empty) =
        tokio::join!(context.connect(), left_out, origin.empty_submodules(base));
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
        attempts: lineup::attempts(&entries, per_agent, origin, &client).await?,
        approaches: List::values(config.approaches.clone()),
        ..TaskSpec::default()
    };
    let mut request =
        submission.request(&client, vec![task], args.writable, context.server().is_some()).await?;
    let spec = request.spec.get_or_insert_default();
    (spec.target, spec.land) = (target.unwrap_or_default(), args.land);
    spec.snapshot_of = snapshot.map(|_| given_base).unwrap_or_default();
    if left_out {
        context.printer.warning("the race starts from HEAD, without your uncommitted changes; --include-dirty takes them along");
    }
    if let Some(warning) = empty? {
        context.printer.warning(&warning);
    }
    start(context, client, request, submission.detected.as_ref(), args.detach).await
}

pub fn refuse_what_cannot_be(context: &Context, has_budget: bool, detach: bool) -> Result<()> {
    if has_budget {
        return Err(Error::bad_input(
            "Regatta cannot cap what an agent spends, so it cannot hold to --budget",
        )
        .with_hint("bound the race with --timeout, and set a limit with your model's provider"));
    }
    if detach && context.server().is_none() {
        return Err(Error::bad_input("--detach needs a server to leave the mission to")
            .with_hint("start `regatta up`, and give its address as --server"));
    }
    Ok(())
}

/// Submits a mission, says what it will do, and sees it through.
pub async fn start(
    context: &Context,
    client: Client,
    request: SubmitMissionRequest,
    detected: Option<&Detected>,
    detach: bool,
) -> Result<Exit> {
    if client.hosts().await?.iter().any(|host| !host.confined) {
        context.printer.warning(
            "writes are not confined on every host: there, checks and `cmd:` agents can write wherever you can, \
             and Claude Code and Codex keep their own permission checks on",
        );
    }
    let follower = Follower::new(context, client)?;
    let mission = follower.client.scheduler().submit_mission(request).await?.into_inner();
    ui::announce(context.printer, &mission, detected);
    if detach {
        context.printer.note(&format!(
            "`regatta resume {}` follows it, and brings its result here.",
            mission.id
        ));
        context.printer.result(&mission, &mission.id);
        return Ok(Exit::Success);
    }
    follower.finish(mission).await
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
            timeout: self.timeout,
            idle_timeout: self.idle_timeout,
            check_timeout: self.check_timeout,
            max_candidate_size: self.max_candidate_size,
            labels: List::given(self.labels.clone()),
            memory: self.memory,
            env: List::given(self.env.clone()),
            writable: List::given(self.writable.clone()),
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
