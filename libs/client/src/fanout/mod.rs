//! Fan-outs from the client's side: reading a recipe and an inventory, and retrying what is held.

pub mod inventory;
mod listing;
pub mod recipe;
pub mod retry;
