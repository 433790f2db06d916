//! The services behind their API, in one process and apart.

mod access;
pub mod api;
pub mod cluster;
mod faults;
mod governor;
mod ledger;
mod limited_tokens;
mod live_logs;
mod notifications;
mod partial_specs;
mod sign_in;
mod traces;
