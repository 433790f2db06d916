//! A change reduced to what it does, for comparing it with others.

use std::collections::BTreeSet;

use regatta_proto::{Fingerprint, hash};

use crate::paths::Role;
use crate::task::{Subject, Task};
use crate::{Change, Context, FileChange, effect, harness, lexer};

/// Two lines this near are at the same place.
const PLACE_LINES: usize = 8;

pub fn of(change: &Change, context: Context, task: &Task) -> Fingerprint {
    let mut files: Vec<_> = harness::sources(change, context).collect();
    // Where the task is prose, that is what there is to agree on.
    if files.is_empty() {
        files.extend(change.files.iter().filter(|file| file.role() == Role::Prose));
    }
    files.sort_by_key(|file| &file.path);
    let (mut whole, mut content, mut places) = (String::new(), BTreeSet::new(), BTreeSet::new());
    for file in files {
        if file.edits.is_empty() {
            whole += &format!("{} {} {}\n", file.old_path, file.path, file.after);
        }
        for edit in file.edits_where(false) {
            let (removed, added) =
                (lexer::tokens(&file.path, &edit.removed), lexer::tokens(&file.path, &edit.added));
            let (start, cores) = differing(&removed, &added, |a, b| a.text == b.text);
            let (was, is) = (
                lexer::nesting(&file.path, &edit.removed, &removed),
                lexer::nesting(&file.path, &edit.added, &added),
            );
            let depths = differing(&was, &is, PartialEq::eq)
                .1
                .map(|side| side.iter().map(|run| run.0).collect::<Vec<_>>());
            if cores.iter().all(|core| core.is_empty())
                && (depths[0] == depths[1] || was.len() != is.len())
            {
                continue;
            }
            let line =
                edit.old + removed.get(start).or(removed.last()).map_or(0, |token| token.line);
            let cores = cores.map(|core| core.iter().map(|token| &token.text).collect::<Vec<_>>());
            whole += &format!("{}:{line} {cores:?} {:?}\n", file.path, depths[1]);

            for (sign, tokens) in [('-', &removed), ('+', &added)] {
                // Two messages that are worded alike agree in part.
                let words =
                    tokens.iter().flat_map(|token| pattern!(r"\w+|\S").find_iter(&token.text));
                content.extend(words.map(|word| hash::short(&format!("{sign}{}", word.as_str()))));
            }
            // Two grids, so that neighbours are never wholly apart.
            for line in edit.old..=edit.old + edit.removed.len() {
                let cell = |shift| {
                    hash::short(&format!("{} {shift} {}", file.path, (line + shift) / PLACE_LINES))
                };
                places.extend([cell(0), cell(PLACE_LINES / 2)]);
            }
        }
    }
    let lowest = |hashes: BTreeSet<u32>| hashes.into_iter().take(Fingerprint::MAX_HASHES).collect();
    Fingerprint {
        digest: hash::long(&whole),
        content: lowest(content),
        places: lowest(places),
        prose: prose(change, task),
    }
}

fn prose(change: &Change, task: &Task) -> u64 {
    let comments_count = task.subject != Subject::Code || !task.prose_clauses.is_empty();
    let text = |file: &FileChange| match file.role() {
        Role::Prose | Role::Generated => format!("{} {}\n", file.path, file.after),
        Role::Source if comments_count => effect::comments(file)[1].concat(),
        _ => String::new(),
    };
    hash::long(&change.files.iter().map(text).collect::<String>())
}

/// How many items two lists start alike with, and what is left of each without those and the ones that they end alike with.
fn differing<'a, T>(
    a: &'a [T],
    b: &'a [T],
    same: impl Fn(&T, &T) -> bool,
) -> (usize, [&'a [T]; 2]) {
    let start = a.iter().zip(b).take_while(|(a, b)| same(a, b)).count();
    let end = a[start..]
        .iter()
        .rev()
        .zip(b[start..].iter().rev())
        .take_while(|(a, b)| same(a, b))
        .count();
    (start, [a, b].map(|items| &items[start..items.len() - end]))
}

#[cfg(test)]
mod tests {
    use crate::fixtures::inspected;

    fn digest(files: &[(&str, &str, &str)]) -> u64 {
        inspected(files).fingerprint.unwrap().digest
    }

    #[test]
    fn comments_formatting_tests_and_prose_make_no_difference() {
        let before = "a = 1\nx = f('#', 1)\nb = 2\n";
        let plain = digest(&[("m.py", before, "a = 1\nx = f('#', 2)\nb = 2\n")]);
        let dressed =
            "a=1\n# Why.\nx = f(\n    \"#\",\n    2,\n)\n\"\"\"More\nwords.\"\"\"\nb = 2\n";
        assert_eq!(
            plain,
            digest(&[
                ("m.py", before, dressed),
                ("tests/test_m.py", "", "assert x\n"),
                ("NEWS.md", "", "Two\n")
            ])
        );
        for other in ["a = 2\nx = f('#', 1)\nb = 2\n", "a = 1\nx = f('#!', 2)\nb = 2\n"] {
            assert_ne!(plain, digest(&[("m.py", before, other)]), "{other}");
        }
    }

    #[test]
    fn indentation_does_where_it_has_a_meaning() {
        let (before, inside, after) = ("for x in y:\n    f()\n", "    g()\n", "g()\n");
        let [inside, after] = [inside, after].map(|line| format!("{before}{line}"));
        assert_ne!(digest(&[("m.py", before, &inside)]), digest(&[("m.py", before, &after)]));
        assert_ne!(digest(&[("m.py", &inside, &after)]), digest(&[]));
        assert_eq!(digest(&[("m.c", &inside, &after)]), digest(&[]));
    }

    #[test]
    fn tests_inside_a_rust_file_make_no_difference() {
        let (before, fix) = ("fn f() -> u8 { 1 }\n", "fn f() -> u8 { 2 }\n");
        let tested =
            format!("{fix}\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn two() {{}}\n}}\n");
        assert_eq!(
            digest(&[("src/lib.rs", before, fix)]),
            digest(&[("src/lib.rs", before, &tested)])
        );
    }
}
