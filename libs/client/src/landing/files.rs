//! Takes a checkout and its submodules from one commit to the next: all of them, or none.

use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};
use regatta_proto::{Failure, FailureKind};

use crate::checkout::{Backup, Paths, name_some, occupants};

/// The files by which git marks an operation that is under way in a checkout.
const OPERATIONS: [(&str, &str); 4] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-apply", "patch series"),
];

/// One checkout's part.
struct Update {
    checkout: PathBuf,
    from: String,
    to: String,
    is_submodule: bool,
}

/// Updates the files, or says what is in the way.
pub async fn update(checkout: &Path, from: &str, to: &str) -> Result<Option<Failure>, Error> {
    let whole = Update {
        checkout: checkout.to_owned(),
        from: from.to_owned(),
        to: to.to_owned(),
        is_submodule: false,
    };
    let (mut pending, mut planned) = (vec![whole], Vec::new());
    while let Some(update) = pending.pop() {
        if let Some(hold) = update.obstacle().await? {
            return Ok(Some(hold));
        }
        pending.extend(update.submodules().await?);
        planned.push(update);
    }
    // Submodules first, so that a landing which is killed in between finds them done.
    planned.reverse();
    for (index, update) in planned.iter().enumerate() {
        if let Err(error) = update.apply(&update.from, &update.to).await {
            for done in &planned[..index] {
                done.apply(&done.to, &done.from).await?;
            }
            return Err(error);
        }
    }
    Ok(None)
}

impl Update {
    fn git(&self) -> Git {
        Git::user(&self.checkout).with_config("submodule.recurse", "false")
    }

    async fn changed(&self) -> Result<Paths, Error> {
        paths(self.git().command([
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--ignore-submodules",
            &self.from,
            &self.to,
        ]))
        .await
    }

    async fn obstacle(&self) -> Result<Option<Failure>, Error> {
        let (git, place) = (self.git(), self.checkout.display());
        let git_dir = PathBuf::from(git.command(["rev-parse", "--absolute-git-dir"]).text().await?);
        if let Some((_, operation)) =
            OPERATIONS.iter().find(|(file, _)| git_dir.join(file).exists())
        {
            return Ok(Some(held(
                format!("{place} is in the middle of a {operation}"),
                "finish or abort it",
            )));
        }
        if self.is_submodule && git.commit("HEAD").await?.as_ref() != Some(&self.from) {
            let cause =
                format!("the submodule {place} is not at the commit that the branch records");
            return Ok(Some(held(
                cause,
                "commit that move, or undo it with `git submodule update`",
            )));
        }
        git.command(["update-index", "-q", "--refresh"]).output().await?;
        let at_risk =
            work_in_the_way(&git, &self.checkout, &self.changed().await?, &self.from, &self.to)
                .await?;
        Ok((!at_risk.is_empty()).then(|| {
            let cause = format!(
                "landing would overwrite uncommitted work in {place}: {}",
                name_some(&at_risk)
            );
            held(cause, "commit, stash or move it")
        }))
    }

    /// Those that are checked out and have to move. One that lacks its new commit is left, as by `git pull`.
    async fn submodules(&self) -> Result<Vec<Self>, Error> {
        let (before, mut updates) = (self.git().submodules(&self.from).await?, Vec::new());
        for new in self.git().submodules(&self.to).await? {
            let Some(old) =
                before.iter().find(|old| old.path == new.path && old.commit != new.commit)
            else {
                continue;
            };
            let checkout = self.checkout.join(&new.path);
            let git = Git::user(&checkout);
            if checkout.join(".git").exists()
                && git.commit(&new.commit).await?.is_some()
                && git.commit("HEAD").await?.as_ref() != Some(&new.commit)
            {
                updates.push(Self {
                    checkout,
                    from: old.commit.clone(),
                    to: new.commit,
                    is_submodule: true,
                });
            }
        }
        Ok(updates)
    }

    async fn apply(&self, from: &str, to: &str) -> Result<(), Error> {
        let (git, backup) = (self.git(), Backup::take(&self.checkout, self.changed().await?)?);
        if let Err(error) = git.command(["read-tree", "-m", "-u", from, to]).run().await {
            backup.restore()?;
            return Err(error);
        }
        if self.is_submodule {
            git.command(["update-ref", "--no-deref", "-m", "regatta: land", "HEAD", to])
                .run()
                .await?;
        }
        Ok(())
    }
}

/// Git itself refuses most of these, but would overwrite an ignored file and bring back a deleted one.
async fn work_in_the_way(
    git: &Git,
    checkout: &Path,
    changed: &Paths,
    from: &str,
    to: &str,
) -> Result<Paths, Error> {
    let differs_from = |commit| {
        paths(git.command(["diff-index", "-z", "--name-only", "--ignore-submodules", commit, "--"]))
    };
    // A file that is already as it will be was put there by a landing that was killed half way.
    let edited = &differs_from(from).await? & &differs_from(to).await?;
    let untracked =
        &occupants(checkout, changed)? - &paths(git.command(["ls-files", "-z"])).await?;
    Ok(&(changed & &edited) | &untracked)
}

async fn paths(command: regatta_git::Command) -> Result<Paths, Error> {
    Ok(nul_separated(&command.run().await?).map(PathBuf::from).collect())
}

pub fn held(cause: String, remedy: &str) -> Failure {
    Failure::new(FailureKind::Repository, cause).with_hint(format!("{remedy}, then land again"))
}
