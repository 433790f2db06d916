//! What a host has learnt of one mission's source. Its jobs would each ask git the same again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use regatta_git::{Difference, Error, Repository};
use tokio::sync::OnceCell;

/// Then the user's tags and settings are read anew, and what a mission no longer needs is dropped.
const KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Known {
    pub repository: OnceCell<Repository>,
    pub git_settings: OnceCell<regatta_proto::GitSettings>,
    pub excludes: OnceCell<Vec<u8>>,
    pub normalizes_line_ends: OnceCell<bool>,
    pub untracked: OnceCell<Vec<PathBuf>>,
    pub clean_filters: OnceCell<BTreeSet<String>>,
    /// By commit or tree.
    pub names_filters: Memo<String, bool>,
    /// By commit or tree.
    pub lists_submodules: Memo<String, bool>,
    /// By commit.
    pub refs: Memo<String, String>,
    /// By commit.
    pub subjects: Memo<String, Vec<String>>,
    /// By commit.
    pub trees: Memo<String, String>,
    /// By two trees.
    pub differences: Memo<[String; 2], Arc<[Difference]>>,
    /// By a tree and some of its paths.
    pub entries: Memo<(String, Vec<PathBuf>), Vec<u8>>,
    /// By a tree and a number.
    pub has_files: Memo<(String, usize), bool>,
    /// The candidates that this host has made.
    pub made: Mutex<HashSet<String>>,
}

/// Answers that never change. Of the jobs that want one at the same time, only one asks git.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn get_or(
        &self,
        key: K,
        ask: impl Future<Output = Result<V, Error>>,
    ) -> Result<V, Error> {
        let cell = lock(&self.0).entry(key).or_default().clone();
        cell.get_or_try_init(|| ask).await.cloned()
    }

    pub fn get(&self, key: &K) -> Option<V> {
        lock(&self.0).get(key)?.get().cloned()
    }

    pub fn set(&self, key: K, value: V) {
        lock(&self.0).insert(key, Arc::new(value.into()));
    }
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
