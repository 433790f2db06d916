//! How much one pull request may have in all, whoever pushes to it.

use regatta_proto::{Amount, Pull};

/// The most missions of each kind that one pull request gets.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Reviews by an agent.
    pub reviews: u32,
    /// Repairs.
    pub repairs: u32,
}

/// The limit that a pull request has reached.
#[derive(Debug, PartialEq)]
pub enum Reached {
    /// So many reviews.
    Reviews(u32),
    /// So many repairs.
    Repairs(u32),
    /// This much money.
    Budget(Amount),
}

impl Limits {
    /// Whether a pull request may have one more repair, or else one more review.
    pub fn allow(self, pull: &Pull, is_repair: bool) -> Result<(), Reached> {
        let had = pull.missions.iter().filter(|mission| mission.is_repair == is_repair).count();
        match is_repair {
            true if had >= self.repairs as usize => Err(Reached::Repairs(self.repairs)),
            false if had >= self.reviews as usize => Err(Reached::Reviews(self.reviews)),
            _ => Ok(()),
        }
    }
}

/// What a pull request's next mission may spend, after its earlier ones have `spent` so much.
pub fn budget_left(budget: Amount, spent: Amount) -> Result<Amount, Reached> {
    Some(budget.minus(spent)).filter(|left| !left.is_used_up()).ok_or(Reached::Budget(budget))
}
