//! Interrupting, resuming and cancelling.

use regatta_proto::event::Detail;
use regatta_proto::{JobKind, JobRecord, JobResult, LandingState, MissionState, StopRequested};

use super::facts::Stage;
use super::state::Halt;
use super::{Refusal, Step};

impl Step<'_> {
    pub(super) fn interrupt(&mut self) {
        let facts = self.facts();
        let racing = facts.state.verdict.is_none() && facts.refusal().is_none();
        let checking = facts.landing_state() == Some(LandingState::Checking)
            || facts.labelling().is_some_and(|labelling| labelling.result().is_none());
        // Anything else is over in a moment, and is better finished.
        if facts.state.halt() == Halt::None && (racing || checking) {
            self.halt(Halt::Interrupted);
        }
    }

    pub(super) fn cancel(&mut self) -> Result<(), Refusal> {
        match self.facts().status().0 {
            MissionState::Complete
            | MissionState::NoWinner
            | MissionState::Refused
            | MissionState::Abandoned => {
                return Err(Refusal::Ended);
            }
            _ if self.state.halt() == Halt::Cancelled => {}
            _ => self.halt(Halt::Cancelled),
        }
        // A push that a host has begun must be heard out, but one that none has is called off.
        let untouched = |job: &JobRecord| {
            matches!(job.kind(), JobKind::Deliver | JobKind::Land)
                && job.start_time.is_none()
                && job.lost_claims == 0
        };
        for index in self
            .facts()
            .live_jobs()
            .filter(|(_, job)| untouched(job))
            .map(|(index, _)| index)
            .collect::<Vec<_>>()
        {
            self.close(index, JobResult { stopped: true, ..JobResult::default() });
        }
        Ok(())
    }

    pub(super) fn resume(&mut self) -> Result<(), Refusal> {
        match self.state.halt() {
            // Its jobs may still have to be wound up.
            Halt::Cancelled if self.facts().has_live_jobs() => {}
            Halt::Cancelled => return Err(self.facts().ended()),
            Halt::None if self.facts().refusal().is_none() => {}
            _ => {
                self.state.set_halt(Halt::None);
                // With a verdict in, the attempts that it ranked must stay as they were.
                if self.state.verdict.is_none() && self.facts().host_failure().is_some() {
                    self.state.retry_before = self.state.jobs.len() as u32;
                }
                self.consult();
            }
        }
        let (undelivered, next_job) =
            (self.facts().delivery().and_then(Stage::failure).is_some(), self.state.jobs.len());
        if let Some(pick) = self.state.pick.as_mut().filter(|_| undelivered) {
            pick.first_job = next_job as u32;
        }
        Ok(())
    }

    fn halt(&mut self, halt: Halt) {
        self.state.set_halt(halt);
        if self.facts().member().is_none() {
            self.record(Detail::StopRequested(StopRequested { cancel: halt == Halt::Cancelled }));
        }
        self.stop_jobs();
    }

    /// Stops the jobs that run users' programs. One that was ever claimed may have left work on its
    /// host, so only that host can finish it.
    pub(super) fn stop_jobs(&mut self) {
        self.stop_those(|kind| {
            !matches!(kind, JobKind::Deliver | JobKind::Land | JobKind::Cleanup)
        });
    }

    pub(super) fn stop_those(&mut self, is_to_stop: impl Fn(JobKind) -> bool) {
        let stoppable = self.facts().live_jobs().filter(|(_, job)| is_to_stop(job.kind()));
        for index in stoppable.map(|(index, _)| index).collect::<Vec<_>>() {
            let job = &mut self.state.jobs[index];
            job.stop = true;
            if job.start_time.is_none() {
                self.close(index, JobResult { stopped: true, ..JobResult::default() });
            }
        }
    }
}
