//! Frees the disk that idle worktrees, mirrors and lost jobs take: all of it when asked, and after
//! each mission whatever is past the retention period or the quota. The ledger is not touched.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_proto::{CollectGarbageRequest, CollectGarbageResponse, FreedFolder, KeptWorktree};
use regatta_runtime::{FileLock, ids};

use crate::jobs::Error;
use crate::pool::State;
use crate::worktree::layers::{self, Layer};
use crate::{Host, files, jobs, mirror, worktree};

/// What the host's folder took when it was last measured, and what was free on its disk then.
const MEASURED: &str = "measured";
/// What others free on the same disk can hide growth, but not for longer than this.
const MEASURE_EVERY: Duration = Duration::from_secs(3600);

/// One round of collecting.
struct Sweep<'a> {
    host: &'a Host,
    request: &'a CollectGarbageRequest,
    /// How long something idle must have been unused.
    min_age: Duration,
    /// How much is to be freed even if it is younger than that.
    excess: u64,
    freed: CollectGarbageResponse,
}

pub async fn collect(
    host: &Host,
    request: &CollectGarbageRequest,
) -> Result<CollectGarbageResponse, Error> {
    Sweep { host, request, min_age: Duration::ZERO, excess: 0, freed: Default::default() }
        .run()
        .await
}

/// Holds the host to its retention period and its quota.
pub async fn keep_within_limits(host: &Host) -> Result<(), Error> {
    let (folder, limits) = (&host.settings.folder, host.settings.limits);
    let used = if may_be_over_quota(host) { Some(size(folder.clone()).await?) } else { None };
    let excess = used.unwrap_or(0).saturating_sub(limits.disk_quota);
    let request = &CollectGarbageRequest::default();
    let freed =
        Sweep { host, request, min_age: limits.retention, excess, freed: Default::default() }
            .run()
            .await?;
    used.into_iter().for_each(|used| note_size(folder, used.saturating_sub(freed.bytes)));
    Ok(())
}

/// Starts the record of the folder's size, if it has none.
pub fn start(folder: &Path) {
    if !folder.join(MEASURED).exists() {
        note_size(folder, 0);
    }
}

fn note_size(folder: &Path, size: u64) {
    let figures = format!("{size} {}", files::free_space(folder).unwrap_or(0));
    // Without the record, the folder is measured every time.
    let _ = files::replace(&folder.join(MEASURED), figures.as_bytes());
}

/// Measuring reads every folder, so it waits until the disk's free space has moved enough.
fn may_be_over_quota(host: &Host) -> bool {
    let file = host.settings.folder.join(MEASURED);
    let estimate = || {
        let figures = files::small_text(&file).filter(|_| age(&file) < MEASURE_EVERY)?;
        let (size, free) = figures.split_once(' ')?;
        let moved = free.parse::<u64>().ok()?.abs_diff(files::free_space(&file)?);
        Some(size.parse::<u64>().ok()?.saturating_add(moved))
    };
    estimate().is_none_or(|size| size > host.settings.limits.disk_quota)
}

