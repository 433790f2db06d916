//! The services behind their API, in one process and apart.

mod access;
pub mod api;
pub mod cluster;
mod faults;
mod governor;
mod ledger;
mod notifications;
mod traces;
