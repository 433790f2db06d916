//! What `race`, `run`, `plan` and `fanout` share: their common flags, and the step from a request to a mission.

use std::ffi::OsString;

use regatta_git::Repository;
use regatta_proto::{Grant, Host, MissionSpec, SubmitMissionRequest};

use crate::client::Client;
use crate::config::{AccessArgs, BudgetArgs, Config, Timeout};
use crate::context::Context;
use crate::detect::Detected;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::origin::{self, Origin};
use crate::pulls::publish;
use crate::submission::Submission;
use crate::ui;

/// Where and how a mission runs.
#[derive(clap::Args)]
pub struct MissionArgs {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    repo: Option<String>,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    /// Also commit the result to the branch that the mission starts from; `--land pr` opens a pull request instead
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "branch", hide_possible_values = true)]
    pub land: Option<Land>,
    /// Open that pull request as a draft
    #[arg(long, requires = "land")]
    draft: bool,
    /// The time limit for each agent, such as 90s or 20m [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Timeout>,
    /// Print the mission's id and leave it to the server
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    pub access: AccessArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Land {
    Branch,
    Pr,
}

/// Joins `--land pr` into one word. Any other word after `--land` is the task, and no value of the flag's.
pub fn join_land(mut words: Vec<OsString>) -> Vec<OsString> {
    let flags = words.iter().position(|it| it == "--").unwrap_or(words.len());
    if let Some(at) =
        words[..flags].windows(2).position(|pair| pair[0] == "--land" && pair[1] == "pr")
    {
        words.splice(at..at + 2, ["--land=pr".into()]);
    }
    words
}

/// Reading a mission's terms, and holding it to them.
#[derive(clap::Args, Default)]
pub struct TermsArgs {
    /// Only check the mission, and show its terms, its worst case and their digest
    #[arg(long)]
    pub dry_run: bool,
    /// Refuse to start unless the terms have this digest, or at least its first 16 characters
    #[arg(long, value_name = "DIGEST", conflicts_with = "dry_run")]
    pub terms: Option<String>,
}

/// What a mission starts from.
pub struct Start {
    pub origin: Origin,
    pub base: String,
    pub aim: Aim,
    pub config: Config,
    /// The checkout, if the base is its HEAD.
    pub checkout: Option<Repository>,
}

/// A mission that is ready to be submitted.
pub struct Draft {
    pub client: Client,
    pub request: SubmitMissionRequest,
    /// The project's own check, if that is the one.
    pub detected: Option<Detected>,
    pub warnings: Vec<String>,
}

/// Where a mission's result is to go.
pub struct Aim {
    target: String,
    land: bool,
    grant: Option<Grant>,
}

impl Aim {
    pub fn set(self, spec: &mut MissionSpec) {
        (spec.target, spec.land, spec.grant) = (self.target, self.land, self.grant);
    }
}

impl MissionArgs {
    /// `layer` comes after these flags, and before all other settings.
    pub async fn start(&self, context: &Context, layer: Config) -> Result<Start> {
        if self.detach && context.server().is_none() {
            return Err(Error::bad_input("--detach needs a server to leave the mission to")
                .with_hint("start `regatta up`, and give its address as --server"));
        }
        let origin = Origin::open(self.repo.as_deref()).await?;
        let (base, target) = origin.starting_point(&self.base, self.land.is_some()).await?;
        let flags = Config {
            timeout: self.timeout,
            draft: self.draft.then_some(true),
            ..self.budget.layer()
        }
        .over(self.access.layer());
        let config =
            flags.over(layer).over(context.config(origin.checkout().map(|it| it.root.as_path()))?);
        let is_head = self.base == "HEAD" || origin.commit("HEAD").await.as_ref() == Some(&base);
        let checkout = origin.checkout().filter(|it| it.has_checkout && is_head).cloned();
        let target = target.unwrap_or_default();
        let grant = match self.land {
            Some(Land::Pr) => Some(publish::grant(&origin, &config, &target).await?),
            _ => None,
        };
        let aim = Aim { target, land: self.land == Some(Land::Branch), grant };
        Ok(Start { origin, base, aim, config, checkout })
    }
}

/// What the user has and the mission will lack. `remedy` follows the one about uncommitted changes.
pub async fn warnings(
    submission: &Submission,
    checkout: Option<&Repository>,
    remedy: &str,
) -> Result<Vec<String>> {
    let left_out = async {
        origin::is_dirty(checkout?).await.then(|| {
            format!("the mission starts from HEAD, without your uncommitted changes{remedy}")
        })
    };
    let (left_out, empty) =
        tokio::join!(left_out, submission.origin.empty_submodules(&submission.base));
    Ok(left_out.into_iter().chain(empty?).collect())
}

/// Whether any of a mission's jobs might run with neither a sandbox nor an image.
pub fn lacks_sandbox(spec: &MissionSpec, hosts: &[Host]) -> bool {
    hosts.iter().any(|host| !host.confined) && spec.access.iter().all(|it| it.image.is_empty())
}

/// Submits a mission, says what it will do, and sees it through.
pub async fn submit(
    context: &Context,
    client: Client,
    request: SubmitMissionRequest,
    detected: Option<&Detected>,
    detach: bool,
) -> Result<Exit> {
    let hosts = client.hosts().await?;
    let is_exposed = request.spec.as_ref().is_some_and(|spec| lacks_sandbox(spec, &hosts));
    if is_exposed && is_first_time("no-sandbox") {
        context.printer.warning(
            "jobs run without a sandbox on this host: checks and `cmd:` agents can read and write whatever you can, and Claude Code \
             and Codex keep their own permission checks on. This is said once; the ledger records it for every job",
        );
    }
    let follower = Follower::new(context, client)?;
    let mission = follower.client.scheduler().submit_mission(request).await?.into_inner();
    crate::latest::remember(&mission);
    ui::announce(context.printer, &mission, &hosts, detected);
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

/// Whether this home has not been told of something yet.
fn is_first_time(subject: &str) -> bool {
    let marked = crate::home::Home::open()
        .map(|home| fs_err::File::create_new(home.path().join(format!("told-{subject}"))));
    !matches!(marked, Ok(Err(error)) if error.kind() == std::io::ErrorKind::AlreadyExists)
}
