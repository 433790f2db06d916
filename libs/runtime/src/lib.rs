//! What Regatta's services and its client share: how they serve and reach each other, and how
//! they report problems, page lists, move blobs and lock files.

pub mod auth;
pub mod blobs;
mod connection;
pub mod ids;
mod lock;
pub mod metrics;
pub mod paging;
mod problem;
pub mod scope;
pub mod seal;
pub mod server;
pub mod trace;
pub mod transport;

pub use connection::Connection;
pub use lock::FileLock;
pub use problem::{Problem, is_transient};
