//! Learning who was right: by a commit's own tests in a replay, or from what a person did with a winner.

use regatta_proto::{
    Agent, AttemptSpec, Charge, FailureKind, JobKind, Judge, Label, Labels, PaidWork, TaskPhase,
    Trial, TrialAttempt,
};

use super::TaskFacts;
use super::facts::Stage;

/// The job that labels has this in place of an attempt's id.
pub(super) const LABELS: &str = "labels";

impl<'a> TaskFacts<'a> {
    /// Whether it only tries its commit, and runs no attempt.
    pub(super) fn is_screening(self) -> bool {
        self.spec.replay().is_some_and(|replay| replay.screens)
    }

    /// In a replay, once the race is decided: how far its labelling has come.
    pub(super) fn labelling(self) -> Option<Stage<'a>> {
        self.task().case()?;
        (self.is_screening() || self.state.verdict.is_some())
            .then(|| self.stage(JobKind::Label, LABELS))
    }

    pub(super) fn label_orders(self) -> Option<Label> {
        let attempts = self.task().attempts.iter();
        Some(Label {
            commit: self.task().case()?.commit.clone(),
            candidates: attempts
                .filter_map(|attempt| self.finished_candidate(&attempt.id).cloned())
                .collect(),
            repeats: self.is_screening(),
        })
    }

    /// What it has shown of who was right, if anything. `was_reverted` is for a race whose winner git has
    /// backed out. The trial lacks its repository.
    pub fn trial(self, was_reverted: bool) -> Option<Trial> {
        if let Some(case) = self.task().case() {
            let labels = self.labelling()?.result()?.labels.as_ref()?;
            let mut trial = Trial {
                commit: case.commit.clone(),
                skip_reason: labels.skip_reason,
                detail: labels.detail.clone(),
                ..self.trial_with(|id| self.label(labels, id))
            };
            trial.attempts.retain(|_| !self.is_screening());
            return Some(trial);
        }
        let (pick, verdict) = (self.state.pick.as_ref()?, self.state.verdict.as_ref()?);
        let is_the_winners = |id: &str| self.tree(id) == self.tree(&pick.attempt_id);
        if was_reverted
            || self
                .member()
                .is_some_and(|member| member.was_reverted && member.phase() == TaskPhase::Reverted)
        {
            return Some(self.trial_with(|id| is_the_winners(id).then_some(false)));
        }
        // An answer to the judge's question says what was wanted, and not who was wrong.
        let is_overruled = pick.by_person
            && !verdict.leader.is_empty()
            && !is_the_winners(&verdict.leader)
            && verdict.question.is_none();
        let label =
            |id: &str| (is_the_winners(id) || id == verdict.leader).then(|| is_the_winners(id));
        is_overruled.then(|| self.trial_with(label))
    }

    /// Whether its winner is a person's choice.
    pub fn is_picked_by_person(self) -> bool {
        self.state.pick.as_ref().is_some_and(|pick| pick.by_person)
    }

    /// An attempt with no candidate is wrong, unless its surroundings kept it from trying.
    fn label(self, labels: &Labels, attempt_id: &str) -> Option<bool> {
        use FailureKind::{Budget, Host, HostLost, LeftBehind, Login, RateLimit, Setup, Source};
        match (self.tree(attempt_id), self.failure_of(attempt_id).map(|failure| failure.kind())) {
            _ if labels.skip_reason != 0 => None,
            (Some(tree), _) => labels.right.get(tree).copied(),
            (
                _,
                Some(Budget | Host | HostLost | LeftBehind | Login | RateLimit | Setup | Source),
            ) => None,
            _ => Some(false),
        }
    }

    fn trial_with(self, label: impl Fn(&str) -> Option<bool>) -> Trial {
        let verdict = self.state.verdict.clone().unwrap_or_default();
        // In a replay, kept work is entered as a patch, and still counts for its agent.
        let entered =
            self.spec.fanout.as_ref().map_or(&self.task().attempts, |fanout| &fanout.attempts);
        let attempt = |spec: &AttemptSpec| {
            let place =
                verdict.standings.iter().position(|standing| standing.attempt_id == spec.id);
            let standing = verdict.standing(&spec.id).cloned().unwrap_or_default();
            let kept = self.task().case().and_then(|case| case.kept.get(&spec.id));
            TrialAttempt {
                id: spec.id.clone(),
                agent: spec.agent().map(Agent::label).unwrap_or_default(),
                right: label(&spec.id),
                work: Some(kept.cloned().unwrap_or_else(|| self.paid_work(&spec.id))),
                place: place.unwrap_or(verdict.standings.len()) as u32,
                survivor: standing.survivor,
                assurance: standing.assurance,
                judge_score: standing.judge_score,
                agreement: standing.agreement,
                maintainers_cost: standing.cost,
            }
        };
        let judging =
            self.state.jobs.iter().filter(|job| self.purse(&job.attempt_id) == Judge::PURSE);
        let has_winner = !verdict.leader.is_empty();
        Trial {
            mission_id: self.mission_id.to_owned(),
            task_id: self.task().id.clone(),
            checks_digest: self.checks_digest(),
            attempts: entered.iter().map(attempt).collect(),
            winner: verdict.leader.clone(),
            assurance: if has_winner {
                verdict.assurance(&verdict.leader, false).0.name()
            } else {
                ""
            }
            .to_owned(),
            judges: self.spec.judges(),
            judge_micro_usd: judging
                .flat_map(|job| &job.charges)
                .map(Charge::amount)
                .filter_map(|amount| amount.micro_usd)
                .sum(),
            ..Trial::default()
        }
    }

    fn paid_work(self, attempt_id: &str) -> PaidWork {
        let spending = self.spending_of(attempt_id).filter(|spending| spending.unknown == 0);
        PaidWork {
            diff: self.finished_candidate(attempt_id).and_then(|candidate| candidate.diff.clone()),
            micro_usd: spending.and_then(|spending| spending.measured?.micro_usd),
            duration: self.duration_of(attempt_id).map(Into::into),
        }
    }
}
