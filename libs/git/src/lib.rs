//! Runs the `git` program, which alone knows every format, filter and lock of a repository.

mod blob;
mod command;
mod difference;
mod filter;
mod history;
pub mod lfs;
mod parcel;
mod partial;
mod refs;
mod repository;
mod settings;
mod submodule;

pub use blob::is_blob;
pub use command::{Command, Error, Git, Output, nul_separated};
pub use difference::Difference;
pub use history::{Commit, TASK_TRAILER};
pub use parcel::Parcel;
pub use repository::Repository;
pub use submodule::{Member, Submodule};
