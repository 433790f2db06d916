//! What a task's jobs may spend, and what they are charged.
//!
//! A claim is *granted* an amount, which its host keeps it within. A grant comes only out of what
//! is neither charged nor granted already, so the round's money is never overdrawn, whatever
//! becomes of the other claims. A claim starts with what is left in its purse, and can ask for more
//! from what is *spare*: the money that no unfinished attempt, and no judge, has a share in.

use regatta_proto::event::Detail;
use regatta_proto::{
    Agent, Amount, Budget, Charge, JobKind, JobRecord, JobState, Judge, Limit, MissionState,
    Spending, TaskPhase,
};

use super::{Halt, Member, Step, TaskFacts};

impl<'a> TaskFacts<'a> {
    /// This round's.
    pub fn budget(self) -> Option<&'a Budget> {
        self.state.budget.as_deref().or(self.spec.budget.as_ref())
    }

    /// The agent that a job runs, if it runs one.
    pub fn agent_of<'j>(self, job: &'j JobRecord) -> Option<&'j Agent>
    where
        'a: 'j,
    {
        match job.kind() {
            JobKind::Vote => self.spec.judge_of(job),
            JobKind::Attempt => self.attempt_spec(&job.attempt_id)?.agent(),
            JobKind::Resolve => self.winners_author()?.agent(),
            _ => None,
        }
    }

    /// What a running job may spend, if it runs an agent under a budget.
    pub fn limit(self, job: &JobRecord) -> Option<Limit> {
        let share = self.left_of_attempt_budget(self.purse(&job.attempt_id));
        Some(Limit { share, reservation: Some(self.granted(job)?) })
    }

    /// What is left of the budget for each attempt, if there is one. A reading has half of it.
    fn left_of_attempt_budget(self, purse: &str) -> Option<Amount> {
        let halves = match &self.spec.policy().judge {
            Some(judge) if purse == Judge::PURSE => judge.funded_readings(),
            _ => 2,
        };
        let whole = self.budget()?.attempt?.map(|measure| measure.saturating_mul(halves) / 2);
        Some(whole.minus(self.drawn(purse)))
    }

    fn granted(self, job: &JobRecord) -> Option<Amount> {
        self.agent_of(job)?;
        let share = self.budget()?.share?;
        // A claim from format 1 has no grant on record, and was given all that its purse had.
        Some(job.granted.unwrap_or_else(|| {
            let name = self.purse(&job.attempt_id);
            let purse = self.purses_by_name().remove(name).unwrap_or_default();
            purse.worst_case(share).minus(self.drawn(name))
        }))
    }

    /// What a claim of a job that is not running would start with.
    pub(super) fn first_grant(self, job: &JobRecord) -> Option<Amount> {
        self.agent_of(job)?;
        let name = self.purse(&job.attempt_id);
        let purse = self.purses_by_name().remove(name).unwrap_or_default();
        Some(purse.shares(self.budget()?.share?).minus(self.drawn(name)).least(self.ungranted()?))
    }

    /// Whether another run of an attempt would have nothing to spend.
    pub(super) fn has_run_out(self, attempt_id: &str) -> bool {
        let next = JobRecord {
            kind: JobKind::Attempt.into(),
            attempt_id: attempt_id.to_owned(),
            ..JobRecord::default()
        };
        let in_reach = self.first_grant(&next).map(|first| first.plus(self.spare()));
        let mut limits =
            in_reach.into_iter().chain(self.left_of_attempt_budget(self.purse(attempt_id)));
        limits.any(Amount::is_used_up)
    }

    /// What this round has, less what it has been charged.
    fn unspent(self) -> Option<Amount> {
        let budget = self.budget()?;
        // Unless a graph's task has a budget of its own, the worst case is that of the whole graph.
        let admitted = match (self.member(), &self.state.budget) {
            (Some(_), None) => self.purses().worst_case(budget.share?).least(budget.worst_case?),
            _ => budget.worst_case?,
        };
        let charges = self.state.jobs.iter().skip(self.round_start()).flat_map(|job| &job.charges);
        Some(admitted.plus(self.state.lent).minus(charges.map(Charge::amount).sum()))
    }

    fn running_jobs(self) -> impl Iterator<Item = &'a JobRecord> {
        self.state.jobs.iter().filter(|job| job.state() == JobState::Running)
    }

    fn ungranted(self) -> Option<Amount> {
        Some(self.unspent()?.minus(self.running_jobs().filter_map(|job| self.granted(job)).sum()))
    }

    fn spare(self) -> Amount {
        let share = self.budget().and_then(|budget| budget.share).unwrap_or_default();
        let is_drawn_on = |name: &str| {
            self.running_jobs()
                .any(|job| self.agent_of(job).is_some() && self.purse(&job.attempt_id) == name)
        };
        let has_ended = |name: &str| {
            self.state.verdict.is_some()
                || self.finished_work(name).is_some()
                || self.failure_of(name).is_some()
        };
        let waiting = self
            .purses_by_name()
            .into_iter()
            .filter(|(name, _)| !has_ended(name) && !is_drawn_on(name));
        let set_aside = waiting.map(|(name, purse)| purse.shares(share).minus(self.drawn(&name)));
        self.ungranted().unwrap_or_default().minus(set_aside.sum())
    }

    /// The judge's jobs take turns, as an attempt's do by themselves.
    pub(super) fn has_free_purse(self, attempt_id: &str) -> bool {
        let draws = |job: &JobRecord| {
            self.purse(&job.attempt_id) == Judge::PURSE && self.agent_of(job).is_some()
        };
        self.purse(attempt_id) != Judge::PURSE || !self.live_jobs().any(|(_, job)| draws(job))
    }

    fn drawn(self, purse: &str) -> Amount {
        let jobs = self.state.jobs.iter().skip(self.round_start());
        let own =
            jobs.filter(|job| !job.charges.is_empty() && self.purse(&job.attempt_id) == purse);
        own.flat_map(|job| &job.charges).map(Charge::amount).sum()
    }

    /// The most that it can yet spend without being admitted again.
    pub fn reserved(self) -> Option<Amount> {
        let is_at_work =
            self.may_resolve() || self.live_jobs().any(|(_, job)| self.agent_of(job).is_some());
        // A graph pays anew for a task that it starts anew.
        let is_under_way = self.member().is_none_or(|member| {
            matches!(member.phase(), TaskPhase::Running | TaskPhase::AwaitingAnswer)
                || self.state.halt() == Halt::Interrupted
        });
        self.unspent().filter(|_| is_at_work || (self.is_open() && is_under_way))
    }

    /// Whether [`Self::reserved`] is what is set aside for it. A graph's task that has not started
    /// keeps what it was admitted with.
    pub fn keeps_own_reservation(self) -> bool {
        let has_started = |member: &Member| member.start.is_some() && member.system_task.is_none();
        self.budget().is_some() && self.member().is_none_or(has_started)
    }

    /// Whether its round is undecided, and can go on.
    pub fn is_open(self) -> bool {
        self.state.verdict.is_none()
            && self.state.halt() != Halt::Cancelled
            && self.status().0 != MissionState::Refused
    }

    /// What it has been charged in all its rounds.
    pub fn spending(self) -> Option<Spending> {
        Spending::of(
            self.state.earlier_jobs.iter().chain(&self.state.jobs).flat_map(|job| &job.charges),
        )
    }
}

