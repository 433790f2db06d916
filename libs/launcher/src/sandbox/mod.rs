//! What a process may touch, and the ways of holding it to that: Landlock on Linux, the system's
//! profiles on macOS, or a container.

mod container;
pub(crate) mod egress;
mod explain;
mod hosts;
pub(crate) mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod macos;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde::{Deserialize, Serialize};

use crate::Process;
pub use container::Container;
use egress::Doors;
pub use hosts::hosts_in_both;
pub use limits::Limits;

/// A process can read all but what is hidden, and write only where it is let.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// It can read these too. A path that does not exist is left out.
    pub writable: Vec<PathBuf>,
    /// One that ends in `*` stands for every name that starts so.
    pub hidden: Vec<PathBuf>,
    /// Exceptions among those.
    pub readable: Vec<PathBuf>,
    /// If given, the only hosts that it can reach, each as `name`, `*.domain` or `name:port`.
    pub hosts: Option<Vec<String>>,
    /// The ports on the host's loopback that it can reach whatever `hosts` says.
    pub doors: Vec<u16>,
    /// The ports that are its own.
    pub ports: Range<u16>,
    /// Past one of these it is ended.
    pub limits: Limits,
    /// In place of the system's own sandbox.
    pub container: Option<Container>,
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
            Ok(command)
        };
        #[cfg(target_os = "linux")]
        if !Path::new(macos::PROGRAM).exists() {
            return linux::spawn(self, doors, || command(&process.program, &process.args));
        }
        let words = [
            vec!["-p".to_owned(), macos::profile(self), process.program.clone()],
            process.args.clone(),
        ];
        Ok((command(macos::PROGRAM, &words.concat())?.spawn()?, doors))
    }

    /// The hidden paths that can be reached at all, without links in them.
    fn hidden(&self) -> Vec<PathBuf> {
        let resolved = |path: &PathBuf| {
            let beside =
                || Some(fs_err::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
            fs_err::canonicalize(path).ok().or_else(beside)
        };
        self.hidden.iter().filter_map(resolved).collect()
    }

    /// Paths that together have everything that it may read. There is no rule that takes a folder
    /// out of another, so each folder above a hidden one is replaced by what else it has.
    fn readable_roots(&self) -> Vec<PathBuf> {
        let hidden = self.hidden();
        let above: BTreeSet<&Path> = hidden.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        let (mut pending, mut roots) = (resolve(&self.readable), resolve(&self.writable));
        pending.push("/".into());
        while let Some(path) = pending.pop() {
            if !above.contains(&*path) {
                roots.push(path);
                continue;
            }
            // A link needs no rule, since where it leads has its own.
            let entries = fs_err::read_dir(&path).into_iter().flatten().flatten();
            let plain = entries.filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink()));
            pending.extend(
                plain
                    .map(|entry| entry.path())
                    .filter(|path| !hidden.iter().any(|it| names(it, path))),
            );
        }
        roots
    }
}

fn resolve(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| fs_err::canonicalize(path).ok()).collect()
}

/// Whether an entry of [`Sandbox::hidden`] stands for this path.
fn names(hidden: &Path, path: &Path) -> bool {
    let (hidden, path) = (hidden.as_os_str().as_bytes(), path.as_os_str().as_bytes());
    hidden.strip_suffix(b"*").map_or(hidden == path, |start| path.starts_with(start))
}
