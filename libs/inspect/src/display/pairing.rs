//! Which file of one candidate stands opposite which of another, and the lines that are known of each.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use super::File;
use crate::paths::Role;
use crate::{Change, FileChange};

/// As in git, a file is another's new name if they have this share of their lines in common.
const RENAME_SIMILARITY: f64 = 0.5;
/// Each file that is gone is compared with each that is new, up to this many of both.
const MAX_RENAMES: usize = 100;

/// One file, as the left and the right side have it.
pub struct Pair<'a> {
    sides: [Cow<'a, FileChange>; 2],
    base_path: Option<&'a str>,
    /// Each stretch of it that is known, on both sides.
    pub excerpts: Vec<[Excerpt<'a>; 2]>,
}

/// What one side has in place of a stretch of the base.
#[derive(Default)]
pub struct Excerpt<'a> {
    /// The number of its first line, from 1.
    pub first: usize,
    pub lines: Vec<&'a str>,
}

/// `whole` is a file's path, and its text in the base.
pub fn pairs<'a>(changes: &'a [Change; 2], whole: Option<(&str, &'a str)>) -> Vec<Pair<'a>> {
    let by_base = changes.each_ref().map(|change| {
        BTreeMap::from_iter(change.files.iter().map(|file| (file.old_path.as_str(), file)))
    });
    let pair = |path: &'a str| {
        let changed = by_base.each_ref().map(|files| files.get(path).copied());
        let is_new = changed.iter().flatten().any(|file| file.is_new);
        let untouched = || {
            Cow::Owned(FileChange {
                path: path.to_owned(),
                is_deleted: is_new,
                ..FileChange::default()
            })
        };
        let sides = changed.map(|file| file.map_or_else(untouched, Cow::Borrowed));
        let base =
            whole.filter(|(wanted, _)| *wanted == sides[1].path && !is_new).map(|(_, text)| text);
        let ranges = base.map_or_else(
            || known_ranges(changed),
            |text| Vec::from_iter(Some(0..text.lines().count())),
        );
        let excerpts = ranges
            .iter()
            .map(|range| changed.map(|side| Excerpt::of(side, changed, base, range)))
            .collect();
        Pair { sides, base_path: (!is_new).then_some(path), excerpts }
    };
    let pairs =
        BTreeSet::from_iter(by_base.iter().flat_map(BTreeMap::keys).copied()).into_iter().map(pair);
    join_renames(pairs.filter(|pair| pair.sides.iter().any(|side| !side.is_deleted)).collect())
}

