//! The ignored files that `.worktreeinclude` names, on their way into a worktree.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use regatta_proto::IncludedFile;

use crate::files;

#[derive(Clone)]
pub enum Included {
    /// Paths in a checkout on this machine.
    InCheckout(PathBuf, Vec<PathBuf>),
    /// Sent with the job.
    Sent(Vec<IncludedFile>),
}

impl Included {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::InCheckout(_, paths) => paths.is_empty(),
            Self::Sent(files) => files.is_empty(),
        }
    }

    /// Differs whenever the files do.
    pub fn fingerprint(&self) -> Vec<u8> {
        match self {
            Self::InCheckout(checkout, paths) => {
                let stamp =
                    |path: &Path| fs_err::metadata(checkout.join(path)).map(|it| files::stamp(&it));
                let line = |path: &PathBuf| {
                    [path.as_os_str().as_bytes(), stamp(path).unwrap_or_default().as_bytes()]
                        .concat()
                };
                paths.iter().flat_map(line).collect()
            }
            Self::Sent(files) => {
                files.iter().flat_map(prost::Message::encode_length_delimited_to_vec).collect()
            }
        }
    }

    /// Copies the files under `root`. Where the commit has something of its own, that stays.
    pub fn copy_to(&self, root: &Path) -> io::Result<()> {
        match self {
            Self::InCheckout(checkout, paths) => copy(checkout, paths, root),
            Self::Sent(sent) => sent.iter().try_for_each(|file| {
                let Some(place) = files::free_place(root, Path::new(&file.path))? else {
                    return Ok(());
                };
                let mode = if file.executable { 0o700 } else { 0o600 };
                fs_err::OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(place)?
                    .write_all(&file.content)
            }),
        }
    }
}

fn copy(checkout: &Path, paths: &[PathBuf], root: &Path) -> io::Result<()> {
    let mut links = Vec::new();
    for path in paths {
        let (original, Some(place)) = (checkout.join(path), files::free_place(root, path)?) else {
            continue;
        };
        match fs_err::read_link(&original) {
            Ok(target) => symlink(target, &place).map(|()| links.push((original, place)))?,
            Err(_) => fs_err::copy(original, place).map(drop)?,
        }
    }
    // A link that leads out of the worktree, or to nothing in it, gives way to what it stood for.
    let stays_inside =
        |link: &Path| fs_err::canonicalize(link).is_ok_and(|target| target.starts_with(root));
    for (original, place) in links.into_iter().filter(|(_, place)| !stays_inside(place)) {
        let Ok(target) = fs_err::canonicalize(original) else { continue };
        fs_err::remove_file(&place)?;
        if target.is_file() {
            fs_err::copy(target, place).map(drop)
        } else {
            symlink(target, place)
        }?;
    }
    Ok(())
}
