//! Finds the JUnit XML that a check wrote, wherever its runner puts that.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regatta_git::Error;

use super::Worktree;
use crate::files;

/// Deep enough for `build/test-results/test/`, and for `target/nextest/default/`.
const MAX_DEPTH: usize = 4;
const MAX_BYTES: usize = 32 << 20;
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

/// The reports in `places` that were written since a time.
pub fn junit_reports(places: &[PathBuf], since: SystemTime) -> Vec<String> {
    let (mut reports, mut room) = (Vec::new(), MAX_BYTES);
    for place in places {
        let _ = files::walk(Path::new(""), place, &mut |path, metadata| {
            if path.extension() == Some("xml".as_ref())
                && metadata.modified()? >= since
                && let Some(text) = files::small_text(path)
                    .filter(|text| text.contains("<testsuite") && text.len() <= room)
            {
                room -= text.len();
                reports.push(text);
            }
            // Pytest's own folder has the files of the tests, which may be reports of nested runs.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_skipped = SKIPPED.contains(&&*name) || name.starts_with("pytest-of-");
            Ok(!is_skipped && path.components().count() < place.components().count() + MAX_DEPTH)
        });
    }
    reports
}
