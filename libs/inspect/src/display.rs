//! Diffs as people read them: one candidate against the base, or against another.
//!
//! Two candidates can differ only where one of their diffs has lines, and there the diffs have the
//! base's lines too. So the difference between them needs no repository.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffOp, DiffTag};

pub use crate::highlight::Token;
use crate::{Change, FileChange, highlight, lexer};

const CONTEXT: usize = 3;
const MAX_LINES: usize = 5000;
const MAX_LINE_CHARS: usize = 2000;
/// Past this, a difference is still right, though perhaps not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A file that differs.
#[derive(Debug, Serialize)]
pub struct File {
    /// On the right side.
    pub path: String,
    /// What its lines do not show, a phrase each.
    pub notes: Vec<String>,
    /// Runs of lines, with others left out between them.
    pub hunks: Vec<Vec<Line>>,
}

/// A line, with its number on each side that has it.
#[derive(Debug, Serialize)]
pub struct Line {
    /// On the left, counting from 1.
    pub old: Option<usize>,
    /// On the right.
    pub new: Option<usize>,
    /// Its text in pieces, each with whether it is the part that changed.
    pub spans: Vec<(String, Token, bool)>,
}

/// What turns the result of the diff `left` into that of `right`. An empty diff stands for the base.
pub fn between(left: &str, right: &str) -> Vec<File> {
    // Otherwise a change of line ends would not show.
    let changes = [left, right].map(|diff| Change::parse(&diff.replace("\r\n", "␍\n")));
    let [left, right] = changes.each_ref().map(|change| {
        change.files.iter().map(|file| (file.old_path.as_str(), file)).collect::<BTreeMap<_, _>>()
    });
    let (mut files, mut room, deadline) = (Vec::new(), MAX_LINES, Instant::now() + PATIENCE);
    for path in BTreeSet::from_iter(left.keys().chain(right.keys())) {
        let untouched = |other: Option<&&FileChange>| FileChange {
            path: (*path).to_owned(),
            is_deleted: other.is_some_and(|file| file.is_new),
            ..FileChange::default()
        };
        let spare = [untouched(right.get(path)), untouched(left.get(path))];
        let sides = [
            left.get(path).copied().unwrap_or(&spare[0]),
            right.get(path).copied().unwrap_or(&spare[1]),
        ];
        let (mut notes, mut hunks) = (notes(sides), Vec::new());
        for range in known_ranges(sides) {
            let size = range.len()
                + sides
                    .iter()
                    .flat_map(|side| &side.edits)
                    .filter(|edit| is_in(&range, edit.old))
                    .map(|edit| edit.added.len())
                    .sum::<usize>();
            let Some(left) = room.checked_sub(size) else {
                notes.push("too long to show whole; `regatta diff` has all of it".to_owned());
                break;
            };
            room = left;
            hunks.extend(compare(sides.map(|side| Excerpt::of(side, sides, &range)), deadline));
        }
        if hunks.is_empty() && notes.is_empty() && sides[0].blob != sides[1].blob {
            notes.push("differs only in how its last line ends".to_owned());
        }
        if !hunks.is_empty() || !notes.is_empty() {
            files.push(File { path: sides[1].path.clone(), notes, hunks });
        }
    }
    files
}

fn notes([left, right]: [&FileChange; 2]) -> Vec<String> {
    let mode = match (&*left.mode, &*right.mode) {
        (a, b) if a == b || right.is_deleted => None,
        (_, "100755") => Some("executable"),
        (_, "120000") => Some("a symbolic link"),
        _ => (!left.is_deleted).then_some("its mode differs"),
    };
    let plain = [
        (left.is_deleted && !right.is_deleted).then_some("new"),
        (!left.is_deleted && right.is_deleted).then_some("deleted"),
        ((left.is_binary || right.is_binary) && left.blob != right.blob).then_some("binary"),
        mode,
    ];
    let renamed = (left.path != right.path).then(|| format!("renamed from {}", left.path));
    plain.into_iter().flatten().map(str::to_owned).chain(renamed).collect()
}

