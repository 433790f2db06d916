//! Sees which files a setup reads, so that one which builds from the sources is not taken for one
//! which only installs what a lockfile lists. Linux does this with inotify.

pub use system::Watch;

/// What was read, by paths from the root.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Reads {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub files: Vec<Vec<u8>>,
    /// The folders that were listed.
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub folders: Vec<Vec<u8>>,
    /// Too much was read to keep track of, or nothing could be watched.
    #[prost(bool, tag = "3")]
    pub everything: bool,
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use super::Reads;

    pub struct Watch(Option<(OwnedFd, HashMap<i32, PathBuf>)>);

    impl Watch {
        /// Watches what is directly in each of `folders`.
        pub fn start(root: &Path, folders: BTreeSet<PathBuf>) -> Self {
            let start = || {
                let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
                let flags = WatchFlags::OPEN | WatchFlags::ACCESS | WatchFlags::DONT_FOLLOW;
                let watch = |path: PathBuf| {
                    Ok((inotify::add_watch(&events, root.join(&path), flags)?, path))
                };
                let folders = folders.into_iter().map(watch).collect::<rustix::io::Result<_>>()?;
                Ok::<_, rustix::io::Errno>((events, folders))
            };
            Self(
                start().inspect_err(|error| tracing::info!(%error, "failed to watch a setup")).ok(),
            )
        }

        pub fn finish(self) -> Reads {
            let everything = Reads { everything: true, ..Reads::default() };
            let Some((events, folders)) = self.0 else { return everything };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(events, &mut buffer);
            let (mut files, mut listed) = (BTreeSet::new(), BTreeSet::new());
            while let Ok(event) = reader.next() {
                let Some(folder) = folders.get(&event.wd()) else { return everything };
                match event.file_name() {
                    Some(name) if !event.events().contains(ReadFlags::ISDIR) => {
                        files.insert(
                            folder
                                .join(OsStr::from_bytes(name.to_bytes()))
                                .into_os_string()
                                .into_vec(),
                        );
                    }
                    None if event.events().contains(ReadFlags::ACCESS) => {
                        listed.insert(folder.as_os_str().as_bytes().to_vec());
                    }
                    _ => {}
                }
            }
            Reads {
                files: Vec::from_iter(files),
                folders: Vec::from_iter(listed),
                everything: false,
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    use super::Reads;

    /// Sees nothing, so only lockfiles and `setup_inputs` count.
    pub struct Watch;

    impl Watch {
        pub fn start(_: &Path, _: BTreeSet<PathBuf>) -> Self {
            Self
        }

        pub fn finish(self) -> Reads {
            Reads::default()
        }
    }
}
