//! How alike two changes are.
//!
//! There are many ways to get a task wrong and few to get it right, so the change that is most
//! like the others is the likeliest to be right.

use regatta_proto::{Attempt, Fingerprint};

/// What two equal changes score.
pub const FULL: u32 = 1000;

/// Whether two candidates are the same once comments, formatting and tests are left out.
pub fn are_equal(a: &Attempt, b: &Attempt) -> bool {
    a.tree() == b.tree()
        || fingerprint(a).zip(fingerprint(b)).is_some_and(|(a, b)| a.digest == b.digest)
}

/// Whether a judge would have the same to say of both: their prose and their tests are equal too.
pub fn is_the_same_work(a: &Attempt, b: &Attempt) -> bool {
    let rest = |attempt: &'_ Attempt| {
        let inspection = attempt.inspection();
        let topics: Vec<_> =
            inspection.findings.iter().map(|found| (found.topic, found.severity)).collect();
        (fingerprint(attempt).map(|print| print.prose), inspection.tests_digest.clone(), topics)
    };
    a.tree() == b.tree() || (are_equal(a, b) && rest(a) == rest(b))
}

/// From 0 to [`FULL`]: half for their tokens, and half for their places.
pub fn similarity(a: &Attempt, b: &Attempt) -> u32 {
    match fingerprint(a).zip(fingerprint(b)) {
        Some((a, b)) if a.digest == b.digest => FULL,
        Some((a, b)) => (overlap(&a.content, &b.content) + overlap(&a.places, &b.places)) / 2,
        None => 0,
    }
}

/// None for a change that leaves the code as it was, with which nothing can agree.
fn fingerprint(attempt: &Attempt) -> Option<&Fingerprint> {
    attempt.inspection.as_ref()?.fingerprint.as_ref().filter(|print| !print.content.is_empty())
}

/// The Jaccard index of two sets, each given by its lowest hashes.
fn overlap(a: &[u32], b: &[u32]) -> u32 {
    let cut = [a, b]
        .into_iter()
        .filter(|set| set.len() >= Fingerprint::MAX_HASHES)
        .filter_map(|set| set.last())
        .min();
    let [a, b] =
        [a, b].map(|set| &set[..set.partition_point(|hash| cut.is_none_or(|cut| hash <= cut))]);
    let shared = a.iter().filter(|hash| b.binary_search(hash).is_ok()).count().min(b.len());
    (shared * FULL as usize / (a.len() + b.len() - shared).max(1)) as u32
}
