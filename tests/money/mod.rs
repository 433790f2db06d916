//! Prices, reports and approvals.

mod approvals;
mod spending;
