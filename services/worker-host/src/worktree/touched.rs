//! Resetting and capturing only the paths that may have changed, so that git scans no tree.
//!
//! A worktree has a *baseline*: its layer, or its last whole reset. A path that has not been written
//! since then, and that is the same in the baseline and in the index, is as the index has it.
//! Whatever is not simple to do for the other paths is left to git's commands for the whole tree.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prost::Message;
use regatta_git::{Difference, Error, Git, nul_separated};

use super::stamps::Stamps;
use super::{INDEX, TREE, Worktree};
use crate::files;

pub const STAMPS: &str = "stamps";
/// The tree that the index holds. It is absent while git is changing that.
const CHECKED_OUT: &str = "checked-out";
/// Present until git first writes a file after the baseline.
const AS_BASELINE: &str = "as-baseline";
/// Git compares each entry of the index with each path that it is given, so many are no quicker than all.
const MAX_PATHS: usize = 1000;
const MAX_FILES: usize = 250;

/// All that may differ from the index.
pub struct Touched {
    tree: String,
    tracked: Vec<Tracked>,
    /// With a folder that has nothing tracked as one path.
    pub untracked: Vec<PathBuf>,
}

struct Tracked {
    path: PathBuf,
    /// Its mode and id, as `update-index --cacheinfo` takes them before a path.
    entry: OsString,
    is_there: bool,
}

impl Worktree<'_> {
    /// None if that is not known, or is too much.
    pub(super) async fn touched(&self) -> Option<Touched> {
        let tree = files::small_text(&self.note(CHECKED_OUT))?;
        let (baseline, mut paths) = self.written_since_baseline().await?;
        let moved = self.mirror.differences(&baseline, &tree).await.ok()?;
        paths.extend(moved.iter().map(|difference| difference.path.clone()));
        paths.retain(|path| path != Path::new(".git"));
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        if paths.len() > MAX_PATHS || !paths.iter().all(|path| is_ordinary(path)) {
            return None;
        }

        let listing = self.mirror.entries_at(&tree, &paths).await.ok()?;
        let (root, mut folders, mut tracked) = (self.root(), HashSet::new(), Vec::new());
        for line in nul_separated(&listing).map(OsStr::as_bytes) {
            let (words, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
            let path = Path::new(OsStr::from_bytes(&path[1..]));
            match Vec::from_iter(str::from_utf8(words).ok()?.split(' '))[..] {
                [_, "tree", _] => drop(folders.insert(path)),
                [mode, "blob", id] if is_ordinary(path) && tracked.len() < MAX_FILES => {
                    let entry = format!("{mode},{id},").into();
                    tracked.push(Tracked { path: path.to_owned(), entry, is_there: false });
                }
                _ => return None,
            }
        }
        let mut untracked = Vec::new();
        let mut sort_out = |path: &Path, found: &std::fs::Metadata| {
            let is_file = found.is_file() || found.is_symlink();
            match tracked.iter_mut().find(|tracked| is_file && tracked.path == path) {
                Some(file) => file.is_there = true,
                None if found.is_dir() && folders.contains(path) => return Ok(true),
                None => untracked.push(path.to_owned()),
            }
            Ok(false)
        };
        paths.iter().try_for_each(|path| files::walk(&root, path, &mut sort_out)).ok()?;
        Some(Touched { tree, tracked, untracked })
    }

    /// With the baseline's tree.
    async fn written_since_baseline(&self) -> Option<(String, Vec<PathBuf>)> {
        let (root, stamps, layer, overlay) =
            (self.root(), self.note(STAMPS), self.layer(), self.overlay());
        let look = move || match layer.filter(|_| !stamps.exists()) {
            Some(layer) => Some((layer.tree()?, overlay.changed(&layer.lower(), TREE).ok()?)),
            None => {
                let stamps = Stamps::decode(&*fs_err::read(stamps).ok()?).ok()?;
                let changed = stamps.changed(&root).ok()?;
                Some((stamps.tree, changed))
            }
        };
        tokio::task::spawn_blocking(look).await.ok()?
    }

    /// Makes the files as they are now the baseline. `listing` is what `ls-tree` prints of `tree`.
    pub(super) async fn stamp(
        &self,
        tree: &str,
        listing: Vec<u8>,
        kept: &HashSet<PathBuf>,
    ) -> io::Result<()> {
        let (root, id, kept, file) =
            (self.root(), tree.to_owned(), kept.clone(), self.note(STAMPS));
        let take = move || {
            let stamps = Stamps::take(&root, &id, &listing, &kept, &file.with_extension("clock"))?;
            files::replace(&file, &stamps.encode_to_vec())
        };
        tokio::task::spawn_blocking(take).await??;
        self.note_baseline(tree)
    }

    pub(super) fn note_baseline(&self, tree: &str) -> io::Result<()> {
        fs_err::write(self.note(AS_BASELINE), "")?;
        fs_err::write(self.note(CHECKED_OUT), tree)
    }

    /// Runs a command of git's that makes the index and the tracked files those of `tree`.
    pub(super) async fn switch_to(
        &self,
        tree: &str,
        command: regatta_git::Command,
    ) -> Result<(), Error> {
        // The worktree is this job's alone, so a lock can only be left from a crash.
        for note in [CHECKED_OUT, AS_BASELINE, "index.lock"] {
            files::remove(&self.note(note))?;
        }
        command.run().await?;
        Ok(fs_err::write(self.note(CHECKED_OUT), tree)?)
    }

    /// Makes the tracked files those of `files`, and says whether that was simple enough to do.
    pub(super) async fn check_out_touched(
        &self,
        touched: &Touched,
        files: &str,
    ) -> Result<bool, Error> {
        let changes = self.mirror.differences(&touched.tree, files).await;
        let Some(changes) = changes.ok().filter(|changes| is_simple(changes)) else {
            return Ok(false);
        };
        let paths: HashSet<&Path> = (touched.tracked.iter().map(|tracked| tracked.path.as_path()))
            .chain(
                changes
                    .iter()
                    .filter(|change| !change.is_tree())
                    .map(|change| change.path.as_path()),
            )
            .collect();
        if paths.is_empty() {
            return Ok(true);
        }
        let (root, is_as_baseline) = (self.root(), self.note(AS_BASELINE).exists());
        for file in touched
            .tracked
            .iter()
            .filter(|tracked| tracked.is_there)
            .map(|tracked| root.join(&tracked.path))
        {
            if is_as_baseline { files::remove(&file)? } else { files::give_back_to_owner(&file)? }
        }
        // With those gone, every file that is left is known to be as the index has it.
        if is_as_baseline {
            trust(&self.note(INDEX))?;
        }
        let restore = literally(self.git())
            .command(["restore", "--staged", "--worktree", "--source", files])
            .args(["--pathspec-from-file=-", "--pathspec-file-nul"])
            .input(nul_terminated(paths));
        // Git refuses a path under what has become a file. Any other failure recurs with the whole tree.
        Ok(self.switch_to(files, restore).await.is_ok())
    }
}