/// The stretches of the base that either diff has.
fn known_ranges(sides: [&FileChange; 2]) -> Vec<Range<usize>> {
    let mut all: Vec<Range<usize>> = sides.iter().flat_map(|side| side.hunks.clone()).collect();
    all.sort_by_key(|range| range.start);
    all.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    all
}

/// Lines may be added after a range's last.
fn is_in(range: &Range<usize>, line: usize) -> bool {
    (range.start..=range.end).contains(&line)
}

/// What one side has in place of a stretch of the base.
struct Excerpt<'a> {
    /// The number of its first line, from 1.
    first: usize,
    lines: Vec<&'a str>,
    tokens: Vec<Vec<Token>>,
}

impl<'a> Excerpt<'a> {
    fn of(side: &'a FileChange, both: [&'a FileChange; 2], range: &Range<usize>) -> Self {
        let [one, other] =
            both.map(|side| side.before.lines().skip(range.start).chain(std::iter::repeat("")));
        // Where a diff does not have a line, it has a blank one.
        let mut base = one.zip(other).map(|(a, b)| a.max(b)).take(range.len());
        let (mut first, mut lines, mut at) = (range.start + 1, Vec::new(), range.start);
        for edit in &side.edits {
            if edit.old < range.start {
                first = (first + edit.added.len()).saturating_sub(edit.removed.len());
            } else if is_in(range, edit.old) {
                lines.extend(base.by_ref().take(edit.old.saturating_sub(at)));
                base.by_ref().take(edit.removed.len()).for_each(drop);
                lines.extend(edit.added.iter().map(String::as_str));
                at = edit.old + edit.removed.len();
            }
        }
        lines.extend(base);
        let mut all = highlight::tokens(&side.path, &(lines.join("\n") + "\n")).into_iter();
        let tokens = lines.iter().map(|line| all.by_ref().take(line.len() + 1).collect()).collect();
        Self { first, lines, tokens }
    }

    /// A line, set against the one that it replaces or is replaced by.
    fn spans(&self, index: usize, partner: Option<&str>) -> Vec<(String, Token, bool)> {
        let line = self.lines[index];
        let changed = partner.map_or(0..0, |partner| changed_part(line, partner));
        let mut spans: Vec<(String, Token, bool)> = Vec::new();
        for (at, character) in line.char_indices().take(MAX_LINE_CHARS) {
            let style = (self.tokens[index][at], changed.contains(&at));
            match spans.last_mut().filter(|span| (span.1, span.2) == style) {
                Some(span) => span.0.push(character),
                None => spans.push((character.into(), style.0, style.1)),
            }
        }
        if line.chars().nth(MAX_LINE_CHARS).is_some() {
            spans.push((" … the rest of this line is not shown".to_owned(), Token::Comment, true));
        }
        spans
    }
}

/// The bytes between what two lines start and end with; none if they have little in common.
fn changed_part(line: &str, partner: &str) -> Range<usize> {
    let is_same = |(a, b): &(u8, u8)| a == b;
    let start = line.bytes().zip(partner.bytes()).take_while(is_same).count();
    let tails = line.bytes().skip(start).rev().zip(partner.bytes().skip(start).rev());
    let end = line.len() - tails.take_while(is_same).count();
    let indent = lexer::indent(line);
    if 4 * (end - start) > 3 * (line.len() - indent) { 0..0 } else { start..end }
}

fn compare([left, right]: [Excerpt; 2], deadline: Instant) -> Vec<Vec<Line>> {
    let lines = |op: DiffOp| {
        let (tag, old, new) = op.as_tag_tuple();
        if tag == DiffTag::Equal {
            let line = |(a, b)| Line {
                old: Some(left.first + a),
                new: Some(right.first + b),
                spans: right.spans(b, None),
            };
            return old.zip(new).map(line).collect::<Vec<_>>();
        }
        let (olds, news) = (&left.lines[old.clone()], &right.lines[new.clone()]);
        let removed = old.enumerate().map(|(nth, at)| Line {
            old: Some(left.first + at),
            new: None,
            spans: left.spans(at, news.get(nth).copied()),
        });
        let added = new.enumerate().map(|(nth, at)| Line {
            old: None,
            new: Some(right.first + at),
            spans: right.spans(at, olds.get(nth).copied()),
        });
        removed.chain(added).collect()
    };
    let ops = similar::capture_diff_slices_deadline(
        Algorithm::Patience,
        &left.lines,
        &right.lines,
        Some(deadline),
    );
    similar::group_diff_ops(ops, CONTEXT)
        .into_iter()
        .map(|ops| ops.into_iter().flat_map(lines).collect())
        .collect()
}

