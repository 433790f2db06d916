//! What one run may spend, which can be raised while it runs.

use std::sync::{Mutex, PoisonError};

use futures_util::future::BoxFuture;
use regatta_proto::{Amount, Limit};

/// Is told what a run would like its reservation to be, and answers with what it is.
pub type Raise = Box<dyn Fn(Amount) -> BoxFuture<'static, Option<Amount>> + Send + Sync>;

/// A run's limit, and where to ask for more.
pub struct Allowance {
    share: Amount,
    reservation: Mutex<Amount>,
    raise: Raise,
}

impl Allowance {
    /// One that starts at `limit`.
    pub fn new(Limit { share, reservation }: Limit, raise: Raise) -> Self {
        let reservation = reservation.unwrap_or_default().into();
        Self { share: share.unwrap_or_default(), reservation, raise }
    }

    /// The most that the run may spend, as things stand.
    pub fn reservation(&self) -> Amount {
        *self.reservation.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a run that has `spent` this may begin no more calls, however cheap.
    pub fn has_spent_its_share(&self, spent: Amount) -> bool {
        self.share.minus(spent).is_used_up()
    }

    /// Has the reservation raised to `wanted`, or as near as there is money for.
    pub async fn ask_for(&self, wanted: Amount) {
        if !wanted.fits(self.reservation())
            && let Some(raised) = (self.raise)(wanted).await
        {
            let mut reservation = self.reservation.lock().unwrap_or_else(PoisonError::into_inner);
            *reservation = reservation.zip(raised, Option::max);
        }
    }
}