/// A file that only the left side has may be one that only the right has. The diffs have all the lines of both.
fn join_renames(pairs: Vec<Pair<'_>>) -> Vec<Pair<'_>> {
    let (mut gone, mut others): (Vec<_>, Vec<_>) =
        pairs.into_iter().partition(|pair| pair.sides[1].is_deleted);
    for new in others.iter_mut().filter(|pair| pair.sides[0].is_deleted).take(MAX_RENAMES) {
        let scores = gone.iter().take(MAX_RENAMES).map(|old| similarity(old, new)).enumerate();
        let Some((at, _)) = scores
            .filter(|(_, score)| *score >= RENAME_SIMILARITY)
            .max_by(|a, b| a.1.total_cmp(&b.1))
        else {
            continue;
        };
        let old = gone.remove(at);
        new.excerpts = vec![[old.lines(0), new.lines(1)].map(|lines| Excerpt { first: 1, lines })];
        ([new.sides[0], _], new.base_path) = (old.sides, None);
    }
    others.extend(gone);
    others
}

fn similarity(old: &Pair, new: &Pair) -> f64 {
    let (before, after) = (&old.sides[0], &new.sides[1]);
    if before.path == after.path || (!before.blob.is_empty() && before.blob == after.blob) {
        return 2.0;
    }
    let [before, after]: [HashSet<&str>; 2] = [old.lines(0), new.lines(1)]
        .map(|lines| lines.into_iter().filter(|line| !line.trim().is_empty()).collect());
    before.intersection(&after).count() as f64 / before.len().max(after.len()).max(1) as f64
}

impl<'a> Pair<'a> {
    pub fn path(&self) -> &str {
        &self.sides[usize::from(!self.sides[1].is_deleted)].path
    }

    /// All of it but its lines and its notes.
    pub fn file(&self) -> File {
        let [left, right] = &self.sides;
        File {
            old_path: (!left.is_deleted).then(|| left.path.clone()),
            path: self.path().to_owned(),
            base_path: self.base_path.map(str::to_owned),
            is_deleted: right.is_deleted,
            is_binary: left.is_binary || right.is_binary,
            notes: Vec::new(),
            added: 0,
            removed: 0,
            is_folded: false,
            hunks: None,
        }
    }

    pub fn is_generated(&self) -> bool {
        self.sides.iter().any(|side| side.role() == Role::Generated)
    }

    /// Whether git tells the sides apart, whatever their lines show.
    pub fn differs_unseen(&self) -> bool {
        self.sides[0].blob != self.sides[1].blob
    }

    pub fn notes(&self) -> Vec<String> {
        let [left, right] = &self.sides;
        let mode = match (&*left.mode, &*right.mode) {
            (a, b) if a == b || right.is_deleted => None,
            (_, "100755") => Some("executable"),
            (_, "120000") => Some("a symbolic link"),
            ("", "100644") | ("100644", "") if left.is_new || right.is_new => None,
            _ => (!left.is_deleted).then_some("its mode differs"),
        };
        let plain = [
            left.is_deleted.then_some("new"),
            right.is_deleted.then_some("deleted"),
            ((left.is_binary || right.is_binary) && self.differs_unseen()).then_some("binary"),
            mode,
        ];
        let is_renamed = left.path != right.path && !left.is_deleted && !right.is_deleted;
        plain
            .into_iter()
            .flatten()
            .map(str::to_owned)
            .chain(is_renamed.then(|| format!("renamed from {}", left.path)))
            .collect()
    }

    fn lines(&self, side: usize) -> Vec<&'a str> {
        self.excerpts.iter().flat_map(|sides| sides[side].lines.iter().copied()).collect()
    }
}

/// The stretches of the base that either diff has.
fn known_ranges(sides: [Option<&FileChange>; 2]) -> Vec<Range<usize>> {
    let mut all: Vec<Range<usize>> =
        sides.iter().flatten().flat_map(|side| side.hunks.clone()).collect();
    all.sort_by_key(|range| range.start);
    all.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    all
}

impl<'a> Excerpt<'a> {
    fn of(
        side: Option<&'a FileChange>,
        both: [Option<&'a FileChange>; 2],
        whole: Option<&'a str>,
        range: &Range<usize>,
    ) -> Self {
        let known = |file: Option<&'a FileChange>| {
            whole.or(file.map(|file| file.before.as_str())).unwrap_or_default()
        };
        let [one, other] =
            both.map(|file| known(file).lines().skip(range.start).chain(std::iter::repeat("")));
        // Where a diff does not have a line, it has a blank one.
        let mut base = one.zip(other).map(|(a, b)| a.max(b)).take(range.len());
        let (mut first, mut lines, mut at) = (range.start + 1, Vec::new(), range.start);
        for edit in side.into_iter().flat_map(|side| &side.edits) {
            if edit.old < range.start {
                first = (first + edit.added.len()).saturating_sub(edit.removed.len());
            } else if edit.old <= range.end {
                lines.extend(base.by_ref().take(edit.old.saturating_sub(at)));
                base.by_ref().take(edit.removed.len()).for_each(drop);
                lines.extend(edit.added.iter().map(String::as_str));
                at = edit.old + edit.removed.len();
            }
        }
        lines.extend(base);
        Self { first, lines }
    }
}
