//! The decisions between the tasks of a graph or a fan-out: which task starts, from what, and what
//! becomes of its winner. Each task has a row of its own, which [`task::step`] steps.
//!
//! [`step`] is pure. Which rows it needs depends on what it finds, so it may stop and ask for some,
//! and is then taken again. It reads only the rows that it is about and a bounded window of others,
//! so it costs the same in a graph of any size.
//!
//! A caller's input only records a fact. The [`Input::Review`] that follows it, which the mission's
//! driver gives, starts whatever has become due.

mod admit;
mod batching;
mod briefing;
mod conclude;
mod fanout;
mod funding;
mod input;
pub mod items;
mod landing;
mod leases;
mod leasing;
mod merging;
mod queue;
pub mod retries;
mod rows;
mod snapshot;
mod state;
mod status;
mod steer;
mod stored;
mod tasks;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;

use regatta_proto::event::Detail;
use regatta_proto::time::Timestamp;
use regatta_proto::{Admitted, Event, MissionSpec, MissionState, StateChanged, TaskSpec};

use crate::Refusal;
use crate::task::{
    self, About, Action, Effect, Member, SystemTask, SystemWork, TaskRecord, TaskState, Tip,
};
pub use conclude::final_review;
pub use input::{Input, Landed};
pub use leases::{Holder, LANDING_GRACE, LeaseRequest};
use rows::Rows;
pub use snapshot::{Account, AdmitTask, GraphRecord, Outcome, Query, Snapshot, Stop};
use state::{Activity, Lands};
pub use state::{GraphState, Line};
pub use view::Whole;

/// Applies one input to a graph.
pub fn step(snapshot: &Snapshot, input: &Input, now: Timestamp) -> Result<Outcome, Stop> {
    let mut step = Step { rows: Rows::new(snapshot), now, requests: None, unblocked: Vec::new() };
    step.notice_landings();
    let (state, before) = (&snapshot.graph.state, step.status_before());
    // Where the target is makes no difference to a graph that has nothing to put on it.
    let is_idle =
        state.target.is_wanted() && state.stalled_by.is_none() && state.target.clearance.is_none();
    let wakes = match input {
        Input::BeginLanding(_) => !is_idle,
        Input::Recover | Input::Interrupt => before == MissionState::Running,
        Input::Start { .. }
        | Input::Review(_)
        | Input::ExchangeItem { .. }
        | Input::Lend { .. } => false,
        _ => true,
    };
    step.apply(input)?;
    step.make_unblocked_ready()?;
    if wakes {
        step.state().activity = Activity::AtWork;
        step.ask_for_review();
    }
    // A graph is running from the start, which needs no event.
    let before = if matches!(input, Input::Start { .. }) { MissionState::Running } else { before };
    let (after, hold) = step.rows.graph.status();
    if after != before {
        step.record("", Detail::StateChanged(StateChanged { state: after.into(), hold }));
    }
    Ok(step.rows.into_outcome())
}

/// A step in progress. Each concern adds its methods in a file of its own.
struct Step<'a> {
    rows: Rows<'a>,
    now: Timestamp,
    /// The line's requests for leases that count, in turn, once they have been needed.
    requests: Option<Vec<LeaseRequest>>,
    /// The tasks whose last need has just been met.
    unblocked: Vec<String>,
}

