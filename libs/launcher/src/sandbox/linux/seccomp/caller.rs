//! What a stopped system call refers to, as `/proc` tells it.

use std::ffi::{OsStr, OsString};
use std::fs::{File, read_dir, read_link, read_to_string};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
pub enum Target {
    Path,
    /// A path whose last link is not followed.
    Link,
    Descriptor,
    /// A folder's descriptor and a path, and perhaps an argument that can have `AT_SYMLINK_NOFOLLOW`.
    At {
        flags: Option<usize>,
    },
}

/// A thread that waits for its answer.
pub struct Caller {
    /// Its folder in `/proc`.
    folder: PathBuf,
    arguments: [u64; 6],
}

impl Caller {
    pub fn of(notice: &libc::seccomp_notif) -> Self {
        Self { folder: format!("/proc/{}", notice.pid).into(), arguments: notice.data.args }
    }

    /// Up to `length` bytes from where an argument points.
    fn bytes(&self, argument: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(self.folder.join("mem"))?;
        let read = memory.read_at(&mut bytes, self.arguments[argument])?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// The path that an argument points to. A null pointer is an empty one.
    pub fn text(&self, argument: usize) -> io::Result<PathBuf> {
        if self.arguments[argument] == 0 {
            return Ok(PathBuf::new());
        }
        Ok(up_to_nul(&self.bytes(argument, libc::PATH_MAX as usize)?).to_owned())
    }

    /// Where a call's file is, unless it is in no folder, as a pipe or a deleted file is not.
    pub fn path_of(&self, target: Target) -> io::Result<Option<PathBuf>> {
        let descriptor = self.arguments[0] as i32;
        let (from, path, follows) = match target {
            Target::Path => (libc::AT_FDCWD, self.text(0)?, true),
            Target::Link => (libc::AT_FDCWD, self.text(0)?, false),
            Target::Descriptor => (descriptor, PathBuf::new(), true),
            Target::At { flags } => {
                let flags = flags.map_or(0, |index| self.arguments[index] as i32);
                (descriptor, self.text(1)?, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
            }
        };
        let (file, path) = self.find(from, &path, follows)?;
        Ok((path.is_absolute() && rustix::fs::fstat(file)?.st_nlink > 0).then_some(path))
    }

    /// The address of a `connect`, if it is a Unix socket's.
    pub fn unix_address(&self) -> io::Result<Option<Vec<u8>>> {
        let length = (self.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_un>());
        let family = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();
        Ok(self.bytes(1, length)?.strip_prefix(&family).map(<[u8]>::to_vec))
    }

    pub fn find_socket(&self, address: &[u8]) -> io::Result<(OwnedFd, PathBuf)> {
        self.find(libc::AT_FDCWD, up_to_nul(address), true)
    }

    /// The file at `path` in the caller's own view, and its path without links.
    fn find(&self, from: i32, path: &Path, follows: bool) -> io::Result<(OwnedFd, PathBuf)> {
        // The C library names a descriptor like this where a call takes none.
        let descriptors = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
        let through = descriptors.iter().find_map(|folder| path.strip_prefix(folder).ok());
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let last = if follows { flags } else { flags | OFlags::NOFOLLOW };
        let start = match from {
            libc::AT_FDCWD => self.folder.join("cwd"),
            descriptor => self.folder.join(format!("fd/{descriptor}")),
        };
        let file = if let Some(inner) = through {
            rustix::fs::open(self.folder.join("fd").join(inner), last, Mode::empty())?
        } else if path.as_os_str().is_empty() {
            rustix::fs::open(start, flags, Mode::empty())?
        } else {
            let whole = if path.is_absolute() { path.into() } else { read_link(start)?.join(path) };
            let root = rustix::fs::open(self.folder.join("root"), flags, Mode::empty())?;
            // A rename anywhere on the machine makes a lookup with `..` in it start over.
            loop {
                match rustix::fs::openat2(&root, &whole, last, Mode::empty(), ResolveFlags::IN_ROOT)
                {
                    Err(rustix::io::Errno::AGAIN) => {}
                    outcome => break outcome?,
                }
            }
        };
        let path = read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        Ok((file, path))
    }

    /// Whether `path` is in `/dev/pts`, and the caller has the other end of it.
    pub fn has_made_terminal(&self, path: &Path) -> bool {
        let Ok(number) = path.strip_prefix("/dev/pts") else { return false };
        let line = format!("tty-index:\t{}", number.display());
        let descriptors = read_dir(self.folder.join("fdinfo")).into_iter().flatten().flatten();
        let mut details = descriptors.flat_map(|entry| read_to_string(entry.path()));
        details.any(|text| text.lines().any(|found| found == line))
    }

    /// Whether one of the job's processes has the abstract socket of this name.
    pub fn job_listens_on(&self, name: &[u8]) -> bool {
        // The table shows each zero byte as `@`.
        let shown = name.iter().map(|byte| if *byte == 0 { b'@' } else { *byte });
        let ending = Vec::from_iter(b" @".iter().copied().chain(shown));
        let table = std::fs::read(self.folder.join("net/unix")).unwrap_or_default();
        let rows = table.split(|byte| *byte == b'\n').filter(|row| row.ends_with(&ending));
        let inodes = rows.flat_map(|row| {
            row.split(|byte| *byte == b' ').filter(|field| !field.is_empty()).nth(6)
        });
        let links = Vec::from_iter(
            inodes.map(|inode| OsString::from_vec([b"socket:[", inode, b"]"].concat())),
        );
        let folders = crate::tree::descendants()
            .into_iter()
            .flat_map(|pid| read_dir(format!("/proc/{pid}/fd")));
        let mut held = folders.flatten().flatten().flat_map(|entry| read_link(entry.path()));
        !links.is_empty() && held.any(|link| links.contains(&link.into_os_string()))
    }
}

fn up_to_nul(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default()))
}
