//! Cargo's build of the base, kept once for each mirror so that its dependencies are compiled once.
//!
//! Only the checks on a base leave it, so nothing that an agent has built is in it. A worktree with no
//! build of its own starts from a copy. Every file in that is dated decades back, in the same order,
//! so Cargo takes all of the project's own sources for newer, and rebuilds exactly those crates.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_git::Error;
use regatta_runtime::{FileLock, ids};

use super::{Worktree, cargo};
use crate::files;

const TARGET: &str = "target";
const LOCK: &str = "seed";
/// Shared by the jobs that are checking a base.
const COMING: &str = "seed-coming";
/// The checks may hang on the base, or spend most of their time on tests.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const BACKDATING: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
/// Beside the copy: the digest of its lockfile, and whether its checks ran to their end.
const KEY: &str = "key";
const FINISHED: &str = "finished";

impl Worktree<'_> {
    /// Has the checks of candidates wait for this worktree's build, until the lock is dropped.
    pub async fn promise_seed(&self) -> io::Result<FileLock> {
        self.mirror.share_lock(COMING).await
    }

    /// Waits for the first build of the base, if the tree would otherwise compile the same beside it.
    pub async fn await_seed(&self) -> io::Result<()> {
        let is_cold =
            !self.root().join(TARGET).exists() && !self.seed_folder().join(FINISHED).exists();
        if is_cold && self.seed_key().is_some() && !self.setup_backdates() {
            tokio::time::timeout(LONGEST_WAIT, self.mirror.lock(COMING)).await.ok().transpose()?;
        }
        Ok(())
    }

    /// Keeps what the checks have just built on a base, unless as much is kept already.
    pub async fn save_seed(&self, has_finished: bool) -> Result<(), Error> {
        let (root, seed) = (self.root(), self.seed_folder());
        let is_cargos = files::is_folder_within(&root, Path::new(TARGET))
            && root.join("target/.rustc_info.json").exists();
        let Some(key) = self.seed_key().filter(|_| is_cargos) else { return Ok(()) };
        let _alone = self.mirror.lock(LOCK).await?;
        if files::small_text(&seed.join(KEY)).is_some_and(|kept| kept == key)
            && (seed.join(FINISHED).exists() || !has_finished)
        {
            return Ok(());
        }
        let packages = self.packages_with_scripts(&self.base()?).await?;
        let save = move || {
            files::remove(&seed)?;
            copy(&root.join(TARGET), &seed.join("files"), BACKDATING)?;
            cargo::remove_products(&seed.join("files"))?;
            cargo::remove_script_output(&seed.join("files"), &packages)?;
            if has_finished {
                fs_err::write(seed.join(FINISHED), "")?;
            }
            // Written last, so a seed that has it is whole.
            fs_err::write(seed.join(KEY), key)
        };
        Ok(tokio::task::spawn_blocking(save).await.map_err(io::Error::from)??)
    }

    /// Gives the tree a copy of that, if it is a Cargo project with no build.
    pub async fn copy_seed(&self) -> io::Result<()> {
        let (seed, target) = (self.seed_folder(), self.root().join(TARGET));
        if !seed.join(KEY).exists()
            || !self.root().join("Cargo.toml").exists()
            || target.symlink_metadata().is_ok()
        {
            return Ok(());
        }
        // Such a setup could have left sources that look older than the copy.
        if self.setup_backdates() {
            return Ok(());
        }
        let _shared = self.mirror.share_lock(LOCK).await?;
        let copy_it = move || {
            let is_copied = seed.join(KEY).exists()
                && copy(&seed.join("files"), &target, Duration::ZERO).is_ok();
            if is_copied { Ok(true) } else { files::remove(&target).map(|()| false) }
        };
        match tokio::task::spawn_blocking(copy_it).await?? {
            true => self.note_unshelved(TARGET.as_bytes()),
            false => Ok(()),
        }
    }

    /// None for a project without dependencies, which has nothing to share.
    fn seed_key(&self) -> Option<String> {
        let lockfile = files::small_text(&self.root().join("Cargo.lock"))?;
        lockfile.contains("source = ").then(|| ids::sha256(lockfile))
    }

    fn seed_folder(&self) -> PathBuf {
        self.mirror.folder.join("seed")
    }
}

/// Copies a target folder, with each file dated `earlier` by so much. What is incremental is only of use where it was made.
fn copy(from: &Path, to: &Path, earlier: Duration) -> io::Result<()> {
    files::walk(from, Path::new(""), &mut |path, found| {
        let (source, copy) = (from.join(path), to.join(path));
        if found.is_dir() {
            fs_err::create_dir_all(copy)?;
        } else if found.is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(source)?, copy)?;
        } else if found.is_file() {
            reflink_copy::reflink_or_copy(source, &copy)?;
            let date = found.modified()?.checked_sub(earlier).ok_or(io::ErrorKind::InvalidData)?;
            fs_err::File::open(copy)?.file().set_modified(date)?;
        }
        Ok(!(path.ends_with("incremental") && path.components().count() <= 3))
    })
}
