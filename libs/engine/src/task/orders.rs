//! What a host is told when it claims a job.

use std::time::Duration;

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::job::Work;
use regatta_proto::source::Location;
use regatta_proto::{
    AttemptSpec, Cleanup, Deliver, Exam, Examine, Exhibit, GitSettings, Hearing, Job, JobKind,
    JobRecord, Judge, Land, Log, Merge, Prepare, Purpose, RunAgent, RunChecks, Shown, Source,
    Standards, TaskKind, Topic, Vote, time,
};

use super::state::{Conflict, LandingRequest};
use super::{TaskFacts, screenshots};

const MIN_EXAM_TIMEOUT: Duration = Duration::from_secs(120);
const EXAM_SLOWDOWN: u32 = 10;

impl TaskFacts<'_> {
    /// All that a host needs in order to run one of its jobs.
    pub fn orders(self, job: &JobRecord) -> Job {
        Job {
            ticket: Some(self.ticket(job)),
            attempt_id: job.attempt_id.clone(),
            source: Some(self.source(job)),
            base: self.landing_of(job).map_or(&self.spec.base, |request| &request.onto).clone(),
            worktree_key: self.worktree_key(job),
            setup: self.spec.setup.clone(),
            check_timeout: self.check_timeout(job),
            access: self.access(job),
            stop: job.stop,
            commit_message: self.task_as_written(),
            trailers: self.trailers(&job.attempt_id),
            run_hooks: self.runs_hooks(job),
            branch: self.branch_for_hooks(),
            can_reword: self.member().is_none() && job.kind() == JobKind::Attempt,
            format: if self.is_deliverable(job) { self.spec.format.clone() } else { String::new() },
            folder: self.spec.folder.clone(),
            setup_is_optional: self.spec.setup_is_optional,
            siblings: self.spec.siblings.clone(),
            setup_inputs: self.spec.setup_inputs.clone(),
            build_folders: self.spec.build_folders.clone(),
            max_candidate_size: self.system_task().map_or(self.spec.max_candidate_size, |_| 0),
            included_files: None,
            prices: None,
            limit: self.limit(job),
            // A case's item names the commit that has the answer.
            item: self.task().item.clone().filter(|item| item.case.is_none()),
            probes: self
                .spec
                .fanout
                .iter()
                .flat_map(|fanout| fanout.recipe().probes.clone())
                .collect(),
            standards: Some(Standards {
                checks: self.spec.checks.clone(),
                rules: self.spec.policy().rules.clone(),
                task: self.task_in_short(),
                kind: self.task().kind,
                // Its tests are only borrowed, so they may be anywhere.
                writes: self.task().writes.clone().filter(|_| {
                    self.addition(&job.attempt_id)
                        .is_none_or(|addition| addition.purpose() != Purpose::Tests)
                }),
            }),
            reuse_results: self.spec.policy().reuse_results,
            link: self.member().and_then(|member| member.start.as_ref()?.link.clone()),
            work: self
                .system_task()
                .map_or_else(|| self.work(job), |system_task| self.system_work(system_task, job)),
        }
    }

    /// The mission's, with the permissions that the job's agent has of its own.
    fn access(self, job: &JobRecord) -> Option<regatta_proto::Access> {
        let Some(agent) = self.agent_of(job).filter(|agent| agent.permissions != 0) else {
            return self.spec.access.clone();
        };
        let access = self.spec.access.clone().unwrap_or_default();
        Some(regatta_proto::Access { permissions: agent.permissions, ..access })
    }

    /// The same for all of an attempt's jobs. Jobs on the base have the empty attempt's.
    pub fn worktree_key(self, job: &JobRecord) -> String {
        let round = match self.landing_of(job).filter(|_| job.kind() == JobKind::Resolve) {
            // It must not take the files of the attempt's own run for work to carry on with.
            Some(request) => format!("/landing-{}", request.first_job),
            None => self.member().map(|member| format!("/{}", member.round)).unwrap_or_default(),
        };
        format!("{}/{}/{}{round}", self.mission_id, self.task().id, job.attempt_id)
    }

    /// The landing that a job works on the target's commit for, if it does.
    fn landing_of(&self, job: &JobRecord) -> Option<&LandingRequest> {
        use JobKind::{Merge, MergeCheck, Resolve, TargetCheck};
        let is_on_target = matches!(job.kind(), Merge | Resolve | MergeCheck | TargetCheck);
        self.state.landing.as_ref().filter(|_| is_on_target)
    }

    /// A merge needs the target's commit, which an upload for the landing has brought.
    fn source(self, job: &JobRecord) -> Source {
        let for_landing = self.landing_of(job).and_then(|request| request.upload.clone());
        match for_landing.filter(|_| self.spec.source().upload().is_some()) {
            Some(upload) => Source { location: Some(Location::Upload(upload)) },
            None => {
                let history = self.spec.replay().and_then(|replay| replay.history.as_ref());
                history
                    .filter(|_| job.kind() == JobKind::Label)
                    .unwrap_or(self.spec.source())
                    .clone()
            }
        }
    }

    fn work(self, job: &JobRecord) -> Option<Work> {
        let candidate = self.candidate(&job.attempt_id).cloned();
        let check =
            |candidate| Work::RunChecks(RunChecks { checks: self.spec.checks.clone(), candidate });
        Some(match job.kind() {
            JobKind::Prepare => {
                let probes = job.attempt_id == self.first_to_check().id && self.round().is_none();
                Work::Prepare(Prepare {
                    probe_checks: if probes { self.spec.checks.clone() } else { Vec::new() },
                })
            }
            JobKind::Attempt => {
                let attempt = self.attempt_spec(&job.attempt_id)?;
                match attempt.entrant.clone()? {
                    Entrant::Patch(patch) => Work::ApplyPatch(patch),
                    Entrant::Branch(branch) => Work::ImportBranch(branch),
                    Entrant::Agent(_) => Work::RunAgent(self.run_agent(attempt)),
                }
            }
            JobKind::Check => check(candidate),
            JobKind::BaseCheck | JobKind::TargetCheck => check(None),
            JobKind::MergeCheck => check(Some(self.merged()?.clone())),
            JobKind::Merge => {
                let onto = self.state.landing.as_ref()?.onto.clone();
                Work::Merge(Merge { candidate: self.to_merge(), onto })
            }
            JobKind::Resolve => {
                let conflict = self.conflict(self.landing_stage(JobKind::Merge)?.failure()?)?;
                Work::RunAgent(Conflict { winner: self.to_merge()?, ..conflict }.hand_to(
                    RunAgent {
                        prompt: self.prompt(self.winners_author()?),
                        timeout: self.spec.agent_timeout,
                        idle_timeout: self.spec.idle_timeout,
                        inputs: self.task().inputs.clone(),
                        ..RunAgent::default()
                    },
                ))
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
            JobKind::Screenshots => Work::TakeScreenshots(self.screenshot_orders(&job.attempt_id)),
            JobKind::Label => Work::Label(self.label_orders()?),
            JobKind::Exam => Work::Examine(self.examine(job.exam.as_ref()?)),
            JobKind::Vote => Work::Vote(self.vote(job, job.hearing.as_ref()?)),
            JobKind::Cleanup => {
                Work::Cleanup(Cleanup { mission_goes_on: self.member().is_some(), follow: None })
            }
            JobKind::Integrate | JobKind::Gather | JobKind::Items | JobKind::Unspecified => {
                return None;
            }
        })
    }

    fn run_agent(self, attempt: &AttemptSpec) -> RunAgent {
        let addition = self.addition(&attempt.id).cloned().unwrap_or_default();
        let failed = self.check_stage(&addition.repairs).0.result().cloned().unwrap_or_default();
        let has_failed = |log: &Log| {
            let mut checks = (1..).zip(&failed.checks);
            checks.any(|(number, check)| !check.passed && log.name == format!("check-{number}"))
                || (log.name == "setup" && failed.failure.is_some())
        };
        let conflict = self.member().and_then(|member| member.conflict.as_ref());
        let is_repair = addition.purpose() == Purpose::Repair
            || (addition.id.is_empty() && self.task().kind() == TaskKind::Repair);
        let repaired = self.finished_work(&addition.repairs);
        let inspection = repaired.and_then(|work| work.inspection.as_ref());
        let was_refused = inspection.is_some_and(|found| found.about(Topic::Hook).next().is_some());
        let logs = repaired.iter().flat_map(|work| &work.logs);
        let refusals =
            logs.filter(|log| was_refused && GitSettings::COMMIT_HOOKS.contains(&&*log.name));
        // A hook and a merge each name the cause themselves.
        let is_diagnosed =
            self.told(&attempt.id).next().is_some() || was_refused || conflict.is_some();
        let settles_dispute = Judge::wrote_test(&attempt.id);
        let (session, sequel) = self.conversation(attempt).unzip();
        let orders = RunAgent {
            agent: attempt.agent().cloned(),
            prompt: match &self.task().item {
                // It is a command for each item, and has its item on standard input wherever it runs.
                Some(item) if !settles_dispute && self.runs_items_command() => {
                    format!("{}\n", item.json)
                }
                _ => self.prompt(attempt) + &self.history(&attempt.id),
            },
            session,
            sequel: sequel.unwrap_or_default(),
            timeout: if settles_dispute { self.judges_timeout() } else { self.spec.agent_timeout },
            settles_dispute,
            idle_timeout: self.spec.idle_timeout,
            kept: self.candidate(&attempt.id).or(self.candidate(&addition.repairs)).cloned(),
            shown: self.shown(&addition.exhibits),
            base_screenshots: self
                .screenshots(screenshots::BASE)
                .filter(|_| !addition.exhibits.is_empty()),
            failures: failed
                .logs
                .iter()
                .filter(|log| has_failed(log))
                .chain(refusals)
                .cloned()
                .collect(),
            needs_hypothesis: is_repair && !is_diagnosed,
            conflicting: None,
            inputs: self.task().inputs.clone(),
        };
        match conflict.filter(|_| addition.id.is_empty() || addition.purpose() == Purpose::Repair) {
            Some(conflict) => conflict.hand_to(orders),
            None => orders,
        }
    }

    /// Whether its agent is a fan-out's command, which is given its item in place of a prompt.
    pub(super) fn runs_items_command(self) -> bool {
        self.spec.fanout.as_ref().is_some_and(|fanout| !fanout.recipe().command.is_empty())
    }

    fn vote(self, job: &JobRecord, hearing: &Hearing) -> Vote {
        let judge = RunAgent {
            agent: self.agent_of(job).cloned(),
            prompt: self.judges_prompt(&hearing.briefing),
            session: self.given_session(),
            timeout: self.judges_timeout(),
            shown: self.shown(&hearing.exhibits),
            base_screenshots: self.screenshots(screenshots::BASE),
            inputs: self.task().inputs.clone(),
            ..RunAgent::default()
        };
        Vote { judge: Some(judge) }
    }

    fn judges_timeout(self) -> Option<time::Duration> {
        self.spec.policy().judge.as_ref()?.timeout
    }

    fn shown(self, exhibits: &[Exhibit]) -> Vec<Shown> {
        let shown = |exhibit: &Exhibit| Shown {
            candidate: self.candidate(&exhibit.attempt_id).cloned(),
            exhibit: Some(exhibit.clone()),
            screenshots: self.screenshots(&exhibit.attempt_id),
        };
        exhibits.iter().map(shown).collect()
    }

    fn examine(self, exam: &Exam) -> Examine {
        let inspection = self
            .stage(JobKind::Attempt, &exam.subject)
            .result()
            .and_then(|result| result.inspection.as_ref());
        let changes_other_tests = inspection.is_some_and(|inspection| {
            let mut on_tests = inspection
                .findings
                .iter()
                .filter(|found| !found.test.is_empty() || found.topic() == Topic::Tampering);
            on_tests.any(|found| !inspection.edited_harness.contains(&found.path))
        });
        Examine {
            kind: exam.kind,
            subject: self.candidate(&exam.subject).cloned(),
            donor: self.candidate(&exam.donor).cloned(),
            keep_tests: changes_other_tests,
        }
    }

    /// A new test may well hang on code that is wrong, so an exam gets only a multiple of what checks have taken.
    fn check_timeout(self, job: &JobRecord) -> Option<time::Duration> {
        let ordinary = self
            .state
            .jobs
            .iter()
            .filter(|job| job.kind() == JobKind::Check)
            .flat_map(|job| &job.result);
        let passed = ordinary.flat_map(|result| &result.checks).filter(|check| !check.timed_out);
        let longest = passed.map(|check| time::to_std(check.duration)).max().unwrap_or_default();
        let bounded = time::to_std(self.spec.check_timeout)
            .min(MIN_EXAM_TIMEOUT.max(longest.saturating_mul(EXAM_SLOWDOWN)));
        if job.kind() == JobKind::Exam { Some(bounded.into()) } else { self.spec.check_timeout }
    }
}
