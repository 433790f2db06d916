//! A race's rounds: starting another with feedback, and calling one without waiting for all.

use regatta_proto::event::Detail;
use regatta_proto::{
    Addition, Admitted, Amount, AttemptSpec, Budget, Decided, Direction, DirectionKind, JobKind,
    LandingState, MissionState, Purpose, Spending,
};

use super::MAX_ATTEMPTS;
use super::state::{AddedAttempt, Directed, Halt};
use super::{Refusal, Step, TaskFacts};

impl<'a> TaskFacts<'a> {
    /// The feedback that began this round, unless it is the first.
    pub(super) fn round(self) -> Option<&'a Directed> {
        self.feedback().next_back()
    }

    pub(super) fn feedback(self) -> impl DoubleEndedIterator<Item = &'a Directed> {
        self.state
            .directions
            .iter()
            .filter(|directed| directed.direction.kind() == DirectionKind::Feedback)
    }

    /// The index of this round's first job.
    pub(super) fn round_start(self) -> usize {
        self.round().map_or(0, |round| round.first_job as usize)
    }

    /// Whether this round leaves an attempt as it is.
    pub(super) fn is_benched(self, attempt_id: &str) -> bool {
        self.round().is_some_and(|round| round.benched.iter().any(|id| id == attempt_id))
    }

    /// Whether an attempt's agent is no longer to be run or waited for.
    pub(super) fn is_left_behind(self, attempt_id: &str) -> bool {
        self.state.is_called || self.is_benched(attempt_id)
    }

    /// Whether the winner is on the target, or may be on its way there.
    pub(super) fn may_have_landed(self) -> bool {
        // A push that is held may have arrived all the same.
        self.state.jobs.iter().any(|job| job.kind() == JobKind::Land)
            || self.landing().is_some_and(|(landing, _)| {
                !landing.for_pull_request && landing.state() != LandingState::Held
            })
    }

    /// The attempts that feedback is for.
    fn hearers(self, feedback: &Direction) -> Result<Vec<String>, Refusal> {
        let mut attempt_ids = match feedback.attempt_ids.as_slice() {
            [] => self.latest_attempts(),
            named => named.to_vec(),
        };
        attempt_ids.sort();
        attempt_ids.dedup();
        for id in &attempt_ids {
            let has_agent = self.require_attempt(id)?.agent().is_some();
            has_agent
                .then_some(())
                .ok_or(Refusal::NotNow(format!("{id} has no agent to give feedback to")))?;
        }
        if attempt_ids.is_empty() {
            return Err(Refusal::NotNow("the race has no agent to give feedback to".to_owned()));
        }
        Ok(attempt_ids)
    }

    fn require_room_for(self, entry: &AttemptSpec) -> Result<String, Refusal> {
        let id = entry.id.clone();
        match self.attempt_spec(&id) {
            Some(_) => Err(Refusal::NotNow(format!("the race already has an attempt `{id}`"))),
            None if self
                .attempt_specs()
                .filter(|spec| self.made_by(&spec.id).is_none())
                .count()
                >= 2 * MAX_ATTEMPTS =>
            {
                Err(Refusal::NotNow(format!(
                    "a race takes no more than {} attempts in all its rounds",
                    2 * MAX_ATTEMPTS
                )))
            }
            None => Ok(id),
        }
    }

    fn judges_comments(self, attempt_id: &str) -> Option<String> {
        let remarks = self.state.verdict.as_ref()?.standing(attempt_id)?.remarks.iter();
        let comments = remarks
            .filter(|remark| remark.topic == "judge")
            .map(|remark| format!("    {}\n", remark.text));
        Some(comments.collect::<String>()).filter(|comments| !comments.is_empty())
    }

    /// Each agent's latest attempt at the task itself.
    fn latest_attempts(self) -> Vec<String> {
        let is_repaired =
            |id: &str| self.state.added.iter().any(|added| added.addition.repairs == id);
        let is_helper = |id: &str| {
            self.addition(id).is_some_and(|addition| addition.purpose() != Purpose::Repair)
        };
        let agents = self.attempt_specs().filter(|spec| spec.agent().is_some());
        agents
            .map(|spec| spec.id.clone())
            .filter(|id| !is_repaired(id) && !is_helper(id) && !self.is_held_back(id))
            .collect()
    }
}

