//! Runs the `git` program, which alone knows every format, filter and lock of a repository.

mod command;
mod repository;

pub use command::{Command, Error, Git, Output, nul_separated};
pub use repository::Repository;
