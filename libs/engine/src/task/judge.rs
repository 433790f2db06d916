//! From evidence to a winner: consulting scoring, and taking its advice.

use regatta_proto::event::Detail;
use regatta_proto::{Decided, JobKind, Outcome, PickMode, Picked, Plan, Verdict};

use super::earlier::KeptPick;
use super::state::{Halt, Pick};
use super::{Action, Step, TaskFacts};

impl TaskFacts<'_> {
    /// Whether scoring's advice would be acted on.
    pub fn wants_advice(self) -> bool {
        self.state.verdict.is_none()
            && self.state.halt() == Halt::None
            && self.under_way()
            && self.pending_note().is_none()
            && self.system_task().is_none()
            && !self.is_screening()
    }
}

impl Step<'_> {
    pub(super) fn consult(&mut self) {
        if self.facts().wants_advice() {
            self.effects.push(Action::Consult(self.about()));
        }
    }

    pub(super) fn take_advice(&mut self, revision: usize, plan: &Plan, verdict: Option<&Verdict>) {
        // Whatever made the advice stale has asked for more.
        if revision != self.facts().revision() || !self.facts().wants_advice() {
            return;
        }
        let lacks_screenshots = self.take_screenshots();
        match verdict {
            Some(_) if lacks_screenshots => return,
            Some(verdict) => return self.settle(verdict),
            None => {}
        }
        self.state.advised = self.facts().is_asked().then_some(revision as u32);
        for attempt_id in &plan.check_attempts {
            let facts = self.facts();
            if facts.finished_candidate(attempt_id).is_some()
                && facts.check_stage(attempt_id).0.is_due()
            {
                self.issue(JobKind::Check, attempt_id);
            }
        }
        if plan.check_base && self.facts().stage(JobKind::BaseCheck, "").is_due() {
            self.issue(JobKind::BaseCheck, "");
        }
        plan.exams.iter().for_each(|exam| self.set_exam(exam));
        plan.hearings
            .iter()
            .filter(|_| !lacks_screenshots)
            .for_each(|hearing| self.hold_hearing(hearing));
        let additions = plan
            .additions
            .iter()
            .filter(|addition| addition.exhibits.is_empty() || !lacks_screenshots);
        additions.for_each(|addition| self.add_attempt(addition));
        if !plan.escalation.is_empty() {
            self.escalate(&plan.escalation);
        }
    }

    fn settle(&mut self, verdict: &Verdict) {
        if verdict.outcome() == Outcome::NoSurvivor && self.facts().host_failure().is_some() {
            self.state.set_halt(Halt::HostFailed);
            return self.stop_jobs();
        }
        let (facts, mut verdict) = (self.facts(), verdict.clone());
        let is_manual = self.spec.pick() == PickMode::Manual;
        let kept = facts.kept_pick(&verdict, is_manual);
        verdict.notes.extend(kept.iter().map(KeptPick::note));
        let (winner, by_person) = match &kept {
            Some(kept) => (kept.winner.clone(), kept.is_the_same),
            None => (verdict.leader.clone(), false),
        };
        let risk = verdict.standing(&winner).map(|standing| standing.too_risky.clone());
        verdict.notes.splice(..0, risk.filter(|risk| !risk.is_empty() && self.spec.is_to_land()));
        let is_in_doubt = !by_person
            && (verdict.question.is_some() || (self.spec.is_to_land() && verdict.doubts(&winner)));
        let is_left_to_a_person = is_manual
            || (verdict.close && self.spec.policy().ask_on_close_call)
            // A graph acts on a winner at once.
            || (is_in_doubt && facts.member().is_some());
        let has_winner = facts.task().is_read_only() || kept.is_some() || !is_left_to_a_person;

        (self.state.verdict, self.state.has_kept_pick) = (Some(verdict.clone()), kept.is_some());
        self.record(Detail::Ranked(verdict));
        self.stop_jobs();
        if has_winner {
            let awaits_person = is_in_doubt || (is_manual && kept.is_some());
            self.set_winner(
                Pick { attempt_id: winner, by_person, awaits_person, first_job: 0 },
                None,
            );
        }
    }

    /// `decided` is present where a person has just chosen.
    pub(super) fn set_winner(&mut self, pick: Pick, decided: Option<Decided>) {
        let Some(work) = self.facts().finished_work(&pick.attempt_id) else { return };
        let commit =
            work.candidate.as_ref().map(|candidate| candidate.commit.clone()).unwrap_or_default();
        // A winner that is only confirmed is on its branch already.
        let first_job =
            match self.state.pick.as_ref().filter(|old| old.attempt_id == pick.attempt_id) {
                Some(old) => old.first_job,
                None => {
                    self.state.landing = None;
                    self.state.jobs.len() as u32
                }
            };
        self.record(Detail::Picked(Picked { commit, by_person: pick.by_person, decided }))
            .attempt_id = pick.attempt_id.clone();
        self.state.pick = Some(Pick { first_job, ..pick });
    }
}
