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

use regatta_git::nul_separated;
use regatta_runtime::ids;

use super::Worktree;
use crate::files;

/// Whose set is in the tree.
const USER: &str = "builder";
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
            .filter(|it| untracked.iter().any(|path| it.starts_with(path)));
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
        let Some(builder) =
            [Builder::Agent, Builder::Checks].into_iter().find(|it| it.name().as_bytes() == user)
        else {
            return Ok(());
        };
        for folder in folders {
            let (built, place) = (self.root().join(&folder), self.place_on_shelf(builder, &folder));
            let shelve = move || {
                files::remove(&place)?;
                fs_err::create_dir_all(&place)?;
                remove_cargos_products(&built)?;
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

    /// Says whose the build folders in the tree will be from now on.
    pub fn hand_to(&self, builder: Builder) -> io::Result<()> {
        fs_err::write(self.note(USER), builder.name())
    }

    /// Brings a builder's folders back, where their places are free.
    pub fn unshelve(&self, builder: Builder, named: &[String]) -> io::Result<()> {
        let (root, mut unshelved) = (self.root(), files::read_or_empty(&self.note(UNSHELVED))?);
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
                unshelved.extend([&path[..], b"\0"].concat());
            }
            files::remove(&place)?;
        }
        fs_err::write(self.note(UNSHELVED), unshelved)
    }

    /// The folders that [`Self::unshelve`] brought back, which are nobody's work.
    pub(super) fn unshelved(&self) -> io::Result<Vec<PathBuf>> {
        Ok(nul_separated(&files::read_or_empty(&self.note(UNSHELVED))?)
            .map(PathBuf::from)
            .collect())
    }

    fn shelf(&self, builder: Builder) -> PathBuf {
        self.note("builds").join(builder.name())
    }

    fn place_on_shelf(&self, builder: Builder, folder: &Path) -> PathBuf {
        self.shelf(builder).join(&ids::sha256(folder.as_os_str().as_bytes())[..12])
    }
}

/// Cargo leaves a program in place when its source is deleted or no longer compiles. These files
/// are only links to others, which the next build makes again at no cost.
fn remove_cargos_products(target: &Path) -> io::Result<()> {
    let folders_in = |folder: &Path| {
        files::children(folder)
            .into_iter()
            .filter(|path| path.is_dir() && !path.is_symlink())
            .collect::<Vec<_>>()
    };
    let profiles = folders_in(target)
        .into_iter()
        .flat_map(|outer| folders_in(&outer).into_iter().chain([outer]));
    for profile in profiles.filter(|folder| folder.join(".cargo-lock").exists()) {
        let examples =
            folders_in(&profile).into_iter().filter(|folder| folder.ends_with("examples"));
        for product in examples.chain([profile]).flat_map(|folder| files::children(&folder)) {
            let is_lock = product.ends_with(".cargo-lock");
            if product.is_file() && !is_lock {
                files::remove(&product)?;
            }
        }
    }
    Ok(())
}

/// Some tools compare times in whole seconds.
async fn after_the_second_of(time: SystemTime) {
    // The clock that dates files may be a tick behind.
    const TICK: Duration = Duration::from_millis(10);
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let next = UNIX_EPOCH + Duration::from_secs(seconds + 1) + TICK;
    tokio::time::sleep(next.duration_since(SystemTime::now()).unwrap_or_default()).await;
}
