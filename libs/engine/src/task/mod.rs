//! One task's decisions, as a pure function: a task and an input give the new task and its effects.
//!
//! A task stores only facts: its jobs with their results, and what scoring and people decided.
//! [`TaskFacts`] works everything else out from those. An input records one more fact, and the step
//! then issues whatever has become due, so recovering from a crash is no different from carrying on.

mod advance;
mod alerts;
mod claims;
mod commits;
mod conflict;
mod decide;
mod direct;
mod earlier;
mod escalation;
mod estimate;
mod evidence;
mod facts;
mod judge;
mod land;
mod member;
mod money;
mod orders;
mod prompts;
mod purses;
mod push;
mod record;
mod retry;
mod round;
mod screenshots;
mod state;
mod stop;
mod system;
#[cfg(test)]
pub(crate) mod tests;
mod trial;
mod view;

use regatta_proto::event::Detail;
use regatta_proto::time::Timestamp;
use regatta_proto::{
    Admitted, AgentReport, Amount, AttemptSpec, Decided, Direction, Event, Failure, JobResult,
    JobState, MissionSpec, Plan, RankedHost, StateChanged, Ticket, Verdict,
};

use crate::{Refusal, delivery};
pub use alerts::alert;
pub use decide::digest_of;
pub use estimate::estimate;
pub use facts::TaskFacts;
pub use member::spec_of;
pub use purses::Purses;
pub use record::TaskRecord;
pub use state::{
    About, Action, Conflict, Effect, Enqueue, Halt, Member, Place, SystemTask, SystemWork,
    TaskState, Tip,
};
pub use view::title;

/// The most attempts that a task may be submitted with.
pub const MAX_ATTEMPTS: usize = 16;

/// Something that happened to a task.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "a variant's comment covers its fields")]
pub enum Input {
    /// A host was chosen for a job.
    Placed {
        ticket: Ticket,
        host: String,
        ranking: Vec<RankedHost>,
        /// Why that is not the one that its task asks for.
        reassigned: String,
    },
    /// A host begins a job.
    Claim { ticket: Ticket, host: String },
    /// A running job has news.
    Progress {
        ticket: Ticket,
        report: Option<Box<AgentReport>>,
        /// An agent is about to start.
        spending: bool,
    },
    /// A running job would like to be allowed to spend this much in all.
    AskForMoney { ticket: Ticket, wanted: Amount },
    /// A host hands in a job's result.
    Finish { ticket: Ticket, host: String, result: Box<JobResult> },
    /// Whoever ran the mission before is gone, with its claims and its queue.
    Recover,
    /// A job in this state is taken from its host: a running one's is silent, a queued one's busy or gone.
    TakeBack { ticket: Ticket, state: JobState },
    /// Scoring's answer to the evidence as it stood at `revision`.
    Advice { revision: usize, plan: Box<Plan>, verdict: Option<Verdict> },
    /// A person chooses the winner.
    Pick { attempt_id: String, decided: Decided },
    /// A person gives the mission up.
    Abandon(Decided),
    /// A person answers an agent or the judge.
    Answer(Direction),
    /// A person speaks to all the agents at work.
    Note(Direction),
    /// By the caller of this name.
    WithdrawNote(String),
    /// The caller of this name has the round scored as it stands.
    CallRound(String),
    /// `total` has the measures of the budget that are to change.
    Continue {
        feedback: Direction,
        total: Amount,
        /// A ready-made candidate, which is then all that the round adds.
        entry: Option<Box<AttemptSpec>>,
    },
    /// Stop, and keep the work.
    Interrupt,
    /// Go on after an interruption or a hold.
    Resume,
    /// Stop for good.
    Cancel,
    /// The winner is to land.
    BeginLanding(delivery::Request),
    /// The commit that the target was moved to, or why it was not.
    FinishLanding { onto: String, outcome: Result<String, Failure> },
}

/// A task's new state, and what to do once it is stored.
pub struct Outcome {
    /// The task after the step.
    pub state: TaskState,
    /// In the order in which they arose.
    pub effects: Vec<Effect>,
}

/// The first step of a mission that has been admitted.
pub fn start(
    mission_id: &str,
    spec: &MissionSpec,
    admitted: Admitted,
    session_key: &str,
    now: Timestamp,
) -> Outcome {
    let state = TaskState { session_key: session_key.to_owned(), ..TaskState::default() };
    let mut step = Step::new(TaskFacts { mission_id, spec, state: &state }, now);
    let blobs = step.facts().task().blobs().chain(spec.own_blobs()).cloned().collect();
    step.record(Detail::Submitted(spec.clone())).blobs = blobs;
    step.record(Detail::Admitted(admitted));
    step.conclude(TaskFacts { mission_id, spec, state: &state })
}

