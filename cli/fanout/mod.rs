//! Fan-outs from the client's side: reading a recipe and an inventory, and printing the rows.

pub mod inventory;
mod listing;
pub mod recipe;
pub mod report;
