//! One pooled worktree.
//!
//! Jobs see `tree/`, with a `.git` of its own that they may do anything to. The host never uses
//! that one: it resets and captures through the mirror, with an index that lies outside the tree.
//! The trees that it deals in are [flattened](crate::mirror::Mirror::flatten). It is a plain folder,
//! or an overlay on one of the mirror's [layers].

mod builds;
mod capture;
mod cargo;
mod changes;
mod clones;
mod included;
mod job_repository;
pub mod layers;
mod overlay;
mod reads;
mod reports;
mod salvage;
mod seed;
mod setup;
mod siblings;
mod stamps;
mod strays;
mod touched;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};
use regatta_runtime::FileLock;

use crate::files;
use crate::mirror::{self, Mirror};
pub use builds::Builder;
pub use changes::Changes;
pub use included::Included;
use layers::Layer;
use overlay::Overlay;
pub use reports::Written;
pub use siblings::Sibling;
use touched::Touched;

/// Patterns for what the user ignores.
const USER_EXCLUDES: &str = "user-excludes";
/// The commit that it was last reset to. The note's time is when it was last used.
pub const BASE: &str = "base";
const INDEX: &str = "index";
const SCRATCH_INDEX: &str = "scratch-index";
const TREE: &str = "tree";

pub struct Worktree<'a> {
    pub mirror: &'a Mirror,
    folder: PathBuf,
    /// A job whose claim was voided may not have ended by the time its worktree is given to another.
    lock: Option<FileLock>,
    /// Other jobs are in it too, so none may write to it.
    pub is_shared: bool,
}

/// What a reset is to leave.
pub struct Contents<'a> {
    pub commit: &'a str,
    /// The job's base, which other jobs may read too.
    pub base: &'a str,
    /// The user's commands, which may name branches.
    pub commands: &'a str,
    /// Whether the source has the base.
    pub is_in_source: bool,
    /// The tree to check out: the commit flattened, perhaps with a setup's edits.
    pub files: &'a str,
    /// Untracked paths that stay.
    pub keep: &'a HashSet<PathBuf>,
    /// The user's own build folders.
    pub build_folders: &'a [String],
    /// Whether it may be an overlay or a clone, where the system allows one.
    pub copy_on_write: bool,
}

/// Where the work in the worktree at `folder` can be read while no job is in it.
pub fn place_of_work(folder: &Path) -> PathBuf {
    Layer::under(folder).map_or(folder.to_owned(), |_| Overlay::at(folder).upper).join(TREE)
}

/// A crash may have left the worktree at `folder` mounted. The caller must hold its lock.
pub fn unmount(folder: &Path) -> io::Result<()> {
    Overlay::at(folder).unmount()
}

impl<'a> Worktree<'a> {
    pub async fn enter(mirror: &'a Mirror, number: i64) -> io::Result<Self> {
        Ok(Self::new(mirror, number, mirror.lock(&number.to_string()).await?, false))
    }

    /// Enters it beside other jobs that only read.
    pub async fn share(mirror: &'a Mirror, number: i64) -> io::Result<Self> {
        let lock = mirror.share_lock(&number.to_string()).await?;
        Ok(Self::new(mirror, number, lock, true))
    }

    /// Enters it only if it has its files and no job is in it.
    pub fn try_enter(mirror: &'a Mirror, number: i64) -> io::Result<Option<Self>> {
        let entered = mirror.try_lock(&number.to_string())?;
        let entered = entered.map(|lock| Self::new(mirror, number, lock, false));
        Ok(entered.filter(|worktree| worktree.note(INDEX).exists() && worktree.mount().is_ok()))
    }

    /// One in a folder that is the caller's to delete, and that outlasts the mirror.
    pub fn outside_pool(mirror: &'a Mirror, folder: PathBuf) -> Self {
        Self { mirror, folder, lock: None, is_shared: false }
    }

    pub fn is_pooled(&self) -> bool {
        self.lock.is_some()
    }

    fn new(mirror: &'a Mirror, number: i64, lock: FileLock, is_shared: bool) -> Self {
        let folder = mirror::worktrees_folder(&mirror.folder).join(number.to_string());
        Self { mirror, folder, lock: Some(lock), is_shared }
    }

    /// Where jobs run.
    pub fn root(&self) -> PathBuf {
        self.ground().join(TREE)
    }

    /// Holds the root and the shelved build folders, which have to be on one mount.
    fn ground(&self) -> PathBuf {
        self.layer().map_or(self.folder.clone(), |_| self.overlay().merged)
    }

    pub fn place_of_work(&self) -> PathBuf {
        place_of_work(&self.folder)
    }

    /// Leaves exactly these contents, with the build folders shelved. Only files that differ are written.
    pub async fn reset(&self, contents: &Contents<'_>) -> Result<(), Error> {
        let Contents { files, keep, .. } = *contents;
        let (mut is_new, mut touched) = (!self.root().exists(), None);
        if !is_new {
            touched = self.clear(contents).await?;
            is_new = self.is_better_made_anew(contents).await?;
        }
        if is_new {
            self.empty().await?;
            if contents.copy_on_write {
                self.start_from_layer(files).await?;
            }
            touched = self.touched().await;
            fs_err::create_dir_all(self.root())?;
        }
        if !self.check_out_some(touched, files).await? {
            self.check_out_all(files).await?;
            let listing = self.mirror.entries(files).await?;
            if !is_new {
                self.undo_what_git_spares(&listing)?;
            }
            self.stamp(files, listing, keep).await?;
        }
        self.drop_stale_builds(files).await?;
        fs_err::write(self.note(BASE), contents.commit)?;
        self.write_job_repositories(contents).await
    }

