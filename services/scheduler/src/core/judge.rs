//! From evidence to a winner: consulting scoring, taking its advice, and a person's pick.

use regatta_proto::event::Detail;
use regatta_proto::{JobKind, LandingState, Outcome, PickMode, Picked, Plan, TaskPhase, Verdict};

use super::state::{Halt, Pick};
use super::{Action, Race, Refusal, Step};

impl Race<'_> {
    /// Whether scoring's advice would be acted on.
    pub fn wants_advice(self) -> bool {
        self.state.verdict.is_none()
            && self.state.halt() == Halt::None
            && self.under_way()
            && self.errand().is_none()
    }
}

impl Step<'_> {
    pub(super) fn consult(&mut self) {
        if self.race().wants_advice() {
            self.effects.push(Action::Consult(self.about()));
        }
    }

    pub(super) fn take_advice(&mut self, revision: usize, plan: &Plan, verdict: Option<&Verdict>) {
        // Whatever made the advice stale has asked for more.
        if revision != self.race().revision() || !self.race().wants_advice() {
            return;
        }
        if let Some(verdict) = verdict {
            return self.settle(verdict);
        }
        for attempt_id in &plan.check_attempts {
            let race = self.race();
            if race.finished_candidate(attempt_id).is_some()
                && race.check_stage(attempt_id).0.is_due()
            {
                self.issue(JobKind::Check, attempt_id);
            }
        }
        if plan.check_base && self.race().stage(JobKind::BaseCheck, "").is_due() {
            self.issue(JobKind::BaseCheck, "");
        }
        plan.exams.iter().for_each(|exam| self.set_exam(exam));
        plan.hearings.iter().for_each(|hearing| self.hold_hearing(hearing));
        plan.recruits.iter().for_each(|recruit| self.enlist(recruit));
    }

    fn settle(&mut self, verdict: &Verdict) {
        if verdict.outcome() == Outcome::NoSurvivor && self.race().mishap().is_some() {
            self.state.set_halt(Halt::Mishap);
            return self.stop_jobs();
        }
        self.state.verdict = Some(verdict.clone());
        self.record(Detail::Ranked(verdict.clone()));
        self.stop_jobs();
        if self.race().task().is_read_only()
            || (self.spec.pick() == PickMode::Auto
                && !(verdict.close && self.spec.policy().ask_on_close_call))
        {
            self.crown(&verdict.leader, false);
        }
    }

    pub(super) fn pick(&mut self, attempt_id: &str) -> Result<(), Refusal> {
        let race = self.race();
        if race.attempt_spec(attempt_id).is_none() {
            let known: Vec<&str> =
                race.attempt_specs().map(|attempt| attempt.id.as_str()).collect();
            return Err(Refusal::NoAttempt {
                given: attempt_id.to_owned(),
                known: known.join(", "),
            });
        }
        match &race.state.pick {
            _ if race.state.halt() == Halt::Cancelled => return Err(Refusal::Cancelled),
            _ if race.refusal().is_some() => return Err(Refusal::Ended),
            _ if race.state.verdict.is_none() => return Err(Refusal::NotJudged),
            Some(pick) if race.member().is_some() && pick.attempt_id != attempt_id => {
                return Err(Refusal::AlreadyPicked(pick.attempt_id.clone()));
            }
            None if race.member().is_some_and(|it| it.phase() == TaskPhase::Ready) => {
                return Err(Refusal::NotJudged);
            }
            _ if race.member().is_some() && !race.may_join(attempt_id) => {
                return Err(Refusal::FailedChecks(attempt_id.to_owned()));
            }
            _ if race.finished_candidate(attempt_id).is_none() => {
                return Err(Refusal::NoCandidate(attempt_id.to_owned()));
            }
            _ if race.spec.land && !race.may_land(attempt_id) => {
                return Err(Refusal::FailedChecks(attempt_id.to_owned()));
            }
            Some(pick) if pick.attempt_id == attempt_id => return Ok(()),
            Some(pick) if pick.by_person => {
                return Err(Refusal::AlreadyPicked(pick.attempt_id.clone()));
            }
            _ => {}
        }
        // A push that is held may have arrived all the same.
        let pushed = race.state.jobs.iter().any(|job| job.kind() == JobKind::Land);
        if pushed
            || race.landing().is_some_and(|(landing, _)| landing.state() != LandingState::Held)
        {
            return Err(Refusal::AlreadyLanded);
        }
        self.state.landing = None;
        self.crown(attempt_id, true);
        Ok(())
    }

    fn crown(&mut self, attempt_id: &str, by_person: bool) {
        let commit = match self.race().finished_candidate(attempt_id) {
            Some(candidate) => candidate.commit.clone(),
            None if self.race().task().is_read_only() && !attempt_id.is_empty() => String::new(),
            None => return,
        };
        let picked = Picked { commit, by_person };
        self.state.pick = Some(Pick {
            attempt_id: attempt_id.to_owned(),
            by_person,
            first_job: self.state.jobs.len() as u32,
        });
        self.record(Detail::Picked(picked)).attempt_id = attempt_id.to_owned();
    }
}
