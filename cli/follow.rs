//! Following a mission at a terminal: its progress, Ctrl-C, and its result.

use std::ops::{Deref, DerefMut};

use regatta_client::client::Client;
use regatta_client::error::{Exit, Result};
use regatta_client::follow::{self, Observer};
use regatta_client::pulls::publish;
use regatta_client::{decision, deliver, origin};
use regatta_proto::{Mission, MissionState};

use crate::context::Context;
use crate::interrupts::Interrupts;
use crate::ui::{self, Printer, Progress};

pub struct Terminal {
    printer: Printer,
    interrupts: Interrupts,
    is_quiet: bool,
    progress: Option<Progress>,
}

impl Observer for Terminal {
    fn begin(&mut self, mission: &Mission) {
        self.progress = (!self.is_quiet).then(|| Progress::new(self.printer, mission));
    }

    fn show(&mut self, mission: &Mission) {
        self.progress.iter_mut().for_each(|progress| progress.show(mission));
    }

    fn end(&mut self) {
        self.progress = None;
    }

    fn say(&self, message: &str) {
        match &self.progress {
            Some(progress) => progress.say(message),
            None => self.printer.note(message),
        }
    }

    fn stopping(&self) {
        self.say("Stopping, and keeping the work so far. Press Ctrl-C again to leave at once.");
    }

    async fn stop_requested(&mut self, mission: &Mission) {
        while let Some(progress) = self.progress.as_mut().filter(|_| !mission.id.is_empty()) {
            tokio::select! {
                () = self.interrupts.next() => return,
                () = progress.tick() => progress.show(mission),
            }
        }
        self.interrupts.next().await;
    }
}

pub struct Follower(pub follow::Follower<Terminal>);

impl Deref for Follower {
    type Target = follow::Follower<Terminal>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Follower {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Follower {
    /// Make this before the call that sets a mission going, so that no Ctrl-C falls in between.
    pub fn new(context: &Context, client: Client) -> Result<Self> {
        let (printer, interrupts) = (context.printer, Interrupts::catch()?);
        let terminal = Terminal { printer, interrupts, is_quiet: false, progress: None };
        Ok(Self(follow::Follower::new(client, terminal, context.server().is_some())))
    }

    /// The same for a command that has a mission go on, which then does so where the user is.
    pub async fn here(context: &Context, client: Client, mission: &mut Mission) -> Result<Self> {
        let mut follower = Self::new(context, client)?;
        follower.checkout = origin::move_here(&follower.client, mission).await?;
        Ok(follower)
    }

    /// For one that may speak to a mission which another command is running, and will leave it there.
    pub async fn here_unless_running(
        context: &Context,
        client: Client,
        mission: &Mission,
    ) -> Result<Self> {
        match mission.state() {
            MissionState::Running => Self::new(context, client),
            _ => Self::here(context, client, &mut mission.clone()).await,
        }
    }

    /// Shows no progress.
    pub fn quiet(mut self) -> Self {
        self.observer.is_quiet = true;
        self
    }

    /// Sees the mission through, brings its result here, and shows it.
    pub async fn finish(mut self, mission: Mission) -> Result<Exit> {
        let mission = self.wait(mission).await?;
        self.deliver(mission).await
    }

    /// Brings the result of a mission that is at rest here, and shows it.
    pub async fn deliver(mut self, mission: Mission) -> Result<Exit> {
        let printer = self.observer.printer;
        let result = async {
            origin::leave_branch(&self.client, self.checkout.as_ref(), &mission).await?;
            match mission.state() {
                _ if self.interrupted => Ok(mission.clone()),
                MissionState::AwaitingLanding if mission.graph.is_none() => {
                    deliver::land(&mut self, mission.clone(), Default::default()).await
                }
                _ => publish::as_submitted(&mut self, mission.clone(), ui::pull_request::of).await,
            }
        };
        match result.await {
            Ok(mission) if mission.tally.is_some() => {
                ui::rows::print(&self.client, printer, &mission).await.map(|()| (&mission).into())
            }
            Ok(mission) => Ok(self.conclude(&mission)),
            // The race has run and has a winner, which the caller still needs to hear of.
            Err(error) => {
                printer.mission(&mission);
                Printer::new(false).error(&error);
                Ok(if error.exit == Exit::BadInput { Exit::NoResult } else { error.exit })
            }
        }
    }

    /// Ends a command that has spoken to agents. A mission that was under way `before` is left to whoever runs it.
    pub async fn finish_if_woken(
        self,
        before: &Mission,
        mission: Mission,
        done: &str,
    ) -> Result<Exit> {
        if before.state() != MissionState::Running && mission.state() != MissionState::Interrupted {
            self.observer.printer.note(done);
            return self.finish(mission).await;
        }
        self.observer.printer.result(&mission, done);
        Ok(Exit::Success)
    }

    pub fn conclude(&self, mission: &Mission) -> Exit {
        decision::remember(mission);
        self.observer.printer.mission(mission);
        match mission.state() {
            MissionState::AwaitingLanding if self.interrupted => Exit::Interrupted,
            _ => mission.into(),
        }
    }
}
