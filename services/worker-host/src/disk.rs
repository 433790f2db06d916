//! A full disk: telling it from a job's own failure, and keeping room in which to say so.

use std::path::Path;

use regatta_proto::{Failure, FailureKind, JobResult};

use crate::files;

const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 4 << 20;
/// A disk with less than this free is full.
const FULL_BYTES: u64 = 1 << 20;
/// A program may delete what it could not finish writing. With less than this free, its complaint is believed.
const NEARLY_FULL_BYTES: u64 = 1 << 30;
const COMPLAINTS: [&str; 3] = ["No space left on device", "ENOSPC", "Disk quota exceeded"];

/// Sets some space aside in `folder`, if there is enough.
pub fn reserve(folder: &Path) {
    let file = folder.join(RESERVE);
    if !file.exists() && files::free_space(folder).is_some_and(|free| free > 2 * RESERVE_BYTES) {
        // Without it, a full disk is still reported, only not recorded.
        let _ = fs_err::write(file, vec![0; RESERVE_BYTES as usize]);
    }
}

/// If a job went wrong because the disk is full, makes that its failure and frees the reserve.
pub fn blame_if_full(folder: &Path, result: &mut JobResult) {
    let failed_checks =
        result.checks.iter().filter(|check| !check.passed).map(|check| &check.last_line);
    let words: Vec<&String> =
        result.failure.iter().map(|failure| &failure.message).chain(failed_checks).collect();
    let complains =
        words.iter().any(|words| COMPLAINTS.iter().any(|complaint| words.contains(complaint)));
    let floor = if complains { NEARLY_FULL_BYTES } else { FULL_BYTES };
    if words.is_empty() || files::free_space(folder).is_none_or(|free| free >= floor) {
        return;
    }
    let _ = files::remove(&folder.join(RESERVE));
    let earlier = result
        .failure
        .take()
        .filter(|failure| failure.kind() == FailureKind::Host && !failure.hint.is_empty());
    let kept = earlier.map(|failure| failure.hint + "; ").unwrap_or_default();
    result.checks.clear();
    result.failure = Some(
        Failure::new(
            FailureKind::Host,
            format!("the disk that holds {} is full", folder.display()),
        )
        .with_hint(format!(
            "{kept}free some space, perhaps with `regatta gc`, and resume the mission"
        )),
    );
}
