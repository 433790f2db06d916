//! A mission that is a graph of tasks.
//!
//! Each task is a race with a row of its own, stepped by the [core](crate::core). The graph takes
//! the steps between them: which task starts, from what, and what becomes of its winner. A step
//! reads only the rows that it is about and a bounded window of others, so it costs the same in a
//! graph of any size. What it decides by is pure: [`leases`], [`queue`], [`gate`] and [`briefing`].
//!
//! A caller's order only records a fact. The [`Order::Review`] that follows it, which the mission's
//! driver gives, starts whatever has become due.

mod admit;
mod batching;
mod briefing;
mod claims;
mod conclude;
mod fanout;
mod funding;
pub mod gate;
mod landing;
mod leases;
mod merging;
mod queue;
mod state;
mod steer;
mod tasks;
pub mod view;

use std::collections::BTreeMap;

use regatta_proto::event::Detail;
use regatta_proto::{
    Caller, Decided, Event, Failure, IncludedFiles, ItemRow, MissionSpec, MissionState, Row,
    StateChanged, TaskSpec, Ticket, Upload, time,
};

use crate::Scheduler;
use crate::attendance::Attendance;
use crate::core::{self, About, Action, Chore, Effect, Errand, Input, Member, TaskState, Tip};
use crate::error::Error;
use crate::store::{Entry, Record, Tables};
pub use conclude::final_review;
pub use leases::{Claim, Holder};
pub use state::{GraphState, Line};

/// Something that a graph is told.
pub enum Order {
    /// These tasks or errands have news. It may be none.
    Review(Vec<String>),
    /// Whoever ran the mission before is gone.
    Recover,
    Interrupt,
    Resume,
    Cancel,
    Abandon(Decided),
    Retry(Vec<String>),
    Revert(String),
    /// The result is to land on `target`, which is at `onto`.
    Aim {
        target: String,
        onto: String,
        upload: Option<Upload>,
    },
    /// What came of the clearance on `onto`.
    Landed {
        onto: String,
        outcome: Result<Landed, Failure>,
    },
}

/// Where a landing left the target.
pub struct Landed {
    pub commit: String,
    pub upload: Option<Upload>,
    pub task_commits: BTreeMap<String, String>,
}

/// A step in progress. Each concern adds its methods in a file of its own. The larger ones are boxed
/// where they are called, since their futures hold whole records and would add up to more than a stack.
struct Step<'a> {
    tables: Tables,
    attendance: &'a Attendance,
    effects: Vec<Effect>,
    /// The line's claims that count, in turn, once they have been needed.
    claims: Option<Vec<Claim>>,
}

impl Scheduler {
    /// Stores an admitted graph, unless the request was seen before: then that mission's id is returned.
    pub(crate) async fn create_graph(
        &self,
        id: &str,
        line: &str,
        mut spec: MissionSpec,
        entry: Entry<'_>,
        caller: &Caller,
    ) -> Result<Option<String>, Error> {
        let tasks = std::mem::take(&mut spec.tasks);
        // Before the transaction, which is not to wait for another service.
        let inventory = tempfile::NamedTempFile::new()?;
        if let Some(items) = spec.fanout.as_ref().and_then(|it| it.inventory().items.as_ref()) {
            self.blobs.download(items, inventory.path()).await?;
        }
        let mut step = match self.store.create_graph(id, line, &spec, entry.request).await? {
            Ok(tables) => Step::new(tables, &self.attendance),
            Err(earlier) => return Ok(Some(earlier)),
        };
        let admitted = step.tables.admit(entry.admission).await?;
        let landings_seen = step.tables.line.landings;
        let is_eager =
            spec.land && spec.graph.as_ref().is_some_and(|graph| graph.reviewer.is_none());
        *step.state() = GraphState {
            tip: Tip::in_source(&spec.base, None),
            root: spec.base.clone(),
            target: state::Target {
                branch: spec.target.clone(),
                is_wanted: spec.land,
                is_eager,
                landings_seen,
                ..Default::default()
            },
            status: MissionState::Running.into(),
            ..GraphState::default()
        };
        let packs = spec.own_blobs().cloned().collect();
        step.record("", Detail::Submitted(spec)).blobs = packs;
        step.record("", Detail::Admitted(admitted));
        step.add_tasks(&tasks, &BTreeMap::new()).await?;
        step.reserve_for(&tasks).await?;
        Box::pin(step.freeze(std::io::BufReader::new(inventory), caller)).await?;
        step.keep(entry.files).await?;
        Box::pin(step.go_on()).await?;
        step.tables.commit(step.effects).await.map(|_| None)
    }

