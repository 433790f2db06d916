//! The host's slots. Each is a file lock, so commands that share a home share the limit, and a
//! command that dies frees its slots.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regatta_runtime::FileLock;
use tokio::sync::{Mutex, Notify};

/// How soon a slot freed by another process is noticed.
const POLL: Duration = Duration::from_millis(50);

pub struct Capacity {
    locks: Vec<PathBuf>,
    freed: Arc<Freed>,
    /// Fair, so jobs get slots in the order in which they asked.
    line: Mutex<()>,
    waiting: Arc<()>,
}

/// The right to run one job.
pub struct Slot {
    lock: Option<FileLock>,
    freed: Arc<Freed>,
}

/// Tells of a freed slot, to each of the two that want to know.
#[derive(Default)]
struct Freed {
    line: Notify,
    sampler: Notify,
}

impl Capacity {
    pub fn open(folder: PathBuf, slots: u32) -> io::Result<Self> {
        fs_err::create_dir_all(&folder)?;
        Ok(Self {
            locks: (1..=slots).map(|slot| folder.join(slot.to_string())).collect(),
            freed: Arc::default(),
            line: Mutex::default(),
            waiting: Arc::default(),
        })
    }

    pub async fn acquire(&self) -> io::Result<Slot> {
        let _counted = self.waiting.clone();
        let _first_in_line = self.line.lock().await;
        loop {
            for path in &self.locks {
                if let Some(lock) = FileLock::try_exclusive(path)? {
                    return Ok(Slot { lock: Some(lock), freed: self.freed.clone() });
                }
            }
            let _ = tokio::time::timeout(POLL, self.freed.line.notified()).await;
        }
    }

    /// Waits until this process has freed a slot since the last call.
    pub async fn slot_freed(&self) {
        self.freed.sampler.notified().await;
    }

    /// How many of this process's jobs wait for a slot.
    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.waiting) - 1
    }

    /// How many slots are taken, by any process.
    pub fn active(&self) -> usize {
        self.locks.iter().filter(|path| FileLock::is_held(path).unwrap_or(true)).count()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.lock = None;
        self.freed.line.notify_one();
        self.freed.sampler.notify_one();
    }
}
