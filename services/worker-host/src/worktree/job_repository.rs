//! The throwaway repositories that jobs see: one at the worktree's root, and one in each submodule.
//!
//! A job may have done anything to them, so the host runs no git in one. It only reads their files.

use std::path::PathBuf;

use regatta_git::Error;
use regatta_runtime::ids;

use super::{Contents, USER_EXCLUDES, Worktree};
use crate::files;
use crate::mirror::Heads;

/// Added to the mirror's configuration. It overrides what of the user's own would get in the way.
const CONFIG: &str = "[core]\n\tbare = false\n\tfsmonitor = false\n\tsparseCheckout = false\n\
                      \tlogAllRefUpdates = true\n[gc]\n\tauto = 0\n\
                      [commit]\n\tgpgsign = false\n[tag]\n\tgpgsign = false\n[submodule]\n\tactive = .\n\
                      [user]\n\tname = Regatta\n\temail = regatta@localhost\n";
const LFS_CONFIG: &str =
    "[filter \"lfs\"]\n\tprocess = git-lfs filter-process\n\trequired = true\n";

const LENDERS: &str = "lenders";

/// A job's `.git` folder.
pub struct JobRepository(pub PathBuf);

impl JobRepository {
    /// The object that `HEAD`, a ref or a file such as `ORIG_HEAD` names.
    pub fn resolve(&self, name: &str) -> Option<String> {
        let loose = |name: &str| Some(files::small_text(&self.0.join(name))?.trim().to_owned());
        let mut target = loose(name)?;
        if let Some(name) = target.strip_prefix("ref: ") {
            let packed = || {
                let refs = files::small_text(&self.0.join("packed-refs"))?;
                refs.lines()
                    .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
            };
            target = loose(name).or_else(packed)?;
        }
        ids::is_hex(&target, &[40, 64]).then_some(target)
    }

    /// The last commit that a job made, here or in a worktree that it added.
    pub fn last_commit(&self) -> Option<String> {
        let git_dirs =
            [self.0.clone()].into_iter().chain(files::children(&self.0.join("worktrees")));
        let last = git_dirs.filter_map(|git_dir| {
            let log = files::small_text(&git_dir.join("logs/HEAD"))?;
            let (entry, _) = log.lines().rev().find_map(|entry| entry.split_once("\tcommit"))?;
            let seconds: u64 = entry.rsplit(' ').nth(1)?.parse().ok()?;
            Some((
                seconds,
                entry.split(' ').nth(1).filter(|id| ids::is_hex(id, &[40, 64]))?.to_owned(),
            ))
        });
        last.max().map(|(_, commit)| commit)
    }

    pub fn stashes(&self) -> usize {
        files::small_text(&self.0.join("logs/refs/stash")).map_or(0, |log| log.lines().count())
    }

    pub fn is_sparse(&self) -> bool {
        let settings =
            ["config", "config.worktree"].map(|name| files::small_text(&self.0.join(name)));
        settings.iter().flatten().any(|settings| settings.contains("sparseCheckout = true"))
    }
}