    /// Takes all that is untracked out of the tree, but for what is to stay.
    async fn clear(&self, contents: &Contents<'_>) -> Result<Option<Touched>, Error> {
        files::remove(&self.job_repository("").0)?;
        let touched = self.touched().await;
        let untracked = match &touched {
            Some(touched) => touched.untracked.clone(),
            None => self.scan_for_untracked().await?,
        };
        self.shelve(self.build_folders(&untracked, contents.build_folders)).await?;
        let (root, keep) = (self.root(), contents.keep.clone());
        let removed = tokio::task::spawn_blocking(move || remove_except(&root, &untracked, &keep));
        removed.await.map_err(io::Error::from)??;
        // On a disk that ignores case, an untracked path can be a tracked one that was renamed.
        let ignores_case = self.folder.join(INDEX.to_uppercase()).exists();
        Ok(if ignores_case { self.touched().await } else { touched })
    }

    /// An overlay that has outgrown its layer is slower than a plain folder, but not so much that
    /// a setup or a build should be lost to mend that.
    async fn is_better_made_anew(&self, contents: &Contents<'_>) -> Result<bool, Error> {
        if self.layer().is_none() {
            return Ok(false);
        }
        if self.has_damaged_layer().await {
            return Err(io::Error::other("the worktree's layer is damaged").into());
        }
        let is_unwanted = !contents.copy_on_write || self.note(touched::STAMPS).exists();
        Ok(is_unwanted && self.setup_patterns().is_none() && self.shelved().is_empty())
    }

    /// Deletes everything, notes and build folders too.
    pub async fn empty(&self) -> io::Result<()> {
        unmount(&self.folder)?;
        files::remove_large(self.folder.clone()).await
    }

    /// Makes the tracked files those of a tree, and leaves the others.
    pub async fn check_out(&self, files: &str) -> Result<(), Error> {
        match self.check_out_some(self.touched().await, files).await? {
            true => Ok(()),
            false => self.check_out_all(files).await,
        }
    }

    async fn check_out_some(&self, touched: Option<Touched>, files: &str) -> Result<bool, Error> {
        let Some(touched) = touched else { return Ok(false) };
        self.check_out_touched(&touched, files).await
    }

    async fn check_out_all(&self, files: &str) -> Result<(), Error> {
        self.switch_to(files, self.git().command(["read-tree", "--reset", "-u", files])).await
    }

    /// Puts the tracked files back as they were after `files` were checked out and set up.
    pub async fn restore(&self, files: &str) -> Result<(), Error> {
        self.check_out(self.setup_tree()?.as_deref().unwrap_or(files)).await
    }

    /// Every untracked path, ignored or not, with a folder that has nothing tracked as one path.
    async fn untracked(&self) -> Result<Vec<PathBuf>, Error> {
        match self.touched().await {
            Some(touched) => {
                Ok(touched.untracked.into_iter().filter(|stray| !stray.ends_with(".git")).collect())
            }
            None => self.scan_for_untracked().await,
        }
    }

    async fn scan_for_untracked(&self) -> Result<Vec<PathBuf>, Error> {
        let listing =
            self.git().command(["ls-files", "--others", "--directory", "-z"]).run().await?;
        Ok(nul_separated(&listing).map(|path| Path::new(path).components().collect()).collect())
    }

    /// Git leaves a `.git` in a tracked folder and anything in a submodule's, and may not notice
    /// that a file was made read-only.
    fn undo_what_git_spares(&self, listing: &[u8]) -> io::Result<()> {
        let root = self.root();
        entries(listing).try_for_each(|(mode, name)| match (mode, root.join(name)) {
            (b"160000", path) => files::remove(&path).and_then(|()| fs_err::create_dir_all(path)),
            (b"040000", path) => files::remove(&path.join(".git")),
            (_, path) => files::give_back_to_owner(&path),
        })
    }

    fn base(&self) -> io::Result<String> {
        fs_err::read_to_string(self.note(BASE))
    }

    /// A file that the host keeps about the worktree, out of the jobs' reach.
    pub fn note(&self, name: &str) -> PathBuf {
        debug_assert!(
            siblings::RESERVED.contains(name),
            "a sibling could take the place of {name}"
        );
        self.folder.join(name)
    }

    fn git(&self) -> Git {
        self.git_at(&self.root(), &self.note(INDEX))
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
        let (index, scratch) = (self.note(INDEX), self.note(SCRATCH_INDEX));
        files::remove(&scratch.with_extension("lock"))?;
        // The copy must keep the index's time, by which git tells whether it may trust a file's.
        fs_err::copy(&index, &scratch)?;
        fs_err::File::open(&scratch)?.file().set_modified(fs_err::metadata(&index)?.modified()?)?;
        Ok(self.git_at(&self.root(), &scratch).with_config("index.skipHash", "true"))
    }
}

impl Drop for Worktree<'_> {
    /// The last to leave unmounts it.
    fn drop(&mut self) {
        if self.is_shared {
            self.lock = None;
            let number = self.folder.file_name().unwrap_or_default().to_string_lossy();
            self.lock = self.mirror.try_lock(&number).ok().flatten();
        }
        if let Some(Err(error)) = self.lock.as_ref().map(|_| unmount(&self.folder)) {
            tracing::warn!(%error, "failed to unmount a worktree");
        }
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