/// Applies one input.
pub fn step(facts: TaskFacts, input: &Input, now: Timestamp) -> Result<Outcome, Refusal> {
    let mut step = Step::new(facts, now);
    match input {
        Input::Placed { ticket, host, ranking, reassigned } => {
            step.place(ticket, host, ranking, reassigned)
        }
        Input::Claim { ticket, host } => step.claim(ticket, host)?,
        Input::Progress { ticket, report, spending } => {
            step.note_progress(ticket, report.as_deref(), *spending)?
        }
        Input::AskForMoney { ticket, wanted } => {
            step.raise_grant(facts.claimed(ticket, regatta_proto::JobState::Running)?, *wanted)
        }
        Input::Finish { ticket, host, result } => step.finish(ticket, host, result)?,
        Input::Recover => step.recover(),
        Input::TakeBack { ticket, state } => step.take_back(ticket, *state),
        Input::Advice { revision, plan, verdict } => {
            step.take_advice(*revision, plan, verdict.as_ref())
        }
        Input::Pick { attempt_id, decided } => step.pick(attempt_id, decided)?,
        Input::Abandon(decided) => step.abandon(decided)?,
        Input::Answer(answer) => step.answer(answer)?,
        Input::Note(note) => step.post_note(note)?,
        Input::WithdrawNote(by) => step.withdraw_note(format!("{by} withdrew it"))?,
        Input::CallRound(by) => step.call_round(by)?,
        Input::Continue { feedback, total, entry } => {
            step.go_again(feedback, *total, entry.as_deref())?
        }
        Input::Interrupt => step.interrupt(),
        Input::Resume => step.resume()?,
        Input::Cancel => step.cancel()?,
        Input::BeginLanding(request) => step.begin_landing(request)?,
        Input::FinishLanding { onto, outcome } => step.finish_landing(onto, outcome)?,
    }
    Ok(step.conclude(facts))
}

/// A step in progress. Each kind of input adds its method in a file of its own.
struct Step<'a> {
    mission_id: &'a str,
    spec: &'a MissionSpec,
    now: Timestamp,
    state: TaskState,
    effects: Vec<Action>,
}

impl<'a> Step<'a> {
    fn new(facts: TaskFacts<'a>, now: Timestamp) -> Self {
        Self {
            mission_id: facts.mission_id,
            spec: facts.spec,
            now,
            state: facts.state.clone(),
            effects: Vec::new(),
        }
    }

    fn facts(&self) -> TaskFacts<'_> {
        TaskFacts { mission_id: self.mission_id, spec: self.spec, state: &self.state }
    }

    fn conclude(mut self, before: TaskFacts) -> Outcome {
        self.pass_note_on();
        self.advance();
        if before.member().is_some() {
            if self.facts().news() != before.news() {
                self.effects.push(Action::Review(self.about()));
            }
        } else if let (after, hold) = self.facts().status()
            && after != before.status().0
        {
            self.record(Detail::StateChanged(StateChanged { state: after.into(), hold }));
        }
        let effects =
            self.effects.into_iter().map(|action| Effect { action: Some(action) }).collect();
        Outcome { state: self.state, effects }
    }

    fn about(&self) -> About {
        About { task_id: self.facts().task().id.clone() }
    }

    /// Adds an event for the ledger. It gets its sequence number when it is stored.
    fn record(&mut self, detail: Detail) -> &mut Event {
        self.effects.push(Action::Record(Box::new(Event {
            mission_id: self.mission_id.to_owned(),
            task_id: self.facts().task().id.clone(),
            time: Some(self.now),
            detail: Some(detail),
            ..Event::default()
        })));
        match self.effects.last_mut() {
            Some(Action::Record(event)) => event,
            _ => unreachable!("an event was just pushed"),
        }
    }

    /// Adds an event about the job at `index`.
    fn record_job(&mut self, index: usize, detail: Detail) -> &mut Event {
        let job = &self.state.jobs[index];
        let ids = (job.id.clone(), job.attempt_id.clone());
        let event = self.record(detail);
        (event.job_id, event.attempt_id) = ids;
        event
    }
}
