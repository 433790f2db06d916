//! From evidence to a winner: consulting scoring, and taking its advice.

use regatta_proto::event::Detail;
use regatta_proto::{Decided, JobKind, Outcome, PickMode, Picked, Plan, Verdict};

use super::state::{Halt, Pick};
use super::{Action, Race, Step};

impl Race<'_> {
    /// Whether scoring's advice would be acted on.
    pub fn wants_advice(self) -> bool {
        self.state.verdict.is_none()
            && self.state.halt() == Halt::None
            && self.under_way()
            && self.pending_note().is_none()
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
        self.state.advised = self.race().is_asked().then_some(revision as u32);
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
            self.crown(&verdict.leader, None);
        }
    }

    /// `decided` is absent where scoring chose.
    pub(super) fn crown(&mut self, attempt_id: &str, decided: Option<Decided>) {
        let Some(work) = self.race().finished_work(attempt_id) else { return };
        let commit = work.candidate.as_ref().map(|it| it.commit.clone()).unwrap_or_default();
        let (by_person, first_job) = (decided.is_some(), self.state.jobs.len() as u32);
        self.state.pick = Some(Pick { attempt_id: attempt_id.to_owned(), by_person, first_job });
        self.record(Detail::Picked(Picked { commit, by_person, decided })).attempt_id =
            attempt_id.to_owned();
    }
}
