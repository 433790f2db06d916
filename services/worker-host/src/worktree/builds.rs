//! Build folders, which outlast a reset so that the next build is incremental.
//!
//! A worktree has two sets, and shelves the one that is not in use. Checks never see the agents'
//! set, so nothing that an agent did to a build can make a check pass. A build tool that goes by
//! file times is never misled, because every file that differs from what it last built is written
//! by git afterwards, in a later second.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regatta_git::{Difference, Error, nul_separated};
use regatta_runtime::ids;

use super::{Worktree, cargo};
use crate::files;

/// Whose set is in the tree.
const USER: &str = "builder";
/// The tree of the last reset.
const LAST_FILES: &str = "last-files";
/// The paths that were taken off the shelf.
const UNSHELVED: &str = "build-folders";

/// Whom a worktree is readied for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builder {
    Agent,
    Checks,
}

impl Builder {
    fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Checks => "checks",
        }
    }
}

impl Worktree<'_> {
    /// The build folders among or inside `untracked` paths: those `named`, and those that mark
    /// themselves as a cache, as Cargo's do.
    pub fn build_folders(&self, untracked: &[PathBuf], named: &[String]) -> Vec<PathBuf> {
        let root = self.root();
        let marked = untracked.iter().filter(|path| {
            // Virtual environments and the caches of test runners carry the mark too.
            let hidden = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
            let has = |file| root.join(path).join(file).exists();
            !hidden && has("CACHEDIR.TAG") && !has("pyvenv.cfg")
        });
        let named = named
            .iter()
            .map(PathBuf::from)
            .filter(|folder| untracked.iter().any(|path| folder.starts_with(path)));
        let mut folders: Vec<PathBuf> = marked.cloned().chain(named).collect();
        folders.retain(|folder| files::is_folder_within(&root, folder));
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }

    /// Moves build folders out of the tree, to the shelf of whoever used them last.
    pub(super) async fn shelve(&self, folders: Vec<PathBuf>) -> io::Result<()> {
        let user = files::read_or_empty(&self.note(USER))?;
        files::remove(&self.note(USER))?;
        files::remove(&self.note(UNSHELVED))?;
        let Some(builder) = [Builder::Agent, Builder::Checks]
            .into_iter()
            .find(|builder| builder.name().as_bytes() == user)
        else {
            return Ok(());
        };
        for folder in folders {
            let (built, place) = (self.root().join(&folder), self.place_on_shelf(builder, &folder));
            let shelve = move || {
                files::remove(&place)?;
                fs_err::create_dir_all(&place)?;
                cargo::remove_products(&built)?;
                fs_err::rename(&built, place.join("files"))?;
                fs_err::write(place.join("path"), folder.as_os_str().as_bytes())?;
                let newest = files::newest(&place.join("files"));
                // What is dated in the future would look newer than any source.
                if newest > SystemTime::now() {
                    return files::remove(&place).map(|()| UNIX_EPOCH);
                }
                Ok::<_, io::Error>(newest)
            };
            after_the_second_of(tokio::task::spawn_blocking(shelve).await??).await;
        }
        Ok(())
    }

    /// Empties both shelves.
    pub(super) async fn drop_builds(&self) -> io::Result<()> {
        files::remove_large(self.shelves()).await
    }

    /// Every folder on either shelf.
    pub(super) fn shelved(&self) -> Vec<PathBuf> {
        files::children(&self.shelves()).iter().flat_map(|shelf| files::children(shelf)).collect()
    }

    /// Drops what file times would not show to be stale, now that the tree is `files`.
    pub(super) async fn drop_stale_builds(&self, files: &str) -> Result<(), Error> {
        let before =
            String::from_utf8_lossy(&files::read_or_empty(&self.note(LAST_FILES))?).into_owned();
        let shelved = self.shelved();
        let changes = match shelved.is_empty() {
            true => Some(Vec::new()),
            false => self.mirror.changed(&before, files).await.ok(),
        };
        // A link has the time of its target, however old that is.
        match changes.filter(|changes| !changes.iter().any(Difference::is_link)) {
            None => self.drop_builds().await?,
            Some(changes)
                if changes
                    .iter()
                    .any(|change| change.is_deleted() || change.path.ends_with("build.rs")) =>
            {
                let packages = self.packages_with_scripts(files).await?;
                shelved.iter().try_for_each(|place| {
                    cargo::remove_script_output(&place.join("files"), &packages)
                })?;
            }
            Some(_) => {}
        }
        Ok(fs_err::write(self.note(LAST_FILES), files)?)
    }

    /// The Cargo packages in a tree that is checked out here which have a build script.
    pub(super) async fn packages_with_scripts(&self, tree: &str) -> Result<Vec<String>, Error> {
        let listing = self.mirror.entries(tree).await?;
        let scripts = super::entries(&listing).filter(|(_, path)| path.ends_with("build.rs"));
        Ok(scripts.filter_map(|(_, path)| cargo::package_of(&self.root().join(path))).collect())
    }

    /// Says whose the build folders in the tree will be from now on.
    pub fn hand_to(&self, builder: Builder) -> io::Result<()> {
        fs_err::write(self.note(USER), builder.name())
    }

    /// Brings a builder's folders back, where their places are free.
    pub fn unshelve(&self, builder: Builder, named: &[String]) -> io::Result<()> {
        let root = self.root();
        for place in files::children(&self.shelf(builder)) {
            let path = files::read_or_empty(&place.join("path"))?;
            let folder = Path::new(std::ffi::OsStr::from_bytes(&path));
            let is_named = named.iter().any(|name| Path::new(name) == folder);
            let has_place =
                is_named || files::is_folder_within(&root, folder.parent().unwrap_or(folder));
            if !(is_named || place.join("files/CACHEDIR.TAG").exists()) || !has_place {
                continue;
            }
            let clock_went_back = fs_err::metadata(&place)?.modified()? > SystemTime::now();
            if !clock_went_back && let Some(free) = files::free_place(&root, folder)? {
                fs_err::rename(place.join("files"), free)?;
                self.note_unshelved(&path)?;
            }
            files::remove(&place)?;
        }
        Ok(())
    }

    pub(super) fn note_unshelved(&self, path: &[u8]) -> io::Result<()> {
        let earlier = files::read_or_empty(&self.note(UNSHELVED))?;
        fs_err::write(self.note(UNSHELVED), [&earlier, path, b"\0"].concat())
    }

    /// The folders that [`Self::unshelve`] brought back, which are nobody's work.
    pub(super) fn unshelved(&self) -> io::Result<Vec<PathBuf>> {
        Ok(nul_separated(&files::read_or_empty(&self.note(UNSHELVED))?)
            .map(PathBuf::from)
            .collect())
    }

    fn shelves(&self) -> PathBuf {
        self.ground().join("builds")
    }

    fn shelf(&self, builder: Builder) -> PathBuf {
        self.shelves().join(builder.name())
    }

    fn place_on_shelf(&self, builder: Builder, folder: &Path) -> PathBuf {
        self.shelf(builder).join(&ids::sha256(folder.as_os_str().as_bytes())[..12])
    }
}

/// Some tools compare times in whole seconds.
async fn after_the_second_of(time: SystemTime) {
    // The clock that dates files may be a tick behind.
    const TICK: Duration = Duration::from_millis(10);
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let next = UNIX_EPOCH + Duration::from_secs(seconds + 1) + TICK;
    tokio::time::sleep(next.duration_since(SystemTime::now()).unwrap_or_default()).await;
}
