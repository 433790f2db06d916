//! Frees the disk that idle worktrees take. The ledger is not touched.

use std::path::Path;

use regatta_proto::{CollectGarbageResponse, KeptWorktree};
use regatta_runtime::FileLock;

use crate::jobs::Error;
use crate::pool::State;
use crate::{Host, files, mirror};

pub async fn collect(host: &Host, dry_run: bool) -> Result<CollectGarbageResponse, Error> {
    let mut freed = CollectGarbageResponse::default();
    for folder in files::children(&host.mirrors_folder()).into_iter().filter(|path| path.is_dir()) {
        let key = folder.file_name().unwrap_or_default().to_string_lossy();
        // While this is held no job of the mirror's runs, and so none takes a worktree.
        let alone = FileLock::try_exclusive(&mirror::lock_path(&folder))?;
        let worktrees = mirror::worktrees_folder(&folder);
        let mut kept = Vec::new();
        for hold in host.pool.holds(&key).await? {
            let path = worktrees.join(hold.number.to_string());
            if path.join("tree").exists() {
                let (tree, uncaptured) =
                    (path.join("tree").display().to_string(), hold.state == State::Working);
                freed.kept.push(KeptWorktree {
                    path: tree,
                    mission_id: hold.mission_id,
                    uncaptured,
                });
                kept.push(path);
            }
        }
        if alone.is_none() {
            continue;
        }

        let idle: Vec<_> =
            files::children(&worktrees).into_iter().filter(|path| !kept.contains(path)).collect();
        freed.worktrees += idle.len() as u32;
        freed.mirrors += u32::from(kept.is_empty());
        for number in idle.iter().filter_map(|path| number(path)).filter(|_| !dry_run) {
            host.pool.forget(&key, number).await?;
        }
        for path in if kept.is_empty() { vec![folder.clone()] } else { idle } {
            let free = move || {
                let size = files::size(&path);
                if dry_run { Ok(size) } else { files::remove(&path).map(|()| size) }
            };
            freed.bytes +=
                tokio::task::spawn_blocking(free).await.map_err(std::io::Error::from)??;
        }
    }
    Ok(freed)
}

fn number(worktree: &Path) -> Option<i64> {
    worktree.file_name()?.to_str()?.parse().ok()
}
