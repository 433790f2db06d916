//! What Regatta's services and its client share: how they reach each other, and how they
//! report problems, page lists, move blobs and lock files.

pub mod auth;
pub mod blobs;
mod connection;
pub mod ids;
mod lock;
pub mod paging;
mod problem;

pub use connection::Connection;
pub use lock::FileLock;
pub use problem::Problem;
