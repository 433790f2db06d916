//! What the scheduler's operator lays down, and no mission can change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use regatta_proto::{Amount, Notification, PriceTable, PullGrant};

/// Prices, budgets over time, when an approval is needed, and whom to tell.
pub struct Rules {
    /// Pinned by each mission that is admitted from now on.
    pub prices: PriceTable,
    /// Refuse a mission without a budget, if it could have one.
    pub requires_budget: bool,
    /// For each token holder that `holders` does not name.
    pub periods: Periods,
    /// By the token's name.
    pub holders: BTreeMap<String, Periods>,
    /// Terms that could cost more millionths of a dollar than this need an approval.
    pub approve_above: Option<u64>,
    /// If there are any, a pull request may be opened only under one of them.
    pub grants: Vec<PullGrant>,
    /// Where notifications go.
    pub channels: Vec<Arc<dyn Channel>>,
    /// When a decision that is still open is notified once more.
    pub remind_after: Duration,
}

/// What one holder may spend, by the calendar in UTC.
#[derive(Clone, Copy, Debug, Default)]
pub struct Periods {
    /// In a day.
    pub day: Amount,
    /// In a month.
    pub month: Amount,
}

/// A way to reach a person.
#[tonic::async_trait]
pub trait Channel: Send + Sync {
    /// Stays the same when its address changes, since notifications that wait are stored under it.
    fn name(&self) -> &'static str;

    /// Delivers one, or says why not. It must give up within a minute.
    async fn send(&self, notification: &Notification) -> Result<(), String>;
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            prices: regatta_money::built_in(),
            requires_budget: false,
            periods: Periods::default(),
            holders: BTreeMap::new(),
            approve_above: None,
            grants: Vec::new(),
            channels: Vec::new(),
            remind_after: Self::REMIND_AFTER,
        }
    }
}

impl Rules {
    /// Unless the operator says otherwise.
    pub const REMIND_AFTER: Duration = Duration::from_secs(14 * 24 * 3600);

    pub(crate) fn periods_of(&self, holder: &str) -> Periods {
        self.holders.get(holder).copied().unwrap_or(self.periods)
    }
}
