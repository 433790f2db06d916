//! Linux's overlay mounts, by which worktrees share one checkout and each keeps only its changes.
//!
//! Only root can make one that behaves as a folder does: in a user namespace, renaming a directory fails.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files;

/// The folders of one mount.
pub struct Overlay {
    /// Where it is mounted.
    pub merged: PathBuf,
    /// What has been written through it.
    pub upper: PathBuf,
    work: PathBuf,
}

impl Overlay {
    pub fn at(folder: &Path) -> Self {
        let [merged, upper, work] = ["mount", "changes", "work"].map(|name| folder.join(name));
        Self { merged, upper, work }
    }

    /// Whether this process can mount one in `folder`, which it leaves as it was.
    pub fn works_in(folder: &Path) -> bool {
        let try_one = || {
            let scratch = tempfile::tempdir_in(folder)?;
            let (overlay, lower) = (Self::at(scratch.path()), scratch.path().join("lower"));
            fs_err::create_dir(&lower)?;
            overlay.mount(&lower).and_then(|()| overlay.unmount())
        };
        try_one().inspect_err(|error| tracing::debug!(%error, "no overlay mounts")).is_ok()
    }

    /// Mounts it over `lower`, unless it is mounted already.
    pub fn mount(&self, lower: &Path) -> io::Result<()> {
        if self.is_mounted() {
            return Ok(());
        }
        // A volatile mount leaves a mark here that refuses the next one.
        files::remove(&self.work)?;
        [&self.merged, &self.upper, &self.work].into_iter().try_for_each(fs_err::create_dir_all)?;
        system::mount(self, lower).map_err(|error| {
            let message = format!("failed to mount `{}`: {error}", self.merged.display());
            io::Error::new(error.kind(), message)
        })
    }

    pub fn unmount(&self) -> io::Result<()> {
        if self.is_mounted() { system::unmount(&self.merged) } else { Ok(()) }
    }

    fn is_mounted(&self) -> bool {
        let device = |path: &Path| fs_err::metadata(path).ok().map(|metadata| metadata.dev());
        device(&self.merged).is_some_and(|own| Some(own) != self.merged.parent().and_then(device))
    }

    /// The paths under `top` that may differ from those in `lower`. A folder stands for all that is in it.
    pub fn changed(&self, lower: &Path, top: &str) -> io::Result<Vec<PathBuf>> {
        let (upper, lower, mut changed) = (self.upper.join(top), lower.join(top), Vec::new());
        files::walk(&upper, Path::new(""), &mut |path, metadata| {
            // An empty folder is a submodule's, which git takes as one path.
            let is_merged = metadata.is_dir()
                && !lower.join(path).is_symlink()
                && fs_err::read_dir(lower.join(path))
                    .is_ok_and(|mut entries| entries.next().is_some())
                && !system::hides_lower(&upper.join(path));
            changed.extend((!is_merged).then(|| path.to_owned()));
            Ok(is_merged)
        })?;
        Ok(changed)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::CString;
    use std::io;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::io::Errno;
    use rustix::mount::{MountFlags, UnmountFlags};

    /// Without `volatile`, each unmount would wait until the whole disk is synced.
    const OPTIONS: &str = "redirect_dir=on,index=off,metacopy=off,volatile";

    pub fn mount(overlay: &super::Overlay, lower: &Path) -> io::Result<()> {
        let mut options = OPTIONS.as_bytes().to_vec();
        for (name, path) in [("lower", lower), ("upper", &overlay.upper), ("work", &overlay.work)] {
            options.extend(format!(",{name}dir=").bytes());
            for byte in path.as_os_str().as_bytes() {
                options.extend(b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            }
        }
        let (options, flags) = (CString::new(options)?, MountFlags::empty());
        Ok(rustix::mount::mount("regatta", &overlay.merged, "overlay", flags, options.as_c_str())?)
    }

    pub fn unmount(merged: &Path) -> io::Result<()> {
        Ok(rustix::mount::unmount(merged, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
    }

    /// Whether an upper folder was made anew or moved here, so that the lower one does not show through.
    pub fn hides_lower(folder: &Path) -> bool {
        ["trusted.overlay.opaque", "trusted.overlay.redirect"].into_iter().any(|name| {
            rustix::fs::lgetxattr(folder, name, &mut [0u8; 0][..]) != Err(Errno::NODATA)
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::path::Path;

    pub fn mount(overlay: &super::Overlay, _: &Path) -> io::Result<()> {
        unmount(&overlay.merged)
    }

    pub fn unmount(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn hides_lower(_: &Path) -> bool {
        true
    }
}
