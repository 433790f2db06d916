//! A run of commits, as it is read in order to make them again elsewhere.

use crate::{Error, Git, nul_separated};

/// The trailer that names the task which a commit is for.
pub const TASK_TRAILER: &str = "Regatta-Task";

/// One commit.
pub struct Commit {
    /// Its full id.
    pub id: String,
    /// Its tree.
    pub tree: String,
    /// Its first parent, or nothing.
    pub parent: String,
    /// Its whole message.
    pub message: String,
}

impl Commit {
    /// The value of a trailer in the message's last paragraph.
    pub fn trailer(&self, name: &str) -> Option<&str> {
        let trailers = self.message.trim_end().rsplit("\n\n").next()?;
        trailers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

impl Git {
    /// The commits that `tip` has and `base` lacks, along first parents, oldest first.
    pub async fn commits_between(&self, base: &str, tip: &str) -> Result<Vec<Commit>, Error> {
        let options = [
            "rev-list",
            "--reverse",
            "--first-parent",
            "--no-commit-header",
            "--encoding=UTF-8",
            "--format=%H %T %P%n%B%x00",
        ];
        let listing =
            self.command(options).args([format!("{base}..{tip}"), "--".to_owned()]).run().await?;
        let commit = |entry: &std::ffi::OsStr| {
            let entry = entry.to_string_lossy();
            let (ids, message) = entry.trim_start().split_once('\n')?;
            let mut ids = ids.split(' ').map(str::to_owned);
            Some(Commit {
                id: ids.next()?,
                tree: ids.next()?,
                parent: ids.next()?,
                message: message.to_owned(),
            })
        };
        Ok(nul_separated(&listing).filter_map(commit).collect())
    }
}
