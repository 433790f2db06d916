//! File operations that have to cope with whatever a job left behind. None follows a link.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Removes a file, a link or a whole folder, even a read-only one. It need not exist.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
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

/// The disk space under `path`, leaving out what cannot be read.
pub fn size(path: &Path) -> u64 {
    let Ok(metadata) = fs_err::symlink_metadata(path) else { return 0 };
    let inside =
        if metadata.is_dir() { children(path).iter().map(|child| size(child)).sum() } else { 0 };
    metadata.blocks() * 512 + inside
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
    const BYTES: u64 = 4096;
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
    let mut bytes = Vec::new();
    file.take(BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
