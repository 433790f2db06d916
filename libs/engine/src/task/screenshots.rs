//! Screenshots of the base and of each survivor. Neither the judge nor the verdict goes ahead without them.

use regatta_proto::{
    Attempt, AttemptState, JobKind, Preview, Purpose, Screenshots, TakeScreenshots,
};

use super::{Step, TaskFacts};

/// The job on the base has this in place of an attempt's id, and so has a worktree of its own.
pub(super) const BASE: &str = "(base)";

impl<'a> TaskFacts<'a> {
    /// Present if the task takes screenshots. A fan-out's items are too many for anyone to look at.
    fn pages(self) -> Option<&'a Preview> {
        let is_wanted = self.spec.fanout.is_none() && !self.task().is_read_only();
        self.spec.preview.as_ref().filter(|preview| is_wanted && !preview.screenshots.is_empty())
    }

    /// Those of an attempt or of [`BASE`], once their job has ended.
    pub(super) fn screenshots(self, attempt_id: &str) -> Option<Screenshots> {
        self.pages()?;
        let result = self.stage(JobKind::Screenshots, attempt_id).result()?;
        let failure = result.failure.as_ref().map(|failure| failure.message.clone());
        Some(Screenshots {
            failure: failure.unwrap_or_default(),
            ..result.screenshots.clone().unwrap_or_default()
        })
    }

    pub(super) fn screenshot_orders(self, attempt_id: &str) -> TakeScreenshots {
        TakeScreenshots {
            preview: self.spec.preview.clone(),
            candidate: self.candidate(attempt_id).cloned(),
            base: self.screenshots(BASE).filter(|_| attempt_id != BASE),
        }
    }
}

impl Step<'_> {
    /// Issues the jobs that are due, and says whether a survivor still lacks its screenshots.
    pub(super) fn take_screenshots(&mut self) -> bool {
        if self.facts().pages().is_none() {
            return false;
        }
        let is_owed = |attempt: &Attempt| {
            matches!(attempt.state(), AttemptState::Passed | AttemptState::Unverified)
                && attempt.purpose() != Purpose::Tests
                && attempt.screenshots.is_none()
        };
        let owed =
            Vec::from_iter(self.facts().attempts().filter(is_owed).map(|attempt| attempt.id));
        let next = match self.facts().screenshots(BASE) {
            Some(_) => owed.clone(),
            None => vec![BASE.to_owned()],
        };
        for attempt_id in next {
            // The end of a job that has its worktree has scoring ask again.
            if self.facts().live_jobs().all(|(_, job)| job.attempt_id != attempt_id) {
                self.issue(JobKind::Screenshots, &attempt_id);
            }
        }
        !owed.is_empty()
    }
}