impl Touched {
    /// Does for these files and the `new` ones what `git add` would do for all. The index of `git`
    /// must be [trusted](trust).
    pub async fn add(&self, git: &Git, new: &[&Path], keeps_missing: bool) -> Result<(), Error> {
        let (there, gone): (Vec<_>, Vec<_>) =
            self.tracked.iter().partition(|tracked| tracked.is_there);
        // An entry that is made anew has no size or time, so git reads its file whatever those say.
        let anew = there.iter().flat_map(|tracked| {
            ["--cacheinfo".into(), OsString::from_iter([&tracked.entry, tracked.path.as_os_str()])]
        });
        let gone = gone
            .iter()
            .filter(|_| !keeps_missing)
            .map(|tracked| Path::new(".").join(&tracked.path));
        git.command(["update-index", "--add", "--replace"])
            .args(anew)
            .arg("--force-remove")
            .args(gone)
            .args(["--no-force-remove", "-z", "--stdin"])
            .input(nul_terminated(
                there.iter().map(|tracked| tracked.path.as_path()).chain(new.iter().copied()),
            ))
            .run()
            .await
            .map(drop)
    }
}

/// Whenever git writes an index, it reads again every file that is as new as the old one. Dating
/// that later spares it this, and is right only if no such file has changed.
pub fn trust(index: &Path) -> io::Result<()> {
    fs_err::File::open(index)?.file().set_modified(SystemTime::now() + Duration::from_secs(2))
}

pub fn literally(git: Git) -> Git {
    git.with_env("GIT_LITERAL_PATHSPECS", "1")
}

/// Whether these changes can be checked out path by path.
pub fn is_simple(changes: &[Difference]) -> bool {
    changes.len() <= MAX_FILES
        && changes.iter().all(|change| !change.is_submodule() && is_ordinary(&change.path))
}

/// Not the root, nor a file that says how git treats others.
fn is_ordinary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name != ".gitattributes" && name != ".gitmodules")
}

fn nul_terminated<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}
