//! What a job can reach, and what must stay secret.

mod database;
mod isolation;
pub mod launcher;
pub mod sandbox;
mod secrets;
