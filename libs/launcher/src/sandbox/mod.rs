//! What a process may touch, and the ways of holding it to that: namespaces and Landlock on Linux,
//! the system's profiles on macOS, or a container.

mod container;
pub(crate) mod egress;
mod explain;
mod hosts;
pub(crate) mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod macos;

use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde::{Deserialize, Serialize};

use crate::Process;
pub use container::Container;
use egress::Doors;
pub(crate) use explain::Refusals;
pub use hosts::hosts_in_both;
pub use limits::Limits;

/// A process can read all but what is hidden, and write only where it is let.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// It can read these too. A path that does not exist is left out.
    pub writable: Vec<PathBuf>,
    /// One that ends in `*` stands for every name that starts so.
    pub hidden: Vec<PathBuf>,
    /// Exceptions among those. It can also connect to the sockets here.
    pub readable: Vec<PathBuf>,
    /// If given, the only hosts that it can reach, each as `name`, `*.domain` or `name:port`.
    pub hosts: Option<Vec<String>>,
    /// The ports on the host's loopback that it can reach whatever `hosts` says.
    pub doors: Vec<u16>,
    /// The ports that are its own.
    pub ports: Range<u16>,
    /// The host has to connect to those, so a closed network cannot be a namespace.
    pub is_reached: bool,
    /// Past one of these it is ended.
    pub limits: Limits,
    /// Only where the system [has views](has_views).
    pub view: Option<View>,
    /// In place of the system's own sandbox.
    pub container: Option<Container>,
}

/// A process's own view of the machine, with its own terminals and shared memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    /// The folders that it can write to without changing them.
    pub layers: Vec<Layer>,
    /// Places inside those that stay read-only.
    pub read_only: Vec<PathBuf>,
}

/// A folder whose changes go elsewhere. Where that cannot be arranged, it shows only those changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layer {
    /// The folder.
    pub place: PathBuf,
    /// Takes what is written there. Only one process at a time may use it.
    pub changes: PathBuf,
    /// Earlier changes that it sees too.
    pub earlier: Option<PathBuf>,
}

/// Whether this system can give a process a [`View`].
pub fn has_views() -> bool {
    #[cfg(target_os = "linux")]
    return linux::has_views();
    #[cfg(not(target_os = "linux"))]
    false
}

/// Whether this system has a sandbox of its own.
pub fn is_available() -> bool {
    #[cfg(target_os = "linux")]
    return linux::is_available();
    #[cfg(not(target_os = "linux"))]
    Path::new(macos::PROGRAM).exists()
}

impl Sandbox {
    /// Starts a process inside. `command` makes the command for a program and its arguments.
    pub(crate) fn spawn(
        &self,
        process: &Process,
        #[cfg_attr(not(target_os = "linux"), expect(unused_variables))] refusals: &Refusals,
        command: impl Fn(&str, &[String]) -> io::Result<Command>,
    ) -> io::Result<(Child, Doors)> {
        if let Some(container) = &self.container {
            return Ok((
                command(&container.program, &container.arguments(self, process)?)?.spawn()?,
                Doors::default(),
            ));
        }
        let doors = self.hosts.as_ref().map(|_| Doors::open()).transpose()?.unwrap_or_default();
        let proxy = doors.proxy_port();
        let command = |program: &str, args: &[String]| {
            let mut command = command(program, args)?;
            proxy.into_iter().for_each(|port| egress::point(&mut command, port));
            io::Result::Ok(command)
        };
        #[cfg(target_os = "linux")]
        return linux::spawn(self, process, doors, refusals, || {
            command(&process.program, &process.args)
        });
        #[cfg(not(target_os = "linux"))]
        {
            let own = ["-p".into(), macos::profile(self, &process.dir), process.program.clone()];
            Ok((command(macos::PROGRAM, &[&own[..], &process.args].concat())?.spawn()?, doors))
        }
    }

    /// The hidden paths that can be reached at all, without links in them.
    fn hidden(&self) -> Vec<PathBuf> {
        let resolved = |path: &PathBuf| {
            real(path).or_else(|| Some(real(path.parent()?)?.join(path.file_name()?)))
        };
        self.hidden.iter().filter_map(resolved).collect()
    }
}

fn resolve(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| real(path)).collect()
}

/// Most of the paths that could be hidden are not there, which one system call can tell.
fn real(path: &Path) -> Option<PathBuf> {
    path.exists().then(|| fs_err::canonicalize(path).ok()).flatten()
}

/// Whether an entry of [`Sandbox::hidden`] stands for this path.
fn names(hidden: &Path, path: &Path) -> bool {
    let (hidden, path) = (hidden.as_os_str().as_bytes(), path.as_os_str().as_bytes());
    hidden.strip_suffix(b"*").map_or(hidden == path, |start| path.starts_with(start))
}
