//! How a budget is shared out. Each attempt has a *purse* with one share, and the judge a smaller one.

use std::collections::BTreeMap;

use regatta_proto::{Agent, Amount, Budget, Judge, Purpose};

use super::TaskFacts;

/// An attempt's share has this many parts.
const PARTS: u64 = 8;
/// A reading gets one part for each attempt that it may have to read, up to this many.
const MAX_PARTS_FOR_A_READING: u64 = 4;

/// One purse, or several together.
#[derive(Clone, Copy, Default)]
pub struct Purses {
    count: u64,
    parts: u64,
    /// What their last calls may add to a limit for each attempt.
    reserves: Amount,
}

impl Purses {
    fn one(reserves: Amount) -> Self {
        Self { count: 1, parts: PARTS, reserves }
    }

    /// Both together.
    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            parts: self.parts + other.parts,
            reserves: self.reserves.plus(other.reserves),
        }
    }

    /// For so many items, of which only those that run `at_once` can overrun, so that the reserves
    /// pass from one to the next.
    pub fn for_items(self, items: u64, at_once: u64) -> Self {
        let reserves = self.reserves.map(|reserve| reserve.saturating_mul(items.min(at_once)));
        Self { count: self.count * items, parts: self.parts * items, reserves }
    }

    /// Theirs, where an attempt's is `share`.
    pub fn shares(self, share: Amount) -> Amount {
        share.map(|measure| measure.saturating_mul(self.parts) / PARTS)
    }

    /// Their shares and their reserves.
    pub fn worst_case(self, share: Amount) -> Amount {
        self.shares(share).plus(self.reserves)
    }

    /// `budget`, with all that is `available` shared out. None if a share would be nothing.
    pub fn split(self, budget: &Budget, available: Amount) -> Option<Budget> {
        let even = available.map(|all| all.saturating_mul(PARTS) / self.parts.max(PARTS));
        let share = even.least(budget.attempt.unwrap_or_default());
        let worst_case = match self.count {
            0 => self.worst_case(share),
            _ if share.is_used_up() => return None,
            _ => available.zip(self.worst_case(share), Option::or),
        };
        Some(Budget { share: Some(share), worst_case: Some(worst_case), ..budget.clone() })
    }
}

impl<'a> TaskFacts<'a> {
    /// All of this round's together.
    pub fn purses(self) -> Purses {
        self.purses_by_name().into_values().fold(Purses::default(), Purses::plus)
    }

    /// This round's, each by the id of the attempt that it is for, or as the judge's.
    pub(super) fn purses_by_name(self) -> BTreeMap<String, Purses> {
        let Some(budget) = self.budget().filter(|_| self.system_task().is_none()) else {
            return BTreeMap::new();
        };
        let policy = self.spec.policy();
        let reserve = |agent: &Agent| {
            // Format 1 has the reserve of an agent that names no model under the empty name.
            let mut names = [agent.priced_as(), &agent.model].into_iter();
            names.find_map(|name| budget.reserves.get(name).copied()).unwrap_or_default()
        };
        // Scoring cannot add a purse by adding an attempt. Those of its helpers follow from the policy.
        let own = self.attempt_specs().filter(|spec| {
            let purpose = self.addition(&spec.id).map(|addition| addition.purpose());
            self.purse(&spec.id) == spec.id && matches!(purpose, None | Some(Purpose::Repair))
        });
        let mut purses: BTreeMap<String, Purses> = own
            .filter_map(|spec| {
                let agent = spec.agent()?;
                let dearest = if policy.repair { &agent.repairer() } else { agent };
                let reserves = reserve(agent).zip(reserve(dearest), Option::max);
                Some((spec.id.clone(), Purses::one(reserves)))
            })
            .collect();
        if let Some(writer) = &policy.test_writer {
            purses.insert("test-writer".to_owned(), Purses::one(reserve(writer)));
        }
        if let Some(judge) = &policy.judge {
            let reserves =
                judge.agents().map(reserve).fold(Amount::default(), |a, b| a.zip(b, Option::max));
            let to_read = (self.task().attempts.len() as u64).min(MAX_PARTS_FOR_A_READING);
            let parts = to_read * judge.funded_readings();
            purses.insert(Judge::PURSE.to_owned(), Purses { parts, ..Purses::one(reserves) });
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
}
