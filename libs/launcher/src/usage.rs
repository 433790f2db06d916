//! What the processes under each supervisor use.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// What one job's processes use, apart from their supervisor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Resident bytes.
    pub memory: u64,
    /// Processor time so far, with that of the children that have ended.
    pub cpu: Duration,
    /// Threads, which is what limits on processes count.
    pub threads: u64,
    /// Processes that are on a core or waiting for one.
    pub runnable: u64,
}

/// The supervisors that are running, each with its job's id.
#[derive(Clone, Debug, Default)]
pub struct Supervisors(Arc<Mutex<HashMap<u32, String>>>);

/// Keeps a supervisor listed.
pub struct Listed<'a>(&'a Supervisors, u32);

impl Supervisors {
    fn lock(&self) -> MutexGuard<'_, HashMap<u32, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn list(&self, pid: Option<u32>, job_id: &str) -> Option<Listed<'_>> {
        self.lock().insert(pid?, job_id.to_owned());
        Some(Listed(self, pid?))
    }

    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let supervisors = self.lock().clone();
        let mut children: HashMap<u32, Vec<(u32, Usage)>> = HashMap::new();
        let entries = fs_err::read_dir("/proc").into_iter().flatten().flatten();
        for entry in entries.take_while(|_| !supervisors.is_empty()) {
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let stat = fs_err::read(entry.path().join("stat")).unwrap_or_default();
            if let Some((parent, usage)) = parse(&String::from_utf8_lossy(&stat)) {
                children.entry(parent).or_default().push((pid, usage));
            }
        }
        let sum = |(supervisor, job_id)| {
            let (mut total, mut pending) = (Usage::default(), vec![supervisor]);
            while let Some(parent) = pending.pop() {
                for (pid, Usage { memory, cpu, threads, runnable }) in
                    children.remove(&parent).unwrap_or_default()
                {
                    (total.memory, total.cpu) = (total.memory + memory, total.cpu + cpu);
                    (total.threads, total.runnable) =
                        (total.threads + threads, total.runnable + runnable);
                    pending.push(pid);
                }
            }
            (job_id, total)
        };
        supervisors.into_iter().map(sum).collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

/// A process's parent and usage, from its `stat`. A program's name may hold anything, so the fields
/// are counted from the end of that, by their numbers in proc_pid_stat(5).
fn parse(stat: &str) -> Option<(u32, Usage)> {
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let ticks: u64 = (14..=17).map(field).sum::<Option<_>>()?;
    let usage = Usage {
        memory: field(24)? * rustix::param::page_size() as u64,
        cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        threads: field(20)?,
        runnable: (fields[0] == "R").into(),
    };
    Some((field(4)?.try_into().ok()?, usage))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn this_process_is_counted_under_its_parent() {
        let supervisors = Supervisors::default();
        let listed = supervisors.list(Some(std::os::unix::process::parent_id()), "job");
        let usage = supervisors.usage()["job"];
        assert!(usage.memory > 1 << 20 && usage.threads >= 1, "{usage:?}");
        drop(listed);
        assert!(supervisors.usage().is_empty());
    }
}