impl Step<'_> {
    fn state(&mut self) -> &mut GraphState {
        &mut self.rows.graph.state
    }

    fn terms(&self) -> &MissionSpec {
        &self.rows.graph.terms
    }

    /// How the graph stood when the step began.
    fn status_before(&self) -> MissionState {
        self.rows.stored.graph.status().0
    }

    /// Has the mission's driver take another step after this one.
    fn ask_for_review(&mut self) {
        self.rows.changes.effects.push(Effect { action: Some(Action::Review(About::default())) });
    }

    fn apply(&mut self, input: &Input) -> Result<(), Stop> {
        match input {
            Input::Start { tasks, admitted, is_detached } => {
                self.start(tasks, admitted, *is_detached)
            }
            Input::Review(ids) => self.review(ids),
            Input::Lend { task_id, wanted } => self.lend(task_id, *wanted),
            Input::Recover => self.recover(),
            Input::Interrupt => self.interrupt(),
            Input::Cancel => self.cancel(),
            Input::Abandon(decided) => self.abandon(decided.clone()),
            Input::Resume => self.resume(),
            Input::Retry(_) | Input::Revert { .. } if self.terms().fanout.is_some() => {
                Err(Refusal::NotNow("a fan-out's rows are final".to_owned()).into())
            }
            Input::Retry(ids) => self.retry(ids.clone()),
            Input::Revert { task_id, onto, upload } => {
                self.revert(task_id, onto.as_ref().map(|onto| Tip::in_source(onto, upload.clone())))
            }
            Input::BeginLanding(request) => self.aim(request.clone()),
            Input::FinishLanding { onto, outcome } => self.finish_landing(onto, outcome.clone()),
            Input::ExchangeItem { ticket, host, row } => {
                self.exchange(ticket, host, row.as_deref().cloned())
            }
        }
    }

    fn start(
        &mut self,
        tasks: &[TaskSpec],
        admitted: &Admitted,
        is_detached: bool,
    ) -> Result<(), Stop> {
        let spec = self.terms().clone();
        let is_reviewed = spec.graph.as_ref().is_some_and(|graph| graph.reviewer.is_some());
        *self.state() = GraphState {
            tip: Tip::in_source(&spec.base, None),
            root: spec.base.clone(),
            target: state::Target {
                branch: spec.target.clone(),
                lands: match spec.land {
                    false => Lands::Never,
                    true if is_reviewed || (is_detached && !self.rows.graph.has_url()) => {
                        Lands::AtEnd { landed_turns: 0 }
                    }
                    true => Lands::EachBatch,
                },
                landings_seen: self.rows.changes.line.landings,
                ..Default::default()
            },
            ..GraphState::default()
        };
        let packs = spec.own_blobs().cloned().collect();
        self.record("", Detail::Submitted(spec)).blobs = packs;
        self.record("", Detail::Admitted(admitted.clone()));
        self.add_tasks(tasks, &BTreeMap::new())?;
        self.reserve_for(tasks);
        self.go_on()
    }

    fn review(&mut self, ids: &[String]) -> Result<(), Stop> {
        self.stop_waiting_for_client()?;
        let ids = ids.iter().filter(|id| !id.is_empty());
        self.rows.load(ids.clone())?;
        for id in ids {
            let task = self.rows.task(id)?;
            match task.facts().system_task().map(|system| &system.work) {
                Some(Some(SystemWork::Lane(()))) => self.review_lane(task)?,
                Some(_) => self.review_system_task(task)?,
                None => self.review_task(task)?,
            }
        }
        self.go_on()
    }

    /// Starts all that is due.
    fn go_on(&mut self) -> Result<(), Stop> {
        let state = self.state();
        (state.waits, state.activity) = (false, Activity::Idle);
        if self.terms().is_inert() {
            self.rows.changes.has_ended = true;
            return Ok(());
        }
        if self.state().goes_on() && !self.state().is_open && self.state().system_task.is_none() {
            self.start_on_tip("base", SystemWork::Open(()), None)?;
        }
        if self.state().is_open {
            self.judge_batches()?;
            self.make_unblocked_ready()?;
            self.admit()?;
            self.feed()?;
            self.form_batches()?;
        }
        self.state().activity = self.conclude()?;
        self.push()?;
        use MissionState::{Abandoned, Cancelled, Complete, Refused};
        self.rows.changes.has_ended =
            matches!(self.rows.graph.status().0, Complete | Cancelled | Abandoned | Refused);
        Ok(())
    }

    /// Steps a task, and saves it. One that refuses the input has no use for it.
    fn tell(&mut self, mut task: TaskRecord, input: &task::Input) {
        if let Ok(outcome) = task::step(task.facts(), input, self.now) {
            task.state = outcome.state;
            self.rows.changes.effects.extend(outcome.effects);
        }
        self.rows.save(task);
    }

    /// Starts a system task from `start`, with the checks and the host of `task`. Returns its id.
    fn start_system_task(
        &mut self,
        name: &str,
        system_task: SystemTask,
        mut start: Tip,
        task: TaskSpec,
    ) -> Result<String, Stop> {
        let task = TaskSpec { id: format!("_{name}-{}", self.state().members + 1), ..task };
        // Only a batch's checks are compared with those of its start.
        start.checked.take_if(|_| !matches!(system_task.work, Some(SystemWork::Batch(_))));
        let member = Member {
            start: Some(start),
            system_task: Some(system_task.into()),
            ..Member::default()
        };
        self.rows.insert(
            &task,
            TaskState { member: Some(member.into()), ..TaskState::default() },
            0,
        );
        self.tell(self.rows.task(&task.id)?, &task::Input::Resume);
        Ok(task.id)
    }

    /// Starts a system task that is no batch and no lane. There is one of those at a time.
    fn start_on_tip(
        &mut self,
        name: &str,
        work: SystemWork,
        replaces: Option<String>,
    ) -> Result<(), Stop> {
        let (system_task, tip) =
            (SystemTask { work: Some(work), replaces, known: None }, self.state().tip.clone());
        self.state().system_task =
            Some(self.start_system_task(name, system_task, tip, TaskSpec::default())?);
        Ok(())
    }

    /// Adds an event for the ledger.
    fn record(&mut self, task_id: &str, detail: Detail) -> &mut Event {
        let (mission_id, task_id) = (self.rows.graph.id.clone(), task_id.to_owned());
        let event = Event {
            mission_id,
            task_id,
            time: Some(self.now),
            detail: Some(detail),
            ..Event::default()
        };
        let effects = &mut self.rows.changes.effects;
        effects.push(Effect { action: Some(Action::Record(Box::new(event))) });
        match effects.last_mut().and_then(|effect| effect.action.as_mut()) {
            Some(Action::Record(event)) => event,
            _ => unreachable!("an event was just pushed"),
        }
    }
}
