//! What a host on the user's machine is asked, so that they can try a candidate: in a browser or in a shell.

use std::time::Duration;

use regatta_engine::task::{TaskFacts, TaskState};
use regatta_proto::worker_host_service_client::WorkerHostServiceClient;
use regatta_proto::{
    Attempt, Job, JobRecord, Mission, MissionSpec, RunPreviewRequest, RunPreviewResponse, Task,
};
use regatta_runtime::Connection;
use tonic::Streaming;

use crate::config::Config;
use crate::draft::Options;
use crate::error::{Error, Result};
use crate::origin;

const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A preview that answers. It stops when this is dropped.
pub struct Preview {
    /// Its address.
    pub url: String,
    stream: Streaming<RunPreviewResponse>,
}

impl Preview {
    /// Has `host` serve an attempt's candidate, or with no attempt the task's base, and waits until that answers.
    pub async fn start(
        host: &Connection,
        options: &Options,
        mission: &Mission,
        task: &Task,
        attempt: Option<&Attempt>,
    ) -> Result<Self> {
        let config = settings(options, mission).await?;
        let command = command(&config, mission).ok_or_else(|| {
            Error::bad_input("the project has no `preview` command")
                .with_hint(r#"set one in regatta.toml that serves on $PORT, such as preview = "npm run dev -- --port $PORT""#)
        })?;
        let request = RunPreviewRequest {
            job: Some(job(options, &config, mission, task).await?),
            candidate: attempt.and_then(|attempt| attempt.candidate.clone()),
            command,
            idle_timeout: Some(
                config.preview_idle_timeout.map_or(IDLE_TIMEOUT, |timeout| timeout.0).into(),
            ),
        };
        let mut stream =
            WorkerHostServiceClient::new(host.clone()).run_preview(request).await?.into_inner();
        let started = stream
            .message()
            .await?
            .ok_or_else(|| Error::failed("the preview was stopped before it answered"))?;
        Ok(Self { url: started.url, stream })
    }

    /// Waits until it has stopped for being idle, or has failed.
    pub async fn stopped(mut self) -> Result<()> {
        Ok(self.stream.message().await.map(drop)?)
    }
}

/// The user's settings for a mission's repository, as they are now.
pub async fn settings(options: &Options, mission: &Mission) -> Result<Config> {
    let checkout = origin::checkout_for(mission).await.ok();
    options.config(checkout.as_ref().map(|repository| repository.root.as_path()))
}

/// The command in the user's settings, which they may have added since the race, or else the mission's.
pub fn command(config: &Config, mission: &Mission) -> Option<String> {
    let of_mission = || Some(mission.spec.as_ref()?.preview.as_ref()?.command.clone());
    config.preview.clone().or_else(of_mission).filter(|command| !command.trim().is_empty())
}

/// All that readies a worktree for one of a mission's tasks.
pub async fn job(
    options: &Options,
    config: &Config,
    mission: &Mission,
    task: &Task,
) -> Result<Job> {
    let mut spec: MissionSpec = mission.spec.clone().unwrap_or_default();
    spec.tasks.retain(|given| given.id == task.id);
    let Some(given) = spec.tasks.first().filter(|_| !task.attempts.is_empty()) else {
        return Err(Error::bad_input(format!("the task `{}` has not started", task.id)));
    };
    spec.source = given.elsewhere().map_or(spec.source.clone(), |item| item.source.clone());
    // A server's mission may be anyone's, so it has no say in what is reached on this machine.
    if options.is_remote {
        (spec.access, spec.siblings) = (Some(config.access(config)?), Vec::new());
    }
    let job = TaskFacts { mission_id: &mission.id, spec: &spec, state: &TaskState::default() }
        .orders(&JobRecord::default());
    let candidate = task.attempts.iter().find_map(|attempt| attempt.candidate.as_ref());
    Ok(Job {
        base: candidate.map_or(job.base, |candidate| candidate.base.clone()),
        link: candidate.and_then(|candidate| candidate.link.clone()),
        included_files: origin::included_files_for(mission).await?,
        ..job
    })
}
