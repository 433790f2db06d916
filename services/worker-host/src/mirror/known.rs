//! What a host has learnt of one mission's source. Its jobs would each ask git the same again.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use regatta_git::Repository;
use tokio::sync::OnceCell;

/// Then the user's tags and settings are read anew, and what a mission no longer needs is dropped.
const KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Known {
    pub repository: OnceCell<Repository>,
    pub tags: OnceCell<Vec<u8>>,
    pub excludes: OnceCell<Vec<u8>>,
    pub normalizes_line_ends: OnceCell<bool>,
    /// The commits and trees that list no submodules.
    pub plain: Mutex<HashSet<String>>,
    /// By commit.
    pub trees: Mutex<HashMap<String, String>>,
}

/// By mission and source.
#[derive(Default)]
pub struct Knowledge(Mutex<HashMap<String, (Instant, Arc<Known>)>>);

impl Knowledge {
    pub fn of(&self, mission_id: &str, place: &str) -> Arc<Known> {
        let mut all = lock(&self.0);
        all.retain(|_, (since, _)| since.elapsed() < KEPT_FOR);
        all.entry(format!("{mission_id} {place}"))
            .or_insert_with(|| (Instant::now(), Arc::default()))
            .1
            .clone()
    }

    /// A mission that has come to rest may go on after the user has changed something.
    pub fn forget(&self, mission_id: &str) {
        lock(&self.0).retain(|key, _| key.split(' ').next() != Some(mission_id));
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
