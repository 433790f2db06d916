//! Saying why something failed that the sandbox denied, and which setting would allow it.

use std::path::{Component, Path, PathBuf};

use super::{Sandbox, names, resolve};

const DENIED: [&str; 4] =
    ["permission denied", "eacces", "operation not permitted", "read-only file system"];
const OFFLINE: [&str; 4] =
    ["network is unreachable", "enetunreach", "could not resolve", "name resolution"];

pub fn network(hosts: &[String]) -> String {
    let what = if hosts.is_empty() { "other hosts".to_owned() } else { hosts.join(", ") };
    format!(
        "regatta: the sandbox keeps this job from {what}; the `network` setting lists those that it may reach"
    )
}

impl Sandbox {
    /// A line for the log of a process that ran in `dir` and ended with this output, if that shows a denial.
    pub(crate) fn explain(&self, dir: &Path, output: &str, refused: &[String]) -> Option<String> {
        let says = |line: &str, phrases: &[&str]| {
            phrases.iter().any(|it| line.to_lowercase().contains(it))
        };
        if !refused.is_empty() || (self.hosts.is_some() && says(output, &OFFLINE)) {
            return Some(network(refused));
        }
        let lines = output
            .lines()
            .rev()
            .flat_map(|line| line.rsplit("\\n"))
            .filter(|line| says(line, &DENIED));
        // What comes before the first colon is the program that complains.
        let complaints = lines.map(|line| {
            line.split_once(": ").filter(|it| it.1.contains('/')).map_or(line, |it| it.1)
        });
        let words = complaints
            .flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'`‘’:,()\\".contains(c)));
        let mut paths = words
            .filter(|it| it.contains('/') && !it.starts_with("//"))
            .take(20)
            .map(|it| plain(&dir.join(it)));
        paths.find_map(|path| {
            let is_in = |places: &[PathBuf]| resolve(places).iter().any(|it| path.starts_with(it));
            let is_hidden =
                || self.hidden().iter().any(|it| path.ancestors().any(|above| names(it, above)));
            let shown = path.display();
            match () {
                () if is_in(&self.writable)
                    || path.starts_with("/dev")
                    || path.starts_with("/proc") =>
                {
                    None
                }
                () if path.starts_with(dir) => Some(
                    "regatta: this job's worktree is read-only, by `permissions` or `--read-only`"
                        .to_owned(),
                ),
                () if is_hidden() && !is_in(&self.readable) => {
                    Some(format!("regatta: the sandbox hides {shown}; `--readable PATH` shows it"))
                }
                () => Some(format!(
                    "regatta: the sandbox lets no job write to {shown}; `--writable PATH` does"
                )),
            }
        })
    }
}

/// Without `..`, and without the links in as much of it as exists.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |above, part| match part {
        Component::ParentDir => above.parent().map_or(above.clone(), Path::to_owned),
        part => fs_err::canonicalize(above.join(part)).unwrap_or(above.join(part)),
    })
}