/// A line of a diff's header as git writes it with `core.quotePath` off.
pub fn unquote_names(header: &[u8]) -> Vec<u8> {
    use regex::bytes::{Captures, Regex};
    static PATTERNS: std::sync::LazyLock<[Regex; 2]> = std::sync::LazyLock::new(|| {
        [r#""((?:[^"\\]|\\.)*)""#, r"\\([23][0-7]{2})|\\."]
            .map(|text| Regex::new(text).expect("the pattern is valid"))
    });
    let [quoted, escape] = &*PATTERNS;
    let unescape = |found: &Captures| match found.get(1) {
        Some(octal) => {
            vec![octal.as_bytes().iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'))]
        }
        None => found[0].to_vec(),
    };
    let unquote = |found: &Captures| match escape.replace_all(&found[1], unescape) {
        name if name.contains(&b'\\') => [b"\"", &name[..], b"\""].concat(),
        name => name.into_owned(),
    };
    quoted.replace_all(header, unquote).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(before: &str, after: &str) -> String {
        similar::TextDiff::from_lines(before, after)
            .unified_diff()
            .header("a/f.py", "b/f.py")
            .to_string()
    }

    #[test]
    fn each_line_between_two_candidates_is_where_its_file_has_it() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let base: String = (0..60)
                .map(|index| if index % 7 == 0 { "\n".to_owned() } else { format!("{index}\n") })
                .collect();
            let texts = [(); 2].map(|()| {
                let edit = |line: &str| match random.u8(..40) {
                    0 => String::new(),
                    1 => format!("new {}\n", random.u8(..3)),
                    2 => format!("{line}more\n"),
                    _ => line.to_owned(),
                };
                base.split_inclusive('\n').map(edit).collect::<String>()
            });
            let shown = between(&diff(&base, &texts[0]), &diff(&base, &texts[1]));
            let mut rest = texts.each_ref().map(|text| text.lines().map(Some).collect::<Vec<_>>());
            for line in shown.iter().flat_map(|file| &file.hunks).flatten() {
                let text: String = line.spans.iter().map(|span| span.0.as_str()).collect();
                for (side, number) in rest.iter_mut().zip([line.old, line.new]) {
                    number.inspect(|number| {
                        assert_eq!(side[number - 1].take(), Some(&*text), "seed {seed}")
                    });
                }
            }
            let [left, right] = rest.map(|side| side.into_iter().flatten().collect::<Vec<_>>());
            assert_eq!(left, right, "what is not shown is the same, with seed {seed}");
        }
    }

    #[test]
    fn tokens_and_the_changed_part_are_marked() {
        let shown = between("", &diff("return f(1)  # é\n", "return f(2)  # é\r\n"));
        let [old, new] = [0, 1].map(|at| &shown[0].hunks[0][at].spans);
        assert_eq!(
            (&old[0], &old[2]),
            (&("return".into(), Token::Keyword, false), &("f".into(), Token::Function, false))
        );
        assert_eq!(
            (&new[4], new.last().unwrap()),
            (&("2".into(), Token::Literal, true), &("# é␍".into(), Token::Comment, true))
        );
    }

    #[test]
    fn a_file_that_only_one_side_adds_is_new_or_deleted() {
        let adds =
            "diff --git a/x b/x\nnew file mode 100755\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+x\n";
        assert_eq!(between("", adds)[0].notes, ["new", "executable"]);
        assert_eq!(between(adds, "")[0].notes, ["deleted"]);
        assert_eq!(between(adds, adds).len(), 0);
    }
}
