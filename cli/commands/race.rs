use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use regatta_git::Repository;
use regatta_proto::source::Location;
use regatta_proto::{
    Access, MissionSpec, PickMode, Source, SubmitMissionRequest, TaskKind, TaskSpec,
};
use regatta_scheduler::MAX_PROMPT_BYTES;

use crate::client::Client;
use crate::config::{Config, Kind, List, Pick, Timeout};
use crate::context::Context;
use crate::detect::{self, Detected};
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::lineup::{self, Entries, Entry};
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
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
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
    let repository = repository(args.repo.as_deref()).await?;
    let base = base(&repository, &args.base).await?;
    let target = target(&repository, &args.base).await?;
    if args.land && target.is_none() {
        return Err(Error::bad_input("--land needs a branch to move, and HEAD is on none")
            .with_hint("check one out, or name it with --base"));
    }
    if repository.git().commit("refs/heads/regatta").await?.is_some() {
        return Err(Error::bad_input(
            "git cannot make the branch regatta/<mission id> beside a branch named `regatta`",
        )
        .with_hint("rename it with `git branch --move regatta NAME`"));
    }
    let config = args.layer().over(context.config(Some(&repository.root))?);
    let prompt = args.prompt()?;
    let detected =
        if config.checks.is_none() { detect::check(&repository.git(), &base).await? } else { None };

    let client = context.connect().await?;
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
        attempts: lineup::attempts(&entries, per_agent, &repository.git(), &client).await?,
        approaches: List::values(config.approaches),
    };
    let spec = MissionSpec {
        source: Some(source(&repository.root)?),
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
        access: Some(access(List::values(config.env), List::values(config.writable))?),
    };
    if args.base == "HEAD" && has_uncommitted_changes(&repository).await {
        context.printer.warning("the race starts from HEAD, without your uncommitted changes");
    }
    start(context, client, spec, detected.as_ref()).await
}

/// Submits a race, says what it will do, and sees it through.
pub async fn start(
    context: &Context,
    client: Client,
    spec: MissionSpec,
    detected: Option<&Detected>,
) -> Result<Exit> {
    if client.hosts().await?.iter().any(|host| !host.confined) {
        context.printer.warning(
            "writes are not confined here: checks and `cmd:` agents can write wherever you can, \
             and Claude Code and Codex keep their own permission checks on",
        );
    }
    let follower = Follower::new(context, client)?;
    let request = SubmitMissionRequest { spec: Some(spec), request_id: String::new() };
    let mission = follower.client.scheduler().submit_mission(request).await?.into_inner();
    ui::announce(context.printer, &mission, detected);
    follower.finish(mission).await
}

pub fn source(root: &Path) -> Result<Source> {
    let path = root.to_str().ok_or_else(|| {
        Error::bad_input(format!("the path {} is not UTF-8", root.display()))
            .with_hint("rename the folder")
    })?;
    Ok(Source { location: Some(Location::Path(path.to_owned())) })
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

async fn repository(given: Option<&Path>) -> Result<Repository> {
    let dir = given.map_or_else(std::env::current_dir, |dir| Ok(dir.to_owned()))?;
    if !dir.is_dir() {
        return Err(Error::bad_input(format!("{} is not a folder", dir.display()))
            .with_hint("give --repo a checkout on this machine; clone a URL first"));
    }
    Repository::discover(&dir).await.map_err(|error| match error {
        regatta_git::Error::Failed { complaint, .. } => {
            let cause = if complaint.starts_with("not a git repository") {
                String::new()
            } else {
                format!(" that git will use: {complaint}")
            };
            Error::bad_input(format!("{} is not a git repository{cause}", dir.display()))
                .with_hint("run this inside one, name one with --repo, or try `regatta demo`")
        }
        error => error.into(),
    })
}

async fn base(repository: &Repository, revision: &str) -> Result<String> {
    let git = repository.git();
    // Git fails outright on some revisions that name nothing, such as a missing upstream.
    if let Ok(Some(commit)) = git.commit(revision).await {
        return Ok(commit);
    }
    Err(if revision == "HEAD" {
        Error::bad_input(format!(
            "{} has no commits on its current branch",
            repository.root.display()
        ))
        .with_hint("commit something first: a race starts from a commit")
    } else {
        Error::bad_input(format!("the base `{revision}` is not a commit in this repository"))
            .with_hint("give --base a branch, tag or commit id")
    })
}

/// The branch that a landing would move: the base if that is a branch, or else the current one.
async fn target(repository: &Repository, base: &str) -> Result<Option<String>> {
    for revision in [base, "HEAD"] {
        let full_name = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--symbolic-full-name",
            "--end-of-options",
            revision,
        ];
        let name = repository.git().command(full_name).answer().await?.unwrap_or_default();
        if let Some(branch) = name.strip_prefix("refs/heads/") {
            return Ok(Some(branch.to_owned()));
        }
    }
    Ok(None)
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
