//! A user's repository, and the questions that both hosts and the client ask of one.

use std::path::{Path, PathBuf};

use crate::{Error, Git, nul_separated};

/// A repository of the user's.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The top of the checkout; for a bare repository, the repository itself.
    pub root: PathBuf,
    /// The git directory that all its worktrees share.
    pub common_dir: PathBuf,
    /// `sha1` or `sha256`.
    pub object_format: String,
    /// Whether `root` is a checkout.
    pub has_checkout: bool,
    /// The folder that it was discovered from, as a path from `root`.
    pub folder: PathBuf,
}

impl Repository {
    /// The repository around `dir`.
    pub async fn discover(dir: &Path) -> Result<Self, Error> {
        let args = [
            "rev-parse",
            "--is-inside-work-tree",
            "--show-object-format",
            "--path-format=absolute",
        ];
        let answer =
            Git::user(dir).command(args).arg("--git-common-dir").arg("--show-cdup").text().await?;
        let mut lines = answer.lines();
        let mut next = || lines.next().unwrap_or_default();
        let (has_checkout, object_format, common_dir) =
            (next() == "true", next().to_owned(), PathBuf::from(next()));
        let root =
            if has_checkout { fs_err::canonicalize(dir.join(next()))? } else { common_dir.clone() };
        let start = fs_err::canonicalize(dir)?;
        let folder = start.strip_prefix(&root).ok().filter(|_| has_checkout);
        let folder = folder.map(Path::to_owned).unwrap_or_default();
        Ok(Self { root, common_dir, object_format, has_checkout, folder })
    }

    /// Git, run at the root with the user's settings.
    pub fn git(&self) -> Git {
        Git::user(&self.root)
    }

    /// Its checkout, and the main one if this is a linked worktree.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let main = self.common_dir.parent().filter(|_| self.common_dir.ends_with(".git"));
        let own = Some(self.root.as_path()).filter(|root| self.has_checkout && Some(*root) != main);
        own.into_iter().chain(main).map(Path::to_owned).collect()
    }

    /// The file that a setting names, or else the one of this name among the user's git settings.
    pub(crate) async fn global_file(
        &self,
        key: &str,
        name: &str,
    ) -> Result<Option<PathBuf>, Error> {
        let configured = self.git().command(["config", "--path", key]).answer().await?;
        let home = || Some(Path::new(&std::env::var_os("HOME")?).join(".config"));
        let folder = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(home);
        let usual = folder.map(|folder| folder.join("git").join(name));
        Ok(configured.map(|path| self.root.join(path)).or(usual))
    }

    /// What the user ignores besides `.gitignore`: in this repository, and everywhere.
    pub async fn excludes(&self) -> Result<Vec<u8>, Error> {
        let global = self.global_file("core.excludesFile", "ignore").await?;
        // Git, too, goes on without a file that it cannot read.
        let lists = global
            .into_iter()
            .chain([self.common_dir.join("info/exclude")])
            .filter_map(|path| fs_err::read(path).ok());
        Ok(lists.flat_map(|list| list.into_iter().chain(*b"\n")).collect())
    }

    /// Whether the user's git turns CRLF into LF when it adds a text file.
    pub async fn normalizes_line_ends(&self) -> Result<bool, Error> {
        let setting = self.git().command(["config", "--type=bool-or-str", "core.autocrlf"]);
        Ok(setting.answer().await?.is_some_and(|value| value != "false"))
    }

    /// What git does not track in its checkouts and their submodules, ignored or not. A folder stands
    /// for all that it has.
    pub async fn untracked_files(&self) -> Result<Vec<PathBuf>, Error> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(self.checkouts()));
        while let Some(checkout) = pending.pop() {
            let (git, gitmodules) = (Git::user(&checkout), checkout.join(".gitmodules"));
            let list = git.command(["ls-files", "-z", "--others", "--directory"]);
            let listing = match list.run().await {
                // The folder around a bare `.git` is no checkout.
                Err(_) if checkout != self.root => continue,
                listing => listing?,
            };
            found.extend(nul_separated(&listing).map(|path| checkout.join(path)));
            if gitmodules.is_file() {
                let submodules = git.submodules_listed_in(&gitmodules).await?;
                let folders = submodules.iter().map(|submodule| checkout.join(&submodule.path));
                // A link could lead back up, and so never end.
                pending.extend(folders.filter(|folder| {
                    folder.join(".git").exists()
                        && fs_err::canonicalize(folder).is_ok_and(|real| real == *folder)
                }));
            }
        }
        Ok(found)
    }

    /// The ignored files that `.worktreeinclude` names, from the root.
    pub async fn included_files(&self) -> Result<Vec<PathBuf>, Error> {
        let list = self.root.join(".worktreeinclude");
        if !self.has_checkout || !list.is_file() {
            return Ok(Vec::new());
        }
        let git = self.git();
        let named = git.command(["ls-files", "-z", "--others", "--ignored", "--exclude-from"]);
        // A leading colon would be read as pathspec magic.
        let named: Vec<u8> = nul_separated(&named.arg(list).run().await?)
            .flat_map(|path| [b"./", path.as_encoded_bytes(), b"\0"].concat())
            .collect();
        let ignored = git.command(["check-ignore", "-z", "--stdin"]).input(named).output().await?;
        let ignored = if ignored.code == Some(1) { Vec::new() } else { ignored.success()? };
        // What ends in a slash is another repository.
        let files = nul_separated(&ignored).filter(|path| !path.as_encoded_bytes().ends_with(b"/"));
        Ok(files.map(|path| Path::new(path).components().skip(1).collect()).collect())
    }

    /// Puts `branch` at `commit`, whose objects are in `pack`. If the branch is elsewhere, it is
    /// moved only from one of the `replaceable` commits. Returns why it was left alone, if it was.
    pub async fn leave_branch(
        &self,
        branch: &str,
        commit: &str,
        pack: &Path,
        replaceable: &[&str],
    ) -> Result<Option<String>, Error> {
        let (git, name) = (self.git().without_hooks(), format!("refs/heads/{branch}"));
        let present = git.commit(&name).await?.unwrap_or_default();
        if present == commit {
            return Ok(None);
        }
        if !present.is_empty() {
            if !replaceable.contains(&present.as_str()) {
                return Ok(Some("it has commits that Regatta did not put there".to_owned()));
            }
            if let Some(checkout) = self.checkout_of(branch).await? {
                return Ok(Some(format!("it is checked out in {}", checkout.display())));
            }
        }
        git.unpack(pack).await?;
        let update = git.command(["update-ref", "-m", "regatta: winner", &name, commit, &present]);
        match update.run().await {
            // Another command that follows the mission may have got there first.
            Err(error) if git.commit(&name).await?.as_deref() != Some(commit) => {
                Ok(Some(error.to_string()))
            }
            _ => Ok(None),
        }
    }

    /// The checkout, this one or a linked worktree, that has `branch` checked out.
    pub async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>, Error> {
        let listing = self.git().command(["worktree", "list", "--porcelain", "-z"]).run().await?;
        let wanted = format!("branch refs/heads/{branch}");
        let mut checkout = None;
        for field in nul_separated(&listing).map(|field| field.to_string_lossy()) {
            if let Some(path) = field.strip_prefix("worktree ") {
                checkout = Some(PathBuf::from(path));
            } else if field == wanted && checkout.as_deref().is_some_and(Path::exists) {
                return Ok(checkout);
            }
        }
        Ok(None)
    }
}