impl Step<'_> {
    /// Raises the grant of the running job at `index` towards `wanted`, as far as money is spare.
    pub(super) fn raise_grant(&mut self, index: usize, wanted: Amount) {
        let facts = self.facts();
        let Some(granted) = facts.granted(&self.state.jobs[index]) else { return };
        let more = facts.spare().up_to(wanted.minus(granted));
        self.state.jobs[index].granted = Some(granted.plus(more));
    }

    /// Ends the present claim's account with what its host reports.
    pub(super) fn charge(&mut self, index: usize, charges: &[Charge]) {
        let job = &mut self.state.jobs[index];
        job.spending = false;
        job.charges.extend(charges.iter().map(|charge| Charge {
            amount: charge.amount.map(|amount| amount.map(|measure| measure.min(Amount::MAX))),
            ..charge.clone()
        }));
    }

    /// Charges a claim that has gone silent all that it can have spent. Under a budget a host says
    /// so before it starts an agent, and a claim that has not said so has cost nothing.
    pub(super) fn forfeit(&mut self, index: usize) {
        let (facts, job) = (self.facts(), &self.state.jobs[index]);
        let (Some(agent), limit) = (facts.agent_of(job), facts.limit(job)) else { return };
        if job.state() == JobState::Running && (job.spending || limit.is_none()) {
            let charge = Charge {
                model: agent.model.clone(),
                amount: limit.and_then(|limit| limit.reservation),
                unknown: true,
                self_reported: false,
            };
            self.charge(index, std::slice::from_ref(&charge));
            self.record_job(index, Detail::Charged(charge));
        }
    }
}