impl Sweep<'_> {
    async fn run(mut self) -> Result<CollectGarbageResponse, Error> {
        let mut mirrors = files::children(&self.host.mirrors_folder());
        mirrors.retain(|path| path.is_dir());
        let mut worktrees: Vec<(&PathBuf, PathBuf)> = Vec::new();
        for mirror in &mirrors {
            worktrees
                .extend(mirror::worktrees(mirror).into_iter().map(|worktree| (mirror, worktree)));
        }
        worktrees
            .sort_by_cached_key(|(_, folder)| std::cmp::Reverse(age(&folder.join(worktree::BASE))));
        let mut occupied = Vec::new();
        for (mirror, folder) in worktrees {
            if !self.worktree(mirror, &folder).await? {
                occupied.push(mirror);
            }
        }
        for mirror in mirrors.iter().filter(|mirror| !occupied.contains(mirror)) {
            self.mirror(mirror).await?;
        }
        for mirror in mirrors.iter().filter(|mirror| mirror.exists()) {
            self.layers(mirror).await?;
        }
        // An unfinished job's folder has the log and the exit status that a resume looks for.
        for job in files::children(&self.host.jobs_folder()) {
            if age(&job) >= self.host.settings.limits.retention
                && !FileLock::is_held(&job.join("lock"))?
            {
                self.free("job", &job, size(job.clone()).await?, &job).await?;
                if !self.request.dry_run {
                    jobs::discard(self.host, &name(&job));
                }
            }
        }
        if !self.request.dry_run {
            for leftover in files::children(&self.trash()) {
                // Another command may be deleting it this very moment.
                let _ = files::remove_large(leftover).await;
            }
        }
        Ok(self.freed)
    }

    /// Deletes a worktree if it is due, and says whether it was.
    async fn worktree(&mut self, mirror: &Path, folder: &Path) -> Result<bool, Error> {
        // A job that takes it from now on waits for this lock, and then makes it anew.
        let alone = match FileLock::try_exclusive(&mirror.join("locks").join(name(folder))) {
            // Another command has just collected the whole mirror.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            alone => alone?,
        };
        let holds = self.host.pool.holds(&name(mirror)).await?;
        let hold = holds.into_iter().find(|hold| hold.number.to_string() == name(folder));
        let (tree, age) = (worktree::place_of_work(folder), age(&folder.join(worktree::BASE)));
        let is_due = match &hold {
            _ if alone.is_none() => false,
            None => self.is_due(age),
            Some(hold) if hold.state == State::Working => {
                !tree.exists() || self.request.discard_missions.contains(&hold.mission_id)
            }
            // Its mission was left unfinished, and can go on without it.
            Some(_) => age >= self.host.settings.limits.retention,
        };
        match hold {
            Some(hold) if !is_due => self.freed.kept.push(KeptWorktree {
                path: tree.display().to_string(),
                mission_id: hold.mission_id,
                uncaptured: hold.state == State::Working && alone.is_some(),
            }),
            Some(hold) if !self.request.dry_run => {
                self.host.pool.forget(&name(mirror), hold.number).await?
            }
            _ => {}
        }
        if is_due {
            if !self.request.dry_run {
                worktree::unmount(folder)?;
            }
            self.freed.worktrees += 1;
            self.free("worktree", folder, size(folder.to_owned()).await?, mirror).await?;
        }
        Ok(is_due)
    }

    /// Deletes a mirror that has no worktrees left, if it is due.
    async fn mirror(&mut self, folder: &Path) -> Result<(), Error> {
        let Some(_alone) = FileLock::try_exclusive(&mirror::lock_path(folder))? else {
            return Ok(());
        };
        let worktrees = mirror::worktrees_folder(folder);
        // A job may have come and gone since the worktrees were looked at.
        let is_empty = self.request.dry_run || mirror::worktrees(folder).is_empty();
        if folder.exists() && is_empty && self.is_due(age(&folder.join(mirror::SOURCE))) {
            // In a dry run the worktrees are still there, and have been counted.
            let bytes = size(folder.to_owned()).await?.saturating_sub(size(worktrees).await?);
            self.freed.mirrors += 1;
            self.free("mirror", folder, bytes, folder).await?;
        }
        Ok(())
    }

    /// Deletes the layers that no worktree is on.
    async fn layers(&mut self, mirror: &Path) -> Result<(), Error> {
        // A job is choosing one, or another command has just collected the whole mirror.
        let Ok(Some(_alone)) = FileLock::try_exclusive(&mirror.join("locks").join(layers::LOCK))
        else {
            return Ok(());
        };
        for layer in Layer::unused(mirror) {
            self.free("layer", &layer, size(layer.clone()).await?, mirror).await?;
        }
        Ok(())
    }

    fn is_due(&self, age: Duration) -> bool {
        age >= self.min_age || self.freed.bytes < self.excess
    }

    /// It is moved away first, so that a crash leaves no half of it in use.
    async fn free(
        &mut self,
        kind: &str,
        folder: &Path,
        bytes: u64,
        mirror: &Path,
    ) -> io::Result<()> {
        let source = files::small_text(&mirror.join(mirror::SOURCE)).unwrap_or_default();
        let path = folder.display().to_string();
        self.freed.freed.push(FreedFolder { path, kind: kind.to_owned(), bytes, source });
        self.freed.bytes += bytes;
        if self.request.dry_run {
            return Ok(());
        }
        let away = fs_err::create_dir_all(self.trash())
            .and_then(|()| fs_err::rename(folder, self.trash().join(ids::random(8))));
        // On a full disk even that may fail.
        if away.is_err() { files::remove_large(folder.to_owned()).await } else { Ok(()) }
    }

    fn trash(&self) -> PathBuf {
        self.host.settings.folder.join("trash")
    }
}

async fn size(path: PathBuf) -> io::Result<u64> {
    Ok(tokio::task::spawn_blocking(move || files::size(&path)).await?)
}

/// How long ago a file was modified, or else the folder that it would be in.
fn age(path: &Path) -> Duration {
    let modified = path.ancestors().find_map(|path| fs_err::metadata(path).ok()?.modified().ok());
    modified.and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
