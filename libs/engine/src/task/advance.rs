//! Issues the jobs that have become due.

use std::collections::BTreeSet;

use regatta_proto::{Agent, JobKind, JobRecord, JobState, Needs};

use super::facts::Stage;
use super::state::Halt;
use super::{Action, Enqueue, Place, Step, TaskFacts};

impl Step<'_> {
    pub(super) fn advance(&mut self) {
        let facts = self.facts();
        if facts.member().is_some_and(|member| member.start.is_none()) {
            return;
        } else if facts.system_task().is_some() {
            return self.advance_system_task();
        }
        let halted = facts.state.halt() != Halt::None;
        let decided =
            facts.state.verdict.is_some() || facts.refusal().is_some() || facts.is_screening();
        let cleaning = facts.live_jobs().any(|(_, job)| job.kind() == JobKind::Cleanup);
        if !halted && !decided && !cleaning {
            for (kind, attempt_id) in facts.due_in_race() {
                self.issue(kind, &attempt_id);
            }
            return;
        }

        // From here on one job runs at a time, so that a cleanup never takes a worktree in use.
        if facts.has_live_jobs() {
            return;
        }
        if !halted {
            self.begin_push();
        }
        let facts = self.facts();
        if let Some((kind, attempt_id)) = facts.due_after_verdict().filter(|_| !halted) {
            self.issue(kind, &attempt_id);
        } else if decided || facts.state.halt() == Halt::Cancelled {
            self.clean_up();
        }
    }

    pub(super) fn clean_up(&mut self) {
        for host in self.facts().hosts_to_clean() {
            self.issue_on(JobKind::Cleanup, "", Some(host));
        }
    }

    /// Issues a job. An attempt keeps its worktree, so its jobs stay on one host.
    pub(super) fn issue(&mut self, kind: JobKind, attempt_id: &str) -> &mut JobRecord {
        let started = |job: &&JobRecord| job.attempt_id == attempt_id && job.start_time.is_some();
        let latest = self.state.jobs.iter().rfind(started).filter(|_| !attempt_id.is_empty());
        let host = latest.map(|job| job.host.clone());
        self.issue_on(kind, attempt_id, host)
    }

    fn issue_on(
        &mut self,
        kind: JobKind,
        attempt_id: &str,
        host: Option<String>,
    ) -> &mut JobRecord {
        let (index, task_id) = (self.state.jobs.len(), self.facts().task().id.clone());
        self.state.jobs.push(JobRecord {
            id: format!(
                "{}-{task_id}-{}",
                self.mission_id,
                self.state.earlier_jobs.len() + index + 1
            ),
            task_id,
            kind: kind.into(),
            attempt_id: attempt_id.to_owned(),
            state: if host.is_some() { JobState::Queued } else { JobState::Pending }.into(),
            host: host.unwrap_or_default(),
            generation: 1,
            create_time: Some(self.now),
            ..JobRecord::default()
        });
        self.offer(index);
        &mut self.state.jobs[index]
    }

    /// Sends a job that is waiting on its way: to be placed, or to its host's queue.
    pub(super) fn offer(&mut self, index: usize) {
        let (facts, job) = (self.facts(), &self.state.jobs[index]);
        self.effects.push(match job.state() {
            JobState::Pending => Action::Place(facts.place(index)),
            _ => Action::Enqueue(Enqueue { ticket: facts.ticket(job), host: job.host.clone() }),
        });
    }
}

impl TaskFacts<'_> {
    /// What it takes to find a host for the job at `index`.
    pub fn place(self, index: usize) -> Place {
        let job = &self.state.jobs[index];
        Place {
            ticket: self.ticket(job),
            key: self.worktree_key(job),
            needs: self.needs(match job.kind() {
                JobKind::Vote | JobKind::Resolve => self.agent_of(job),
                _ => self.attempt_spec(&job.attempt_id).and_then(|attempt| attempt.agent()),
            }),
            avoid: self.state.former_hosts.clone(),
            prefer: self.task().host.clone(),
        }
    }

    /// What a host must have for one of its jobs, which may run an agent.
    pub fn needs(self, agent: Option<&Agent>) -> Needs {
        Needs {
            agents: agent.map(|agent| agent.name.clone()).into_iter().collect(),
            labels: self.spec.labels.clone(),
            memory: self.spec.memory,
            local: self.spec.source().is_local(),
        }
    }

    /// Every worktree is readied before any attempt starts. Checks are for scoring to ask for.
    fn due_in_race(self) -> Vec<(JobKind, String)> {
        let (kind, attempts): (_, Vec<_>) = if self.under_way() {
            let ready = self.attempt_specs().filter(|spec| {
                let is_held = self.is_left_behind(&spec.id)
                    || self.is_held_back(&spec.id)
                    || self.holds_for_note()
                    || !self.has_free_purse(&spec.id);
                !is_held && self.stage(JobKind::Prepare, &spec.id).failure().is_none()
            });
            (JobKind::Attempt, ready.collect())
        } else {
            (JobKind::Prepare, self.preparers().collect())
        };
        attempts
            .into_iter()
            .filter(|spec| self.stage(kind, &spec.id).is_due())
            .map(|spec| (kind, spec.id.clone()))
            .collect()
    }

    fn due_after_verdict(self) -> Option<(JobKind, String)> {
        if let Some(labelling) = self.labelling() {
            return labelling.is_due().then(|| (JobKind::Label, super::trial::LABELS.to_owned()));
        }
        let delivery = self.delivery().is_some_and(Stage::is_due).then_some(JobKind::Deliver);
        Some((delivery.or_else(|| self.due_for_landing())?, self.winner()?.0.to_owned()))
    }

    /// The hosts that may have taken a worktree since they were last cleaned.
    fn hosts_to_clean(self) -> BTreeSet<String> {
        let mut hosts = BTreeSet::new();
        for job in self.state.jobs.iter().filter(|job| !job.host.is_empty()) {
            match job.kind() {
                JobKind::Cleanup => hosts.remove(&job.host),
                JobKind::Deliver | JobKind::Land => continue,
                _ if job.start_time.is_none() => continue,
                _ => hosts.insert(job.host.clone()),
            };
        }
        hosts
    }
}