impl Git {
    /// The id of the commit that `revision` names, if it names one.
    pub async fn commit(&self, revision: &str) -> Result<Option<String>, Error> {
        self.command([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .answer()
        .await
    }

    /// The id of a commit's tree.
    pub async fn tree(&self, commit: &str) -> Result<String, Error> {
        self.command(["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")])
            .text()
            .await
    }

    /// The refs of the repository at `url` that match `patterns`, as their commits and full names.
    pub async fn remote_refs(
        &self,
        url: &str,
        patterns: &[&str],
    ) -> Result<Vec<(String, String)>, Error> {
        let listing = self
            .command([&["ls-remote", "--symref", "--", url], patterns].concat())
            .attached()
            .text()
            .await?;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(id, name)| (id.to_owned(), name.to_owned()))
            .collect())
    }

    /// Adds the objects of a thin pack. Those that the repository has are skipped.
    pub async fn unpack(&self, pack: &Path) -> Result<(), Error> {
        self.command(["unpack-objects", "-q"]).input_file(pack)?.run().await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn two_commands_can_leave_the_same_branch_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let (git, pack) = (Git::isolated(folder.path()), folder.path().join("pack"));
        git.command(["init", "--quiet"]).run().await.unwrap();
        git.command(["commit", "--allow-empty", "-m", "Win"]).run().await.unwrap();
        git.command(["pack-objects", "--stdout"]).output_file(&pack).unwrap().run().await.unwrap();
        let commit = git.commit("HEAD").await.unwrap().unwrap();
        let repository = Repository::discover(folder.path()).await.unwrap();
        for branch in ["a", "b", "c"] {
            let leave =
                async || repository.leave_branch(branch, &commit, &pack, &[]).await.unwrap();
            assert_eq!(tokio::join!(leave(), leave()), (None, None));
            assert_eq!(git.commit(branch).await.unwrap().as_ref(), Some(&commit));
        }
    }
}
