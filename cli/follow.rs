//! Stays with a mission until it needs a person or is over, and turns Ctrl-C into an interruption.

use std::time::{Duration, Instant};

use regatta_proto::watch_mission_response::Update;
use regatta_proto::{InterruptMissionRequest, Mission, MissionState, WatchMissionRequest};
use regatta_runtime::is_transient;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tonic::Status;

use crate::client::{self, Client};
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::fanout::report;
use crate::origin::Origin;
use crate::pulls::publish;
use crate::ui::{Printer, Progress};
use crate::{decision, landing, origin};

/// How long a server may be out of reach before a command stops following its mission.
const OUTAGE: Duration = Duration::from_secs(5 * 60);
const RECONNECT: Duration = Duration::from_millis(500);

/// Ctrl-C, and the request to terminate that means the same.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    /// From now on neither signal ends the process by itself.
    pub fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// How following one stream ended.
enum End {
    AtRest,
    /// The stream may have ended before the mission heard of a landing.
    Landed,
    /// The user would not wait.
    Left,
    Failed(Error),
}

pub struct Follower {
    pub client: Client,
    pub printer: Printer,
    interrupts: Interrupts,
    remote: bool,
    quiet: bool,
    /// Whether the user has asked to stop.
    pub interrupted: bool,
}

impl Follower {
    /// Make this before the call that sets a mission going, so that no Ctrl-C falls in between.
    pub fn new(context: &Context, client: Client) -> Result<Self> {
        Ok(Self {
            client,
            printer: context.printer,
            interrupts: Interrupts::catch()?,
            remote: context.server().is_some(),
            quiet: false,
            interrupted: false,
        })
    }

    /// Shows no progress.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Sees the mission through, brings its result here, and shows it.
    pub async fn finish(mut self, mission: Mission) -> Result<Exit> {
        let mission = self.wait(mission).await?;
        let result = async {
            origin::leave_branch(&self.client, &mission).await?;
            match mission.state() == MissionState::AwaitingLanding
                && mission.graph.is_none()
                && !self.interrupted
            {
                true => landing::land(&mut self, mission.clone(), None).await,
                false => self.publish(mission.clone()).await,
            }
        };
        match result.await {
            Ok(mission) if mission.tally.is_some() => {
                report::print(&self.client, self.printer, &mission)
                    .await
                    .map(|()| (&mission).into())
            }
            Ok(mission) => Ok(self.conclude(&mission)),
            // The race has run and has a winner, which the caller still needs to hear of.
            Err(error) => {
                self.printer.mission(&mission);
                Printer::new(false).error(&error);
                Ok(if error.exit == Exit::BadInput { Exit::NoResult } else { error.exit })
            }
        }
    }

    /// Opens the pull request that a finished mission is to have.
    async fn publish(&self, mut mission: Mission) -> Result<Mission> {
        let is_done = mission.state() == MissionState::Complete
            || (mission.state() == MissionState::Held && mission.tally.is_some());
        let grant = mission.spec.as_ref().and_then(|spec| spec.grant.clone());
        if let Some(grant) =
            grant.filter(|_| is_done && !mission.branch.is_empty() && !self.interrupted)
        {
            let published =
                publish::mission(&self.client, &Origin::of(&mission).await?, &mission, &grant)
                    .await;
            mission.pull = Some(published.map_err(|error| {
                let again = format!("`regatta land {} --pr` tries again", mission.id);
                let hint =
                    if error.hint.is_empty() { again } else { format!("{}; {again}", error.hint) };
                error.with_hint(hint)
            })?);
        }
        Ok(mission)
    }

    /// Ends a command that has spoken to agents. A mission that was under way `before` is left to whoever runs it.
    pub async fn finish_if_woken(
        self,
        before: &Mission,
        mission: Mission,
        done: &str,
    ) -> Result<Exit> {
        if before.state() != MissionState::Running && mission.state() != MissionState::Interrupted {
            self.printer.note(done);
            return self.finish(mission).await;
        }
        self.printer.result(&mission, done);
        Ok(Exit::Success)
    }

    pub fn conclude(&self, mission: &Mission) -> Exit {
        decision::remember(mission);
        self.printer.mission(mission);
        match mission.state() {
            MissionState::AwaitingLanding if self.interrupted => Exit::Interrupted,
            _ => mission.into(),
        }
    }

    /// Waits for something that is safe to give up, unless Ctrl-C comes first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.interrupts.next() => {
                self.interrupted = true;
                None
            }
        }
    }

    /// Shows progress until nothing more happens without a caller. A cluster's outage is waited out.
    pub async fn wait(&mut self, mut mission: Mission) -> Result<Mission> {
        let resume = format!("`regatta resume {}` continues the mission", mission.id);
        let nobody = Mission::default();
        let mut progress = Progress::new(self.printer, if self.quiet { &nobody } else { &mission });
        let mut last_heard = Instant::now();
        loop {
            let status = match self.watch(&mut mission, &mut progress, &mut last_heard).await {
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
            let goes_on = self.remote
                && mission.spec.as_ref().is_some_and(|spec| spec.source().path().is_none());
            if !(goes_on && is_transient(&status) && last_heard.elapsed() < OUTAGE) {
                let error = Error::from(status);
                return Err(if error.hint.is_empty() { error.with_hint(resume) } else { error });
            }
            if last_heard.elapsed() < RECONNECT {
                progress
                    .say(&format!("Lost the server ({}); trying again.", client::cause(&status)));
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
        progress: &mut Progress,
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
                () = self.interrupts.next() => {
                    if std::mem::replace(&mut self.interrupted, true) {
                        return Ok(End::Left);
                    }
                    progress.say("Stopping, and keeping the work so far. Press Ctrl-C again to leave at once.");
                    self.client.scheduler().interrupt_mission(InterruptMissionRequest { mission_id: mission.id.clone() }).await?;
                }
                () = progress.tick() => {}
            }
            progress.show(mission);
            let cleared = landing::graph::cleared(mission)
                .filter(|it| heard && !self.interrupted && landed.as_ref() != Some(*it));
            if let Some(landing) = cleared {
                landed = Some(landing.clone());
                if let Err(error) = landing::graph::land(&self.client, mission, landing).await {
                    return Ok(End::Failed(error));
                }
            }
        }
    }
}
