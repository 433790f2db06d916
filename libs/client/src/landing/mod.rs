//! Landing from the client's side: get a tree cleared for the target as it stands, commit that
//! tree as the user, and move the branch.

mod commits;
mod files;
pub mod graph;
mod sink;
mod target;

pub(crate) use commits::{Committer, commit_as_user, commits_of, landed_unrecorded};
pub use sink::{LandRequest, aimed_at};
pub(crate) use sink::{carry_out, upload};
pub(crate) use target::tip;
