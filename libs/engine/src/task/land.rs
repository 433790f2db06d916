//! Landing. A tree is cleared only for the commit that it was checked on top of.

use regatta_proto::event::Detail;
use regatta_proto::{
    Candidate, Failure, FailureKind, JobKind, JobResult, Landing, LandingChanged, LandingState,
    Scorecard, Severity, Upload,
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
            for_pull_request: request.options.for_pull_request,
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

    /// The change that a landing puts on the target, with the message that was asked for.
    pub(super) fn to_merge(self) -> Option<Candidate> {
        let request = self.state.landing.as_ref()?;
        let mut change = request.repaired.as_ref().unwrap_or(self.winner()?.1).clone();
        if !request.options.message.is_empty() {
            (change.message, change.draft_message) =
                (request.options.message.clone(), String::new());
        }
        Some(change)
    }

    /// The winner merged with the target, once that is done.
    pub fn merged(self) -> Option<&'a Candidate> {
        self.merge_stage()?.1.result()?.candidate.as_ref()
    }

    /// The repair that a landing has cleared. Another that follows the target need not pay for it again.
    pub(super) fn repaired(self) -> Option<&'a Candidate> {
        let is_repaired = self.merge_stage()?.0 == JobKind::Resolve
            || self.state.landing.as_ref()?.repaired.is_some();
        self.merged()
            .filter(|_| is_repaired && matches!(self.clearance(), Some(Clearance::Cleared(..))))
    }

    /// Whether an agent may yet be run for the landing without another request.
    pub(super) fn may_resolve(self) -> bool {
        let is_asked = self.state.landing.as_ref().is_some_and(|request| request.options.repair);
        let is_merging = self.merge_stage().is_some_and(|(_, stage)| stage.result().is_none());
        is_asked && is_merging && self.state.halt() != Halt::Cancelled
    }

    /// The job that commits the winner on the target: the merge, or after a conflict its repair.
    fn merge_stage(self) -> Option<(JobKind, Stage<'a>)> {
        let merge = self.landing_stage(JobKind::Merge)?;
        let conflicts =
            merge.failure().is_some_and(|failure| failure.kind() == FailureKind::Conflict);
        let may_repair =
            self.state.landing.as_ref()?.options.repair && self.winners_author().is_some();
        let kind = if conflicts && may_repair { JobKind::Resolve } else { JobKind::Merge };
        Some((kind, self.landing_stage(kind)?))
    }

    /// Why what a merge or a repair made must not go on, if it must not.
    fn merge_failure(self, kind: JobKind, result: &JobResult) -> Option<Failure> {
        let id = self.mission_id;
        let by_hand = format!("merge regatta/{id} by hand, or race again");
        let offence = result
            .inspection
            .iter()
            .flat_map(|found| found.messages(Severity::Disqualifies))
            .next();
        let cause = match (kind, &result.failure) {
            (JobKind::Merge, Some(failure)) if failure.kind() == FailureKind::Conflict => {
                return Some(failure.clone().with_hint(match self.winners_author() {
                    Some(_) => format!(
                        "`regatta land {id} --repair` has its agent resolve that; or {by_hand}"
                    ),
                    None => format!("the winner has no agent to resolve that, so {by_hand}"),
                }));
            }
            (JobKind::Merge, failure) => return failure.clone(),
            (_, Some(failure)) if failure.kind() == FailureKind::Hook => {
                return Some(failure.clone());
            }
            (_, Some(failure)) => failure.message.clone(),
            _ if !result.question.is_empty() => format!("its agent asks: {}", result.question),
            _ if result.candidate.is_none() => "it kept nothing of the winner".to_owned(),
            _ => format!("it {}", offence?),
        };
        let message = format!("the repair of the winner's conflicts failed: {cause}");
        let hint = format!("`regatta land {id} --repair` tries again; or {by_hand}");
        Some(Failure::new(FailureKind::Conflict, message).with_hint(hint))
    }

    pub(super) fn landing_stage(self, kind: JobKind) -> Option<Stage<'a>> {
        Some(self.stage_since(self.state.landing.as_ref()?.first_job, kind, self.winner()?.0))
    }

    fn clearance(self) -> Option<Clearance<'a>> {
        let request = self.state.landing.as_ref()?;
        let (winner, is_on_base) = (self.winner()?.1, request.onto == self.spec.base);
        if is_on_base && !request.options.run_hooks && request.options.message.is_empty() {
            return Some(Clearance::Cleared(winner, None));
        }
        let (kind, merge) = self.merge_stage()?;
        let Some(result) = merge.result() else { return Some(Clearance::Needs(kind, merge)) };
        if let Some(failure) = self.merge_failure(kind, result) {
            return Some(Clearance::Held(failure, None));
        }
        let Some(merged) = &result.candidate else { return Some(Clearance::Contained) };
        if self.spec.checks.is_empty() || (is_on_base && merged.tree == winner.tree) {
            return Some(Clearance::Cleared(merged, None));
        }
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
    pub(super) fn begin_landing(&mut self, asked: &delivery::Request) -> Result<(), Refusal> {
        let delivery::Request { target, onto, upload, options, by } = asked.clone();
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
        let repaired = facts.repaired().filter(|_| latest.target == target).cloned();
        let has_options = facts.state.landing.iter().all(|request| request.options == options);
        let repeated = by_client && latest.target == target && latest.onto == onto && has_options;
        self.state.set_halt(Halt::None);
        match &mut self.state.landing {
            Some(_) if repeated && latest.state() != LandingState::Held => return Ok(()),
            // Only the client held it, so the checks still stand.
            Some(request) if repeated && latest.candidate.is_some() => request.hold = None,
            _ => {
                self.stop_jobs();
                self.request_landing(
                    LandingRequest {
                        target,
                        onto,
                        upload,
                        options,
                        repaired,
                        ..LandingRequest::default()
                    },
                    &by,
                );
                return Ok(());
            }
        }
        self.record_landing(&by);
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
            .filter(|request| cleared && request.onto == onto && !request.options.for_pull_request)
            .ok_or(Refusal::NotCleared)?;
        match (&request.commit, outcome) {
            (Some(landed), Ok(commit)) if landed == commit => return Ok(()),
            (Some(_), _) => return Err(Refusal::AlreadyLanded),
            (None, Ok(commit)) => request.commit = Some(commit.clone()),
            (None, Err(hold)) => request.hold = Some(hold.clone()),
        }
        self.record_landing("");
        Ok(())
    }

    pub(super) fn request_landing(&mut self, request: LandingRequest, by: &str) {
        self.state.landing =
            Some(LandingRequest { first_job: self.state.jobs.len() as u32, ..request });
        self.record_landing(by);
    }

    /// `by` is the caller who has just asked for it, if one has.
    pub(super) fn record_landing(&mut self, by: &str) {
        if let Some((landing, hold)) = self.facts().landing() {
            let upload = self.state.landing.iter().filter_map(|request| request.upload.as_ref());
            let packs = upload.flat_map(Upload::blobs).cloned().collect();
            self.record(Detail::LandingChanged(LandingChanged {
                landing: Some(landing),
                hold,
                by: by.to_owned(),
            }))
            .blobs = packs;
        }
    }
}
