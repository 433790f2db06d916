//! Saying why something failed that the sandbox denied, and which setting would allow it.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Sandbox, names, resolve};

const DENIED: [&str; 4] =
    ["permission denied", "eacces", "operation not permitted", "read-only file system"];
/// In a view, a hidden folder is an empty one.
const MISSING: [&str; 2] = ["no such file", "enoent"];
const OFFLINE: [&str; 4] =
    ["network is unreachable", "enetunreach", "could not resolve", "name resolution"];

/// The last socket that a job was kept from. Programs seldom name it.
#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<Option<PathBuf>>>);

impl Refusals {
    #[cfg(target_os = "linux")]
    pub fn note_socket(&self, path: PathBuf) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(path);
    }

    pub fn explain(&self) -> Option<String> {
        let socket = self.0.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        let socket = socket.display();
        Some(format!(
            "regatta: the sandbox keeps this job from the socket {socket}; `--readable PATH` opens it"
        ))
    }
}

pub fn network(hosts: &[String]) -> String {
    let what = if hosts.is_empty() { "other hosts".to_owned() } else { hosts.join(", ") };
    format!(
        "regatta: the sandbox keeps this job from {what}; the `network` setting lists those that it may reach"
    )
}

impl Sandbox {
    /// A line for the log of a process that ran in `dir` and ended with this output, if that shows a denial.
    pub(crate) fn explain(&self, dir: &Path, output: &str, refused: &[String]) -> Option<String> {
        let says = move |line: &str, phrases: &[&str]| {
            phrases.iter().any(|phrase| line.to_lowercase().contains(phrase))
        };
        if !refused.is_empty() || (self.hosts.is_some() && says(output, &OFFLINE)) {
            return Some(network(refused));
        }
        let complaining = |phrases: &'static [&str]| {
            let lines = output.lines().rev().flat_map(|line| line.rsplit("\\n"));
            lines.filter(move |line| says(line, phrases)).flat_map(paths_in).take(20)
        };
        let is_in = |places: &[PathBuf], path: &Path| {
            resolve(places).iter().any(|place| path.starts_with(place))
        };
        let is_hidden = |path: &Path| {
            let covers = |hidden: &PathBuf| path.ancestors().any(|above| names(hidden, above));
            self.hidden().iter().any(covers) && !is_in(&self.readable, path)
        };
        let whole = |word: &str| plain(&dir.join(word));
        let missing =
            complaining(&MISSING).map(whole).filter(|path| path.exists() && is_hidden(path));
        let mut paths = complaining(&DENIED).map(whole).chain(missing);
        let path = paths.find(|path| {
            !is_in(&self.writable, path) && !path.starts_with("/dev") && !path.starts_with("/proc")
        })?;
        let shown = path.display();
        Some(if path.starts_with(dir) {
            "regatta: this job's worktree is read-only, by `permissions` or `--read-only`"
                .to_owned()
        } else if is_hidden(&path) {
            format!("regatta: the sandbox hides {shown}; `--readable PATH` shows it")
        } else {
            format!("regatta: the sandbox lets no job write to {shown}; `--writable PATH` does")
        })
    }
}

fn paths_in(complaint: &str) -> impl Iterator<Item = &str> {
    // What comes before the first colon is the program that complains.
    let rest = complaint.split_once(": ").map(|(_, rest)| rest).filter(|rest| rest.contains('/'));
    let words =
        rest.unwrap_or(complaint).split(|c: char| c.is_whitespace() || "\"'`‘’:,()\\".contains(c));
    words.filter(|word| word.contains('/') && !word.starts_with("//"))
}

/// Without `..`, and without the links in as much of it as exists.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |above, part| match part {
        Component::ParentDir => above.parent().map_or(above.clone(), Path::to_owned),
        part => fs_err::canonicalize(above.join(part)).unwrap_or(above.join(part)),
    })
}
