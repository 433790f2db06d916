//! Copies that share their blocks with the original, as on Btrfs, XFS and APFS. They need no privilege.

use std::io;
use std::path::Path;

use crate::files;

/// Whether the disk that holds `folder` can make them. It is left as it was.
pub fn work_in(folder: &Path) -> bool {
    let try_one = || {
        let scratch = tempfile::tempdir_in(folder)?;
        let [original, copy] = ["original", "copy"].map(|name| scratch.path().join(name));
        fs_err::write(&original, "")?;
        reflink_copy::reflink(original, copy)
    };
    try_one().inspect_err(|error| tracing::debug!(%error, "no cloned files")).is_ok()
}

/// Clones the checkout `from` as `to`, which must not exist.
pub fn make(from: &Path, to: &Path) -> io::Result<()> {
    files::walk(from, Path::new(""), &mut |path, found| {
        let (from, to) = (from.join(path), to.join(path));
        match found.file_type() {
            kind if kind.is_dir() => fs_err::create_dir(to),
            kind if kind.is_symlink() => {
                fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)
            }
            _ => reflink_copy::reflink(from, to),
        }
        .map(|()| true)
    })
}
