//! From settings and a repository to what is submitted.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{MissionSpec, PickMode, SubmitMissionRequest, TaskSpec};

use crate::client::Client;
use crate::config::{Config, List, Pick};
use crate::detect::Detected;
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
    /// The project's own check, if the settings have none.
    pub detected: Option<Detected>,
    /// Those that hosts need besides the base and the entrants' branches.
    pub commits: Vec<String>,
}

impl Submission {
    /// Looks for the project's own check, if the settings have none.
    pub async fn new(origin: Origin, base: String, config: Config) -> Result<Self> {
        let detected =
            if config.checks.is_none() { origin.detect_check(&base).await? } else { None };
        Ok(Self { origin, base, config, detected, commits: Vec::new() })
    }

    /// The commands that a candidate must pass.
    pub fn checks(&self) -> Vec<String> {
        match &self.detected {
            Some(found) => vec![found.check.to_owned()],
            None => List::values(self.config.checks.clone()),
        }
    }

    /// The request for a mission of these tasks, with the source uploaded if hosts need that.
    /// `flagged` has the paths that were given as flags, and `remote` says whether there is a server.
    pub async fn request(
        &self,
        client: &Client,
        mut tasks: Vec<TaskSpec>,
        flagged: &Config,
        remote: bool,
    ) -> Result<SubmitMissionRequest> {
        let config = &self.config;
        if config.repair == Some(true) {
            lineup::set_repair_models(&mut tasks, config)?;
        }
        let branches = tasks.iter().flat_map(|task| &task.attempts).filter_map(|attempt| {
            match &attempt.entrant {
                Some(Entrant::Branch(branch)) => Some(branch.commit.clone()),
                _ => None,
            }
        });
        let commits: Vec<String> =
            [self.base.clone()].into_iter().chain(branches).chain(self.commits.clone()).collect();
        let source = self.origin.source(client, &commits).await?;
        // A cluster's hosts have their own paths, which the user's config knows nothing of.
        let access =
            config.access(if source.path().is_some() || !remote { config } else { flagged })?;
        let included_files = match self.origin.checkout().filter(|_| source.upload().is_some()) {
            Some(repository) => Some(origin::included_files(repository).await?),
            None => None,
        };
        let detected_setup = || Some(self.detected.as_ref()?.setup?.to_owned());
        let spec = MissionSpec {
            source: Some(source),
            base: self.base.clone(),
            tasks,
            checks: self.checks(),
            setup: config.setup.clone().or_else(detected_setup).unwrap_or_default(),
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
        };
        Ok(SubmitMissionRequest {
            spec: Some(spec),
            included_files,
            ..SubmitMissionRequest::default()
        })
    }
}
