//! A run of commits, as it is read in order to make them again elsewhere.

use crate::{Error, Git, nul_separated};

/// The trailer that names the task which a commit is for.
pub const TASK_TRAILER: &str = "Regatta-Task";

const REGATTA: &str = "Regatta <regatta@localhost>";

/// One commit.
#[derive(Default)]
pub struct Commit {
    /// Its full id.
    pub id: String,
    /// Its tree.
    pub tree: String,
    /// Its first parent, or nothing.
    pub parent: String,
    /// As `NAME <EMAIL>`, or nothing for Regatta.
    pub author: String,
    /// Its whole message.
    pub message: String,
}

impl Commit {
    /// The value of the last trailer of this name. A hook may have added a paragraph after it.
    pub fn trailer(&self, name: &str) -> Option<&str> {
        self.message.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

impl Git {
    /// The commits that `tip` has and `base` lacks, along first parents, oldest first.
    pub async fn commits_between(&self, base: &str, tip: &str) -> Result<Vec<Commit>, Error> {
        self.commits(&["--first-parent", &format!("{base}..{tip}")]).await
    }

    /// The commits that `rev-list` gives for these arguments, oldest first.
    pub async fn commits(&self, selection: &[&str]) -> Result<Vec<Commit>, Error> {
        let options = ["rev-list", "--reverse", "--no-commit-header", "--encoding=UTF-8"];
        let list = self.command(options).arg("--format=%H %T %P%n%an <%ae>%n%B%x00");
        let listing = list.args(selection).arg("--").run().await?;
        let commit = |entry: &std::ffi::OsStr| {
            let entry = entry.to_string_lossy();
            let (ids, rest) = entry.trim_start().split_once('\n')?;
            let (author, message) = rest.split_once('\n')?;
            let mut ids = ids.split(' ').map(str::to_owned);
            Some(Commit {
                id: ids.next()?,
                tree: ids.next()?,
                parent: ids.next()?,
                author: if author == REGATTA { String::new() } else { author.to_owned() },
                message: message.to_owned(),
            })
        };
        Ok(nul_separated(&listing).filter_map(commit).collect())
    }
}
