//! The branches and tags that a job sees, none of which leads to a commit after its base.

use std::collections::BTreeMap;

use crate::{Error, Git};

/// The branches that scripts name most often.
const USUAL: [&str; 6] = ["HEAD", "main", "master", "develop", "dev", "trunk"];
/// Each branch that has gone on past the base costs a walk of the history.
const MAX_AHEAD: usize = 12;

impl Git {
    /// The refs as they stood at `base`, by their full names. A branch that has gone on since is at
    /// the last commit that it shares with `base`, and a later tag is left out. Of many such
    /// branches, the usual ones and those that `commands` name come first, and then the newest.
    pub async fn refs_at(
        &self,
        base: &str,
        commands: &str,
    ) -> Result<BTreeMap<String, String>, Error> {
        let (mut refs, mut ahead) = tokio::try_join!(
            self.refs(["--merged", base, "refs/tags"]),
            self.refs(["--no-merged", base, "--sort=-committerdate"])
        )?;
        ahead.sort_by_key(|(name, _)| {
            let last = name.rsplit('/').next().unwrap_or_default();
            (!commands.contains(last), !USUAL.contains(&last))
        });
        for (name, tip) in ahead.into_iter().take(MAX_AHEAD) {
            let shared = self.command(["merge-base", base, &tip]).answer().await?;
            refs.extend(shared.map(|commit| (name, commit)));
        }
        Ok(refs.into_iter().collect())
    }

    /// The names and objects of the branches that `selection` picks, but for Regatta's own.
    async fn refs(&self, selection: [&str; 3]) -> Result<Vec<(String, String)>, Error> {
        let list = self.command(["for-each-ref", "--format=%(refname) %(objectname)"]);
        let listing = list.args(selection).args(["refs/heads", "refs/remotes"]).text().await?;
        let refs = listing.lines().filter_map(|line| line.split_once(' '));
        let users = refs.filter(|(name, _)| !name.starts_with("refs/heads/regatta/"));
        Ok(users.map(|(name, object)| (name.to_owned(), object.to_owned())).collect())
    }
}
