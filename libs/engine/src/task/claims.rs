//! A job's life: placed, claimed, finished; or voided and offered again.

use std::time::Duration;

use regatta_proto::event::Detail;
use regatta_proto::time::{self, Timestamp};
use regatta_proto::{
    AgentReport, Claim, Failure, FailureKind, JobFinished, JobKind, JobPlaced, JobResult, JobState,
    RankedHost, Ticket,
};

use super::{Refusal, Step, TaskFacts};

/// How many of a job's claims may run out before it is held. The job may be what kills its hosts.
const MAX_LOST_CLAIMS: u32 = 3;
/// A winner waits for the checks on the base this many times as long as a candidate's took, and at least this long.
const BASE_SLOWDOWN: u32 = 5;
const MIN_PATIENCE: Duration = Duration::from_secs(5);

impl TaskFacts<'_> {
    /// The index of the job that `ticket` holds, if that job is in `state`.
    pub fn claimed(self, ticket: &Ticket, state: JobState) -> Result<usize, Refusal> {
        self.held_by(ticket)
            .filter(|(_, job)| job.state() == state)
            .map(|(index, _)| index)
            .ok_or(Refusal::StaleTicket)
    }

    /// Whether the job at `index` checks the base, and has only now taken too long to wait for. The
    /// task may be to cure a hang.
    fn is_overdue(self, index: usize, now: Timestamp) -> bool {
        let job = &self.state.jobs[index];
        let is_late = |usual: Duration| {
            let patience = MIN_PATIENCE.max(usual.saturating_mul(BASE_SLOWDOWN));
            job.start_time.is_some_and(|start| time::between(start, now) > patience)
        };
        job.kind() == JobKind::BaseCheck
            && !self.state.base_is_overdue
            && self.longest_passing_checks().is_some_and(is_late)
    }

    fn longest_passing_checks(self) -> Option<Duration> {
        let checks = self.state.jobs.iter().filter(|job| job.kind() == JobKind::Check);
        let passed = checks.filter(|job| {
            job.result.iter().any(|result| {
                !result.checks.is_empty() && result.checks.iter().all(|check| check.passed)
            })
        });
        passed.filter_map(|job| Some(time::between(job.start_time?, job.finish_time?))).max()
    }
}

