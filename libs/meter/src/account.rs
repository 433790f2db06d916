//! What one run has spent, and what is set aside for its calls under way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regatta_money::Tariff;
use regatta_proto::{Amount, Charge, PriceTable, Usage};
use tokio::sync::Notify;

use crate::call::Call;
use crate::input::{Counted, Input};
use crate::{Allowance, Bill};

/// Hardly any reply is longer. A call that cannot have this many tokens asks for more money first,
/// and waits for the calls that are under way.
const AMPLE_OUTPUT: u64 = 32_000;
/// With fewer tokens a model could think or act, but not both.
const LEAST_OUTPUT: u64 = 2048;
/// How many of the latest calls' counts are kept. Subagents each have a conversation of their own.
const COUNTS_KEPT: usize = 8;

pub struct Account {
    prices: PriceTable,
    allowance: Option<Arc<Allowance>>,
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
    counted: VecDeque<Counted>,
    calls: u64,
    has_refused: bool,
    /// Whether the latest reply ended at an output limit that was lowered.
    was_cut_short: bool,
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
    input: Option<Input>,
    /// The most tokens that the reply may have, if that is fewer than the call asked for.
    pub lowered_to: Option<u64>,
}

impl Account {
    pub fn new(prices: PriceTable, allowance: Option<Arc<Allowance>>) -> Self {
        Self { prices, allowance, books: Mutex::default(), settled: Notify::new() }
    }

    /// Sets the worst case of a call aside. Where that does not fit and the call `can_be_lowered`,
    /// its output is limited to what does. If only other calls' holds are in the way, it waits for them.
    pub async fn hold(
        self: &Arc<Self>,
        call: &Call,
        body: &[u8],
        can_be_lowered: bool,
    ) -> Result<Hold, Refusal> {
        let mut tariff = Tariff::of(&self.prices, &call.model);
        let Some(allowance) = &self.allowance else {
            return Ok(self.open(&mut self.books(), call, tariff.at_most(None, call.max_output)));
        };
        if allowance.reservation().micro_usd.is_some() && !tariff.has_rates() {
            return Err(Refusal::Unpriced(format!(
                "there is no price for the model `{}`",
                call.model
            )));
        } else if let Some(extra) = &call.extra {
            return Err(Refusal::Unpriced(format!("what {extra} costs cannot be bounded")));
        }
        if !body.windows(5).any(|word| word == br#""ttl""#) {
            tariff = tariff.without_hour_cache();
        }
        let input = Input::read(body).map_err(|error| Refusal::Unpriced(error.to_string()))?;
        let max_input = input.max_tokens(self.books().counted.iter());
        let worst_case = |output| tariff.at_most(max_input, Some(output));
        let asked = call.max_output.unwrap_or(u64::MAX).min(tariff.max_output());
        let [ample, least] = [AMPLE_OUTPUT, LEAST_OUTPUT]
            .map(|some| if can_be_lowered { asked.min(some) } else { asked }.max(1));
        loop {
            let settled = self.settled.notified();
            allowance.ask_for(self.at_most().plus(worst_case(ample))).await;
            {
                let mut books = self.books();
                let left = allowance.reservation().minus(books.at_most());
                let affordable = tariff.affordable_output(max_input, asked, left);
                let is_alone = books.held.is_empty();
                if books.is_closed
                    || allowance.has_spent_its_share(books.spent())
                    || (is_alone && affordable < least)
                {
                    books.has_refused = true;
                    return Err(Refusal::Spent);
                } else if is_alone || affordable >= ample {
                    // A reply that breaks off is charged its worst case, which should not be all that is left.
                    let lowered_to =
                        (affordable < asked).then(|| affordable.min(ample.max(affordable / 2)));
                    let mut hold =
                        self.open(&mut books, call, worst_case(lowered_to.unwrap_or(asked)));
                    (hold.input, hold.lowered_to) = (Some(input), lowered_to);
                    return Ok(hold);
                }
            }
            settled.await;
        }
    }

    fn open(self: &Arc<Self>, books: &mut Books, call: &Call, worst_case: Amount) -> Hold {
        books.calls += 1;
        books.held.insert(books.calls, (call.model.clone(), worst_case));
        Hold { account: self.clone(), number: books.calls, input: None, lowered_to: None }
    }

    pub fn was_cut_short(&self) -> bool {
        self.books().was_cut_short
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
            ..Charge::default()
        });
        let reservation = self.allowance.as_ref().map(|allowance| allowance.reservation());
        let unknown = books.lost.iter().map(|(model, amount)| Charge {
            model: model.clone(),
            amount: reservation.map(|reservation| amount.in_measures_of(reservation)),
            unknown: true,
            self_reported: false,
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
    pub fn settle(mut self, usage: Option<Usage>) {
        let mut books = self.account.books();
        if let Some(((model, _), usage)) = books.held.remove(&self.number).zip(usage) {
            let cost_micro_usd = Tariff::of(&self.account.prices, &model).cost(usage);
            let usage = Usage { cost_micro_usd, ..usage };
            books.used.entry(model).and_modify(|sum| *sum = sum.plus(usage)).or_insert(usage);
            books.was_cut_short = self.lowered_to.is_some_and(|limit| usage.output_tokens >= limit);
            // A server that counts no input has told nothing of it.
            if let Some(input) = self.input.take().filter(|_| usage.tokens() > usage.output_tokens)
            {
                books.counted.truncate(COUNTS_KEPT - 1);
                books.counted.push_front(input.counted(usage.tokens()));
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.account.books().lose(self.number);
        self.account.settled.notify_waiters();
    }
}
