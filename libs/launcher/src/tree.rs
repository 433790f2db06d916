//! Finds and ends every process of a job, including those that left its group or session.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};
use sysinfo::{ProcessRefreshKind, RefreshKind, System, UpdateKind};
use tokio::time::{Instant, sleep, timeout};

use crate::{Ending, MARKER};

/// Whether orphans become the supervisor's children. Where they do not, only their marker tells.
pub const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);
/// A process in uninterruptible sleep outlasts SIGKILL, so the killing has to end somewhere.
const KILL_ROUNDS: usize = 250;

pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

pub fn die_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}

/// The supervisor's descendants.
pub struct Tree {
    root: Pid,
    root_ending: Option<Ending>,
    child_changed: tokio::signal::unix::Signal,
}

impl Tree {
    pub fn new(root: Pid, child_changed: tokio::signal::unix::Signal) -> Self {
        Self { root, root_ending: None, child_changed }
    }

    /// Waits for the process that was started, reaping adopted orphans meanwhile.
    pub async fn root_ended(&mut self) -> Ending {
        loop {
            self.reap();
            if let Some(ending) = &self.root_ending {
                return ending.clone();
            }
            self.child_changed.recv().await;
        }
    }

    /// Asks only the root to end, and gives it time to.
    pub async fn end_root(&mut self) {
        if self.root_ending.is_none() && kill_process(self.root, Signal::TERM).is_ok() {
            let _ = timeout(GRACE, self.root_ended()).await;
        }
    }

    /// Asks whatever is left to end, then makes it: `at_once` if it is taking what others need.
    pub async fn end(&mut self, at_once: bool) {
        let mut wait = if at_once { Duration::ZERO } else { GRACE };
        for signal in
            std::iter::once(Signal::TERM).chain(std::iter::repeat_n(Signal::KILL, KILL_ROUNDS))
        {
            if !self.reap() {
                return;
            }
            // Once the root is reaped, its number may belong to another group.
            if self.root_ending.is_none() && signal == Signal::KILL {
                let _ = kill_process_group(self.root, signal);
            }
            send(&descendants(), signal);
            let emptied = async {
                while self.reap() {
                    self.child_changed.recv().await;
                }
            };
            let _ = timeout(std::mem::replace(&mut wait, POLL), emptied).await;
        }
    }

    /// Reaps the children that have ended, and says whether any are left.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.root => {
                    let signalled =
                        || Ending::Signalled(status.terminating_signal().unwrap_or_default());
                    self.root_ending =
                        Some(status.exit_status().map_or_else(signalled, Ending::Exited));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// Ends every process that carries this job's marker, after waiting up to `patience` for them to
/// go by themselves, as they do while their supervisor lives.
pub async fn sweep(job_id: &str, patience: Duration) {
    let marker = OsString::from(format!("{MARKER}={job_id}"));
    let deadline = Instant::now() + patience;
    let mut rounds = 0;
    while rounds < KILL_ROUNDS {
        let table = process_table(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always));
        let marked = table
            .iter()
            .flat_map(System::processes)
            .filter(|(_, process)| process.environ().contains(&marker));
        let strays: Vec<u32> =
            marked.map(|(pid, _)| pid.as_u32()).filter(|pid| *pid != std::process::id()).collect();
        if strays.is_empty() {
            return;
        }
        if Instant::now() >= deadline {
            send(&strays, Signal::KILL);
            rounds += 1;
        }
        sleep(POLL).await;
    }
}

/// The calling process's.
pub fn descendants() -> Vec<u32> {
    // Where the system lists each thread's children, that is far cheaper than reading every process.
    let children_of = |pid: u32| {
        let threads = fs_err::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let lists = threads
            .filter_map(|thread| fs_err::read_to_string(thread.path().join("children")).ok());
        lists
            .flat_map(|list| {
                list.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<_>>()
            })
            .collect()
    };
    if std::path::Path::new("/proc/thread-self/children").exists() {
        return below(std::process::id(), children_of);
    }
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for (pid, process) in
        process_table(ProcessRefreshKind::nothing()).iter().flat_map(System::processes)
    {
        if let Some(parent) = process.parent() {
            children.entry(parent.as_u32()).or_default().push(pid.as_u32());
        }
    }
    below(std::process::id(), |pid| children.remove(&pid).unwrap_or_default())
}

fn below(root: u32, mut children_of: impl FnMut(u32) -> Vec<u32>) -> Vec<u32> {
    let (mut found, mut next) = (children_of(root), 0);
    while let Some(pid) = found.get(next) {
        found.extend(children_of(*pid));
        next += 1;
    }
    found
}

/// None on a system whose processes cannot be listed.
fn process_table(details: ProcessRefreshKind) -> Option<System> {
    System::new_with_specifics(RefreshKind::nothing().with_processes(details.without_tasks())).ok()
}

fn send(pids: &[u32], signal: Signal) {
    for pid in pids.iter().filter_map(|pid| Pid::from_raw(i32::try_from(*pid).ok()?)) {
        // It may have ended since it was listed.
        let _ = kill_process(pid, signal);
    }
}
