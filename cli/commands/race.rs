use std::num::NonZeroU32;
use std::path::PathBuf;

use regatta_git::Repository;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{Access, MissionSpec, PickMode, SubmitMissionRequest, TaskKind, TaskSpec};
use regatta_scheduler::MAX_PROMPT_BYTES;

use crate::client::Client;
use crate::config::{Config, Kind, List, Memory, Pick, Timeout};
use crate::context::Context;
use crate::detect::Detected;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::lineup::{self, Entries, Entry};
use crate::origin::Origin;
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
    /// The kind of work, which the agents are told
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
    /// The time limit for the setup and for each check [default: 30m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<Timeout>,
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
    memory: Option<Memory>,
    /// Print the mission's id and leave it to the server
    #[arg(long)]
    detach: bool,
    /// Refused, so that a script which counts on a cap does not run without one
    #[arg(long, value_name = "USD", hide = true)]
    budget: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if args.budget.is_some() {
        return Err(Error::bad_input(
            "Regatta cannot cap what an agent spends, so it cannot hold to --budget",
        )
        .with_hint("bound the race with --timeout, and set a limit with your model's provider"));
    }
    if args.detach && context.server().is_none() {
        return Err(Error::bad_input("--detach needs a server to leave the mission to")
            .with_hint("start `regatta up`, and give its address as --server"));
    }
    let origin = Origin::open(args.repo.as_deref()).await?;
    let base = origin.base(&args.base).await?;
    let target = origin.target(&args.base).await?;
    if args.land && target.is_none() {
        return Err(Error::bad_input("--land needs a branch to move, and HEAD is on none")
            .with_hint("check one out, or name it with --base"));
    }
    if origin.commit("refs/heads/regatta").await.is_some() {
        return Err(Error::bad_input(
            "git cannot make the branch regatta/<mission id> beside a branch named `regatta`",
        )
        .with_hint("rename it with `git branch --move regatta NAME`"));
    }
    let config = args
        .layer()
        .over(context.config(origin.checkout().map(|repository| repository.root.as_path()))?);
    let prompt = args.prompt()?;
    let detected = if config.checks.is_none() { origin.detect_check(&base).await? } else { None };

    let dirty = async {
        let checkout = origin.checkout().filter(|_| args.base == "HEAD");
        if let Some(repository) = checkout {
            has_uncommitted_changes(repository).await
        } else {
            false
        }
    };
    let (client, dirty) = tokio::join!(context.connect(), dirty);
    let client = client?;
    let entries = match (args.entries.0, List::values(config.agents)) {
        (given, _) if !given.is_empty() => given,
        (_, configured) if !configured.is_empty() => {
            configured.into_iter().map(Entry::Agent).collect()
        }
        _ => lineup::installed(&client).await?,
    };
    let per_agent = config.attempts.map_or(1, |attempts| attempts.get() as usize);
    let task = TaskSpec {
        id: String::new(),
        prompt,
        kind: config.kind.map_or(TaskKind::Unspecified, Into::into).into(),
        attempts: lineup::attempts(&entries, per_agent, &origin, &client).await?,
        approaches: List::values(config.approaches),
    };
    let branches = task.attempts.iter().filter_map(|attempt| match &attempt.entrant {
        Some(Entrant::Branch(branch)) => Some(branch.commit.clone()),
        _ => None,
    });
    let commits: Vec<String> = [base.clone()].into_iter().chain(branches).collect();
    let source = origin.source(&client, &commits).await?;
    // A cluster's hosts have their own paths, which the user's config knows nothing of.
    let writable = if source.path().is_some() || context.server().is_none() {
        List::values(config.writable)
    } else {
        args.writable
    };
    let spec = MissionSpec {
        source: Some(source),
        labels: List::words(config.labels),
        memory: config.memory.map_or(0, |memory| memory.0),
        base,
        tasks: vec![task],
        checks: detected
            .as_ref()
            .map_or_else(|| List::values(config.checks), |found| vec![found.check.to_owned()]),
        setup: config
            .setup
            .or_else(|| Some(detected.as_ref()?.setup?.to_owned()))
            .unwrap_or_default(),
        pick: if config.pick == Some(Pick::Manual) { PickMode::Manual } else { PickMode::Auto }
            .into(),
        target: target.unwrap_or_default(),
        land: args.land,
        agent_timeout: config.timeout.map(|timeout| timeout.0.into()),
        check_timeout: config.check_timeout.map(|timeout| timeout.0.into()),
        access: Some(access(List::words(config.env), writable)?),
    };
    if dirty {
        context.printer.warning("the race starts from HEAD, without your uncommitted changes");
    }
    start(context, client, spec, detected.as_ref(), args.detach).await
}

/// Submits a race, says what it will do, and sees it through.
pub async fn start(
    context: &Context,
    client: Client,
    spec: MissionSpec,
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
    let request = SubmitMissionRequest { spec: Some(spec), request_id: String::new() };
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
            check_timeout: self.check_timeout,
            labels: List::given(self.labels.clone()),
            memory: self.memory,
            env: List::given(self.env.clone()),
            writable: List::given(self.writable.clone()),
            ..Config::default()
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

impl From<Kind> for TaskKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Feature => Self::Feature,
            Kind::Bugfix => Self::Bugfix,
            Kind::Refactor => Self::Refactor,
            Kind::Docs => Self::Docs,
        }
    }
}

async fn has_uncommitted_changes(repository: &Repository) -> bool {
    // Without this, `git status` would rewrite the user's index.
    let git = repository.git().with_env("GIT_OPTIONAL_LOCKS", "0");
    repository.has_checkout
        && git
            .command(["status", "--porcelain"])
            .run()
            .await
            .is_ok_and(|changes| !changes.is_empty())
}

fn access(env: Vec<String>, writable: Vec<String>) -> Result<Access> {
    if let Some((name, _)) = env.iter().find_map(|entry| entry.split_once('=')) {
        return Err(Error::bad_input(
            "--env takes a variable's name, since its value would be recorded",
        )
        .with_hint(format!("export {name}, and give --env {name}")));
    }
    let absolute = |path: &String| {
        let path = path
            .strip_prefix("~/")
            .zip(dirs::home_dir())
            .map_or(path.into(), |(rest, home)| home.join(rest));
        let found = fs_err::canonicalize(path).map_err(|error| {
            Error::bad_input(error).with_hint("a writable path has to exist; create it first")
        })?;
        Ok(found.display().to_string())
    };
    Ok(Access { env, writable: writable.iter().map(absolute).collect::<Result<_>>()? })
}
