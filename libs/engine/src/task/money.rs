//! A task's budget: who has a share, what is left of it, and what a silent claim is charged.
//!
//! Each attempt has a *purse*, with a share and a reserve, and the judge one with half a share. One job at a time draws on
//! a purse, and is given only what its earlier jobs have left. So no purse is ever overdrawn by a
//! job that keeps to its limit, whatever became of the others.

use std::collections::BTreeMap;

use regatta_proto::event::Detail;
use regatta_proto::{
    Agent, Amount, Budget, Charge, JobKind, JobRecord, JobState, Judge, Limit, MissionState,
    Purpose, Spending, TaskPhase,
};

use super::{Halt, Member, Step, TaskFacts};

/// One purse, or several together.
#[derive(Clone, Copy, Default)]
pub struct Purses {
    pub(crate) count: u64,
    /// Their shares, in halves of an attempt's.
    halves: u64,
    pub(crate) reserves: Amount,
}

impl Purses {
    fn one(reserves: Amount) -> Self {
        Self { count: 1, halves: 2, reserves }
    }

    /// Both together.
    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            halves: self.halves + other.halves,
            reserves: self.reserves.plus(other.reserves),
        }
    }

    /// For so many items, of which only those that run `at_once` can overrun, so that the reserves
    /// pass from one to the next.
    pub fn for_items(self, items: u64, at_once: u64) -> Self {
        let reserves = self.reserves.map(|reserve| reserve.saturating_mul(items.min(at_once)));
        Self { count: self.count * items, halves: self.halves * items, reserves }
    }

    /// Theirs, where an attempt's is `share`.
    fn shares(self, share: Amount) -> Amount {
        share.map(|measure| measure.saturating_mul(self.halves) / 2)
    }

    /// The most that they can spend, where an attempt's share is `share`.
    pub fn worst_case(self, share: Amount) -> Amount {
        self.shares(share).plus(self.reserves)
    }

    /// `budget`, with what is `available` shared out after the reserves. None if that leaves nothing.
    pub fn split(self, budget: &Budget, available: Amount) -> Option<Budget> {
        let even =
            available.minus(self.reserves).map(|left| left.saturating_mul(2) / self.halves.max(2));
        let share = even.least(budget.attempt.unwrap_or_default());
        let worst_case = Some(self.worst_case(share));
        (self.count == 0 || !share.is_used_up()).then(|| Budget {
            share: Some(share),
            worst_case,
            ..budget.clone()
        })
    }

    /// Why [`Self::split`] gave nothing.
    pub fn shortfall(self, available: Amount) -> String {
        let short =
            self.reserves.map(|reserve| reserve.saturating_add(self.count)).beyond(available);
        let whose = match self.count {
            1 => "the agent can overrun its share by one call".to_owned(),
            count => format!("each of {count} agents can overrun its share by one call"),
        };
        let (worst, has) = (self.reserves.in_measures_of(short), available.in_measures_of(short));
        format!("{whose}, and in the worst case that alone comes to {worst}, with {has} to spend")
    }
}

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

    /// All of this round's together.
    pub fn purses(self) -> Purses {
        self.purses_by_name().into_values().fold(Purses::default(), Purses::plus)
    }

    /// This round's, each by the id of the attempt that it is for, or as the judge's.
    fn purses_by_name(self) -> BTreeMap<String, Purses> {
        let (Some(budget), policy) =
            (self.budget().filter(|_| self.system_task().is_none()), self.spec.policy())
        else {
            return BTreeMap::new();
        };
        let reserve =
            |agent: &Agent| budget.reserves.get(&agent.model).copied().unwrap_or_default();
        // Scoring cannot add a purse by adding an attempt. Those of its helpers follow from the policy.
        let own = self.attempt_specs().filter(|spec| {
            self.purse(&spec.id) == spec.id
                && self
                    .addition(&spec.id)
                    .is_none_or(|addition| addition.purpose() == Purpose::Repair)
        });
        let mut purses: BTreeMap<String, Purses> = own
            .filter_map(|spec| {
                let agent = spec.agent()?;
                let dearest = if policy.repair { &agent.repairer() } else { agent };
                Some((
                    spec.id.clone(),
                    Purses::one(reserve(agent).zip(reserve(dearest), Option::max)),
                ))
            })
            .collect();
        purses.extend(
            policy
                .test_writer
                .iter()
                .map(|writer| ("test-writer".to_owned(), Purses::one(reserve(writer)))),
        );
        if let Some(judge) = &policy.judge {
            let reserves =
                judge.agents().map(reserve).fold(Amount::default(), |a, b| a.zip(b, Option::max));
            let readings = Purses { halves: judge.half_shares(), ..Purses::one(reserves) };
            purses.insert(Judge::PURSE.to_owned(), readings);
            purses
                .extend(judge.rewrite.then(|| ("judge-rewrite".to_owned(), Purses::one(reserves))));
        }
        purses.retain(|id, _| !self.is_benched(id));
        purses
    }

    /// A repair draws on the purse of what it repairs, until a round continues it by name.
    pub(super) fn purse<'i>(self, attempt_id: &'i str) -> &'i str
    where
        'a: 'i,
    {
        if attempt_id.starts_with("judge-vote-") || Judge::wrote_test(attempt_id) {
            return Judge::PURSE;
        }
        let attempt_id = self.made_by(attempt_id).unwrap_or(attempt_id);
        let is_named = self
            .round()
            .is_some_and(|round| round.direction.attempt_ids.iter().any(|id| id == attempt_id));
        let repair = self
            .addition(attempt_id)
            .filter(|addition| addition.purpose() == Purpose::Repair && !is_named);
        repair.map_or(attempt_id, |addition| &addition.repairs)
    }

    /// What a job that runs an agent may still spend, under a budget.
    pub fn limit(self, job: &JobRecord) -> Option<Limit> {
        self.agent_of(job)?;
        let (budget, name) = (self.budget()?, self.purse(&job.attempt_id));
        let share = budget.share?;
        // A stored mission may have been admitted with no money for a judge of its one attempt.
        let is_funded = name != Judge::PURSE
            || self.purses().worst_case(share).fits(budget.worst_case.unwrap_or_default());
        let purse = self.purses_by_name().remove(name).filter(|_| is_funded).unwrap_or_default();
        let spent = self.drawn(name);
        Some(Limit {
            share: Some(purse.shares(share).minus(spent)),
            reservation: Some(purse.worst_case(share).minus(spent)),
        })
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
        let share = self.budget()?.share?;
        let is_at_work =
            self.may_resolve() || self.live_jobs().any(|(_, job)| self.agent_of(job).is_some());
        // A graph pays anew for a task that it starts anew.
        let is_under_way = self.member().is_none_or(|member| {
            matches!(member.phase(), TaskPhase::Running | TaskPhase::AwaitingAnswer)
                || self.state.halt() == Halt::Interrupted
        });
        let left =
            |(name, purse): (String, Purses)| purse.worst_case(share).minus(self.drawn(&name));
        (is_at_work || (self.is_open() && is_under_way))
            .then(|| self.purses_by_name().into_iter().map(left).sum())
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
            };
            self.charge(index, std::slice::from_ref(&charge));
            self.record_job(index, Detail::Charged(charge));
        }
    }
}
