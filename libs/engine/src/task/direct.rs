//! What a person tells agents in the middle of a round: an answer to one, or a note to all.
//!
//! An agent that runs without a terminal cannot be spoken to, so each is given its words at the
//! start of another run. A note waits until no agent is running, and one step then delivers it to all.

use regatta_proto::event::Detail;
use regatta_proto::{Direction, DirectionKind, DirectionState, JobKind};

use super::state::{Directed, Halt};
use super::{Refusal, Step, TaskFacts};

const MAX_DIRECTIONS: usize = 100;

impl<'a> TaskFacts<'a> {
    /// What an attempt's agent has been told, oldest first.
    pub(super) fn told(self, attempt_id: &str) -> impl DoubleEndedIterator<Item = &'a Directed> {
        self.delivered_directions().filter(move |directed| {
            directed.direction.attempt_ids.iter().any(|id| id == attempt_id)
        })
    }

    pub(super) fn delivered_directions(self) -> impl DoubleEndedIterator<Item = &'a Directed> {
        self.state
            .directions
            .iter()
            .filter(|directed| directed.direction.state() == DirectionState::Delivered)
    }

    /// The index before which an attempt's jobs of a kind no longer stand, since it was told more.
    pub(super) fn stands_from(self, kind: JobKind, attempt_id: &str) -> u32 {
        let latest = match kind {
            JobKind::Attempt | JobKind::Check | JobKind::Screenshots => {
                self.told(attempt_id).next_back()
            }
            JobKind::Prepare => self
                .told(attempt_id)
                .rfind(|directed| directed.direction.kind() == DirectionKind::Feedback),
            // These are about several attempts.
            JobKind::Exam | JobKind::Vote => self
                .delivered_directions()
                .rfind(|directed| directed.direction.kind() != DirectionKind::Answer),
            _ => None,
        };
        latest.map_or(0, |directed| directed.first_job)
    }

    /// What an attempt has stopped to ask, while an answer can still be of use.
    pub fn question(self, attempt_id: &str) -> Option<&'a str> {
        let asked = &self.stage(JobKind::Attempt, attempt_id).result()?.question;
        let is_over = self.state.verdict.is_some()
            || self.task().case().is_some()
            || self.state.halt() == Halt::Cancelled;
        (!asked.is_empty() && !is_over && !self.is_left_behind(attempt_id)).then_some(asked)
    }

    pub(super) fn is_asked(self) -> bool {
        self.attempt_specs().any(|spec| self.question(&spec.id).is_some())
    }

    /// The index of the note that waits to be delivered, if there is one.
    pub fn pending_note(self) -> Option<usize> {
        self.state
            .directions
            .iter()
            .position(|directed| directed.direction.state() == DirectionState::Pending)
    }

    /// Whether no agent is to start, since a note is waiting for them all to stop.
    pub(super) fn holds_for_note(self) -> bool {
        self.pending_note().is_some_and(|at| !self.state.directions[at].direction.patient)
    }

    /// The agents that are still in the round. One whose work is being repaired is not.
    fn racers(self) -> Vec<String> {
        let is_racing = |id: &&String| {
            let has_failed = [JobKind::Prepare, JobKind::Attempt]
                .iter()
                .any(|kind| self.stage(*kind, id).failure().is_some());
            let is_repaired = self.attempt_specs().any(|other| {
                other.id != **id && self.purse(&other.id) == *id && !self.is_benched(&other.id)
            });
            !has_failed && !is_repaired && !self.is_left_behind(id)
        };
        self.attempt_specs()
            .filter(|spec| spec.agent().is_some())
            .map(|spec| &spec.id)
            .filter(is_racing)
            .cloned()
            .collect()
    }

    /// Refuses unless its round has begun and is undecided.
    pub fn require_open(self) -> Result<(), Refusal> {
        match self.member() {
            Some(member)
                if member.system_task.is_some()
                    || member.start.is_none()
                    || self.state.jobs.is_empty() =>
            {
                Err(Refusal::NotNow("the task has not started".to_owned()))
            }
            _ if self.state.halt() == Halt::Cancelled => Err(self.ended()),
            _ if !self.is_open() => Err(Refusal::RoundOver),
            _ => Ok(()),
        }
    }

    pub(super) fn require_room(self) -> Result<(), Refusal> {
        let too_many = || {
            Refusal::NotNow(format!(
                "a task takes at most {MAX_DIRECTIONS} answers, notes and rounds"
            ))
        };
        (self.state.directions.len() < MAX_DIRECTIONS).then_some(()).ok_or_else(too_many)
    }
}

