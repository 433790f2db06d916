//! Landing. A tree is cleared only for the commit that it was checked on top of.

use regatta_proto::event::Detail;
use regatta_proto::{
    Candidate, Failure, FailureKind, JobKind, Landing, LandingChanged, LandingState, Scorecard,
    Upload,
};

use super::facts::Stage;
use super::state::{Halt, LandingRequest};
use super::{Refusal, Step, TaskFacts};
use crate::delivery;

/// How far the winner is from being fit to go on top of the target.
enum Clearance<'a> {
    /// This job is due or live.
    Needs(JobKind, Stage<'a>),
    Cleared(&'a Candidate, Option<Scorecard>),
    /// Merging changes nothing: the target has it all.
    Contained,
    Held(Failure, Option<Scorecard>),
}

impl<'a> TaskFacts<'a> {
    /// The latest landing, and why it is held.
    pub fn landing(self) -> Option<(Landing, Option<Failure>)> {
        let request = self.state.landing.as_ref()?;
        let mut landing = Landing {
            target: request.target.clone(),
            onto: request.onto.clone(),
            ..Landing::default()
        };
        let (state, hold) = match self.clearance()? {
            Clearance::Needs(..) => (LandingState::Checking, None),
            Clearance::Contained => {
                landing.commit = request.onto.clone();
                (LandingState::Landed, None)
            }
            Clearance::Held(failure, scorecard) => {
                landing.scorecard = scorecard;
                (LandingState::Held, Some(failure))
            }
            Clearance::Cleared(candidate, scorecard) => {
                (landing.candidate, landing.scorecard) = (Some(candidate.clone()), scorecard);
                landing.commit = request.commit.clone().unwrap_or_default();
                match (&request.commit, &request.hold) {
                    (Some(_), _) => (LandingState::Landed, None),
                    (None, Some(hold)) => (LandingState::Held, Some(hold.clone())),
                    (None, None) => (LandingState::Cleared, None),
                }
            }
        };
        landing.scorecard.iter_mut().for_each(Scorecard::forget_ids);
        landing.set_state(state);
        Some((landing, hold))
    }

    pub(super) fn landing_state(self) -> Option<LandingState> {
        self.landing().map(|(landing, _)| landing.state())
    }

    /// Whether an attempt's candidate is cleared on top of the base.
    pub fn may_land(self, attempt_id: &str) -> bool {
        let run = self.check_stage(attempt_id).0.result();
        let scorecard = run.map(|run| self.scorecard(run, &self.spec.base));
        self.finished_candidate(attempt_id).map_or(self.spec.checks.is_empty(), |candidate| {
            delivery::has_passed(&self.spec.checks, candidate, scorecard.as_ref())
        })
    }

    pub(crate) fn due_for_landing(self) -> Option<JobKind> {
        match self.clearance()? {
            Clearance::Needs(kind, Stage::Due) => Some(kind),
            _ if self.is_pushing() && self.landing_stage(JobKind::Land)?.is_due() => {
                Some(JobKind::Land)
            }
            _ => None,
        }
    }

    /// The winner merged with the target, once that is done.
    pub fn merged(self) -> Option<&'a Candidate> {
        self.landing_stage(JobKind::Merge)?.result()?.candidate.as_ref()
    }

    fn landing_stage(self, kind: JobKind) -> Option<Stage<'a>> {
        Some(self.stage_since(self.state.landing.as_ref()?.first_job, kind, self.winner()?.0))
    }

    fn clearance(self) -> Option<Clearance<'a>> {
        let request = self.state.landing.as_ref()?;
        if request.onto == self.spec.base {
            return Some(Clearance::Cleared(self.winner()?.1, None));
        }
        let merge = self.landing_stage(JobKind::Merge)?;
        let merged = match (merge, merge.failure(), self.merged()) {
            (Stage::Due | Stage::Live(_), ..) => {
                return Some(Clearance::Needs(JobKind::Merge, merge));
            }
            (_, Some(failure), _) => return Some(Clearance::Held(failure.clone(), None)),
            (_, None, None) => return Some(Clearance::Contained),
            (_, None, Some(merged)) if self.spec.checks.is_empty() => {
                return Some(Clearance::Cleared(merged, None));
            }
            (_, None, Some(merged)) => merged,
        };
        let check = self.landing_stage(JobKind::MergeCheck)?;
        let Some(result) = check.result() else {
            return Some(Clearance::Needs(JobKind::MergeCheck, check));
        };
        let target = self.landing_stage(JobKind::TargetCheck)?;
        // What has gone to the target, or is on its way there, is past being held.
        let has_left = request.commit.is_some() || !self.landing_stage(JobKind::Land)?.is_due();
        if target.result().is_none() && has_left {
            return Some(Clearance::Cleared(merged, Some(self.scorecard(result, &request.onto))));
        } else if target.result().is_none() && delivery::needs_target_check(result, &[]) {
            return Some(Clearance::Needs(JobKind::TargetCheck, target));
        }
        let scorecard =
            delivery::compared(self.plain_scorecard(result, &request.onto), target.result());
        let failure = match delivery::objection(&merged.tree, &scorecard) {
            None => return Some(Clearance::Cleared(merged, Some(scorecard))),
            Some(failure)
                if let (FailureKind::Check, Some(check)) =
                    (failure.kind(), scorecard.first_failed()) =>
            {
                let (target, command) = (&request.target, &check.command);
                let test = check.tests.iter().flat_map(|tests| &tests.failures).next();
                let test = test.map(|name| format!(": {name}")).unwrap_or_default();
                let message = format!(
                    "merged with {target} as it is now, the winner fails `{command}`{test}"
                );
                Failure::new(FailureKind::Check, message)
                    .with_hint("`regatta logs` shows the failure; race again from the new commit")
            }
            Some(failure) => failure,
        };
        Some(Clearance::Held(failure, Some(scorecard)))
    }
}

