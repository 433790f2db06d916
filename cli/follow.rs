//! Stays with a mission until it needs a person or is over, and turns Ctrl-C into an interruption.

use regatta_proto::watch_mission_response::Update;
use regatta_proto::{InterruptMissionRequest, Mission, MissionState, WatchMissionRequest};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::client::Client;
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::landing;
use crate::ui::{Printer, Progress};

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

pub struct Follower {
    pub client: Client,
    pub printer: Printer,
    interrupts: Interrupts,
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
            interrupted: false,
        })
    }

    /// Sees the mission through, lands it if it is waiting for that, and shows the result.
    pub async fn finish(mut self, mission: Mission) -> Result<Exit> {
        let mut mission = self.wait(mission).await?;
        if mission.state() == MissionState::AwaitingLanding && !self.interrupted {
            match landing::land(&mut self, mission.clone(), None).await {
                Ok(landed) => mission = landed,
                // The race has run and has a winner, which the caller still needs to hear of.
                Err(error) => {
                    self.printer.mission(&mission);
                    Printer::new(false).error(&error);
                    return Ok(if error.exit == Exit::BadInput {
                        Exit::NoResult
                    } else {
                        error.exit
                    });
                }
            }
        }
        Ok(self.conclude(&mission))
    }

    pub fn conclude(&self, mission: &Mission) -> Exit {
        self.printer.mission(mission);
        match mission.state() {
            MissionState::AwaitingLanding if self.interrupted => Exit::Interrupted,
            _ => mission.into(),
        }
    }

    /// Shows progress until nothing more happens without a caller.
    pub async fn wait(&mut self, mut mission: Mission) -> Result<Mission> {
        let mission_id = mission.id.clone();
        let resume = format!("`regatta resume {mission_id}` continues the mission");
        let broken = |status| match Error::from(status) {
            error if error.hint.is_empty() => error.with_hint(&resume),
            error => error,
        };
        let request = WatchMissionRequest {
            mission_id: mission_id.clone(),
            skip_events: true,
            after_sequence: 0,
        };
        let mut updates = self.client.scheduler().watch_mission(request).await?.into_inner();
        let mut progress = Progress::new(self.printer, &mission);
        loop {
            tokio::select! {
                update = updates.message() => match update.map_err(broken)? {
                    Some(response) => if let Some(Update::Mission(latest)) = response.update {
                        mission = latest;
                    },
                    None => return Ok(mission),
                },
                () = self.interrupts.next() => {
                    if std::mem::replace(&mut self.interrupted, true) {
                        return Err(Error::new(Exit::Interrupted, "left without waiting for the agents to end").with_hint(&resume));
                    }
                    progress.say("Stopping, and keeping the work so far. Press Ctrl-C again to leave at once.");
                    self.client.scheduler().interrupt_mission(InterruptMissionRequest { mission_id: mission_id.clone() }).await?;
                }
                () = progress.tick() => {}
            }
            progress.show(&mission);
        }
    }
}
