//! Diffs as people read them: one candidate against the base, or against another.
//!
//! Two candidates can differ only where one of their diffs has lines, and there the diffs have the
//! base's lines too. So the difference between them needs no repository.

mod pairing;
mod words;

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffOp, DiffTag};

pub use crate::highlight::Token;
use crate::{Change, highlight};
use pairing::{Excerpt, Pair};

const CONTEXT: usize = 3;
/// A file with more changed lines is folded, and so is one that would take all together past the second.
const FOLD_LINES: usize = 1000;
const UNFOLDED_LINES: usize = 5000;
/// A browser is slow to lay out more.
const MAX_LINES: usize = 50_000;
/// Past this, a difference is still right, though perhaps not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A file that differs.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// On the left side, unless that lacks it.
    pub old_path: Option<String>,
    /// On the right side, or where it was if that lacks it.
    pub path: String,
    /// Where the base has it, if either side starts from there.
    pub base_path: Option<String>,
    /// Whether the right side lacks it.
    pub is_deleted: bool,
    /// Whether it has no lines.
    pub is_binary: bool,
    /// What its lines do not show, a phrase each.
    pub notes: Vec<String>,
    /// How many lines are added.
    pub added: usize,
    /// How many are removed.
    pub removed: usize,
    /// It is generated or long, and so is closed at first.
    pub is_folded: bool,
    /// Runs of lines, with others left out between them. None if they were not asked for.
    pub hunks: Option<Vec<Vec<Line>>>,
}

/// A line, with its number on each side that has it.
#[derive(Debug, Serialize)]
pub struct Line {
    /// On the left, counting from 1.
    pub old: Option<usize>,
    /// On the right.
    pub new: Option<usize>,
    /// Its text in pieces, each with whether it is a part that changed.
    pub spans: Vec<(String, Token, bool)>,
}

/// Which lines are wanted.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// The changes to every file that is not folded.
    Unfolded,
    /// The changes to every file.
    All,
    /// The changes to the file at this path alone.
    File(&'a str),
    /// Every line of one file, uncut.
    Whole {
        /// As in the [`File`].
        path: &'a str,
        /// Its text at [`File::base_path`].
        base: &'a str,
    },
}

