//! What one run has spent, and what is set aside for its calls under way.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regatta_money::Tariff;
use regatta_proto::{Amount, Charge, Limit, PriceTable, Usage};
use tokio::sync::Notify;

use crate::Bill;
use crate::call::Call;

pub struct Account {
    prices: PriceTable,
    limit: Option<Limit>,
    books: Mutex<Books>,
    settled: Notify,
}

#[derive(Default)]
struct Books {
    /// By model.
    used: BTreeMap<String, Usage>,
    /// By model: what was set aside for calls that were cut off.
    lost: BTreeMap<String, Amount>,
    /// By the call's number.
    held: BTreeMap<u64, (String, Amount)>,
    calls: u64,
    has_refused: bool,
    is_closed: bool,
}

/// Why a call is not sent.
pub enum Refusal {
    Spent,
    /// What it costs could not be counted, for this reason.
    Unpriced(String),
}

/// Money set aside for one call. Dropped unsettled, all of it is charged.
pub struct Hold {
    account: Arc<Account>,
    number: u64,
}

impl Account {
    pub fn new(prices: PriceTable, limit: Option<Limit>) -> Self {
        Self { prices, limit, books: Mutex::default(), settled: Notify::new() }
    }

    /// Sets the worst case of a call aside. If only other calls' holds are in the way, it waits for them.
    pub async fn hold(self: &Arc<Self>, call: &Call) -> Result<Hold, Refusal> {
        let Limit { share, reservation } = self.limit.unwrap_or_default();
        let (share, reservation) = (share.unwrap_or_default(), reservation.unwrap_or_default());
        let tariff = Tariff::of(&self.prices, &call.model);
        if reservation.micro_usd.is_some() && !tariff.has_rates() {
            return Err(Refusal::Unpriced(format!(
                "there is no price for the model `{}`",
                call.model
            )));
        } else if let Some(extra) = call.extra.as_ref().filter(|_| self.limit.is_some()) {
            return Err(Refusal::Unpriced(format!("what {extra} costs cannot be bounded")));
        }
        let worst = tariff.at_most(call.max_input, call.max_output);
        loop {
            let settled = self.settled.notified();
            {
                let mut books = self.books();
                let spent = books.spent();
                if books.is_closed
                    || share.minus(spent).is_used_up()
                    || !spent.plus(worst).fits(reservation)
                {
                    books.has_refused = true;
                    return Err(Refusal::Spent);
                } else if books.at_most().plus(worst).fits(reservation) {
                    books.calls += 1;
                    let number = books.calls;
                    books.held.insert(number, (call.model.clone(), worst));
                    return Ok(Hold { account: self.clone(), number });
                }
            }
            settled.await;
        }
    }

    pub fn has_refused(&self) -> bool {
        self.books().has_refused
    }

    pub fn usage(&self) -> Option<Usage> {
        self.books().used.values().copied().reduce(Usage::plus)
    }

    pub fn at_most(&self) -> Amount {
        self.books().at_most()
    }

    pub fn close(&self) -> Bill {
        let mut books = self.books();
        books.is_closed = true;
        while let Some(number) = books.held.keys().next().copied() {
            books.lose(number);
        }
        let measured = books.used.iter().map(|(model, usage)| Charge {
            model: model.clone(),
            amount: Some((*usage).into()),
            unknown: false,
        });
        let reservation = self.limit.and_then(|limit| limit.reservation);
        let unknown = books.lost.iter().map(|(model, amount)| Charge {
            model: model.clone(),
            amount: reservation.map(|reservation| amount.in_measures_of(reservation)),
            unknown: true,
        });
        let usage = books.used.values().copied().reduce(Usage::plus);
        Bill { charges: measured.chain(unknown).collect(), usage }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Books {
    fn spent(&self) -> Amount {
        self.used
            .values()
            .map(|usage| Amount::from(*usage))
            .chain(self.lost.values().copied())
            .sum()
    }

    fn at_most(&self) -> Amount {
        self.held.values().map(|(_, amount)| *amount).fold(self.spent(), Amount::plus)
    }

    fn lose(&mut self, number: u64) {
        if let Some((model, amount)) = self.held.remove(&number) {
            let lost = self.lost.entry(model).or_default();
            *lost = lost.plus(amount);
        }
    }
}

impl Hold {
    /// Charges what the call used, which is nothing if the provider refused it.
    pub fn settle(self, usage: Option<Usage>) {
        let mut books = self.account.books();
        if let Some(((model, _), usage)) = books.held.remove(&self.number).zip(usage) {
            let cost_micro_usd = Tariff::of(&self.account.prices, &model).cost(usage);
            let usage = Usage { cost_micro_usd, ..usage };
            books.used.entry(model).and_modify(|sum| *sum = sum.plus(usage)).or_insert(usage);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.account.books().lose(self.number);
        self.account.settled.notify_waiters();
    }
}
