//! Trying an attempt again after a rate limit. Its host makes it wait until the provider has cooled
//! down. If the limit names the time at which it is reset, the attempt alone is *parked* until then,
//! so that other accounts and models go on.

use regatta_proto::time::Timestamp;
use regatta_proto::{Failure, FailureKind, JobKind, JobRecord, JobResult};

use super::{Step, TaskFacts};

/// How many of a round's retries one provider may refuse before its attempts are given up.
const MAX_REFUSED_RETRIES: usize = 3;
/// How often an attempt may be parked in one round.
const MAX_PARKINGS: usize = 20;

impl<'a> TaskFacts<'a> {
    /// Whose rate limit a job is under.
    pub fn provider(self, job: &JobRecord) -> Option<String> {
        self.agent_of(job).filter(|_| job.kind() != JobKind::Vote).map(|agent| agent.provider())
    }

    pub(super) fn is_to_be_retried(self, job: &JobRecord) -> bool {
        rate_limit(job).is_some() && self.state.verdict.is_none() && !self.has_given_up_on(job)
    }

    /// The rate limit that ended the attempt's latest run in this round. One that was stopped
    /// while it waited was no run.
    pub(super) fn last_rate_limit(self, attempt_id: &str) -> Option<&'a Failure> {
        let mut runs = self.runs_in_round(attempt_id);
        rate_limit(
            runs.rfind(|job| job.result.is_some() && (job.start_time.is_some() || !job.stop))?,
        )
    }

    /// When the usage limit that an attempt's job waits for is reset.
    pub(super) fn parked_until(self, job: &JobRecord) -> Option<Timestamp> {
        (job.kind() == JobKind::Attempt).then(|| self.last_rate_limit(&job.attempt_id))??.reset_time
    }

    fn runs_in_round(self, attempt_id: &str) -> impl DoubleEndedIterator<Item = &'a JobRecord> {
        let jobs = self.state.jobs[self.round_start()..].iter();
        jobs.filter(move |job| job.kind() == JobKind::Attempt && job.attempt_id == attempt_id)
    }

    fn has_given_up_on(self, job: &JobRecord) -> bool {
        if parks(job) {
            let own = self.state.jobs[self.round_start()..].iter();
            return own.filter(|run| run.attempt_id == job.attempt_id && parks(run)).count()
                > MAX_PARKINGS;
        }
        let provider = self.provider(job);
        let refused_retries = self.attempt_specs().map(|attempt| {
            let runs = self.state.jobs[self.round_start()..]
                .iter()
                .filter(|run| run.attempt_id == attempt.id);
            runs.filter(|run| {
                rate_limit(run).is_some() && !parks(run) && self.provider(run) == provider
            })
            .skip(1)
            .count()
        });
        refused_retries.sum::<usize>() >= MAX_REFUSED_RETRIES
    }
}

impl Step<'_> {
    /// If the job at `index` was its provider's last chance, ends the retries that still wait for it.
    pub(super) fn give_up_on_provider(&mut self, index: usize) {
        let (facts, last) = (self.facts(), &self.state.jobs[index]);
        let Some(failure) =
            rate_limit(last).filter(|_| !parks(last) && facts.has_given_up_on(last)).cloned()
        else {
            return;
        };
        let waiting = facts.live_jobs().filter(|(_, job)| {
            job.start_time.is_none()
                && facts.provider(job) == facts.provider(last)
                && facts
                    .last_rate_limit(&job.attempt_id)
                    .is_some_and(|limit| limit.reset_time.is_none())
        });
        for index in waiting.map(|(index, _)| index).collect::<Vec<_>>() {
            self.close(index, JobResult { failure: Some(failure.clone()), ..JobResult::default() });
        }
    }
}

fn rate_limit(job: &JobRecord) -> Option<&Failure> {
    job.result.as_ref()?.failure.as_ref().filter(|failure| failure.kind() == FailureKind::RateLimit)
}

fn parks(job: &JobRecord) -> bool {
    rate_limit(job).is_some_and(|limit| limit.reset_time.is_some())
}
