//! Keeps jobs away from a provider that is limiting this host, until one job has got through.
//!
//! A cooldown is a file that holds how often in a row the provider has refused, dated by the last
//! time. The job that probes holds a lock. So commands that share a home and an account cool down together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use regatta_proto::{Cooldown, time};
use regatta_runtime::{FileLock, ids};

use crate::files;

const POLL: Duration = Duration::from_millis(100);
/// A cooldown that nobody has probed for this long says nothing about the present.
const FORGET_AFTER: Duration = Duration::from_secs(3600);
/// How many times the first cooldown the first, second and any later one lasts.
const GROWTH: [u32; 3] = [1, 3, 9];

/// A job's leave to call its provider.
#[derive(Default)]
pub struct Turn {
    file: Option<PathBuf>,
    /// Held while this job is the one that probes.
    probe: Option<FileLock>,
}

impl Turn {
    /// Waits until `provider` is not cooling down, or until this job is to probe it.
    pub async fn wait(folder: &Path, provider: &str, first: Duration) -> Self {
        if !ids::is_name(provider) || fs_err::create_dir_all(folder).is_err() {
            return Self::default();
        }
        let file = folder.join(provider);
        loop {
            let probe = match is_over(&file, first)
                .map(|_| FileLock::try_exclusive(&file.with_extension("lock")))
            {
                Some(Ok(probe)) => probe,
                Some(Err(_)) => return Self::default(),
                None => return Self { file: Some(file), probe: None },
            };
            // Asked again under the lock, since the last probe may have only just failed.
            if probe.is_some() && is_over(&file, first) == Some(true) {
                return Self { file: Some(file), probe };
            }
            drop(probe);
            tokio::time::sleep(POLL).await;
        }
    }

    /// Whether no cooldown has begun since, as one may while the job waits for a slot.
    pub fn still_holds(&self) -> bool {
        self.probe.is_some() || self.file.as_ref().is_none_or(|file| !file.exists())
    }

    /// The provider has answered. If this job was probing it, the others may go.
    pub fn answered(&mut self) {
        if let (Some(_probe), Some(file)) = (self.probe.take(), &self.file) {
            let _ = files::remove(file);
        }
    }

    /// The provider has refused. Jobs that were already running then do not prolong its cooldown.
    pub fn limited(&mut self) {
        let (probe, Some(file)) = (self.probe.take(), &self.file) else { return };
        if probe.is_some() || !file.exists() {
            let _ = files::replace(file, (refusals(file) + 1).to_string().as_bytes());
        }
    }
}

fn refusals(file: &Path) -> usize {
    files::small_text(file).and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// By provider: the cooldowns that are under way, or have ended without being probed.
pub fn all(folder: &Path, first: Duration) -> BTreeMap<String, Cooldown> {
    let cooldown = |file: PathBuf| {
        let provider = file.file_name()?.to_str().filter(|name| ids::is_name(name))?;
        let (start, end) = span(&file, first)?;
        let (start_time, end_time) = (Some(time::at(start)), Some(time::at(end)));
        Some((provider.to_owned(), Cooldown { start_time, end_time }))
    };
    files::children(folder).into_iter().filter_map(cooldown).collect()
}

/// Whether a cooldown has run its time; none if there is none.
fn is_over(file: &Path, first: Duration) -> Option<bool> {
    // A start in the future means that the clock was set back.
    span(file, first).map(|(start, end)| !(start..end).contains(&SystemTime::now()))
}

fn span(file: &Path, first: Duration) -> Option<(SystemTime, SystemTime)> {
    let start = fs_err::metadata(file).ok()?.modified().ok()?;
    let end = start + first * GROWTH[refusals(file).clamp(1, GROWTH.len()) - 1];
    let is_forgotten =
        end.elapsed().is_ok_and(|age| age > FORGET_AFTER) && files::remove(file).is_ok();
    (!is_forgotten).then_some((start, end))
}