    /// Takes a row from one of a fan-out's lanes, and gives it an item if one is left.
    pub(crate) async fn exchange(
        &self,
        ticket: &Ticket,
        host: &str,
        row: Option<Row>,
    ) -> Result<ItemRow, Error> {
        let mut step =
            Step::new(self.store.open_graph(&ticket.mission_id).await?, &self.attendance);
        let next = step.exchange(ticket, host, row).await?;
        if step.tables.commit(step.effects).await? {
            self.changed(&ticket.mission_id, true);
        }
        Ok(next)
    }

    /// Takes one step of a graph.
    pub(crate) async fn order(
        &self,
        id: &str,
        order: Order,
        files: Option<&IncludedFiles>,
    ) -> Result<(), Error> {
        let mut step = Step::new(self.store.open_graph(id).await?, &self.attendance);
        step.notice_landings();
        let (is_review, state) = (matches!(order, Order::Review(_)), step.state());
        // Where the target is makes no difference to a graph that has nothing to put on it.
        let is_idle =
            state.target.is_wanted && state.trouble.is_none() && state.target.clearance.is_none();
        let wakes = match order {
            Order::Aim { .. } => !is_idle,
            Order::Recover | Order::Interrupt => state.status() == MissionState::Running,
            _ => true,
        };
        Box::pin(step.obey(order)).await?;
        step.keep(files).await?;
        if is_review {
            Box::pin(step.go_on()).await?;
        } else if wakes {
            step.report(MissionState::Running, None);
            step.ask_for_review();
        }
        if step.tables.commit(step.effects).await? {
            self.changed(id, true);
        }
        Ok(())
    }
}

impl<'a> Step<'a> {
    fn new(tables: Tables, attendance: &'a Attendance) -> Self {
        Self { tables, attendance, effects: Vec::new(), claims: None }
    }

    fn state(&mut self) -> &mut GraphState {
        &mut self.tables.graph.state
    }

    fn terms(&self) -> &MissionSpec {
        &self.tables.graph.terms
    }

    /// Whether its source is a URL, to which a host pushes. Otherwise a client lands.
    fn has_url(&self) -> bool {
        self.terms().source().url().is_some()
    }

    /// Has the mission's driver take another step after this one.
    fn ask_for_review(&mut self) {
        self.effects.push(Effect { action: Some(Action::Review(About::default())) });
    }

    async fn obey(&mut self, order: Order) -> Result<(), Error> {
        match order {
            Order::Review(ids) => {
                for id in ids.iter().filter(|id| !id.is_empty()) {
                    let member = self.tables.take(id).await?;
                    match member.race().errand() {
                        Some(it) if it.chore == Some(Chore::Lane(())) => {
                            Box::pin(self.review_lane(member)).await?
                        }
                        Some(_) => Box::pin(self.review_errand(member)).await?,
                        None => self.review_task(member).await?,
                    }
                }
                Ok(())
            }
            Order::Recover => self.recover().await,
            Order::Interrupt => self.halt(core::Halt::Interrupted).await,
            Order::Cancel => self.halt(core::Halt::Cancelled).await,
            Order::Abandon(decided) => Box::pin(self.abandon(decided)).await,
            Order::Resume => self.resume(),
            Order::Retry(_) | Order::Revert(_) if self.terms().fanout.is_some() => {
                Err(core::Refusal::NotNow("a fan-out's rows are final".to_owned()).into())
            }
            Order::Retry(ids) => self.retry(ids).await,
            Order::Revert(id) => self.revert(&id).await,
            Order::Aim { target, onto, upload } => {
                self.aim(target, Tip::in_source(&onto, upload)).await
            }
            Order::Landed { onto, outcome } => Box::pin(self.finish_landing(&onto, outcome)).await,
        }
    }

