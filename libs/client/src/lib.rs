//! All that a user's side does: reading settings, drafting a mission, following it, and delivering
//! its result to a checkout or a forge. The command line, the console and MCP are its callers.
//!
//! It parses no arguments, prints nothing and catches no signals.

#[macro_use]
pub mod config;

pub mod allowance;
pub mod attachment;
pub mod candidate_copy;
pub mod checkout;
pub mod client;
pub mod conversation;
pub mod decision;
pub mod deliver;
pub mod detect;
pub mod draft;
pub mod error;
pub mod fanout;
pub mod follow;
pub mod forms;
pub mod home;
pub mod intake;
pub mod landing;
pub mod latest;
pub mod lineup;
pub mod mission_file;
pub mod origin;
pub mod preview;
pub mod pulls;
pub mod replay;
pub mod selection;
pub mod stats;
pub mod status;
pub mod submission;
pub mod text;
pub mod text_file;
mod toml_file;