/// What turns the result of the diff `left` into that of `right`. An empty diff stands for the base.
pub fn between(left: &str, right: &str, extent: Extent) -> Vec<File> {
    // Otherwise a change of line ends would not show.
    let visible = |text: &str| text.replace("\r\n", "␍\n");
    let changes = [left, right].map(|diff| Change::parse(&visible(diff)));
    let (only, base) = match extent {
        Extent::File(path) => (Some(path), None),
        Extent::Whole { path, base } => (Some(path), Some(visible(base))),
        Extent::Unfolded | Extent::All => (None, None),
    };
    let pairs = pairing::pairs(&changes, only.zip(base.as_deref()));
    let (mut files, mut unfolded, mut room, deadline) =
        (Vec::new(), 0, MAX_LINES, Instant::now() + PATIENCE);
    for pair in pairs.iter().filter(|pair| only.is_none_or(|path| path == pair.path())) {
        let compare = |[left, right]: &[Excerpt; 2]| {
            similar::capture_diff_slices_deadline(
                Algorithm::Patience,
                &left.lines,
                &right.lines,
                Some(deadline),
            )
        };
        let edits = Vec::from_iter(pair.excerpts.iter().map(compare));
        let changed = || edits.iter().flatten().filter(|edit| edit.tag() != DiffTag::Equal);
        let (added, removed) = (
            changed().map(|edit| edit.new_range().len()).sum(),
            changed().map(|edit| edit.old_range().len()).sum(),
        );
        let (size, mut notes): (usize, _) = (added + removed, pair.notes());
        if size == 0 && notes.is_empty() {
            match pair.differs_unseen() {
                true => notes.push("differs only in how its last line ends".to_owned()),
                false => continue,
            }
        }
        notes.extend(pair.is_generated().then(|| "generated".to_owned()));
        let is_folded = only.is_none()
            && size > 0
            && (pair.is_generated() || size > FOLD_LINES || unfolded + size > UNFOLDED_LINES);
        unfolded += if is_folded { 0 } else { size };
        let hunks = (!is_folded || matches!(extent, Extent::All)).then(|| {
            let hunks = hunks(pair, edits, base.is_some(), &mut room);
            notes.extend(
                (room == 0)
                    .then(|| format!("cut at {MAX_LINES} lines; `regatta diff` has all of it")),
            );
            hunks
        });
        files.push(File { notes, added, removed, is_folded, hunks, ..pair.file() });
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

/// Takes as many lines as there is `room` for.
fn hunks(pair: &Pair, edits: Vec<Vec<DiffOp>>, is_whole: bool, room: &mut usize) -> Vec<Vec<Line>> {
    let mut hunks = Vec::new();
    for (sides, edits) in pair.excerpts.iter().zip(edits) {
        let tokens = sides.each_ref().map(|side| {
            let mut all =
                highlight::tokens(pair.path(), &(side.lines.join("\n") + "\n")).into_iter();
            Vec::from_iter(
                side.lines.iter().map(|line| Vec::from_iter(all.by_ref().take(line.len() + 1))),
            )
        });
        let line = |(numbers, partner): ([Option<usize>; 2], Option<&str>)| {
            let [old, new] = [0, 1].map(|side| Some(sides[side].first + numbers[side]?));
            let (side, at) = numbers[1].map_or((0, numbers[0].unwrap_or(0)), |at| (1, at));
            Line {
                old,
                new,
                spans: words::spans(sides[side].lines[at], &tokens[side][at], partner, is_whole),
            }
        };
        let places = |edit: &DiffOp| {
            let (tag, old, new) = edit.as_tag_tuple();
            if tag == DiffTag::Equal {
                return Vec::from_iter(
                    old.zip(new).map(|(old, new)| ([Some(old), Some(new)], None)),
                );
            }
            let (olds, news) = (&sides[0].lines[old.clone()], &sides[1].lines[new.clone()]);
            let removed = old
                .enumerate()
                .map(|(nth, at)| ([Some(at), None], words::partner(olds, nth, news)));
            removed
                .chain(
                    new.enumerate()
                        .map(|(nth, at)| ([None, Some(at)], words::partner(news, nth, olds))),
                )
                .collect()
        };
        for group in if is_whole { vec![edits] } else { similar::group_diff_ops(edits, CONTEXT) } {
            let lines = Vec::from_iter(group.iter().flat_map(places).take(*room).map(line));
            *room -= lines.len();
            hunks.extend(Some(lines).filter(|lines| !lines.is_empty()));
        }
    }
    hunks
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

    fn between(left: &str, right: &str) -> Vec<File> {
        super::between(left, right, Extent::Unfolded)
    }

    fn lines(file: &File) -> Vec<&Line> {
        file.hunks.iter().flatten().flatten().collect()
    }

    fn adding(path: &str, text: &str) -> String {
        let added = String::from_iter(text.lines().map(|line| format!("+{line}\n")));
        format!(
            "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{} @@\n{added}",
            text.lines().count()
        )
    }

    #[test]
    fn a_generated_or_long_file_is_folded_and_can_be_opened() {
        let (lock, long) = (adding("a.lock", "x\n"), adding("b.py", &"x\n".repeat(6000)));
        let all = [lock, long, adding("c.py", "x\n")].concat();
        let shown = Vec::from_iter(
            between("", &all).iter().map(|file| (file.is_folded, file.added, lines(file).len())),
        );
        assert_eq!(shown, [(true, 1, 0), (true, 6000, 0), (false, 1, 1)]);
        assert_eq!(lines(&super::between("", &all, Extent::File("b.py"))[0]).len(), 6000);
    }

    #[test]
    fn a_whole_file_has_the_lines_that_no_diff_has() {
        let base = String::from_iter((0..40).map(|number| format!("{number}\n")));
        let [left, right] = ["5\n6", "30\n"]
            .map(|edited| diff(&base, &base.replacen(edited, &format!("new\n{edited}"), 1)));
        let shown = super::between(&left, &right, Extent::Whole { path: "f.py", base: &base });
        let texts = lines(&shown[0])
            .into_iter()
            .filter(|line| line.new.is_some())
            .map(|line| format!("{}\n", line.spans[0].0));
        assert_eq!(String::from_iter(texts), base.replace("30\n", "new\n30\n"));
    }

    #[test]
    fn a_rename_is_one_however_each_side_came_by_the_file() {
        let moves =
            "diff --git a/f.py b/g.py\nsimilarity index 100%\nrename from f.py\nrename to g.py\n";
        let (text, edited) = ("a\nb\nc\nd\n", "a\nb\nc\ne\n");
        let deletes = "diff --git a/f.py b/f.py\ndeleted file mode 100644\n--- a/f.py\n+++ /dev/null\n@@ -1,4 +0,0 @@\n-a\n-b\n-c\n-d\n";
        for (left, right, expected) in [
            (diff(text, edited), moves.to_owned(), ("g.py", "renamed from f.py", 1)),
            (moves.to_owned(), diff(text, edited), ("f.py", "renamed from g.py", 1)),
            (adding("f.py", text), adding("g.py", edited), ("g.py", "renamed from f.py", 1)),
            (
                diff(text, edited),
                deletes.to_owned() + &adding("g.py", edited),
                ("g.py", "renamed from f.py", 0),
            ),
            (moves.to_owned(), deletes.to_owned() + &adding("g.py", "z\n"), ("g.py", "", 1)),
        ] {
            let shown = between(&left, &right);
            assert_eq!(
                Vec::from_iter(shown.iter().map(|file| (
                    &*file.path,
                    file.notes.concat(),
                    file.added
                ))),
                [(expected.0, expected.1.to_owned(), expected.2)]
            );
        }
    }

    #[test]
    fn each_changed_word_of_a_long_line_is_marked_and_shown() {
        let line = |first: &str, second: &str| {
            format!("{0}{first} {0}{second} end\n", "word ".repeat(2000))
        };
        let shown = between("", &diff(&line("one", "two"), &line("three", "four")));
        let spans = &lines(&shown[0])[1].spans;
        assert_eq!(
            Vec::from_iter(spans.iter().filter(|span| span.2).map(|span| &span.0)),
            ["three", "four"]
        );
        assert!(spans.iter().map(|span| span.0.len()).sum::<usize>() < 500, "{spans:?}");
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
            for line in shown.iter().flat_map(lines) {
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
        let [old, new] = [0, 1].map(|at| &lines(&shown[0])[at].spans);
        assert_eq!(
            (&old[0], &old[2]),
            (&("return".into(), Token::Keyword, false), &("f".into(), Token::Function, false))
        );
        assert_eq!(
            (&new[4], new.last().unwrap()),
            (&("2".into(), Token::Literal, true), &("␍".into(), Token::Comment, true))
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
