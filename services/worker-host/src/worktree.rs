//! One pooled worktree.
//!
//! Jobs see `tree/`, with a `.git` of its own that they may do anything to. The host never uses
//! that one: it resets and captures through the mirror, with an index that lies outside the tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use regatta_git::{Error, Git, nul_separated};
use regatta_runtime::FileLock;
use rustix::fs::{AtFlags, Mode, chmod, statat};

use crate::files;
use crate::mirror::{self, Mirror};

/// Added to the mirror's configuration for a job's own repository.
const JOB_CONFIG: &str = "[core]\n\tbare = false\n[gc]\n\tauto = 0\n[commit]\n\tgpgsign = false\n\
                          [user]\n\tname = Regatta\n\temail = regatta@localhost\n";

/// Patterns for the untracked paths that the setup made, with a new folder as one path.
pub const SETUP_PATHS: &str = "setup-paths";
/// Patterns for what the setup made that is to stay out of a candidate.
pub const SETUP_FILES: &str = "setup-files";
pub const SETUP_TREE: &str = "setup-tree";
/// Patterns for what the user ignores.
pub const USER_EXCLUDES: &str = "user-excludes";

pub struct Worktree<'a> {
    pub mirror: &'a Mirror,
    folder: PathBuf,
    /// A job whose claim was voided may not have ended by the time its worktree is given to another.
    _alone: FileLock,
}

impl<'a> Worktree<'a> {
    pub async fn enter(mirror: &'a Mirror, number: i64) -> std::io::Result<Self> {
        let name = number.to_string();
        Ok(Self {
            mirror,
            folder: mirror::worktrees_folder(&mirror.folder).join(&name),
            _alone: mirror.lock(&name).await?,
        })
    }

    /// Where jobs run.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Leaves exactly the files of `commit`. Only those that differ are written.
    pub async fn reset(&self, commit: &str) -> Result<(), Error> {
        if let Err(error) = self.try_reset(commit).await {
            tracing::info!(%error, "starting the worktree afresh");
            files::remove_large(self.folder.clone()).await?;
            self.try_reset(commit).await?;
        }
        Ok(())
    }

    async fn try_reset(&self, commit: &str) -> Result<(), Error> {
        let is_new = !self.root().exists();
        fs_err::create_dir_all(self.root())?;
        for leftover in ["tree/.git", SETUP_PATHS, SETUP_FILES, SETUP_TREE] {
            files::remove(&self.folder.join(leftover))?;
        }
        self.check_out(commit).await?;
        if !is_new {
            self.clean().await?;
            self.undo_what_git_spares(commit).await?;
        }
        self.write_job_repository(commit).await
    }

    /// Makes the tracked files those of a tree or commit, and leaves the others.
    pub async fn check_out(&self, tree: &str) -> Result<(), Error> {
        // The worktree is this job's alone, so a lock can only be left from a crash.
        files::remove(&self.folder.join("index.lock"))?;
        self.git().command(["read-tree", "--reset", "-u", tree]).run().await.map(drop)
    }

    /// Removes every untracked file, ignored or not, except what the setup made.
    pub async fn clean(&self) -> Result<(), Error> {
        let mut clean = self.git().command(["clean", "-ffdxq"]);
        for pattern in files::read_or_empty(&self.note(SETUP_PATHS))?.split(|byte| *byte == b'\n') {
            if !pattern.is_empty() {
                clean = clean.arg("-e").arg(OsStr::from_bytes(pattern));
            }
        }
        clean.run().await.map(drop)
    }

    /// Puts the tracked files back as they were after `commit` was checked out and set up.
    pub async fn restore(&self, commit: &str) -> Result<(), Error> {
        self.check_out(self.setup_tree()?.as_deref().unwrap_or(commit)).await
    }

    /// Git leaves a `.git` in a tracked folder and anything in a submodule's, and may not notice
    /// that a file was made read-only.
    async fn undo_what_git_spares(&self, commit: &str) -> Result<(), Error> {
        let root = self.root();
        let entries = self.git().command(["ls-tree", "-r", "-t", "-z", commit]).run().await?;
        // Relative to an open folder, which spares the system the long way down to it for each file.
        let folder = fs_err::File::open(&root)?.into_file();
        let stat = |name: &[u8]| statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let owner = Mode::RUSR | Mode::WUSR;
        for entry in nul_separated(&entries).map(OsStr::as_bytes) {
            let Some(name) = entry.splitn(2, |byte| *byte == b'\t').nth(1) else { continue };
            let path = || root.join(OsStr::from_bytes(name));
            if entry.starts_with(b"160000") {
                files::remove(&path())?;
                fs_err::create_dir_all(path())?;
            } else if entry.starts_with(b"040000") {
                if stat(&[name, b"/.git"].concat()).is_ok() {
                    files::remove(&path().join(".git"))?;
                }
            } else if let Some(mode) = stat(name)
                .ok()
                .map(|stat| Mode::from_raw_mode(stat.st_mode))
                .filter(|mode| !mode.contains(owner))
            {
                chmod(path(), mode | owner).map_err(std::io::Error::from)?;
            }
        }
        Ok(())
    }

    /// Gives jobs a repository with its own refs, stash and config, at a detached `commit`.
    async fn write_job_repository(&self, commit: &str) -> Result<(), Error> {
        let (git_dir, mirror_dir) = (self.root().join(".git"), self.mirror.git_dir());
        // Builds ask `git describe` for their version.
        let (tags, excludes) = self.mirror.tags_and_excludes().await?;
        mirror::borrow_objects(&git_dir, &mirror_dir)?;
        for folder in ["refs/heads", "info", "hooks"] {
            fs_err::create_dir_all(git_dir.join(folder))?;
        }
        fs_err::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
        fs_err::write(
            git_dir.join("config"),
            fs_err::read_to_string(mirror_dir.join("config"))? + JOB_CONFIG,
        )?;
        fs_err::write(git_dir.join("packed-refs"), tags)?;
        fs_err::write(git_dir.join("info/exclude"), &excludes)?;
        fs_err::write(self.note(USER_EXCLUDES), &excludes)?;
        fs_err::copy(self.folder.join("index"), git_dir.join("index"))?;
        let shallow = files::read_or_empty(&mirror_dir.join("shallow"))?;
        if !shallow.is_empty() {
            fs_err::write(git_dir.join("shallow"), shallow)?;
        }
        Ok(())
    }

    /// The tracked files as the setup left them, if there was one.
    pub fn setup_tree(&self) -> std::io::Result<Option<String>> {
        let id = files::read_or_empty(&self.note(SETUP_TREE))?;
        Ok((!id.is_empty()).then(|| String::from_utf8_lossy(&id).into_owned()))
    }

    /// A file that the host keeps about the worktree, out of the jobs' reach.
    pub fn note(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn git(&self) -> Git {
        Git::isolated(self.root())
            .with_env("GIT_DIR", self.mirror.git_dir())
            .with_env("GIT_WORK_TREE", self.root())
            .with_env("GIT_INDEX_FILE", self.note("index"))
    }
}