impl Step<'_> {
    pub(super) fn answer(&mut self, answer: &Direction) -> Result<(), Refusal> {
        let facts = self.facts();
        if let Some(question) = facts.open_question() {
            return self.settle_dispute(&question.clone(), answer);
        }
        facts.require_open()?;
        facts.require_room()?;
        for id in &answer.attempt_ids {
            facts.require_attempt(id)?;
            facts.question(id).ok_or_else(|| Refusal::NotAsking(id.clone()))?;
        }
        self.deliver(Directed { direction: answer.clone(), ..Directed::default() });
        self.go_on()
    }

    pub(super) fn post_note(&mut self, note: &Direction) -> Result<(), Refusal> {
        let facts = self.facts();
        facts.require_open()?;
        facts.require_room()?;
        if facts.pending_note().is_some() {
            return Err(Refusal::NoteUndelivered);
        } else if facts.racers().is_empty() {
            return Err(Refusal::NotNow("no agent is still in the round".to_owned()));
        }
        let direction = Direction {
            state: DirectionState::Pending.into(),
            create_time: Some(self.now),
            ..note.clone()
        };
        self.record(Detail::Directed(direction.clone()));
        self.state.directions.push(Directed { direction, ..Directed::default() });
        if !note.patient {
            self.stop_those(is_in_the_way);
        }
        Ok(())
    }

    pub(super) fn withdraw_note(&mut self, reason: String) -> Result<(), Refusal> {
        let at = self.facts().pending_note().ok_or(Refusal::NoNote)?;
        let note = &mut self.state.directions[at].direction;
        (note.state, note.reason) = (DirectionState::Withdrawn.into(), reason);
        let note = note.clone();
        self.record(Detail::Directed(note));
        self.consult();
        Ok(())
    }

    /// Delivers the note that waits, if now it can reach every racer; or drops it, if it never can.
    pub(super) fn pass_note_on(&mut self) {
        let facts = self.facts();
        let Some(at) = facts.pending_note() else { return };
        let racers = facts.racers();
        let is_due =
            |id: &String| facts.stage(JobKind::Attempt, id).is_due() && !facts.is_held_back(id);
        let is_owed_a_run =
            !facts.holds_for_note() && facts.under_way() && racers.iter().any(is_due);

        let why_not = match racers.iter().find(|id| facts.has_run_out(id)) {
            _ if !facts.is_open() => "the mission ended first".to_owned(),
            _ if facts.state.halt() != Halt::None || is_owed_a_run => return,
            _ if facts.live_jobs().any(|(_, job)| is_in_the_way(job.kind())) => return,
            Some(id) => {
                format!("{id} has spent its share of the budget, and so could not have acted on it")
            }
            None if racers.is_empty() => "no agent was left in the round".to_owned(),
            None => {
                let mut note = self.state.directions.remove(at);
                note.direction.attempt_ids = racers;
                return self.deliver(note);
            }
        };
        let _ = self.withdraw_note(why_not);
    }

    pub(super) fn deliver(&mut self, mut directed: Directed) {
        directed.first_job = self.state.jobs.len() as u32;
        directed.direction.set_state(DirectionState::Delivered);
        directed.direction.create_time.get_or_insert(self.now);
        self.record(Detail::Directed(directed.direction.clone()));
        self.state.directions.push(directed);
        self.consult();
    }

    /// A race that was interrupted goes on when a person acts on it. A graph resumes its own tasks.
    pub(super) fn go_on(&mut self) -> Result<(), Refusal> {
        self.consult();
        if self.state.member.is_none() { self.resume() } else { Ok(()) }
    }
}

/// Whether a job of this kind rests on the work that a note is about to change.
fn is_in_the_way(kind: JobKind) -> bool {
    matches!(
        kind,
        JobKind::Attempt | JobKind::Check | JobKind::Exam | JobKind::Vote | JobKind::Screenshots
    )
}