impl Step<'_> {
    /// `total` has the measures of the budget that are to change.
    pub(super) fn go_again(
        &mut self,
        feedback: &Direction,
        total: Amount,
        entry: Option<&AttemptSpec>,
    ) -> Result<(), Refusal> {
        let facts = self.facts();
        match facts.status().0 {
            _ if facts.state.halt() == Halt::Cancelled => return Err(facts.ended()),
            MissionState::Refused => return Err(Refusal::Ended),
            _ if facts.pending_note().is_some() => return Err(Refusal::NoteUndelivered),
            _ if facts.may_have_landed() => return Err(Refusal::AlreadyLanded),
            state if state == MissionState::Running || facts.state.verdict.is_none() => {
                return Err(Refusal::RoundOpen);
            }
            _ => facts.require_room()?,
        }
        let attempt_ids = match entry {
            Some(entry) => vec![facts.require_room_for(entry)?],
            None => facts.hearers(feedback)?,
        };
        let judged = attempt_ids
            .iter()
            .filter_map(|id| Some((id.clone(), facts.judges_comments(id)?)))
            .collect();
        if let Some(pick) = self.state.pick.as_ref().filter(|pick| pick.by_person) {
            self.state.persons_pick.clone_from(&pick.attempt_id);
        }
        attempt_ids.iter().for_each(|id| self.keep_candidate(id));
        let benched = self
            .facts()
            .attempt_specs()
            .map(|attempt| attempt.id.clone())
            .filter(|id| !attempt_ids.contains(id))
            .collect();
        let state = &mut self.state;
        (state.verdict, state.pick, state.landing, state.is_called) = (None, None, None, false);
        state.set_halt(Halt::None);
        state.added.extend(entry.map(|spec| AddedAttempt {
            spec: spec.clone(),
            addition: Addition { id: spec.id.clone(), ..Addition::default() },
            ..AddedAttempt::default()
        }));
        self.deliver(Directed {
            direction: Direction { attempt_ids, ..feedback.clone() },
            benched,
            judged,
            first_job: 0,
        });

        self.state.budget = self.fund_round(total)?.map(Box::new);
        let budget = self.facts().budget().cloned();
        self.record(Detail::Admitted(Admitted {
            approver: feedback.sender.clone(),
            budget,
            prices: None,
        }))
        .blobs
        .extend(entry.and_then(AttemptSpec::patch_blob).cloned());
        Ok(())
    }

    /// Splits what the earlier rounds have left.
    fn fund_round(&self, changed: Amount) -> Result<Option<Budget>, Refusal> {
        let facts = self.facts();
        let before = facts.budget().and_then(|budget| budget.total).unwrap_or_default();
        if changed.in_measures_of(before) != changed {
            return Err(Refusal::NotNow("the mission has no such budget to change".to_owned()));
        }
        let Some(budget) = facts.budget() else { return Ok(None) };
        let (total, purses) = (changed.zip(before, Option::or), facts.purses());
        let left = total.minus(facts.spending().map(Spending::charged).unwrap_or_default());
        let funded = purses.split(&Budget { total: Some(total), ..budget.clone() }, left);
        funded.map(Some).ok_or(Refusal::BudgetSpent(total))
    }

    pub(super) fn call_round(&mut self, by: &str) -> Result<(), Refusal> {
        let facts = self.facts();
        facts.require_open()?;
        if facts.pending_note().is_some() {
            return Err(Refusal::NoteUndelivered);
        } else if !facts.under_way() {
            return Err(Refusal::NotNow("no agent has started yet".to_owned()));
        }
        if !std::mem::replace(&mut self.state.is_called, true) {
            self.record(Detail::RoundCalled(Decided { by: by.to_owned(), digest: String::new() }));
            self.stop_those(|kind| kind == JobKind::Attempt);
        }
        self.go_on()
    }
}
