//! A job's own view of the machine: a mount namespace in which everything is read-only, but for
//! its own places and the layers that take its writes.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
};
use rustix::thread::UnshareFlags;

use super::namespace::Identity;
use crate::sandbox::{Layer, Sandbox, View, names, resolve};

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;

/// What is mounted at a path. Of two at the same path, the later kind is on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mount<'a> {
    /// A new file system of this type, with one option.
    New(&'static str, &'static str, &'static str),
    Layer(&'a Layer),
    /// An empty folder, or a file that cannot be opened. Inside a layer, the folder can be written to.
    Hidden {
        in_layer: bool,
    },
    ReadOnly,
    Writable,
}

/// Whether this process could give a job a view. Many containers allow none, nor does Ubuntu's AppArmor.
pub fn can_be_made() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let (identity, mut command) = (Identity::current(), Command::new("/bin/sh"));
        let try_one = move || {
            leave_hosts_mounts(&identity)?;
            rustix::mount::fsopen(c"tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
            restrict(CWD, c"/", READ_ONLY, libc::AT_RECURSIVE)
        };
        #[expect(unsafe_code, reason = "only a process with one thread can make a namespace")]
        // SAFETY: it makes system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(try_one);
        }
        command.args(["-c", ":"]).env_clear().status().is_ok_and(|status| status.success())
    })
}

/// Between fork and exec. Each mount is made before any is attached, since one may cover another's source.
pub fn enter(sandbox: &Sandbox, view: &View, dir: &Path) -> io::Result<()> {
    leave_hosts_mounts(&Identity::current())?;
    let mut made = Vec::new();
    for (path, mount) in plan(sandbox, view) {
        let is_folder = path.is_dir();
        made.push((make(&path, mount, is_folder).map_err(at(&path))?, path, mount, is_folder));
    }
    let named = sandbox.readable.iter().chain(&sandbox.writable);
    let targets = Vec::from_iter(named.flat_map(|path| Some((path, path.canonicalize().ok()?))));
    restrict(CWD, c"/", READ_ONLY, libc::AT_RECURSIVE)?;
    for (tree, path, _, is_folder) in &made {
        attach(tree, path, *is_folder).map_err(at(path))?;
    }
    // The way to one of these may have led through a link in a folder that is now hidden.
    for (path, target) in targets.into_iter().filter(|(path, _)| !path.exists()) {
        let _ = std::fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| std::os::unix::fs::symlink(target, path));
    }
    for (tree, ..) in made.iter().filter(|made| made.2 == Mount::Hidden { in_layer: false }) {
        restrict(tree.as_fd(), c"", READ_ONLY, 0)?;
    }
    std::env::set_current_dir(dir)
}

/// The mounts, outer ones first, without those that would change nothing.
fn plan<'a>(sandbox: &Sandbox, view: &'a View) -> Vec<(PathBuf, Mount<'a>)> {
    let each = |paths: Vec<PathBuf>, mount| paths.into_iter().map(move |path| (path, mount));
    let layers = view.layers.iter();
    let mut wanted = Vec::from_iter(
        layers.flat_map(|layer| Some((layer.place.canonicalize().ok()?, Mount::Layer(layer)))),
    );
    wanted.extend(each(resolve(&["/dev/pts".into()]), Mount::New("devpts", "ptmxmode", "666")));
    wanted.extend(each(resolve(&["/dev/shm".into()]), Mount::New("tmpfs", "mode", "1777")));
    let hidden = sandbox.hidden().iter().flat_map(|pattern| matching(pattern)).collect();
    wanted.extend(each(hidden, Mount::Hidden { in_layer: false }));
    wanted.extend(each(resolve(&sandbox.readable), Mount::ReadOnly));
    wanted.extend(each(resolve(&view.read_only), Mount::ReadOnly));
    wanted.extend(each(resolve(&sandbox.writable), Mount::Writable));
    wanted.sort();

    let mut plan: Vec<(PathBuf, Mount)> = Vec::new();
    for (path, mount) in wanted {
        let around = plan.iter().rfind(|(outer, _)| path.starts_with(outer)).map(|outer| outer.1);
        match (around, mount) {
            (Some(Mount::Writable), _)
            | (None | Some(Mount::ReadOnly), Mount::ReadOnly)
            | (Some(Mount::Hidden { .. }), Mount::Hidden { .. })
            | (Some(Mount::Layer(_)), Mount::Layer(_)) => {}
            (Some(Mount::Layer(_)), Mount::Hidden { .. }) => {
                plan.push((path, Mount::Hidden { in_layer: true }))
            }
            _ => plan.push((path, mount)),
        }
    }
    plan
}

