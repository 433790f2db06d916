//! Finds the JUnit XML and the pictures that a check wrote, wherever its runner puts them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regatta_git::Error;

use super::Worktree;
use crate::files;

/// Deep enough for `build/test-results/test/`, and for `target/nextest/default/`.
const MAX_DEPTH: usize = 4;
const MAX_BYTES: usize = 32 << 20;
const MAX_IMAGES: usize = 12;
const MAX_IMAGE_BYTES: u64 = 3 << 20;
/// Large, and never where a report is.
const SKIPPED: [&str; 8] = [
    "node_modules",
    ".venv",
    "venv",
    "__pycache__",
    "deps",
    "incremental",
    ".fingerprint",
    "classes",
];

impl Worktree<'_> {
    /// Its untracked paths, so that no report can be part of a candidate, and a job's `temporary` folder.
    pub async fn report_places(&self, temporary: PathBuf) -> Result<Vec<PathBuf>, Error> {
        let root = self.root();
        Ok(self.untracked().await?.iter().map(|path| root.join(path)).chain([temporary]).collect())
    }
}

/// What a check has left.
#[derive(Default)]
pub struct Written {
    pub junit: Vec<String>,
    pub images: Vec<PathBuf>,
}

impl Written {
    /// What has been written in `places` since a time.
    pub fn find(places: &[PathBuf], since: SystemTime) -> Self {
        let (mut found, mut room) = (Self::default(), MAX_BYTES);
        for place in places {
            let _ = files::walk(Path::new(""), place, &mut |path, metadata| {
                match path.extension().and_then(|extension| extension.to_str()) {
                    _ if !metadata.is_file() || metadata.modified()? < since => {}
                    Some("xml") => {
                        let report = files::small_text(path)
                            .filter(|text| text.contains("<testsuite") && text.len() <= room);
                        room -= report.as_ref().map_or(0, String::len);
                        found.junit.extend(report);
                    }
                    Some("png" | "jpg" | "jpeg" | "gif" | "webp")
                        if metadata.len() <= MAX_IMAGE_BYTES && is_picture(path) =>
                    {
                        found.images.push(path.to_owned())
                    }
                    _ => {}
                }
                // Pytest's own folder has the files of the tests, which may be reports of nested runs.
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_skipped = SKIPPED.contains(&&*name) || name.starts_with("pytest-of-");
                Ok(!is_skipped
                    && path.components().count() < place.components().count() + MAX_DEPTH)
            });
        }
        found.images.sort();
        found.images.truncate(MAX_IMAGES);
        found
    }
}

/// Text under a picture's name would reach the ledger without being searched for secrets.
fn is_picture(path: &Path) -> bool {
    fs_err::read(path).is_ok_and(|content| str::from_utf8(&content).is_err())
}