impl Step<'_> {
    pub(super) fn place(
        &mut self,
        ticket: &Ticket,
        host: &str,
        ranking: &[RankedHost],
        reassigned: &str,
    ) {
        // A second placement of the same job, or one for a job that was stopped meanwhile.
        let Ok(index) = self.facts().claimed(ticket, JobState::Pending) else { return };
        let job = &mut self.state.jobs[index];
        job.set_state(JobState::Queued);
        job.host = host.to_owned();
        job.reassigned = reassigned.to_owned();
        let placed = JobPlaced {
            kind: job.kind,
            host: host.to_owned(),
            ranking: ranking.to_vec(),
            reassigned: reassigned.to_owned(),
        };
        self.record_job(index, Detail::JobPlaced(placed));
        self.offer(index);
    }

    pub(super) fn claim(&mut self, ticket: &Ticket, host: &str) -> Result<(), Refusal> {
        let index = self.facts().claimed(ticket, JobState::Queued)?;
        let granted = self.facts().first_grant(&self.state.jobs[index]);
        let job = &mut self.state.jobs[index];
        if job.host != host {
            return Err(Refusal::StaleTicket);
        }
        job.set_state(JobState::Running);
        (job.start_time, job.granted) = (Some(self.now), granted);
        self.record_job(index, Detail::JobStarted(self.claim_of(index)));
        Ok(())
    }

    pub(super) fn note_progress(
        &mut self,
        ticket: &Ticket,
        report: Option<&AgentReport>,
        spending: bool,
    ) -> Result<(), Refusal> {
        let index = self.facts().claimed(ticket, JobState::Running)?;
        let job = &mut self.state.jobs[index];
        job.progress = report.cloned().or(job.progress.take());
        job.spending |= spending;
        if self.facts().is_overdue(index, self.now) {
            self.state.base_is_overdue = true;
            self.consult();
        }
        Ok(())
    }

    /// A late result is recorded, so it is no refusal here: callers ask the new state who holds the job.
    pub(super) fn finish(
        &mut self,
        ticket: &Ticket,
        host: &str,
        result: &JobResult,
    ) -> Result<(), Refusal> {
        let index = self
            .state
            .jobs
            .iter()
            .position(|job| job.id == ticket.job_id)
            .ok_or(Refusal::StaleTicket)?;
        let job = &self.state.jobs[index];
        match job.state() {
            // Only a host that once had the job gets a line in its ledger.
            _ if job.generation != ticket.generation
                && (job.host == host
                    || self.state.former_hosts.iter().any(|former| former == host)) =>
            {
                let claim =
                    Claim { kind: job.kind, host: host.to_owned(), generation: ticket.generation };
                self.record_job(index, Detail::ResultRefused(claim));
            }
            _ if job.generation != ticket.generation || job.host != host => {
                return Err(Refusal::StaleTicket);
            }
            // On one machine there is no other host to try, so the failure stands.
            JobState::Running
                if result
                    .failure
                    .as_ref()
                    .is_some_and(|failure| failure.kind() == FailureKind::Host)
                    && job.lost_claims + 1 < MAX_LOST_CLAIMS
                    && !self.spec.source().is_local() =>
            {
                let finished =
                    JobFinished { kind: job.kind, result: Some(result.clone().public()) };
                self.record_job(index, Detail::JobFinished(finished)).blobs = result.blobs();
                self.charge(index, &result.charges);
                self.move_on(index, JobState::Running);
            }
            JobState::Running => {
                self.charge(index, &result.charges);
                self.close(index, result.clone());
                self.give_up_on_provider(index);
                self.conclude_push(index);
                self.consult();
            }
            JobState::Finished => {}
            _ => return Err(Refusal::StaleTicket),
        }
        Ok(())
    }

    pub(super) fn close(&mut self, index: usize, result: JobResult) {
        let job = &mut self.state.jobs[index];
        job.set_state(JobState::Finished);
        job.finish_time = Some(self.now);
        job.progress.take_if(|_| result.report.is_some());
        job.result = Some(result.clone());
        let (kind, blobs) = (job.kind, result.blobs());
        self.record_job(
            index,
            Detail::JobFinished(JobFinished { kind, result: Some(result.public()) }),
        )
        .blobs = blobs;
    }

    /// Voids every claim, and offers every unfinished job again. A job keeps its id and its host,
    /// where the next claim finds what the last one left.
    pub(super) fn recover(&mut self) {
        let live: Vec<usize> = self.facts().live_jobs().map(|(index, _)| index).collect();
        for index in live {
            if self.state.jobs[index].state() == JobState::Running {
                self.forfeit(index);
                self.record_job(index, Detail::ClaimVoided(self.claim_of(index)));
                let job = &mut self.state.jobs[index];
                job.set_state(JobState::Queued);
                job.generation += 1;
            }
            self.offer(index);
        }
    }

    /// Takes a job from its host, and has it placed again if there is a point in that.
    pub(super) fn take_back(&mut self, ticket: &Ticket, state: JobState) {
        if let Ok(index) = self.facts().claimed(ticket, state) {
            self.forfeit(index);
            self.move_on(index, state);
        }
    }

    fn move_on(&mut self, index: usize, state: JobState) {
        self.record_job(index, Detail::ClaimVoided(self.claim_of(index)));
        let job = &mut self.state.jobs[index];
        job.generation += 1;
        if state == JobState::Running {
            job.lost_claims += 1;
            if !self.state.former_hosts.contains(&job.host) {
                self.state.former_hosts.push(job.host.clone());
            }
        }
        // Both of these are about what is on that one host.
        let result = if job.stop || job.kind() == JobKind::Cleanup {
            JobResult { stopped: true, ..JobResult::default() }
        } else if job.lost_claims >= MAX_LOST_CLAIMS {
            let message = format!(
                "job {} lost its host {MAX_LOST_CLAIMS} times, last on {}",
                job.id, job.host
            );
            let landing = matches!(
                job.kind(),
                JobKind::Merge
                    | JobKind::Resolve
                    | JobKind::MergeCheck
                    | JobKind::TargetCheck
                    | JobKind::Land
            );
            let command = if landing { "land" } else { "resume" };
            let hint = format!(
                "see whether it exhausts the hosts; `regatta {command} {}` tries again",
                self.mission_id
            );
            JobResult {
                failure: Some(Failure::new(FailureKind::HostLost, message).with_hint(hint)),
                ..JobResult::default()
            }
        } else {
            job.set_state(JobState::Pending);
            (job.host, job.start_time) = (String::new(), None);
            return self.offer(index);
        };
        self.close(index, result);
        self.conclude_push(index);
        self.consult();
    }

    fn claim_of(&self, index: usize) -> Claim {
        let job = &self.state.jobs[index];
        Claim { kind: job.kind, host: job.host.clone(), generation: job.generation }
    }
}
