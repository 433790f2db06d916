//! One pooled worktree.
//!
//! Jobs see `tree/`, with a `.git` of its own that they may do anything to. The host never uses
//! that one: it resets and captures through the mirror, with an index that lies outside the tree.
//! The trees that it deals in are [flattened](crate::mirror::Mirror::flatten).

mod builds;
mod capture;
mod cargo;
mod changes;
mod included;
mod job_repository;
mod reads;
mod reports;
mod salvage;
mod setup;
mod strays;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};
use regatta_runtime::FileLock;
use rustix::fs::{AtFlags, Mode, chmod, statat};

use crate::files;
use crate::mirror::{self, Mirror};
pub use builds::Builder;
pub use changes::Changes;
pub use included::Included;
pub use reports::junit_reports;

/// Patterns for what the user ignores.
const USER_EXCLUDES: &str = "user-excludes";
/// The commit that it was last reset to. The note's time is when it was last used.
pub const BASE: &str = "base";

pub struct Worktree<'a> {
    pub mirror: &'a Mirror,
    folder: PathBuf,
    /// A job whose claim was voided may not have ended by the time its worktree is given to another.
    _lock: FileLock,
    /// Other jobs are in it too, so none may write to it.
    pub is_shared: bool,
}

/// What a reset is to leave.
pub struct Contents<'a> {
    pub commit: &'a str,
    /// Whether the source has all of it, so that a job needs nothing of the mirror's.
    pub is_in_source: bool,
    /// The tree to check out: the commit flattened, perhaps with a setup's edits.
    pub files: &'a str,
    /// Untracked paths that stay.
    pub keep: &'a HashSet<PathBuf>,
    /// The user's own build folders.
    pub build_folders: &'a [String],
}

impl<'a> Worktree<'a> {
    pub async fn enter(mirror: &'a Mirror, number: i64) -> io::Result<Self> {
        let name = number.to_string();
        Ok(Self {
            mirror,
            folder: mirror::worktrees_folder(&mirror.folder).join(&name),
            _lock: mirror.lock(&name).await?,
            is_shared: false,
        })
    }

    /// Enters it beside other jobs that only read.
    pub async fn share(mirror: &'a Mirror, number: i64) -> io::Result<Self> {
        let name = number.to_string();
        Ok(Self {
            mirror,
            folder: mirror::worktrees_folder(&mirror.folder).join(&name),
            _lock: FileLock::shared(&mirror.folder.join("locks").join(&name)).await?,
            is_shared: true,
        })
    }

    /// Enters it only if it exists and no job is in it.
    pub fn try_enter(mirror: &'a Mirror, number: i64) -> io::Result<Option<Self>> {
        let folder = mirror::worktrees_folder(&mirror.folder).join(number.to_string());
        let alone = mirror.try_lock(&number.to_string())?.filter(|_| folder.join("index").exists());
        Ok(alone.map(|_lock| Self { mirror, folder, _lock, is_shared: false }))
    }

    /// Where jobs run.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Leaves exactly these contents, with the build folders shelved. Only files that differ are written.
    pub async fn reset(&self, contents: &Contents<'_>) -> Result<(), Error> {
        let is_new = !self.root().exists();
        fs_err::create_dir_all(self.root())?;
        files::remove(&self.job_repository("").0)?;
        if !is_new {
            let untracked = self.untracked().await?;
            self.shelve(self.build_folders(&untracked, contents.build_folders)).await?;
            let (root, keep) = (self.root(), contents.keep.clone());
            let removed =
                tokio::task::spawn_blocking(move || remove_except(&root, &untracked, &keep));
            removed.await.map_err(io::Error::from)??;
        }
        self.check_out(contents.files).await?;
        let listing =
            self.git().command(["ls-tree", "-r", "-t", "-z", contents.files]).run().await?;
        if !is_new {
            self.undo_what_git_spares(&listing)?;
        }
        self.drop_stale_builds(contents.files, &listing).await?;
        fs_err::write(self.note(BASE), contents.commit)?;
        self.write_job_repositories(contents).await
    }

    /// Deletes everything, notes and build folders too.
    pub async fn empty(&self) -> io::Result<()> {
        files::remove_large(self.folder.clone()).await
    }

    /// Makes the tracked files those of a tree, and leaves the others.
    pub async fn check_out(&self, files: &str) -> Result<(), Error> {
        // The worktree is this job's alone, so a lock can only be left from a crash.
        files::remove(&self.note("index.lock"))?;
        self.git().command(["read-tree", "--reset", "-u", files]).run().await.map(drop)
    }

