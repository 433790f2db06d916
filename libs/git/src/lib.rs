//! Runs the `git` program, which alone knows every format, filter and lock of a repository.

mod command;
pub mod lfs;
mod parcel;
mod partial;
mod repository;
mod submodule;

pub use command::{Command, Error, Git, Output, nul_separated};
pub use parcel::Parcel;
pub use repository::Repository;
pub use submodule::{Member, Submodule};
