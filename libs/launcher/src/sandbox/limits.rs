//! Ending a job that takes too much memory, too many processes or too much disk.
//!
//! The system's own limits are for one process or for all of a user's, and control groups need a
//! privilege. So the supervisor looks several times a second, and a job can overshoot until then.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::tree;

const POLL: Duration = Duration::from_millis(200);

/// For all of a job's processes together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// The resident bytes that no file holds.
    pub memory: u64,
    /// At one time.
    pub processes: u64,
    /// The bytes of the files that it writes in its worktree, its temporary folder and its layers.
    pub disk: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let machine = sysinfo::System::new_with_specifics(
            sysinfo::RefreshKind::nothing()
                .with_memory(sysinfo::MemoryRefreshKind::nothing().with_ram()),
        );
        let memory = machine.map_or(0, |system| system.total_memory());
        Self {
            memory: if memory == 0 { u64::MAX >> 1 } else { memory / 5 * 4 },
            processes: 2048,
            disk: 50 << 30,
        }
    }
}

impl Limits {
    /// Waits until one is passed, and says which, as a phrase. `folders` are those that count.
    pub(crate) async fn passed(self, folders: &[PathBuf]) -> String {
        let free = || {
            folders
                .iter()
                .map(|folder| {
                    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail * disk.f_frsize)
                })
                .collect::<Vec<_>>()
        };
        // A file's time comes from a coarser clock.
        let (since, mut written, mut last_free) =
            (SystemTime::now() - Duration::from_millis(20), 0, free());
        let over =
            |what: &str, key: &str| format!("used more than {what}, the limit that `{key}` sets");
        loop {
            tokio::time::sleep(POLL).await;
            let processes = tree::descendants();
            if processes.len() as u64 > self.processes {
                return over(&format!("{} processes", self.processes), "job_processes");
            } else if processes.into_iter().filter_map(own_memory).sum::<u64>() > self.memory {
                return over(&format!("{} MiB of memory", self.memory >> 20), "job_memory");
            }
            // Counting reads every folder, so it waits until the disk has lost enough to matter.
            let now = free();
            written += last_free
                .iter()
                .zip(&now)
                .map(|(before, now)| before.saturating_sub(*now))
                .max()
                .unwrap_or(0);
            last_free = now;
            if written > self.disk {
                written = folders.iter().map(|folder| written_since(folder, since)).sum();
            }
            if written > self.disk {
                return over(&format!("{} MiB of disk", self.disk >> 20), "job_disk");
            }
        }
    }
}

fn own_memory(pid: u32) -> Option<u64> {
    let status = fs_err::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split_once("\nRssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn written_since(folder: &Path, since: SystemTime) -> u64 {
    let (mut pending, mut bytes) = (vec![folder.to_owned()], 0);
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    while let Some(folder) = pending.pop() {
        for entry in fs_err::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => pending.push(entry.path()),
                Ok(it)
                    if (it.ctime(), it.ctime_nsec())
                        >= (since.as_secs() as i64, since.subsec_nanos().into()) =>
                {
                    bytes += it.blocks() * 512
                }
                _ => {}
            }
        }
    }
    bytes
}