/// What exists of an entry of [`Sandbox::hidden`].
fn matching(pattern: &Path) -> Vec<PathBuf> {
    if !pattern.as_os_str().as_encoded_bytes().ends_with(b"*") {
        return resolve(&[pattern.to_owned()]);
    }
    let entries = pattern.parent().into_iter().flat_map(fs_err::read_dir).flatten().flatten();
    // Anyone can leave a link in `/tmp`, and so could have any folder hidden.
    let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    plain.map(|entry| entry.path()).filter(|path| names(pattern, path)).collect()
}

/// A mount that is attached nowhere yet.
fn make(path: &Path, mount: Mount, is_folder: bool) -> io::Result<OwnedFd> {
    match mount {
        Mount::New(kind, option, value) => new(kind, &[(option, value)]),
        Mount::Layer(layer) => {
            std::fs::create_dir_all(&layer.changes)?;
            std::fs::set_permissions(&layer.changes, path.metadata()?.permissions())?;
            // Some disks cannot hold an overlay, and a user cannot lay one over another mount.
            overlay(path, layer).or_else(|_| copy(&layer.changes, 0))
        }
        Mount::Hidden { .. } if is_folder => new("tmpfs", &[("mode", "700")]),
        Mount::Hidden { .. } => copy("/dev/null".as_ref(), libc::MOUNT_ATTR_NODEV | READ_ONLY),
        Mount::ReadOnly => copy(path, READ_ONLY),
        Mount::Writable => copy(path, 0),
    }
}

fn overlay(place: &Path, layer: &Layer) -> io::Result<OwnedFd> {
    let work = layer.changes.with_extension("work");
    // A volatile mount leaves a mark here that refuses the next one.
    let _ = std::fs::remove_dir_all(work.join("work/incompat"));
    std::fs::create_dir_all(&work)?;
    // Named by descriptor, a path needs no escaping and cannot be too long for an option.
    let mut opened = Vec::new();
    let mut name = |path: &Path| {
        let folder = std::fs::File::open(path)?;
        let name = format!("/proc/self/fd/{}", folder.as_raw_fd());
        opened.push(folder);
        Ok::<_, io::Error>(name)
    };
    let earlier = layer.earlier.as_deref().filter(|path| path.exists());
    let lower: Vec<String> =
        earlier.into_iter().chain([place]).map(&mut name).collect::<io::Result<_>>()?;
    let options = [
        ("lowerdir", &*lower.join(":")),
        ("upperdir", &name(&layer.changes)?),
        ("workdir", &name(&work)?),
        ("index", "off"),
        ("userxattr", ""),
        // Otherwise the end of each process would wait until the whole disk is synced.
        ("volatile", ""),
    ];
    new("overlay", &options)
}

fn new(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let system = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match *value {
            "" => rustix::mount::fsconfig_set_flag(&system, *key)?,
            value => rustix::mount::fsconfig_set_string(&system, *key, value)?,
        }
    }
    rustix::mount::fsconfig_create(&system)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    Ok(rustix::mount::fsmount(&system, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// What is at `path` and mounted below it, with these attributes added.
fn copy(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(CWD, path, flags)?;
    restrict(tree.as_fd(), c"", attributes, libc::AT_RECURSIVE).map(|()| tree)
}

fn attach(tree: &OwnedFd, path: &Path, is_folder: bool) -> io::Result<()> {
    if !path.exists() {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        if is_folder { std::fs::create_dir(path)? } else { std::fs::write(path, "")? }
    }
    Ok(rustix::mount::move_mount(tree, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Adds attributes to a mount, and with `AT_RECURSIVE` to those below it.
fn restrict(from: BorrowedFd, path: &CStr, attributes: u64, flags: i32) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (from, flags) = (from.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    #[expect(unsafe_code, reason = "no crate in use wraps this call")]
    // SAFETY: it reads the path, and as many bytes of `change` as that has.
    let outcome = unsafe {
        let size = size_of_val(&change);
        libc::syscall(libc::SYS_mount_setattr, from, path.as_ptr(), flags, &change, size)
    };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// What the host mounts later still appears, as an automounted home has to. Nothing goes the other way.
fn leave_hosts_mounts(identity: &Identity) -> io::Result<()> {
    identity.unshare(UnshareFlags::NEWNS)?;
    let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    Ok(rustix::mount::mount_change(c"/", one_way)?)
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}
