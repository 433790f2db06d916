//! File operations that have to cope with whatever a job left behind. None follows a link.

use std::fs::{Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

/// Removes a file, a link or a whole folder, even a read-only one. It need not exist.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs_err::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        Ok(metadata) if metadata.is_dir() => fs_err::remove_dir_all(path).or_else(|_| {
            unlock(path)?;
            fs_err::remove_dir_all(path)
        }),
        _ => fs_err::remove_file(path),
    }
}

/// Like [`remove`], for a folder that may be large.
pub async fn remove_large(path: PathBuf) -> io::Result<()> {
    tokio::task::spawn_blocking(move || remove(&path)).await?
}

fn unlock(folder: &Path) -> io::Result<()> {
    fs_err::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock(&entry.path())?;
        }
    }
    Ok(())
}

/// Lets a file's owner read and write it again.
pub fn give_back_to_owner(path: &Path) -> io::Result<()> {
    const OWNER: u32 = 0o600;
    match fs_err::symlink_metadata(path).map(|metadata| metadata.mode()) {
        Ok(mode) if mode & OWNER != OWNER => {
            fs_err::set_permissions(path, Permissions::from_mode(mode | OWNER))
        }
        _ => Ok(()),
    }
}

/// Visits `path`, which is under `root`, and all that is in each folder for which `visit` says true.
pub fn walk(
    root: &Path,
    path: &Path,
    visit: &mut impl FnMut(&Path, &Metadata) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = fs_err::symlink_metadata(root.join(&path)) else { continue };
        if visit(&path, &metadata)? && metadata.is_dir() {
            let inside = fs_err::read_dir(root.join(&path)).into_iter().flatten().flatten();
            pending.extend(inside.map(|entry| path.join(entry.file_name())));
        }
    }
    Ok(())
}

/// Visits what is under `path` and on the same mount.
fn survey(path: &Path, mut visit: impl FnMut(&Metadata)) {
    let mut device = None;
    let _ = walk(Path::new(""), path, &mut |_, metadata| {
        visit(metadata);
        Ok(*device.get_or_insert(metadata.dev()) == metadata.dev())
    });
}

/// The disk space under `path`, leaving out what cannot be read.
pub fn size(path: &Path) -> u64 {
    let mut size = 0;
    survey(path, |metadata| size += metadata.blocks() * 512);
    size
}

/// When a file under `path` was last modified.
pub fn newest(path: &Path) -> SystemTime {
    let mut newest = UNIX_EPOCH;
    survey(path, |metadata| {
        newest = metadata
            .modified()
            .ok()
            .filter(|_| !metadata.is_dir())
            .map_or(newest, |time| time.max(newest))
    });
    newest
}

/// Differs whenever a file has been changed. A folder's does not depend on what is in it.
pub fn stamp(metadata: &Metadata) -> String {
    // Each new link to a file in a package manager's store changes the time of its inode.
    let time = if metadata.nlink() > 1 {
        (metadata.mtime(), metadata.mtime_nsec())
    } else {
        (metadata.ctime(), metadata.ctime_nsec())
    };
    match metadata.is_dir() {
        true => format!("{:o}", metadata.mode()),
        false => format!(
            "{:o} {} {} {}.{}",
            metadata.mode(),
            metadata.ino(),
            metadata.len(),
            time.0,
            time.1
        ),
    }
}

/// Whether `path` leads down from `root` through nothing but folders.
pub fn is_folder_within(root: &Path, path: &Path) -> bool {
    let is_folder = |above: &Path| {
        fs_err::symlink_metadata(root.join(above)).is_ok_and(|metadata| metadata.is_dir())
    };
    path.components().all(|part| matches!(part, Component::Normal(_)))
        && path.ancestors().all(is_folder)
}

/// Makes the folders above `path` under `root`, and returns its place; none if something is in the
/// way, such as a link that would lead elsewhere.
pub fn free_place(root: &Path, path: &Path) -> io::Result<Option<PathBuf>> {
    let mut place = root.to_owned();
    for part in path.components() {
        match (part, fs_err::symlink_metadata(&place)) {
            (Component::Normal(name), _) if name == ".git" => return Ok(None),
            (Component::Normal(_), Err(_)) => fs_err::create_dir(&place)?,
            (Component::Normal(_), Ok(metadata)) if metadata.is_dir() => {}
            _ => return Ok(None),
        }
        place.push(part);
    }
    Ok(fs_err::symlink_metadata(&place).is_err().then_some(place))
}

/// Writes a file so that no reader sees half of it.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    Ok(draft.persist(path).map(drop)?)
}

/// The text of a job's file, unless it is large or no plain file, on which a read could hang.
pub fn small_text(path: &Path) -> Option<String> {
    const MAX_BYTES: u64 = 16 << 20;
    fs_err::symlink_metadata(path)
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_BYTES)?;
    Some(String::from_utf8_lossy(&fs_err::read(path).ok()?).into_owned())
}

/// The bytes that are free on the disk that holds `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// What a folder holds; nothing if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs_err::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A file's content; empty if there is no such file.
pub fn read_or_empty(path: &Path) -> io::Result<Vec<u8>> {
    match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

/// The last few lines of a log.
pub fn tail(path: &Path) -> io::Result<String> {
    end_of(path, 4096)
}

/// The last `length` bytes of a file, as text.
pub fn end_of(path: &Path, length: u64) -> io::Result<String> {
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(length)))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
