//! Landing on a source URL, where no client is needed: a host pushes, by compare-and-swap.
//!
//! The first push is aimed at the base. If the target has moved, the host says where to, and the
//! winner is merged with that, checked and pushed again.

use regatta_proto::{JobKind, LandingState};

use super::state::LandingRequest;
use super::{Step, TaskFacts};
use crate::delivery::{self, Push};

impl TaskFacts<'_> {
    /// Whether a cleared tree is waiting for, or in the hands of, the job that pushes it.
    pub fn is_pushing(self) -> bool {
        let is_for_target = self.state.landing.iter().all(|asked| !asked.options.for_pull_request);
        self.spec.source().url().is_some()
            && is_for_target
            && self.landing_state() == Some(LandingState::Cleared)
    }
}

impl Step<'_> {
    /// Begins the landing that the spec asks for.
    pub(super) fn begin_push(&mut self) {
        let facts = self.facts();
        let asked =
            facts.spec.land && facts.spec.source().url().is_some() && facts.state.landing.is_none();
        let is_held = facts.member().is_some() || facts.awaits_person();
        if asked && !is_held && facts.winner().is_some_and(|(winner, _)| facts.may_land(winner)) {
            self.request_landing(
                LandingRequest {
                    target: self.spec.target.clone(),
                    onto: self.spec.base.clone(),
                    ..LandingRequest::default()
                },
                &self.spec.holder,
            );
        }
    }

    /// Takes in the result of the job at `index`, if that was a push.
    pub(super) fn conclude_push(&mut self, index: usize) {
        let job = &self.state.jobs[index];
        let Some(result) =
            job.result.clone().filter(|result| job.kind() == JobKind::Land && !result.stopped)
        else {
            return;
        };
        let repaired = self.facts().repaired().cloned();
        let pushed = self.facts().landing().and_then(|(landing, _)| landing.candidate);
        let (Some(request), Some(pushed)) = (&mut self.state.landing, pushed) else { return };
        match (Push::of(&result), delivery::too_busy(&request.target, request.moves)) {
            (Push::Landed, _) => request.commit = Some(pushed.commit),
            (Push::Failed(failure), _) => request.hold = Some(failure.clone()),
            (Push::Overtaken(_), Some(hold)) => request.hold = Some(hold),
            (Push::Overtaken(tip), None) => {
                let (onto, moves) = (tip.to_owned(), request.moves + 1);
                let again = LandingRequest { onto, moves, repaired, ..request.clone() };
                return self.request_landing(again, "");
            }
        }
        self.record_landing("");
    }
}
