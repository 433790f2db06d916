//! A task as the API and scoring see it.

use regatta_proto::{
    AgentReport, Attempt, AttemptSpec, AttemptState, Evidence, Failure, FailureKind, JobKind,
    JobState, LandingState, Mission, MissionState, Outcome, PickMode, Purpose, Scorecard, Spending,
    Task, Usage, time,
};

use super::TaskFacts;
use super::facts::Stage;
use super::state::Halt;

const MAX_TITLE_CHARS: usize = 72;

/// The first line of a text, as a commit's subject.
pub fn title(text: &str) -> Option<String> {
    let line = text
        .lines()
        .map(|line| line.trim_start_matches('#').trim())
        .find(|line| !line.is_empty())?;
    let mut title: String =
        line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_TITLE_CHARS).collect();
    if line.chars().nth(MAX_TITLE_CHARS).is_some() {
        title.pop();
        title.push('…');
    }
    Some(title)
}

impl TaskFacts<'_> {
    /// The mission's state, and the reason if it is stuck there.
    pub fn status(self) -> (MissionState, Option<Failure>) {
        let plain = |state| (state, None);
        let stuck = |failure: &Failure| {
            let lost = failure.kind() == FailureKind::HostLost;
            (if lost { MissionState::Held } else { MissionState::Failed }, Some(failure.clone()))
        };
        if self.has_live_jobs() {
            return plain(MissionState::Running);
        }
        match (self.state.halt(), self.refusal()) {
            _ if self.state.is_abandoned => return plain(MissionState::Abandoned),
            (Halt::Cancelled, _) => return plain(MissionState::Cancelled),
            (_, Some(failure))
                if matches!(failure.kind(), FailureKind::Host | FailureKind::HostLost) =>
            {
                return stuck(failure);
            }
            (_, Some(failure)) => return (MissionState::Refused, Some(failure.clone())),
            (Halt::Interrupted, _) => return plain(MissionState::Interrupted),
            (Halt::HostFailed, _) => {
                return self.host_failure().map_or(plain(MissionState::Failed), stuck);
            }
            (Halt::None, None) => {}
        }
        let Some(verdict) = &self.state.verdict else {
            let is_all_else_done =
                self.state.advised == Some(self.revision() as u32) && self.is_asked();
            return plain(if is_all_else_done {
                MissionState::AwaitingAnswer
            } else {
                MissionState::Running
            });
        };
        let waiting = match self.open_question() {
            Some(_) if self.spec.pick() == PickMode::Auto => MissionState::AwaitingAnswer,
            _ => MissionState::AwaitingPick,
        };
        let Some(delivery) = self.delivery() else {
            let none_survived = verdict.outcome() == Outcome::NoSurvivor;
            return plain(if none_survived { MissionState::NoWinner } else { waiting });
        };
        // A pull request is a client's to open, and no landing waits for that.
        let landing =
            self.landing().filter(|(landing, hold)| !landing.for_pull_request || hold.is_some());
        match (landing, delivery.failure()) {
            (Some((landing, _)), _) if landing.state() == LandingState::Landed => {
                plain(MissionState::Complete)
            }
            (Some((_, Some(hold))), _) => (MissionState::Held, Some(hold)),
            (None, Some(failure)) => (MissionState::Held, Some(failure.clone())),
            (None, None) if self.awaits_person() => plain(waiting),
            (None, None)
                if !self.spec.land || self.member().is_some() || self.winner().is_none() =>
            {
                plain(MissionState::Complete)
            }
            _ => plain(MissionState::AwaitingLanding),
        }
    }

    /// Whether a job that readies a worktree may yet run without a caller asking for a landing.
    pub fn may_need_worktrees(self) -> bool {
        let racing = self.state.verdict.is_none() && self.state.halt() != Halt::Cancelled;
        let checking = self.landing_state() == Some(LandingState::Checking);
        self.status().0 != MissionState::Refused
            && (racing || (checking && self.state.halt() != Halt::Cancelled))
    }

    /// A race, without its spec and times.
    pub fn mission(self) -> Mission {
        let (state, hold) = self.status();
        let on_branch =
            self.delivery().and_then(Stage::result).is_some_and(|result| result.failure.is_none());
        Mission {
            id: self.mission_id.to_owned(),
            state: state.into(),
            title: self.title(),
            hold,
            tasks: vec![self.view()],
            budget: self.budget().cloned(),
            spending: self.spending(),
            branch: if on_branch && self.winner().is_some() {
                self.branch()
            } else {
                String::new()
            },
            landing: self.landing().map(|(landing, _)| landing),
            ..Mission::default()
        }
    }

    /// The task as callers see it.
    pub fn view(self) -> Task {
        let pick = self.state.pick.clone().unwrap_or_default();
        let mut task = Task {
            id: self.task().id.clone(),
            attempts: self.attempts().collect(),
            winner: pick.attempt_id,
            picked_by_person: pick.by_person,
            verdict: self.state.verdict.clone(),
            base_scorecard: self.base_scorecard(),
            base_screenshots: self.screenshots(super::screenshots::BASE),
            directions: self
                .state
                .directions
                .iter()
                .map(|directed| directed.direction.clone())
                .collect(),
            round: self.round_number(),
            ..self.as_member()
        };
        task.assurance = task.assured().map_or("", |(assurance, _)| assurance.name()).to_owned();
        task.attempts
            .iter_mut()
            .flat_map(|attempt| &mut attempt.inspection)
            .for_each(|inspection| inspection.fingerprint = None);
        let scorecards = task.attempts.iter_mut().flat_map(|attempt| &mut attempt.scorecard);
        scorecards.chain(&mut task.base_scorecard).for_each(Scorecard::forget_ids);
        task
    }

    /// Counted from 1.
    pub fn round_number(self) -> u32 {
        self.member().map_or(1 + self.feedback().count() as u32, |member| member.round)
    }

    /// The task as scoring sees it.
    pub fn evidence(self) -> Evidence {
        Evidence {
            base: self.spec.base.clone(),
            checks: self.spec.checks.clone(),
            checks_digest: self.checks_digest(),
            attempts: self.attempts().filter(|attempt| !self.is_held_back(&attempt.id)).collect(),
            can_escalate: self.can_escalate(),
            base_scorecard: self.base_scorecard(),
            await_base: self.spec.await_base,
            policy: self.spec.policy.clone(),
            kind: self.task().kind,
            exams: self.exam_results(),
            ballots: self.ballots(),
            agents: self
                .attempt_specs()
                .filter(|spec| !self.is_benched(&spec.id))
                // It could not hear of a hook's refusal, so it runs again only if that is asked for.
                .filter(|_| !self.runs_items_command() || self.spec.policy().repair)
                .filter_map(|spec| Some((spec.id.clone(), spec.agent()?.clone())))
                .collect(),
            read_only: self.task().is_read_only(),
            spare_base: self.member().is_some(),
            base_is_overdue: self.state.base_is_overdue,
            is_closed: self.state.is_called,
            round: self.round_number(),
            question: self.judges_question(),
        }
    }

    pub(crate) fn title(self) -> String {
        title(&self.task().prompt).unwrap_or("Apply the best of the given candidates".to_owned())
    }

    pub(super) fn attempts(self) -> impl Iterator<Item = Attempt> {
        let listed = self.attempt_specs().filter(move |spec| !self.is_repeated(&spec.id));
        listed.map(move |spec| self.attempt(spec))
    }

    fn attempt(self, spec: &AttemptSpec) -> Attempt {
        let [prepare, work] =
            [JobKind::Prepare, JobKind::Attempt].map(|kind| self.stage(kind, &spec.id));
        let (check, is_shared) = self.check_stage(&spec.id);
        let purpose =
            self.addition(&spec.id).map(|addition| addition.purpose()).unwrap_or_default();
        let running = |stage: &Stage| match stage {
            Stage::Live(job) if job.state() == JobState::Running => job.start_time,
            _ => None,
        };
        let (failure, question) = (self.failure_of(&spec.id), self.question(&spec.id));
        let candidate = self.candidate(&spec.id);
        let mut scorecard = check.result().map(|result| self.scorecard(result, &self.spec.base));
        scorecard
            .iter_mut()
            .flat_map(|card| &mut card.checks)
            .for_each(|check| check.reused |= is_shared);
        let halted = self.state.halt() != Halt::None
            || self.refusal().is_some()
            || self.state.verdict.is_some();
        let mut standings = self.state.verdict.iter().flat_map(|verdict| &verdict.standings);
        let is_out = standings.any(|standing| standing.attempt_id == spec.id && !standing.survivor);

        let is_held_back = self.is_held_back(&spec.id);
        let is_over = self.state.verdict.is_some() || self.state.halt() == Halt::Cancelled;
        let rate_limit = self.last_rate_limit(&spec.id);
        let state = match (work, &scorecard) {
            _ if is_held_back && (is_over || !self.can_escalate()) => AttemptState::Skipped,
            _ if is_held_back => AttemptState::Waiting,
            _ if failure
                .as_ref()
                .is_some_and(|failure| failure.kind() == FailureKind::LeftBehind) =>
            {
                AttemptState::Stopped
            }
            _ if failure.is_some() => AttemptState::Failed,
            _ if question.is_some() => AttemptState::Asking,
            (Stage::Done(run), _) if !run.question.is_empty() => AttemptState::Stopped,
            (Stage::Done(_), _) if candidate.is_none() => AttemptState::Unchanged,
            (Stage::Done(_), _) if self.task().is_read_only() => AttemptState::Ineligible,
            (Stage::Done(_), _) if self.spec.checks.is_empty() || purpose == Purpose::Tests => {
                AttemptState::Unverified
            }
            (_, Some(scorecard)) if scorecard.passed() && is_out => AttemptState::Ineligible,
            (_, Some(scorecard)) if scorecard.passed() => AttemptState::Passed,
            (_, Some(_)) => AttemptState::Rejected,
            _ if running(&prepare).is_some() => AttemptState::Preparing,
            _ if running(&work).is_some() => AttemptState::Working,
            _ if halted && running(&check).is_none() => AttemptState::Stopped,
            (Stage::Done(_), None) => AttemptState::Checking,
            _ if rate_limit.is_some_and(|limit| limit.reset_time.is_some()) => AttemptState::Parked,
            _ => AttemptState::Waiting,
        };

        Attempt {
            id: spec.id.clone(),
            label: match self.made_by(&spec.id).and_then(|author| self.attempt_spec(author)) {
                Some(author) => format!("{}, in an earlier round", author.label()),
                None => spec.label(),
            },
            state: state.into(),
            commit: candidate.map(|candidate| candidate.commit.clone()).unwrap_or_default(),
            candidate: candidate.cloned(),
            failure,
            question: question.unwrap_or_default().to_owned(),
            spending: self.spending_of(&spec.id),
            scorecard,
            report: self.report(&spec.id),
            active_since: [prepare, work, check].iter().find_map(running),
            inspection: work.result().and_then(|result| result.inspection.clone()),
            purpose: purpose.into(),
            screenshots: self.screenshots(&spec.id),
            made_by: self.made_by(&spec.id).unwrap_or_default().to_owned(),
            activity: match state {
                AttemptState::Waiting if is_held_back => {
                    "starts only if those before it give no winner".to_owned()
                }
                _ => self.activity(&spec.id).unwrap_or_default(),
            },
            stopped_by_budget: work.result().is_some_and(|result| result.stopped_by_budget),
            duration: self.duration_of(&spec.id).map(Into::into),
            retrying_after: rate_limit
                .filter(|_| matches!(state, AttemptState::Waiting | AttemptState::Parked))
                .cloned(),
        }
    }

    pub(super) fn duration_of(self, attempt_id: &str) -> Option<std::time::Duration> {
        let runs = self.jobs(JobKind::Attempt, attempt_id);
        runs.filter_map(|job| Some(time::between(job.start_time?, job.finish_time?)))
            .reduce(|a, b| a + b)
    }

    /// What an earlier round's candidate cost is counted with the attempt that made it.
    pub(super) fn spending_of(self, attempt_id: &str) -> Option<Spending> {
        let runs = self.state.jobs.iter().filter(|job| job.attempt_id == attempt_id);
        Spending::of(runs.flat_map(|job| &job.charges))
    }

    /// The latest run's report, with the usage of all runs.
    pub fn report(self, attempt_id: &str) -> Option<AgentReport> {
        let reports: Vec<&AgentReport> = self
            .jobs(JobKind::Attempt, attempt_id)
            .filter_map(|job| {
                job.result
                    .as_ref()
                    .and_then(|result| result.report.as_ref())
                    .or(job.progress.as_ref())
            })
            .collect();
        let mut usage = reports.iter().filter_map(|report| report.usage).reduce(Usage::plus);
        usage.take_if(|_| self.made_by(attempt_id).is_some());
        if self.spending_of(attempt_id).is_some_and(|spending| spending.unknown > 0) {
            usage.iter_mut().for_each(|usage| usage.cost_micro_usd = None);
        }
        Some(AgentReport { usage, ..(*reports.last()?).clone() })
    }
}
