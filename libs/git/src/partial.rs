//! Partial clones, which get an object from their remote only when it is needed.

use crate::{Error, Repository};

/// A clone without trees needs one fetch for those, and one for the files that they name.
const ROUNDS: usize = 3;

impl Repository {
    /// Whether it may lack objects that a remote has promised.
    pub fn is_partial(&self) -> bool {
        let mut packs =
            fs_err::read_dir(self.common_dir.join("objects/pack")).into_iter().flatten();
        packs
            .any(|pack| pack.is_ok_and(|pack| pack.path().extension() == Some("promisor".as_ref())))
    }

    /// Fetches the files of `commit` that a partial clone lacks, as checking it out would.
    pub async fn complete(&self, commit: &str) -> Result<(), Error> {
        if !self.is_partial() {
            return Ok(());
        }
        let git = self
            .git()
            .without_hooks()
            .with_env("GIT_TERMINAL_PROMPT", "0")
            .with_config("fetch.negotiationAlgorithm", "noop")
            .with_config("maintenance.auto", "false");
        let unavailable = |cause: &dyn std::fmt::Display| {
            Error::incomplete(
                format!(
                    "the partial clone lacks files of {commit}, and could not fetch them: {cause}"
                ),
                "check that `git fetch` works there without a prompt",
            )
        };
        for _ in 0..ROUNDS {
            let objects =
                ["rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", commit];
            let missing = git.command(objects).text().await?.replace('?', "");
            if missing.is_empty() {
                return Ok(());
            }
            let fetch = git.command([
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--recurse-submodules=no",
                "--filter=blob:none",
                "--stdin",
                "--",
                &self.promisor().await?,
            ]);
            fetch.input(missing + "\n").run().await.map_err(|error| unavailable(&error))?;
        }
        Err(unavailable(&"its remote did not send them"))
    }

    async fn promisor(&self) -> Result<String, Error> {
        let keys = ["config", "--name-only", "--get-regexp", r"^remote\..*\.promisor$", "true"];
        let keys = self.git().command(keys).answer().await?.unwrap_or_default();
        let remote =
            keys.lines().find_map(|key| key.strip_prefix("remote.")?.strip_suffix(".promisor"));
        Ok(remote.unwrap_or("origin").to_owned())
    }
}
