//! The decisions, as one pure function: a task and an input give the new task and its effects.
//!
//! There is no clock, network or database in here. A task stores only facts: its jobs with their
//! results, and what scoring and people decided. Everything else is worked out from those, in
//! [`facts`] and [`view`]. An input records one more fact, and [`advance`] then issues whatever
//! has become due, so recovering from a crash is no different from carrying on.

mod advance;
mod alerts;
mod claims;
mod decide;
mod direct;
mod earlier;
mod errand;
mod facts;
mod inquiry;
mod judge;
mod land;
mod member;
mod money;
mod orders;
mod prompts;
mod push;
mod retry;
mod round;
mod state;
mod stop;
#[cfg(test)]
pub mod tests;
mod view;

use regatta_proto::event::Detail;
use regatta_proto::time::Timestamp;
use regatta_proto::{
    Admitted, AgentReport, Amount, AttemptSpec, Decided, Direction, Event, Failure, JobResult,
    JobState, MissionSpec, Plan, RankedHost, StateChanged, Ticket, Upload, Verdict,
};

pub use alerts::alert;
pub use decide::digest_of;
pub use facts::Race;
pub use member::spec_of;
pub use money::Purses;
pub use state::{
    About, Action, Chore, Conflict, Effect, Enqueue, Errand, Halt, Member, Place, TaskState, Tip,
};
pub use view::title;

/// Something that happened to a task.
#[derive(Clone, Debug)]
pub enum Input {
    /// A host was chosen for a job.
    Placed {
        ticket: Ticket,
        host: String,
        ranking: Vec<RankedHost>,
        /// Why that is not the one that its task asks for.
        reassigned: String,
    },
    Claim {
        ticket: Ticket,
        host: String,
    },
    Progress {
        ticket: Ticket,
        report: Option<Box<AgentReport>>,
        /// An agent is about to start.
        spending: bool,
    },
    Finish {
        ticket: Ticket,
        host: String,
        result: Box<JobResult>,
    },
    /// Whoever ran the mission before is gone, with its claims and its queue.
    Recover,
    /// A job in this state is taken from its host: a running one's is silent, a queued one's busy or gone.
    TakeBack {
        ticket: Ticket,
        state: JobState,
    },
    /// Scoring's answer to the evidence as it stood at `revision`.
    Advice {
        revision: usize,
        plan: Box<Plan>,
        verdict: Option<Verdict>,
    },
    Pick {
        attempt_id: String,
        decided: Decided,
    },
    Abandon(Decided),
    Answer(Direction),
    Note(Direction),
    /// By the caller of this name.
    WithdrawNote(String),
    CallRound(String),
    /// `total` has the measures of the budget that are to change.
    Continue {
        feedback: Direction,
        total: Amount,
        /// A ready-made candidate, which is then all that the round adds.
        entry: Option<Box<AttemptSpec>>,
    },
    Interrupt,
    Resume,
    Cancel,
    BeginLanding {
        target: String,
        onto: String,
        upload: Option<Upload>,
    },
    /// The commit that the target was moved to, or why it was not.
    FinishLanding {
        onto: String,
        outcome: Result<String, Failure>,
    },
}

/// Why an input was not accepted. The task is then unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the ticket no longer holds its job")]
    StaleTicket,
    #[error("the mission has already ended")]
    Ended,
    #[error("the mission was cancelled")]
    Cancelled,
    #[error("the mission's attempts have not all been judged")]
    NotJudged,
    #[error("there is no attempt `{given}`; the mission has {known}")]
    NoAttempt { given: String, known: String },
    #[error("{attempt_id} did not finish, so it cannot be picked: {why}")]
    Unfinished { attempt_id: String, why: String },
    #[error("the mission was abandoned")]
    Abandoned,
    #[error("the mission is still running")]
    StillRunning,
    #[error("the mission has changed since it was shown")]
    ViewChanged,
    #[error("the round that is under way has not ended")]
    RoundOpen,
    #[error("the round has ended")]
    RoundOver,
    #[error("a note to the task's agents has not been delivered")]
    NoteUndelivered,
    #[error("no note is waiting to be delivered")]
    NoNote,
    #[error("{0} is not waiting for an answer")]
    NotAsking(String),
    #[error("that is not one of the answers, which are {0}")]
    NoSuchChoice(String),
    #[error("too little of the budget is left for another round: {0}")]
    TooLittleLeft(String),
    #[error("{0} was already picked")]
    AlreadyPicked(String),
    #[error("the mission's winner has landed, or is landing")]
    AlreadyLanded,
    #[error("the mission has no winner")]
    NoWinner,
    #[error("{0} did not pass the checks, so it cannot land")]
    FailedChecks(String),
    #[error("no landing on that commit was cleared")]
    NotCleared,
    #[error("{0}")]
    NoTask(String),
    #[error("{0}")]
    NotNow(String),
}

/// A task's new state, and what to do once it is stored.
pub struct Outcome {
    pub state: TaskState,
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
    let mut step = Step::new(Race { mission_id, spec, state: &state }, now);
    let blobs = step.race().task().blobs().chain(spec.own_blobs()).cloned().collect();
    step.record(Detail::Submitted(spec.clone())).blobs = blobs;
    step.record(Detail::Admitted(admitted));
    step.conclude(Race { mission_id, spec, state: &state })
}

/// Applies one input.
pub fn step(race: Race, input: &Input, now: Timestamp) -> Result<Outcome, Refusal> {
    let mut step = Step::new(race, now);
    match input {
        Input::Placed { ticket, host, ranking, reassigned } => {
            step.place(ticket, host, ranking, reassigned)
        }
        Input::Claim { ticket, host } => step.claim(ticket, host)?,
        Input::Progress { ticket, report, spending } => {
            step.note_progress(ticket, report.as_deref(), *spending)?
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
        Input::BeginLanding { target, onto, upload } => {
            step.begin_landing(target, onto, upload.as_ref())?
        }
        Input::FinishLanding { onto, outcome } => step.finish_landing(onto, outcome)?,
    }
    Ok(step.conclude(race))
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
    fn new(race: Race<'a>, now: Timestamp) -> Self {
        Self {
            mission_id: race.mission_id,
            spec: race.spec,
            now,
            state: race.state.clone(),
            effects: Vec::new(),
        }
    }

    fn race(&self) -> Race<'_> {
        Race { mission_id: self.mission_id, spec: self.spec, state: &self.state }
    }

    fn conclude(mut self, before: Race) -> Outcome {
        self.pass_note_on();
        self.advance();
        if before.member().is_some() {
            if self.race().news() != before.news() {
                self.effects.push(Action::Review(self.about()));
            }
        } else if let (after, hold) = self.race().status()
            && after != before.status().0
        {
            self.record(Detail::StateChanged(StateChanged { state: after.into(), hold }));
        }
        let effects =
            self.effects.into_iter().map(|action| Effect { action: Some(action) }).collect();
        Outcome { state: self.state, effects }
    }

    fn about(&self) -> About {
        About { task_id: self.race().task().id.clone() }
    }

    /// Adds an event for the ledger. It gets its sequence number when it is stored.
    fn record(&mut self, detail: Detail) -> &mut Event {
        self.effects.push(Action::Record(Box::new(Event {
            mission_id: self.mission_id.to_owned(),
            task_id: self.race().task().id.clone(),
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