    /// Puts the tracked files back as they were after `files` were checked out and set up.
    pub async fn restore(&self, files: &str) -> Result<(), Error> {
        self.check_out(self.setup_tree()?.as_deref().unwrap_or(files)).await
    }

    /// Every untracked path, ignored or not, with a folder that has nothing tracked as one path.
    async fn untracked(&self) -> Result<Vec<PathBuf>, Error> {
        let listing =
            self.git().command(["ls-files", "--others", "--directory", "-z"]).run().await?;
        Ok(nul_separated(&listing).map(|path| Path::new(path).components().collect()).collect())
    }

    /// Git leaves a `.git` in a tracked folder and anything in a submodule's, and may not notice
    /// that a file was made read-only.
    fn undo_what_git_spares(&self, listing: &[u8]) -> io::Result<()> {
        let root = self.root();
        // Relative to an open folder, which spares the system the long way down to it for each file.
        let folder = fs_err::File::open(&root)?.into_file();
        let stat = |name: &Path| statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let owner = Mode::RUSR | Mode::WUSR;
        for (kind, name) in entries(listing) {
            if kind == b"160000" {
                files::remove(&root.join(name))?;
                fs_err::create_dir_all(root.join(name))?;
            } else if kind == b"040000" {
                if stat(&name.join(".git")).is_ok() {
                    files::remove(&root.join(name).join(".git"))?;
                }
            } else if let Some(mode) = stat(name)
                .ok()
                .map(|stat| Mode::from_raw_mode(stat.st_mode))
                .filter(|mode| !mode.contains(owner))
            {
                chmod(root.join(name), mode | owner)?;
            }
        }
        Ok(())
    }

    fn base(&self) -> io::Result<String> {
        fs_err::read_to_string(self.note(BASE))
    }

    /// A file that the host keeps about the worktree, out of the jobs' reach.
    pub fn note(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn git(&self) -> Git {
        self.git_at(&self.root(), &self.note("index"))
    }

    fn git_at(&self, root: &Path, index: &Path) -> Git {
        Git::isolated(root)
            .with_env("GIT_DIR", self.mirror.git_dir())
            .with_env("GIT_WORK_TREE", root)
            .with_env("GIT_INDEX_FILE", index)
            .with_config("filter.lfs.process", "git-lfs filter-process")
            .with_config("filter.lfs.required", "true")
            // The content comes from the mirror, and never from where a job's `.lfsconfig` says.
            .with_config("lfs.url", "file:///dev/null")
            .with_config("lfs.fetchinclude", "")
            .with_config("lfs.fetchexclude", "")
            .with_config("lfs.skipdownloaderrors", "false")
    }

    /// Git with a throwaway copy of the index. The real one then still takes every file that a job
    /// touched for changed, so the next reset writes it anew from the object store.
    fn scratch_git(&self) -> io::Result<Git> {
        let (index, scratch) = (self.note("index"), self.note("scratch-index"));
        files::remove(&scratch.with_extension("lock"))?;
        // The copy must keep the index's time, by which git tells whether it may trust a file's.
        fs_err::copy(&index, &scratch)?;
        fs_err::File::open(&scratch)?.file().set_modified(fs_err::metadata(&index)?.modified()?)?;
        Ok(self.git_at(&self.root(), &scratch))
    }
}

fn remove_except(root: &Path, paths: &[PathBuf], keep: &HashSet<PathBuf>) -> io::Result<()> {
    let above_kept: HashSet<&Path> = keep.iter().flat_map(|kept| kept.ancestors()).collect();
    paths.iter().try_for_each(|path| {
        files::walk(root, path, &mut |path, _| match path
            .ancestors()
            .any(|above| keep.contains(above))
        {
            true => Ok(false),
            false if above_kept.contains(path) => Ok(true),
            false => files::remove(&root.join(path)).map(|()| false),
        })
    })
}

/// The modes and paths in what `ls-tree -z` printed.
fn entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &Path)> {
    nul_separated(listing).map(OsStr::as_bytes).filter_map(|entry| {
        let path = entry.splitn(2, |byte| *byte == b'\t').nth(1)?;
        Some((entry.get(..6)?, Path::new(OsStr::from_bytes(path))))
    })
}

/// A line in gitignore syntax that matches exactly this path.
fn literal_pattern(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            _ => pattern.push(*byte),
        }
    }
    pattern.push(b'\n');
    pattern
}
