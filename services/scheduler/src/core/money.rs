//! A task's budget: who has a share, what is left of it, and what a silent claim is charged.
//!
//! Each attempt and each vote has a *purse*, with a share and a reserve. One job at a time draws on
//! a purse, and is given only what its earlier jobs have left. So no purse is ever overdrawn by a
//! job that keeps to its limit, whatever became of the others.

use std::collections::BTreeMap;

use regatta_proto::event::Detail;
use regatta_proto::{
    Agent, Amount, Budget, Charge, JobKind, JobRecord, JobState, Limit, MissionState, Purpose,
    Spending, TaskPhase,
};

use super::inquiry::vote_id;
use super::{Halt, Race, Step};

/// How many purses there are, and the sum of their reserves.
#[derive(Clone, Copy, Default)]
pub struct Purses {
    pub count: u64,
    pub reserves: Amount,
}

impl Purses {
    pub fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, reserves: self.reserves.plus(other.reserves) }
    }

    pub fn worst_case(self, share: Amount) -> Amount {
        share.map(|it| it.saturating_mul(self.count)).plus(self.reserves)
    }

    /// `budget`, with what is `available` split evenly after the reserves. None if that leaves nothing.
    pub fn split(self, budget: &Budget, available: Amount) -> Option<Budget> {
        let even = available.minus(self.reserves).map(|it| it / self.count.max(1));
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
        let short = self.reserves.map(|it| it.saturating_add(self.count)).beyond(available);
        let whose = match self.count {
            1 => "the agent can overrun its share by one call".to_owned(),
            count => format!("each of {count} agents can overrun its share by one call"),
        };
        let (worst, has) = (self.reserves.in_measures_of(short), available.in_measures_of(short));
        format!("{whose}, and in the worst case that alone comes to {worst}, with {has} to spend")
    }
}

impl<'a> Race<'a> {
    /// This round's.
    pub fn budget(self) -> Option<&'a Budget> {
        self.state.budget.as_deref().or(self.spec.budget.as_ref())
    }

    /// The agent that a job runs, if it runs one.
    pub fn agent_of(self, job: &JobRecord) -> Option<&'a Agent> {
        match job.kind() {
            JobKind::Vote => self.judge(),
            JobKind::Attempt => self.attempt_spec(&job.attempt_id)?.agent(),
            _ => None,
        }
    }

    pub fn purses(self) -> Purses {
        let reserves = self.reserves();
        Purses { count: reserves.len() as u64, reserves: reserves.into_values().sum() }
    }

    /// The reserve of each of this round's purses, by the id of the attempt or vote that it is for.
    fn reserves(self) -> BTreeMap<String, Amount> {
        let (Some(budget), policy) =
            (self.budget().filter(|_| self.errand().is_none()), self.spec.policy())
        else {
            return BTreeMap::new();
        };
        let reserve =
            |agent: &Agent| budget.reserves.get(&agent.model).copied().unwrap_or_default();
        // Scoring cannot add a purse by adding an attempt. Those of its helpers follow from the policy.
        let own = self.attempt_specs().filter(|spec| {
            self.purse(&spec.id) == spec.id
                && self.recruit(&spec.id).is_none_or(|it| it.purpose() == Purpose::Repair)
        });
        let mut purses: BTreeMap<String, Amount> = own
            .filter_map(|spec| {
                let agent = spec.agent()?;
                let dearest = if policy.repair { &agent.repairer() } else { agent };
                Some((spec.id.clone(), reserve(agent).zip(reserve(dearest), Option::max)))
            })
            .collect();
        purses.extend(policy.test_writer.iter().map(|it| ("test-writer".to_owned(), reserve(it))));
        // One attempt has no rival to be judged against.
        let judge =
            policy.judge.as_ref().zip(self.judge()).filter(|_| self.task().attempts.len() > 1);
        if let Some((judge, agent)) = judge {
            let votes = (1..=judge.votes).map(vote_id);
            let rewrite = judge.rewrite.then(|| "judge-rewrite".to_owned());
            purses.extend(votes.chain(rewrite).map(|id| (id, reserve(agent))));
        }
        purses.retain(|id, _| !self.is_benched(id));
        purses
    }

    /// A repair draws on the purse of what it repairs, until a round continues it by name.
    pub(super) fn purse<'i>(self, attempt_id: &'i str) -> &'i str
    where
        'a: 'i,
    {
        let is_named = self
            .round()
            .is_some_and(|it| it.direction.attempt_ids.iter().any(|id| id == attempt_id));
        let repair =
            self.recruit(attempt_id).filter(|it| it.purpose() == Purpose::Repair && !is_named);
        repair.map_or(attempt_id, |recruit| &recruit.repairs)
    }

    /// What a job that runs an agent may still spend, under a budget.
    pub fn limit(self, job: &JobRecord) -> Option<Limit> {
        self.agent_of(job)?;
        let (share, purse) = (self.budget()?.share?, self.purse(&job.attempt_id));
        let (share, reserve) = match self.reserves().remove(purse) {
            Some(reserve) => (share, reserve),
            None => (share.map(|_| 0), Amount::default()),
        };
        let spent = self.drawn(purse);
        Some(Limit {
            share: Some(share.minus(spent)),
            reservation: Some(share.plus(reserve).minus(spent)),
        })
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
        let is_at_work = self.live_jobs().any(|(_, job)| self.agent_of(job).is_some());
        // A graph pays anew for a task that it starts anew.
        let is_under_way = self.member().is_none_or(|it| {
            matches!(it.phase(), TaskPhase::Running | TaskPhase::AwaitingAnswer)
                || self.state.halt() == Halt::Interrupted
        });
        let left =
            |(purse, reserve): (String, Amount)| share.plus(reserve).minus(self.drawn(&purse));
        (is_at_work || (self.is_open() && is_under_way))
            .then(|| self.reserves().into_iter().map(left).sum())
    }

    /// Whether its round is undecided, and can go on.
    pub fn is_open(self) -> bool {
        self.state.verdict.is_none()
            && self.state.halt() != Halt::Cancelled
            && self.status().0 != MissionState::Refused
    }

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
        job.charges.extend(charges.iter().map(|it| Charge {
            amount: it.amount.map(|amount| amount.map(|measure| measure.min(Amount::MAX))),
            ..it.clone()
        }));
    }

    /// Charges a claim that has gone silent all that it can have spent. Under a budget a host says
    /// so before it starts an agent, and a claim that has not said so has cost nothing.
    pub(super) fn forfeit(&mut self, index: usize) {
        let (race, job) = (self.race(), &self.state.jobs[index]);
        let (Some(agent), limit) = (race.agent_of(job), race.limit(job)) else { return };
        if job.state() == JobState::Running && (job.spending || limit.is_none()) {
            let charge = Charge {
                model: agent.model.clone(),
                amount: limit.and_then(|it| it.reservation),
                unknown: true,
            };
            self.charge(index, std::slice::from_ref(&charge));
            self.record_job(index, Detail::Charged(charge));
        }
    }
}
