//! From settings and a repository to what is submitted.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    Access, MissionSpec, PickMode, Preview, Source, SubmitMissionRequest, TaskSpec,
};

use crate::client::Client;
use crate::config::{Config, List, Pick};
use crate::detect::{self, Detected, Search};
use crate::error::Result;
use crate::lineup;
use crate::origin::{self, Origin};

/// A mission, but for its tasks.
pub struct Submission {
    /// The repository.
    pub origin: Origin,
    /// The commit to start from.
    pub base: String,
    /// The settings of every layer.
    pub config: Config,
    /// What the project says of itself, as far as the settings do not.
    pub detected: Detected,
    /// The folder that the user is in, if the mission is about that part of the repository.
    folder: String,
    /// Those that hosts need besides the base and the entrants' branches.
    pub commits: Vec<String>,
}

impl Submission {
    /// Looks for the checks and the setup of the whole repository, unless the settings have them.
    pub async fn new(origin: Origin, base: String, config: Config) -> Result<Self> {
        Self::for_folder(origin, base, config, String::new()).await
    }

    /// The same for the project around the folder that the user is in.
    pub async fn here(origin: Origin, base: String, config: Config) -> Result<Self> {
        let folder = origin.folder().to_owned();
        Self::for_folder(origin, base, config, folder).await
    }

    async fn for_folder(
        origin: Origin,
        base: String,
        config: Config,
        folder: String,
    ) -> Result<Self> {
        let given = config.checks.clone().map(|checks| List::values(Some(checks)));
        let checkout = origin.checkout().filter(|repository| repository.has_checkout);
        let search = Search {
            folder: &folder,
            checks: given.as_deref(),
            checkout: checkout.map(|found| &*found.root),
            finds_preview: false,
        };
        let mut detected = detect::detect(&origin.with_commit(&base).await?, &base, search).await?;
        if config.setup.is_some() {
            (detected.setup, detected.setup_elsewhere) = (None, None);
        }
        Ok(Self { origin, base, config, detected, folder, commits: Vec::new() })
    }

    /// The commands that a candidate must pass.
    pub fn checks(&self) -> Vec<String> {
        let found = self.detected.checks.iter().map(|check| check.command.clone());
        found.chain(List::values(self.config.checks.clone())).collect()
    }

    /// The request for a mission of these tasks, with the source uploaded if hosts need that.
    /// `flagged` has the paths that were given as flags, and `remote` says whether there is a server.
    pub async fn request(
        &self,
        client: &Client,
        tasks: Vec<TaskSpec>,
        flagged: &Config,
        remote: bool,
    ) -> Result<SubmitMissionRequest> {
        let config = &self.config;
        let branches = tasks.iter().flat_map(|task| &task.attempts).filter_map(|attempt| {
            match &attempt.entrant {
                Some(Entrant::Branch(branch)) => Some(branch.commit.clone()),
                _ => None,
            }
        });
        let commits: Vec<String> =
            [self.base.clone()].into_iter().chain(branches).chain(self.commits.clone()).collect();
        let (source, reverted_missions) = tokio::try_join!(
            self.origin.source(client, &commits),
            self.origin.reverted_missions(&self.base)
        )?;
        // A cluster's hosts have their own paths, which the user's config knows nothing of.
        let access =
            config.access(if source.path().is_some() || !remote { config } else { flagged })?;
        let included_files = match self.origin.checkout().filter(|_| source.upload().is_some()) {
            Some(repository) => Some(origin::included_files(repository).await?),
            None => None,
        };
        let spec = Some(self.spec(source, tasks, access)?);
        Ok(SubmitMissionRequest {
            spec,
            included_files,
            reverted_missions,
            exact: true,
            ..SubmitMissionRequest::default()
        })
    }

    /// The spec of a mission of these tasks.
    pub(crate) fn spec(
        &self,
        source: Source,
        mut tasks: Vec<TaskSpec>,
        access: Access,
    ) -> Result<MissionSpec> {
        let config = &self.config;
        if config.repair == Some(true) {
            lineup::set_repair_models(&mut tasks, config)?;
        }
        let is_beside_checkout = source.path().is_some();
        let found = match is_beside_checkout && access.image.is_empty() {
            true => &self.detected.setup,
            false => &self.detected.setup_elsewhere,
        };
        Ok(MissionSpec {
            source: Some(source),
            base: self.base.clone(),
            tasks,
            checks: self.checks(),
            setup: config
                .setup
                .clone()
                .or(found.clone().map(|setup| setup.command))
                .unwrap_or_default(),
            format: config.format.clone().unwrap_or_default(),
            preview: Some(Preview {
                command: config.preview.clone().unwrap_or_default(),
                screenshots: List::values(config.screenshots.clone()),
            })
            .filter(|preview| *preview != Preview::default()),
            no_verify: config.no_verify == Some(true),
            setup_is_optional: found.is_some() && self.detected.checks.is_empty(),
            folder: self.folder.clone(),
            siblings: if is_beside_checkout { self.detected.siblings.clone() } else { Vec::new() },
            setup_inputs: List::values(config.setup_inputs.clone()),
            build_folders: List::values(config.build_folders.clone()),
            pick: if config.pick == Some(Pick::Manual) { PickMode::Manual } else { PickMode::Auto }
                .into(),
            agent_timeout: config.timeout.map(|timeout| timeout.0.into()),
            idle_timeout: config.idle_timeout.map(|timeout| timeout.0.into()),
            check_timeout: config.check_timeout.map(|timeout| timeout.0.into()),
            max_candidate_size: config.max_candidate_size.map_or(0, |size| size.0.max(1)),
            labels: List::words(config.labels.clone()),
            memory: config.memory.map_or(0, |memory| memory.0),
            access: Some(access),
            policy: Some(config.policy()?),
            budget: config.budget(),
            ..MissionSpec::default()
        })
    }
}
