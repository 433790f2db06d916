//! From what a user asks for to a request that is ready to be submitted.

mod graph;
mod partial;
mod race;

use std::path::{Path, PathBuf};

use regatta_git::Repository;
use regatta_proto::{Host, MissionSpec, PullGrant, SubmitMissionRequest};

use crate::client::Client;
use crate::config::Config;
use crate::detect::Detected;
use crate::error::Result;
use crate::origin::{self, Login, Origin};
use crate::pulls::publish;
use crate::submission::Submission;
pub use graph::tasks_of;
pub use partial::complete;
pub(crate) use race::task_of;
pub use race::{Prompt, RaceRequest};

/// What holds for all that one client does.
#[derive(Clone, Default)]
pub struct Options {
    /// A file to read in place of each repository's `regatta.toml`.
    pub config_file: Option<PathBuf>,
    /// Whether the services run in another process.
    pub is_remote: bool,
    /// How git gets into a repository at a URL.
    pub login: Login,
}

impl Options {
    /// The settings, with those of `repository` if there is one.
    pub fn config(&self, repository: Option<&Path>) -> Result<Config> {
        Config::load(self.config_file.as_deref(), repository)
    }

    /// The settings for work on an origin: a checkout's, or for a URL those in the commit `base`.
    pub async fn config_for(&self, origin: &Origin, base: &str) -> Result<Config> {
        if origin.checkout().is_some() || self.config_file.is_some() {
            return self.config(origin.checkout().map(|checkout| checkout.root.as_path()));
        }
        let (project, _) = Config::of_commit(&origin.with_commit(base).await?, base).await?;
        project.among_other_layers(None)
    }
}

/// Where a mission's result is to go.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Delivery {
    /// Only to the mission's own branch.
    #[default]
    Branch,
    /// To the branch that the mission starts from too.
    Land,
    /// To a pull request into that branch.
    PullRequest,
}

/// What a mission of any kind is asked for with.
#[derive(Default)]
pub struct MissionRequest {
    /// A folder or a URL. The default is the repository around the current folder.
    pub repo: Option<String>,
    /// The revision to start from. The default is HEAD.
    pub base: Option<String>,
    /// Where the result is to go.
    pub delivery: Delivery,
    /// The settings that beat all others.
    pub settings: Config,
    /// The client's own.
    pub options: Options,
}

/// What a mission starts from.
pub struct Start {
    /// The repository.
    pub origin: Origin,
    /// The commit.
    pub base: String,
    /// Where the result is to go.
    pub destination: Destination,
    /// The settings of every layer.
    pub config: Config,
    /// The checkout, if the base is its HEAD.
    pub checkout: Option<Repository>,
}

/// A [`Delivery`] in a particular repository.
pub struct Destination {
    target: String,
    land: bool,
    grant: Option<PullGrant>,
}

impl Destination {
    /// Writes it into a spec.
    pub fn set(self, spec: &mut MissionSpec) {
        (spec.target, spec.land, spec.grant) = (self.target, self.land, self.grant);
    }
}

/// A mission that is ready to be submitted.
pub struct Draft {
    /// Where its blobs have been stored.
    pub client: Client,
    /// What to submit.
    pub request: SubmitMissionRequest,
    /// What the project says of itself, as far as the settings do not.
    pub detected: Detected,
    /// What the user has and the mission will lack.
    pub warnings: Vec<String>,
}

impl MissionRequest {
    /// Opens the repository. `layer` comes after the request's own settings, and before all others.
    pub async fn start(&self, layer: Config) -> Result<Start> {
        let (origin, revision) = (
            Origin::open_as(self.repo.as_deref(), &self.options.login)
                .await
                .map_err(|error| error.in_field("repo"))?,
            self.base.as_deref().unwrap_or("HEAD"),
        );
        let (base, target) = origin
            .starting_point(revision, self.delivery != Delivery::Branch)
            .await
            .map_err(|error| error.in_field("base"))?;
        let files = self.options.config_for(&origin, &base).await?;
        let config = self.settings.clone().over(layer).over(files);
        let is_head = revision == "HEAD" || origin.commit("HEAD").await.as_ref() == Some(&base);
        let checkout =
            origin.checkout().filter(|checkout| checkout.has_checkout && is_head).cloned();
        let target = target.unwrap_or_default();
        let grant = match self.delivery {
            Delivery::PullRequest => Some(publish::grant(&origin, &config, &target).await?),
            _ => None,
        };
        let destination = Destination { target, land: self.delivery == Delivery::Land, grant };
        Ok(Start { origin, base, destination, config, checkout })
    }
}

/// What the user has and the mission will lack. `remedy` follows the one about uncommitted changes.
pub async fn warnings(
    submission: &Submission,
    checkout: Option<&Repository>,
    remedy: &str,
) -> Result<Vec<String>> {
    let Submission { origin, base, .. } = submission;
    if origin.checkout().is_none() {
        // A file that cannot be read has been refused already, unless `--config` stands in for it.
        let read = Config::of_commit(&origin.with_commit(base).await?, base).await;
        return Ok(read.map(|(_, warnings)| warnings).unwrap_or_default());
    }
    let left_out = async {
        let warning =
            || format!("the mission starts from HEAD, without your uncommitted changes{remedy}");
        origin::is_dirty(checkout?).await.then(warning)
    };
    let (left_out, empty) = tokio::join!(left_out, origin.empty_submodules(base));
    Ok(left_out.into_iter().chain(empty?).collect())
}

/// Whether any of a mission's jobs might run with neither a sandbox nor an image.
pub fn lacks_sandbox(spec: &MissionSpec, hosts: &[Host]) -> bool {
    hosts.iter().any(|host| !host.confined)
        && spec.access.iter().all(|access| access.image.is_empty())
}
