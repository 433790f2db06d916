//! A candidate in a repository of its own, in which a person edits it by hand.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regatta_git::{Git, nul_separated};
use regatta_proto::{Attempt, Mission};

use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::origin::Origin;

/// A copy that has been set up.
pub struct CandidateCopy {
    /// Where its files are.
    pub root: PathBuf,
    git: Git,
    base: String,
    /// The candidate's tree, and that with all that the setup has changed.
    candidate: String,
    set_up: String,
}

impl CandidateCopy {
    /// Takes over what a host has set up in `folder`. `made` has patterns for the setup's own files.
    pub async fn open(
        client: &Client,
        origin: &Origin,
        mission: &Mission,
        attempt: &Attempt,
        folder: &Path,
        made: &[u8],
    ) -> Result<Self> {
        let (root, clone) = (folder.join("tree"), folder.join("clone"));
        let command =
            Git::user(folder).without_hooks().command(["clone", "--quiet", "--no-checkout"]);
        let (command, excludes) = match origin {
            Origin::Checkout(repository) => (
                command.args(["--shared", "--"]).arg(&repository.root),
                repository.excludes().await?,
            ),
            Origin::Url(remote) => (command.args(["--", &remote.url]).attached(), Vec::new()),
        };
        command.arg(&clone).run().await?;
        // The setup is the candidate's code, and may have left hooks in the repository that it was given.
        let _ = fs_err::rename(root.join(".git"), folder.join("setup.git"));
        fs_err::rename(clone.join(".git"), root.join(".git"))?;
        fs_err::create_dir_all(root.join(".git/info"))?;
        fs_err::write(root.join(".git/info/exclude"), [&excludes[..], b"\n", made].concat())?;

        // The candidate may have attributes that name the user's filters, and they have not read it yet.
        let (git, base) = (
            Git::isolated(&root),
            mission.spec.as_ref().map(|spec| spec.base.clone()).unwrap_or_default(),
        );
        git.command(["update-ref", "--no-deref", "HEAD", &base]).run().await?;
        git.command(["read-tree", &base]).run().await?;
        if let Some(diff) = attempt.candidate.as_ref().and_then(|candidate| candidate.diff.as_ref())
        {
            let file = client.download(diff).await?;
            git.command(["apply", "--cached", "--whitespace=nowarn"])
                .input_file(file.path())?
                .run()
                .await
                .map_err(|error| {
                    let message = format!(
                        "{} does not fit a plain clone, as when it changes a submodule: {error}",
                        attempt.id
                    );
                    Error::new(Exit::NoResult, message)
                        .with_hint("`regatta take` puts it in your checkout")
                })?;
            git.command(["commit", "--quiet", "--message", &attempt.id]).run().await?;
        }
        let (candidate, set_up) = (git.tree("HEAD").await?, all_files(&git).await?);
        git.command(["reset", "--quiet"]).run().await?;
        Ok(Self { root, git, base, candidate, set_up })
    }

    /// The diff from the base, if the person has changed anything. A file that only the setup has changed is left out.
    pub async fn diff_if_edited(&self) -> Result<Option<Vec<u8>>> {
        let (git, now) =
            (self.git.clone().with_env("GIT_LITERAL_PATHSPECS", "1"), all_files(&self.git).await?);
        let changed = |from: &str, to: &str| {
            git.command(["diff-tree", "-r", "-z", "--name-only", from, to]).run()
        };
        let (by_setup, by_person) =
            (changed(&self.candidate, &self.set_up).await?, changed(&self.set_up, &now).await?);
        let by_person: HashSet<_> = nul_separated(&by_person).collect();
        let only_by_setup = nul_separated(&by_setup).filter(|path| !by_person.contains(path));
        let paths = Vec::from_iter(
            only_by_setup.flat_map(|path| [path.as_encoded_bytes(), b"\0"].concat()),
        );
        if !paths.is_empty() {
            let reset = [
                "reset",
                "--quiet",
                &self.candidate,
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ];
            git.command(reset).input(paths).run().await?;
        }
        let edited = git.command(["write-tree"]).text().await?;
        if edited == self.candidate {
            return Ok(None);
        }
        Ok(Some(
            git.command(["diff-tree", "-r", "--binary", "--find-renames", &self.base, &edited])
                .run()
                .await?,
        ))
    }

    /// Whether it may have a stash or a branch with work that is not in its files.
    pub async fn has_other_work(&self) -> bool {
        let elsewhere =
            self.git.command(["rev-list", "-1", "--all", "--not", "HEAD", "--remotes", "--tags"]);
        !elsewhere.text().await.is_ok_and(|commit| commit.is_empty())
    }
}

/// Stages every file, and returns their tree.
async fn all_files(git: &Git) -> Result<String> {
    git.command(["add", "--all"]).run().await?;
    Ok(git.command(["write-tree"]).text().await?)
}
