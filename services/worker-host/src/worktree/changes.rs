//! Learning whether anything in a tree has changed, without reading the tree again.

use std::os::fd::OwnedFd;
use std::path::Path;

/// A watch on every folder of a tree.
pub struct Changes(OwnedFd);

impl Changes {
    /// None if the system cannot watch, or not so many folders.
    #[cfg(target_os = "linux")]
    pub fn watch(root: &Path) -> Option<Self> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        // Closing a file that was open for writing covers what was written through a mapping.
        let reading = WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        let events = WatchFlags::ALL_EVENTS.difference(reading) | WatchFlags::DONT_FOLLOW;
        let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            inotify::add_watch(&watch, &folder, events).ok()?;
            for entry in fs_err::read_dir(folder).ok()? {
                let entry = entry.ok()?;
                folders.extend(entry.file_type().ok()?.is_dir().then(|| entry.path()));
            }
        }
        Some(Self(watch))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn watch(_: &Path) -> Option<Self> {
        None
    }

    pub fn are_none(&self) -> bool {
        rustix::io::ioctl_fionread(&self.0) == Ok(0)
    }
}