impl Step<'_> {
    pub(super) fn begin_landing(
        &mut self,
        target: &str,
        onto: &str,
        upload: Option<&Upload>,
    ) -> Result<(), Refusal> {
        let facts = self.facts();
        if facts.state.halt() == Halt::Cancelled {
            return Err(facts.ended());
        }
        let (winner, _) = facts.winner().ok_or(Refusal::NoWinner)?;
        if !facts.may_land(winner) {
            return Err(Refusal::FailedChecks(winner.to_owned()));
        }
        let latest = facts.landing().map(|(landing, _)| landing).unwrap_or_default();
        if latest.state() == LandingState::Landed {
            return Err(Refusal::AlreadyLanded);
        }

        // A host may be pushing this very moment, and only its result can say what came of that.
        if facts.is_pushing() && facts.state.halt() == Halt::None {
            return Ok(());
        }
        let by_client = facts.spec.source().url().is_none();
        self.state.set_halt(Halt::None);
        let repeated = by_client && latest.target == target && latest.onto == onto;
        match &mut self.state.landing {
            Some(_) if repeated && latest.state() != LandingState::Held => return Ok(()),
            // Only the client held it, so the checks still stand.
            Some(request) if repeated && latest.candidate.is_some() => request.hold = None,
            _ => {
                self.stop_jobs();
                self.request_landing(LandingRequest {
                    target: target.to_owned(),
                    onto: onto.to_owned(),
                    upload: upload.cloned(),
                    ..LandingRequest::default()
                });
                return Ok(());
            }
        }
        self.record_landing();
        Ok(())
    }

    pub(super) fn finish_landing(
        &mut self,
        onto: &str,
        outcome: &Result<String, Failure>,
    ) -> Result<(), Refusal> {
        let cleared = matches!(self.facts().clearance(), Some(Clearance::Cleared(..)))
            && self.spec.source().url().is_none();
        let request = self
            .state
            .landing
            .as_mut()
            .filter(|request| cleared && request.onto == onto)
            .ok_or(Refusal::NotCleared)?;
        match (&request.commit, outcome) {
            (Some(landed), Ok(commit)) if landed == commit => return Ok(()),
            (Some(_), _) => return Err(Refusal::AlreadyLanded),
            (None, Ok(commit)) => request.commit = Some(commit.clone()),
            (None, Err(hold)) => request.hold = Some(hold.clone()),
        }
        self.record_landing();
        Ok(())
    }

    pub(super) fn request_landing(&mut self, request: LandingRequest) {
        self.state.landing =
            Some(LandingRequest { first_job: self.state.jobs.len() as u32, ..request });
        self.record_landing();
    }

    pub(super) fn record_landing(&mut self) {
        if let Some((landing, hold)) = self.facts().landing() {
            let upload = self.state.landing.iter().filter_map(|request| request.upload.as_ref());
            let packs = upload.flat_map(Upload::blobs).cloned().collect();
            self.record(Detail::LandingChanged(LandingChanged { landing: Some(landing), hold }))
                .blobs = packs;
        }
    }
}