impl Worktree<'_> {
    pub fn job_repository(&self, submodule: &str) -> JobRepository {
        JobRepository(self.root().join(submodule).join(".git"))
    }

    /// The folders outside the worktree that its repositories read.
    pub fn lenders(&self) -> Vec<PathBuf> {
        let listed = files::small_text(&self.note(LENDERS)).unwrap_or_default();
        listed
            .lines()
            .map(PathBuf::from)
            .chain([self.mirror.packs_folder(), self.mirror.lfs_store()])
            .collect()
    }

    /// Gives jobs repositories with their own refs, stash and config, detached at the commit. The
    /// host's index holds the files.
    pub(super) async fn write_job_repositories(
        &self,
        contents: &Contents<'_>,
    ) -> Result<(), Error> {
        let Contents { commit, files, base, commands, is_in_source, .. } = *contents;
        let lenders = self.mirror.lend(base, is_in_source).await?;
        fs_err::write(self.note(LENDERS), &lenders)?;
        // Builds ask `git describe` for their version, and checks compare with a branch.
        let (refs, excludes, normalizes) = tokio::try_join!(
            self.mirror.refs(base, commands),
            self.mirror.excludes(),
            self.mirror.normalizes_line_ends()
        )?;
        fs_err::write(self.note(USER_EXCLUDES), &excludes)?;
        let mut config = fs_err::read_to_string(self.mirror.git_dir().join("config"))? + CONFIG;
        config += &format!("[core]\n\tautocrlf = {}\n", if normalizes { "input" } else { "false" });
        if self.mirror.lfs_store().exists() {
            config += LFS_CONFIG;
        }
        let write = |path: &str, commit: &str, refs: String| {
            let git_dir = self.job_repository(path).0;
            for folder in ["objects/info", "refs/heads", "info", "hooks"] {
                fs_err::create_dir_all(git_dir.join(folder))?;
            }
            fs_err::write(git_dir.join("objects/info/alternates"), &lenders)?;
            fs_err::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
            fs_err::write(git_dir.join("config"), &config)?;
            fs_err::write(git_dir.join("packed-refs"), refs)?;
            fs_err::write(git_dir.join("info/exclude"), &excludes)?;
            let shallow = files::read_or_empty(&self.mirror.git_dir().join("shallow"))?;
            if shallow.is_empty() {
                Ok(())
            } else {
                fs_err::write(git_dir.join("shallow"), shallow)
            }
        };
        write("", commit, refs)?;
        let store = |path: &str| self.job_repository(path).0.join("objects");
        self.mirror.copy_objects(commit, base, &store("")).await?;
        fs_err::copy(self.note(super::INDEX), self.job_repository("").0.join("index"))?;
        if files == commit {
            return Ok(());
        }
        self.write_job_index("", commit).await?;
        for submodule in self.mirror.submodules(commit).await? {
            write(
                &submodule.path,
                &submodule.commit,
                self.mirror.submodule_tags(&submodule.path).await?,
            )?;
            self.mirror.copy_objects(commit, base, &store(&submodule.path)).await?;
            self.write_job_index(&submodule.path, &submodule.commit).await?;
        }
        Ok(())
    }

    async fn write_job_index(&self, path: &str, commit: &str) -> Result<(), Error> {
        let git = self.git_at(&self.root().join(path), &self.job_repository(path).0.join("index"));
        git.command(["read-tree", "--reset", commit]).run().await?;
        git.command(["update-index", "-q", "--ignore-submodules", "--refresh"])
            .output()
            .await
            .map(drop)
    }

    /// The submodules that an agent moved to another commit which the mirror has.
    pub async fn submodule_heads(&self, base: &str) -> Result<Heads, Error> {
        let mut heads = Heads::new();
        for submodule in self.mirror.submodules(base).await? {
            if let Some(head) = self.job_repository(&submodule.path).resolve("HEAD")
                && head != submodule.commit
                && self.mirror.git().commit(&head).await?.is_some()
            {
                heads.insert(submodule.path, head);
            }
        }
        Ok(heads)
    }

    /// The paths that `.gitmodules` lists now, but for the submodules whose files were checked out.
    pub(super) async fn unflattened_submodules(&self) -> Result<Vec<PathBuf>, Error> {
        let file = self.root().join(".gitmodules");
        if files::small_text(&file).is_none() {
            return Ok(Vec::new());
        }
        let flattened = self.mirror.direct_submodules(&self.base()?).await?;
        let mut listed = self.mirror.git().submodules_listed_in(&file).await?;
        listed.retain(|submodule| flattened.iter().all(|known| known.name != submodule.name));
        Ok(listed.into_iter().map(|submodule| submodule.path.into()).collect())
    }
}
