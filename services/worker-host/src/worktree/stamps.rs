//! Finding what has changed in a plain worktree, by one `lstat` for each path and no git.
//!
//! A folder is read only if its own stamp says that something has come or gone in it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
use rustix::fs::{AtFlags, FileType, Stat, statat};

use crate::files;

/// Matches no file, so that it is looked at every time.
const UNSURE: u64 = 0;
/// A kernel's clock for files moves on within this long.
const TICK_MS: usize = 12;

/// How every path of a tree stood just after it was checked out, with each folder before its contents.
#[derive(Clone, PartialEq, Message)]
pub struct Stamps {
    #[prost(string, tag = "1")]
    pub tree: String,
    #[prost(message, repeated, tag = "2")]
    stamps: Vec<Stamp>,
}

#[derive(Clone, PartialEq, Message)]
struct Stamp {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(bool, tag = "2")]
    is_folder: bool,
    #[prost(fixed64, tag = "3")]
    stamp: u64,
}

impl Stamps {
    /// Stamps a checkout of `tree`, which has nothing but the paths in `listing` and those `kept`.
    /// `clock` is a file to use.
    pub fn take(
        root: &Path,
        tree: &str,
        listing: &[u8],
        kept: &HashSet<PathBuf>,
        clock: &Path,
    ) -> io::Result<Self> {
        let (now, folder) = (next_tick(clock)?, fs_err::File::open(root)?.into_file());
        let mixed: HashSet<&Path> = kept.iter().flat_map(|path| path.ancestors()).collect();
        let stamps = super::entries(listing).map(|(mode, path)| {
            // What changes again within the same tick would keep its stamp.
            let stat = statat(&folder, path, AtFlags::SYMLINK_NOFOLLOW).ok().filter(|status| {
                (status.st_ctime, status.st_ctime_nsec) < (now.st_ctime, now.st_ctime_nsec)
                    && !mixed.contains(path)
            });
            Stamp {
                path: path.as_os_str().as_bytes().to_vec(),
                is_folder: mode == b"040000",
                stamp: stat.as_ref().map_or(UNSURE, stamp),
            }
        });
        Ok(Self { tree: tree.to_owned(), stamps: stamps.collect() })
    }

    /// The paths that have changed, gone or come. A folder stands for all that is in it.
    pub fn changed(&self, root: &Path) -> io::Result<Vec<PathBuf>> {
        let folder = fs_err::File::open(root)?.into_file();
        let inside = |path: &Path| -> io::Result<Vec<PathBuf>> {
            fs_err::read_dir(root.join(path))?
                .map(|entry| Ok(path.join(entry?.file_name())))
                .collect()
        };
        let mut changed = Vec::<PathBuf>::new();
        let mut unknown: HashSet<_> =
            inside(Path::new(""))?.into_iter().map(PathBuf::into_os_string).collect();
        let mut gone: Option<&Path> = None;
        for entry in &self.stamps {
            let path = Path::new(OsStr::from_bytes(&entry.path));
            unknown.remove(path.as_os_str());
            if gone.is_some_and(|gone| path.starts_with(gone)) {
                continue;
            }
            match statat(&folder, path, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) if stamp(&stat) == entry.stamp => {}
                Ok(stat) if entry.is_folder && FileType::from_raw_mode(stat.st_mode).is_dir() => {
                    unknown.extend(inside(path)?.into_iter().map(PathBuf::into_os_string));
                }
                _ => {
                    gone = entry.is_folder.then_some(path);
                    changed.push(path.to_owned());
                }
            }
        }
        changed.extend(unknown.into_iter().map(PathBuf::from));
        Ok(changed)
    }
}

/// No program can set an inode's own time, and any change to a file moves it.
fn stamp(stat: &Stat) -> u64 {
    let mut hasher = DefaultHasher::new();
    (stat.st_ino, stat.st_mode, stat.st_size, stat.st_ctime, stat.st_ctime_nsec).hash(&mut hasher);
    hasher.finish()
}

/// Waits a moment for the clock that dates files to pass all that has been written, and reads it.
fn next_tick(clock: &Path) -> io::Result<Stat> {
    let read = || -> io::Result<Stat> {
        fs_err::write(clock, "tick")?;
        Ok(rustix::fs::stat(clock)?)
    };
    let (first, mut now) = (read()?, read()?);
    for _ in 0..TICK_MS {
        if stamp(&now) != stamp(&first) {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
        now = read()?;
    }
    files::remove(clock).map(|()| now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "100644 blob 0\tfile\x00040000 tree 0\ta\x00040000 tree 0\ta/b\x00\
                           100644 blob 0\ta/b/deep\x00100644 blob 0\ta/file\x00";

    fn changed_by(script: &str, kept: &[&str]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("tree");
        fs_err::create_dir_all(root.join("a/b")).unwrap();
        for file in ["file", "a/file", "a/b/deep"].iter().chain(kept) {
            fs_err::write(root.join(file), "1\n").unwrap();
        }
        let (kept, clock) = (kept.iter().map(PathBuf::from).collect(), folder.path().join("clock"));
        let stamps = Stamps::take(&root, "", LISTING.as_bytes(), &kept, &clock).unwrap();
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", script]).current_dir(&root).status().unwrap().success());
        let mut changed = stamps.changed(&root).unwrap();
        changed.sort();
        Vec::from_iter(changed.iter().map(|path| path.to_str().unwrap())).join(" ")
    }

    #[test]
    fn every_change_is_found_and_nothing_else() {
        for (script, changed) in [
            ("cat file a/file >/dev/null", ""),
            ("cp -p a/file ../old; echo 2 > a/file; touch -r ../old a/file", "a/file"),
            ("chmod +x a/b/deep", "a/b/deep"),
            ("rm a/file; mkdir -p a/b/new/inner; touch top", "a/b/new a/file top"),
            ("mv a c; ln -s c a", "a c"),
            ("mv a/b ../b; cp -Rp ../b a/b", "a/b/deep"),
        ] {
            assert_eq!(changed_by(script, &[]), changed, "{script}");
        }
        assert_eq!(changed_by("true", &["a/b/installed"]), "a/b/installed");
    }
}
