//! What a host is told about the commits that a job makes: their message, and the hooks.

use regatta_proto::{JobKind, JobRecord, Purpose};

use super::TaskFacts;

impl TaskFacts<'_> {
    /// The task as its user wrote it. The rest of an item's prompt is about how to answer.
    pub(super) fn task_as_written(self) -> String {
        let (task, separator) = (self.task(), "\n\n---\n");
        let prompt = task.prompt.split_once(separator).filter(|_| task.item.is_some());
        let prompt = prompt.map_or(&*task.prompt, |(written, _)| written).trim();
        prompt.chars().take(super::prompts::MAX_TASK_CHARS).collect()
    }

    /// The lines that tie a commit to its record in the ledger.
    pub(crate) fn trailers(self, attempt_id: &str) -> Vec<String> {
        let mut trailers = vec![format!("Regatta-Mission: {}", self.mission_id)];
        trailers.extend(self.member().map(|_| format!("Regatta-Task: {}", self.task().id)));
        trailers.push(format!("Regatta-Attempt: {attempt_id}"));
        trailers
    }

    /// Whether a job's change may be delivered. Tests that are written for an exam never are.
    pub(super) fn is_deliverable(self, job: &JobRecord) -> bool {
        let purpose = self.addition(&job.attempt_id).map(|addition| addition.purpose());
        purpose != Some(Purpose::Tests) && !self.task().is_read_only()
    }

    pub(super) fn runs_hooks(self, job: &JobRecord) -> bool {
        match (job.kind(), &self.state.landing) {
            (JobKind::Merge | JobKind::Resolve, Some(request)) => request.options.run_hooks,
            _ => !self.spec.no_verify && self.is_deliverable(job),
        }
    }

    /// The branch that the hooks are told a commit is for. Many refuse any commit to the main branch,
    /// so they hear of that one only for a commit that goes straight there.
    pub(super) fn branch_for_hooks(self) -> String {
        let (target, is_direct) = match &self.state.landing {
            Some(request) => (&request.target, !request.options.for_pull_request),
            None if self.is_batch_for_hooks() => (&self.spec.target, true),
            None => (&self.spec.target, self.member().is_some() && self.spec.land),
        };
        let is_main = matches!(target.as_str(), "main" | "master");
        if target.is_empty() || (is_main && !is_direct) { self.branch() } else { target.clone() }
    }
}
