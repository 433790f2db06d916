//! Who runs each mission, and who is waiting for it to change.
//!
//! In a cluster any replica carries out any mission's effects, and none owns it.
//!
//! On one machine, a process runs a mission only while it holds the mission's file lock. The system frees that
//! lock the moment its holder dies and never because time has passed, so a crash is noticed at
//! once and a laptop's sleep is not mistaken for one.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use regatta_runtime::FileLock;
use tokio::sync::{Notify, watch};
use tonic::Status;

/// How soon a change made by another process is noticed. This process's own are announced.
const POLL: Duration = Duration::from_millis(200);

/// Carries the error that made a mission's driver give up.
type Signal = watch::Sender<Option<Status>>;

pub struct Drivers {
    /// The folder of the missions' locks. A cluster has none.
    locks: Option<PathBuf>,
    /// Tells the sweeper that a job may be ready to be placed.
    pub waiting_job: Notify,
    /// The missions that have a driver here, and whether it was asked to go round again.
    drivers: Mutex<HashMap<String, bool>>,
    signals: Mutex<HashMap<String, Weak<Signal>>>,
}

/// A subscription to one mission's changes.
pub struct Changes {
    _signal: Arc<Signal>,
    receiver: watch::Receiver<Option<Status>>,
}

impl Drivers {
    pub fn new(locks: Option<PathBuf>) -> io::Result<Self> {
        locks.iter().try_for_each(fs_err::create_dir_all)?;
        Ok(Self {
            locks,
            waiting_job: Notify::new(),
            drivers: Mutex::default(),
            signals: Mutex::default(),
        })
    }

    pub fn is_shared(&self) -> bool {
        self.locks.is_none()
    }

    pub fn try_lock(&self, mission_id: &str) -> io::Result<Option<FileLock>> {
        self.locks
            .as_ref()
            .map_or(Ok(None), |locks| FileLock::try_exclusive(&locks.join(mission_id)))
    }

    /// Whether this process or another is running the mission.
    pub fn has_driver(&self, mission_id: &str) -> io::Result<bool> {
        let locked = || {
            self.locks.as_ref().map_or(Ok(true), |locks| FileLock::is_held(&locks.join(mission_id)))
        };
        Ok(self.is_driven_here(mission_id) || locked()?)
    }

    pub fn is_driven_here(&self, mission_id: &str) -> bool {
        lock(&self.drivers).contains_key(mission_id)
    }

    pub fn driven(&self) -> Vec<String> {
        lock(&self.drivers).keys().cloned().collect()
    }

    /// Says whether the caller has to start a driver. If one is there, it will look again before it leaves.
    pub fn register(&self, mission_id: &str) -> bool {
        let mut drivers = lock(&self.drivers);
        let present = drivers.contains_key(mission_id);
        drivers.insert(mission_id.to_owned(), present);
        !present
    }

    /// Says whether the driver may leave, and if so tells the subscribers why it did.
    pub fn leave(&self, mission_id: &str, error: Option<Status>) -> bool {
        let mut drivers = lock(&self.drivers);
        if drivers.get_mut(mission_id).is_some_and(std::mem::take) {
            return false;
        }
        drivers.remove(mission_id);
        if let Some(signal) = self.signal(mission_id) {
            signal.send_replace(error);
        }
        true
    }

    pub fn announce(&self, mission_id: &str) {
        if let Some(signal) = self.signal(mission_id) {
            signal.send_replace(None);
        }
    }

    pub fn subscribe(&self, mission_id: &str) -> Changes {
        let mut signals = lock(&self.signals);
        signals.retain(|_, signal| signal.strong_count() > 0);
        let signal = signals.get(mission_id).and_then(Weak::upgrade).unwrap_or_default();
        signals.insert(mission_id.to_owned(), Arc::downgrade(&signal));
        Changes { receiver: signal.subscribe(), _signal: signal }
    }

    fn signal(&self, mission_id: &str) -> Option<Arc<Signal>> {
        lock(&self.signals).get(mission_id)?.upgrade()
    }
}

impl Changes {
    /// Waits until the mission may have changed.
    pub async fn next(&mut self) {
        let _ = tokio::time::timeout(POLL, self.receiver.changed()).await;
    }

    /// Takes every change so far for seen, before a look at the mission.
    pub fn catch_up(&mut self) {
        self.receiver.mark_unchanged();
    }

    /// Why this process's driver gave up, if it did.
    pub fn error(&self) -> Option<Status> {
        self.receiver.borrow().clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
