//! Stays with a mission until it needs a person or is over.

use std::time::{Duration, Instant};

use regatta_git::Repository;
use regatta_proto::watch_mission_response::Update;
use regatta_proto::{InterruptMissionRequest, Mission, WatchMissionRequest};
use regatta_runtime::is_transient;
use tonic::Status;

use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::landing;

/// How long a server may be out of reach before a command stops following its mission.
const OUTAGE: Duration = Duration::from_secs(5 * 60);
const RECONNECT: Duration = Duration::from_millis(500);

/// Whoever is shown a mission's progress, and may ask for it to stop. By default nobody is.
pub trait Observer {
    /// A mission is about to be followed.
    fn begin(&mut self, _mission: &Mission) {}
    /// It has changed.
    fn show(&mut self, _mission: &Mission) {}
    /// It is no longer followed.
    fn end(&mut self) {}
    /// Something has happened that the mission does not show.
    fn say(&self, _message: &str) {}
    /// The mission is being stopped, as was asked. If that is asked again, it is left as it is.
    fn stopping(&self) {}
    /// Waits until the user asks to stop. Meanwhile it may go on showing `mission`.
    fn stop_requested(&mut self, _mission: &Mission) -> impl Future<Output = ()> {
        std::future::pending()
    }
}

impl Observer for () {}

/// How following one stream ended.
enum End {
    AtRest,
    /// The stream may have ended before the mission heard of a landing.
    Landed,
    /// The user would not wait.
    Left,
    Failed(Error),
}

/// Follows missions, and meanwhile lands what their graphs clear.
pub struct Follower<O> {
    /// The services.
    pub client: Client,
    /// Who is shown the progress.
    pub observer: O,
    /// The repository to land in, if that is not the one that the mission came from.
    pub checkout: Option<Repository>,
    /// Whether the user has asked to stop.
    pub interrupted: bool,
    is_remote: bool,
}

impl<O: Observer> Follower<O> {
    /// `is_remote` says whether the services run in another process.
    pub fn new(client: Client, observer: O, is_remote: bool) -> Self {
        Self { client, observer, checkout: None, interrupted: false, is_remote }
    }

    /// Waits for something that is safe to give up, unless the user asks to stop first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let nothing = Mission::default();
        tokio::select! {
            done = work => Some(done),
            () = self.observer.stop_requested(&nothing) => {
                self.interrupted = true;
                None
            }
        }
    }

    /// Stays until nothing more happens without a caller. A cluster's outage is waited out.
    pub async fn wait(&mut self, mission: Mission) -> Result<Mission> {
        self.observer.begin(&mission);
        // Boxed, since every command awaits this in several places, and their stack frames add up.
        let outcome = Box::pin(self.follow(mission)).await;
        self.observer.end();
        outcome
    }

    async fn follow(&mut self, mut mission: Mission) -> Result<Mission> {
        let resume = format!("`regatta resume {}` continues the mission", mission.id);
        let mut last_heard = Instant::now();
        loop {
            let status = match self.watch(&mut mission, &mut last_heard).await {
                Ok(End::AtRest) => return Ok(mission),
                Ok(End::Landed) => continue,
                Ok(End::Failed(error)) => return Err(error),
                Ok(End::Left) => {
                    return Err(Error::new(
                        Exit::Interrupted,
                        "left without waiting for the agents to end",
                    )
                    .with_hint(resume));
                }
                Err(status) => status,
            };
            // Only a mission that reads no local path can go on without the process that began it.
            let goes_on = self.is_remote
                && mission.spec.as_ref().is_some_and(|spec| spec.source().path().is_none());
            if !(goes_on && is_transient(&status) && last_heard.elapsed() < OUTAGE) {
                let error = Error::from(status);
                return Err(if error.hint.is_empty() { error.with_hint(resume) } else { error });
            }
            if last_heard.elapsed() < RECONNECT {
                self.observer.say(&format!(
                    "Lost the server ({}); trying again.",
                    crate::error::cause(&status)
                ));
            }
            if self.unless_interrupted(tokio::time::sleep(RECONNECT)).await.is_none() {
                return Err(Error::new(
                    Exit::Interrupted,
                    "the server is out of reach, so the mission was not stopped",
                )
                .with_hint(resume));
            }
        }
    }

    /// Follows one stream to its end, and meanwhile lands what a graph clears.
    async fn watch(
        &mut self,
        mission: &mut Mission,
        last_heard: &mut Instant,
    ) -> Result<End, Status> {
        let request = WatchMissionRequest {
            mission_id: mission.id.clone(),
            skip_events: true,
            after_sequence: 0,
        };
        let mut updates = self.client.scheduler().watch_mission(request).await?.into_inner();
        let (mut heard, mut landed) = (false, None);
        loop {
            tokio::select! {
                update = updates.message() => {
                    if heard {
                        *last_heard = Instant::now();
                    }
                    let Some(response) = update? else { return Ok(landed.map_or(End::AtRest, |_| End::Landed)) };
                    if let Some(Update::Mission(latest)) = response.update {
                        (*mission, heard) = (latest, true);
                    }
                }
                () = self.observer.stop_requested(mission) => {
                    if std::mem::replace(&mut self.interrupted, true) {
                        return Ok(End::Left);
                    }
                    self.observer.stopping();
                    self.client.scheduler().interrupt_mission(InterruptMissionRequest { mission_id: mission.id.clone() }).await?;
                }
            }
            self.observer.show(mission);
            let cleared = landing::graph::cleared(mission)
                .filter(|landing| heard && !self.interrupted && landed.as_ref() != Some(*landing));
            if let Some(landing) = cleared {
                landed = Some(landing.clone());
                if let Err(error) =
                    landing::graph::land(&self.client, self.checkout.as_ref(), mission, landing)
                        .await
                {
                    return Ok(End::Failed(error));
                }
            }
        }
    }
}
