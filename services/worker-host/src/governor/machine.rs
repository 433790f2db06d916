//! What this machine has left, as this process's cgroups and limits let it have.

use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::files;

/// Enough for the most jobs that a host runs. Programs that close every descriptor are slow with far more.
const WANTED_DESCRIPTORS: u64 = 8192;

/// What cannot be measured here is none, and limits nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub cores: f64,
    pub memory: Option<Memory>,
    pub free_descriptors: Option<u64>,
    pub free_processes: Option<u64>,
    pub free_disk: Option<u64>,
    /// The share of the last ten seconds in which something waited for each, in percent. For memory, everything.
    pub cpu_pressure: f64,
    pub io_pressure: f64,
    pub memory_pressure: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
}

/// The usual soft limit of 1,024 would bind long before anything that is really scarce.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(WANTED_DESCRIPTORS);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

impl Machine {
    /// `folder` is where the worktrees are.
    pub fn measure(folder: &Path) -> Self {
        let memory = sysinfo::System::new().ok().map(|mut system| {
            system.refresh_memory();
            Memory { total: system.total_memory(), free: system.available_memory() }
        });
        let open = files::children(Path::new("/dev/fd")).len() as u64;
        // The limit is on this user's threads, of which the machine's are an upper bound.
        let threads =
            read("/proc/loadavg").and_then(|text| text.split(['/', ' ']).nth(4)?.parse().ok());
        let allowed =
            getrlimit(Resource::Nproc).current.filter(|_| !rustix::process::geteuid().is_root());
        Self {
            // This follows a cgroup's quota by itself.
            cores: std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64),
            memory: memory.filter(|memory| memory.total > 0),
            free_descriptors: getrlimit(Resource::Nofile)
                .current
                .map(|limit| limit.saturating_sub(open)),
            free_processes: allowed
                .zip(threads)
                .map(|(allowed, threads)| allowed.saturating_sub(threads)),
            free_disk: files::free_space(folder),
            ..Self::default()
        }
        .within_cgroups(Path::new("/"))
    }

    /// Takes in the pressure, and the limits of every cgroup above this process, in either version.
    fn within_cgroups(mut self, root: &Path) -> Self {
        self.note_pressure(|kind| root.join("proc/pressure").join(kind));
        for line in read(root.join("proc/self/cgroup")).iter().flat_map(|text| text.lines()) {
            let [_, controller @ ("" | "memory" | "pids"), path] =
                line.splitn(3, ':').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            let mount = root.join("sys/fs/cgroup").join(controller);
            let own = mount.join(path.trim_start_matches('/'));
            for group in own.ancestors().take_while(|group| group.starts_with(&mount)) {
                self.note_limits(group);
                self.note_pressure(|kind| group.join(format!("{kind}.pressure")));
            }
        }
        self
    }

    fn note_limits(&mut self, group: &Path) {
        let least = |names: &[&str]| {
            names.iter().filter_map(|name| read(group.join(name))?.trim().parse::<u64>().ok()).min()
        };
        if let Some((limit, used)) = least(&["pids.max"]).zip(least(&["pids.current"])) {
            self.free_processes =
                self.free_processes.into_iter().chain([limit.saturating_sub(used)]).min();
        }
        let limit = least(&["memory.max", "memory.high", "memory.limit_in_bytes"]);
        if let Some((total, used)) = limit.zip(least(&["memory.current", "memory.usage_in_bytes"]))
        {
            // Cached files count as used, and give way. Version 1 has the figures of the groups below under `total_`.
            let stat = read(group.join("memory.stat")).unwrap_or_default();
            let figure = |name: &str| {
                stat.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
            };
            let cached = |kind: &str| {
                figure(&format!("total_{kind} ")).or(figure(&format!("{kind} "))).unwrap_or(0)
            };
            let free = total.saturating_sub(
                used.saturating_sub(cached("inactive_file") + cached("active_file")),
            );
            let known = self.memory.unwrap_or(Memory { total, free });
            self.memory =
                Some(Memory { total: known.total.min(total), free: known.free.min(free) });
        }
    }

    fn note_pressure(&mut self, file: impl Fn(&str) -> PathBuf) {
        let figures = [
            ("cpu", "some", &mut self.cpu_pressure),
            ("io", "some", &mut self.io_pressure),
            ("memory", "full", &mut self.memory_pressure),
        ];
        for (kind, who, figure) in figures {
            let found = read(file(kind)).and_then(|text| {
                text.split_once(&format!("{who} avg10="))?.1.split(' ').next()?.parse().ok()
            });
            *figure = figure.max(found.unwrap_or(0.0));
        }
    }
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs_err::read_to_string(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(files: &[(&str, &str)]) -> Machine {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name.replace('~', "sys/fs/cgroup"));
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, text).unwrap();
        }
        Machine { memory: Some(Memory { total: 9000, free: 8000 }), ..Machine::default() }
            .within_cgroups(root.path())
    }

    #[test]
    fn the_tightest_cgroup_above_the_process_counts() {
        let second = within(&[
            ("proc/self/cgroup", "0::/pod/box\n"),
            ("proc/pressure/cpu", "some avg10=5.00 avg60=1.00\nfull avg10=0.00\n"),
            ("~/pod/box/cpu.pressure", "some avg10=91.50 avg60=1.00\n"),
            ("~/pod/box/memory.max", "max\n"),
            ("~/pod/box/memory.current", "100\n"),
            ("~/pod/memory.max", "1000\n"),
            ("~/pod/memory.current", "700\n"),
            ("~/pod/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n"),
            ("~/pod/pids.max", "50\n"),
            ("~/pod/pids.current", "20\n"),
        ]);
        let memory = Some(Memory { total: 1000, free: 600 });
        assert_eq!(
            second,
            Machine { memory, free_processes: Some(30), cpu_pressure: 91.5, ..Machine::default() }
        );
        let first = within(&[
            ("proc/self/cgroup", "4:memory:/elsewhere\n0::/\n"),
            ("~/memory/memory.limit_in_bytes", "1000\n"),
            ("~/memory/memory.usage_in_bytes", "700\n"),
            ("~/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n"),
        ]);
        assert_eq!(first.memory, memory);
    }
}
