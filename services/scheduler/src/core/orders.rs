//! What a host is told when it claims a job.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::job::Work;
use regatta_proto::source::Location;
use regatta_proto::{
    AttemptSpec, Cleanup, Deliver, Job, JobKind, JobRecord, Land, Merge, Prepare, RunAgent,
    RunChecks, Source, TaskKind,
};

use super::Race;

impl Race<'_> {
    pub fn orders(self, job: &JobRecord) -> Job {
        Job {
            ticket: Some(self.ticket(job)),
            attempt_id: job.attempt_id.clone(),
            source: Some(self.source(job)),
            base: self.spec.base.clone(),
            worktree_key: self.worktree_key(job),
            setup: self.spec.setup.clone(),
            check_timeout: self.spec.check_timeout,
            access: self.spec.access.clone(),
            stop: job.stop,
            commit_message: format!(
                "{}\n\nRegatta-Attempt: {}/{}\n",
                self.title(),
                self.mission_id,
                job.attempt_id
            ),
            setup_inputs: self.spec.setup_inputs.clone(),
            build_folders: self.spec.build_folders.clone(),
            max_candidate_size: self.spec.max_candidate_size,
            included_files: None,
            work: self.work(job),
        }
    }

    /// The same for all of an attempt's jobs. Jobs on the base have the empty attempt's.
    pub fn worktree_key(self, job: &JobRecord) -> String {
        format!("{}/{}/{}", self.mission_id, self.task().id, job.attempt_id)
    }

    /// A merge needs the target's commit, which an upload for the landing has brought.
    fn source(self, job: &JobRecord) -> Source {
        let for_landing = self.state.landing.as_ref().and_then(|request| request.upload.clone());
        match for_landing.filter(|_| {
            self.spec.source().upload().is_some()
                && matches!(job.kind(), JobKind::Merge | JobKind::MergeCheck)
        }) {
            Some(upload) => Source { location: Some(Location::Upload(upload)) },
            None => self.spec.source().clone(),
        }
    }

    fn work(self, job: &JobRecord) -> Option<Work> {
        let candidate = self.candidate(&job.attempt_id).cloned();
        let check =
            |candidate| Work::RunChecks(RunChecks { checks: self.spec.checks.clone(), candidate });
        Some(match job.kind() {
            JobKind::Prepare => {
                let probes = job.attempt_id == self.prober().id;
                Work::Prepare(Prepare {
                    probe_checks: if probes { self.spec.checks.clone() } else { Vec::new() },
                })
            }
            JobKind::Attempt => {
                let attempt = self.attempt_spec(&job.attempt_id)?;
                match attempt.entrant.clone()? {
                    Entrant::Patch(patch) => Work::ApplyPatch(patch),
                    Entrant::Branch(branch) => Work::ImportBranch(branch),
                    Entrant::Agent(agent) => Work::RunAgent(RunAgent {
                        agent: Some(agent),
                        prompt: self.prompt(attempt),
                        timeout: self.spec.agent_timeout,
                        kept: candidate,
                        idle_timeout: self.spec.idle_timeout,
                    }),
                }
            }
            JobKind::Check => check(candidate),
            JobKind::BaseCheck => check(None),
            JobKind::MergeCheck => check(Some(self.merged()?.clone())),
            JobKind::Merge => {
                Work::Merge(Merge { candidate, onto: self.state.landing.as_ref()?.onto.clone() })
            }
            JobKind::Deliver => Work::Deliver(Deliver {
                candidate,
                branch: self.branch(),
                previous: self
                    .delivered()
                    .map(|candidate| candidate.commit.clone())
                    .unwrap_or_default(),
            }),
            JobKind::Land => {
                let (landing, _) = self.landing()?;
                Work::Land(Land { candidate: landing.candidate, target: landing.target })
            }
            JobKind::Cleanup => Work::Cleanup(Cleanup {}),
            JobKind::Unspecified => return None,
        })
    }

    /// The task comes first and unchanged, so that a `cmd:` agent can rely on its first lines.
    fn prompt(self, attempt: &AttemptSpec) -> String {
        let task = self.task();
        let mut parts = vec![task.prompt.trim_end().to_owned(), "---".to_owned()];
        parts.extend(
            match task.kind() {
                TaskKind::Unspecified => None,
                TaskKind::Feature => Some("This is a new feature. Cover it with tests."),
                TaskKind::Bugfix => Some("This is a bug fix. Add a test that fails without it."),
                TaskKind::Refactor => Some("This is a refactoring. Behaviour must stay the same."),
                TaskKind::Docs => Some("This is about documentation. Change no behaviour."),
            }
            .map(str::to_owned),
        );
        if !attempt.approach.is_empty() {
            parts.push(format!("Your approach: {}", attempt.approach));
        }
        if !self.spec.checks.is_empty() {
            let checks: Vec<String> =
                self.spec.checks.iter().map(|check| format!("    {check}")).collect();
            parts.push(format!(
                "Your work has to pass these checks, run on a clean checkout of it:\n{}",
                checks.join("\n")
            ));
        }
        parts.push(
            "Work in the current directory and leave your changes there; there is no need to commit. \
             Nobody can answer questions, so decide for yourself. Use $TMPDIR for scratch files.\n"
                .to_owned(),
        );
        parts.join("\n\n")
    }
}