    /// Starts all that is due, and works out where the mission then stands.
    async fn go_on(&mut self) -> Result<(), Error> {
        self.state().waits = false;
        if let Some((status, hold)) = self.verdict().filter(|_| self.terms().is_inert()) {
            self.report(status, hold);
            return self.tables.set_included_files(None).await;
        }
        if self.state().goes_on() && !self.state().is_open && self.state().chore.is_none() {
            self.start_chore("base", Chore::Open(()), None).await?;
        }
        if self.state().is_open {
            Box::pin(self.judge_batches()).await?;
            self.admit().await?;
            Box::pin(self.feed()).await?;
            Box::pin(self.form_batches()).await?;
        }
        let (status, hold) = Box::pin(self.conclude()).await?;
        self.push().await?;
        if matches!(
            status,
            MissionState::Complete
                | MissionState::Cancelled
                | MissionState::Abandoned
                | MissionState::Refused
        ) {
            self.tables.drop_reservations().await?;
            self.tables.set_included_files(None).await?;
            self.tables.drop_claims(None).await?;
        }
        self.report(status, hold);
        Ok(())
    }

    fn report(&mut self, status: MissionState, hold: Option<Failure>) {
        if status != self.state().status() {
            self.record(
                "",
                Detail::StateChanged(StateChanged { state: status.into(), hold: hold.clone() }),
            );
        }
        self.state().set_status(status);
        self.state().hold = hold;
    }

    async fn keep(&mut self, files: Option<&IncludedFiles>) -> Result<(), Error> {
        match files.filter(|it| !it.files.is_empty() && self.terms().source().upload().is_some()) {
            Some(files) => self.tables.set_included_files(Some(files)).await,
            None => Ok(()),
        }
    }

    /// Has the core step a task or an errand, which is then saved. One that refuses the input has no use for it.
    async fn tell(&mut self, member: &mut Record, input: Input) -> Result<(), Error> {
        let before = member.state.jobs.clone();
        if let Ok(outcome) = core::step(member.race(), &input, time::now()) {
            member.state = outcome.state;
            self.effects.extend(outcome.effects);
        }
        self.tables.save(member, &before).await
    }

    /// Starts an errand from `start`, with the checks and the host of `task`. Returns its id.
    async fn start_errand(
        &mut self,
        name: &str,
        errand: Errand,
        start: Tip,
        task: TaskSpec,
    ) -> Result<String, Error> {
        let task = TaskSpec { id: format!("_{name}-{}", self.state().members + 1), ..task };
        let member = Member {
            start: Some(Tip { checked: None, ..start }),
            errand: Some(errand.into()),
            ..Member::default()
        };
        self.tables
            .insert(&task, &TaskState { member: Some(member.into()), ..TaskState::default() }, 0)
            .await?;
        let mut member = self.tables.take(&task.id).await?;
        self.tell(&mut member, Input::Resume).await?;
        Ok(task.id)
    }

    async fn start_chore(
        &mut self,
        name: &str,
        chore: Chore,
        replaces: Option<String>,
    ) -> Result<(), Error> {
        let (errand, tip) =
            (Errand { chore: Some(chore), replaces, known: None }, self.state().tip.clone());
        self.state().chore = Some(self.start_errand(name, errand, tip, TaskSpec::default()).await?);
        Ok(())
    }

    /// Adds an event for the ledger.
    fn record(&mut self, task_id: &str, detail: Detail) -> &mut Event {
        let (mission_id, task_id) = (self.tables.graph.id.clone(), task_id.to_owned());
        let event = Event {
            mission_id,
            task_id,
            time: Some(time::now()),
            detail: Some(detail),
            ..Event::default()
        };
        self.effects.push(Effect { action: Some(Action::Record(Box::new(event))) });
        match self.effects.last_mut().and_then(|effect| effect.action.as_mut()) {
            Some(Action::Record(event)) => event,
            _ => unreachable!("an event was just pushed"),
        }
    }
}
