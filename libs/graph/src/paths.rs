//! The paths of a lease: files, folders and globs.
//!
//! A pattern covers what it names and everything under that. One search answers both whether it
//! covers a file and whether two patterns could cover the same one, so the answers cannot disagree.

use std::collections::HashSet;

use regatta_proto::TaskSpec;

const ANY_DEPTH: &str = "**";
const MAX_BYTES: usize = 1024;
const MAX_ALTERNATIVES: usize = 64;

/// A path as people write it, as plain patterns from the root: one for each choice in its braces.
pub fn normalize(written: &str) -> Result<Vec<String>, String> {
    if written.len() > MAX_BYTES || written.contains(char::is_control) {
        return Err(format!("a path has at most {MAX_BYTES} bytes, and no control characters"));
    }
    let plain = |choice: String| {
        let has_drive =
            matches!(choice.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        let mut leaves = has_drive || choice.starts_with('/') || choice.starts_with("~/");
        let mut parts = Vec::new();
        for part in choice.split('/') {
            match part {
                "" | "." => {}
                ".." => leaves |= parts.pop().is_none_or(|above| above == ANY_DEPTH),
                part => parts.push(part),
            }
        }
        match parts.as_slice() {
            _ if choice.is_empty() => Err("a path is empty".to_owned()),
            _ if choice.starts_with('!') => {
                Err(format!("`{written}` excludes paths, which a lease cannot"))
            }
            _ if choice.contains(", ") || (choice.contains(',') && choice.contains('{')) => {
                Err(format!(
                    "`{written}` looks like several paths; give each as a string of its own, or write a comma as `?`"
                ))
            }
            _ if leaves => Err(format!("the path `{written}` leaves the repository")),
            _ if parts.iter().any(|part| part.eq_ignore_ascii_case(".git")) => {
                Err(format!("the path `{written}` is inside .git"))
            }
            [] => Ok(ANY_DEPTH.to_owned()),
            [.., last] if choice.ends_with('/') && looks_like_a_file(last) => {
                Ok(parts.join("/") + "/**")
            }
            parts => Ok(parts.join("/")),
        }
    };
    let choices = expand(written.trim().replace('\\', "/"))
        .ok_or_else(|| format!("`{written}` stands for more than {MAX_ALTERNATIVES} paths"))?;
    choices.into_iter().map(plain).collect()
}

/// Braces without a comma are part of a name.
fn expand(pattern: String) -> Option<Vec<String>> {
    let (mut done, mut pending) = (Vec::new(), vec![pattern]);
    while let Some(pattern) = pending.pop() {
        let braces = pattern.match_indices('}').find_map(|(close, _)| {
            let open = pattern[..close].rfind('{')?;
            let inside = &pattern[open + 1..close];
            (inside.contains(',') && !inside.contains('}')).then_some((open, inside, close))
        });
        match braces {
            Some((open, inside, close)) => pending.extend(
                inside
                    .rsplit(',')
                    .map(|choice| [&pattern[..open], choice, &pattern[close + 1..]].concat()),
            ),
            None => done.push(pattern),
        }
        if done.len() + pending.len() > MAX_ALTERNATIVES {
            return None;
        }
    }
    Some(done)
}

/// Whether a normalised pattern covers a file.
pub fn covers(pattern: &str, file: &str) -> bool {
    let mut pattern = segments(pattern, true);
    pattern.push(Part::Run);
    meet(&pattern, &segments(file, false), names_meet)
}

/// Whether two normalised patterns could cover the same file. Where a `**` could reach into a name
/// with an extension, that name is taken for a file's: `**/*.md` and `src/lib.rs` are apart.
pub fn overlap(a: &str, b: &str) -> bool {
    // Most pairs part ways before their first wildcard.
    let is_plain = |name: &str| !name.contains(['*', '?']);
    let mut pairs = a.split('/').zip(b.split('/')).take_while(|(a, b)| is_plain(a) && is_plain(b));
    if pairs.any(|(a, b)| a != b) {
        return false;
    }
    holds_some(a, b) || holds_some(b, a)
}

/// Whether something that `inner` names is, or is under, something that `outer` names.
fn holds_some(outer: &str, inner: &str) -> bool {
    let is_file = looks_like_a_file(outer);
    let (mut outer, inner) = (segments(outer, true), segments(inner, true));
    if !is_file {
        outer.push(Part::Run);
        return meet(&outer, &inner, names_meet);
    }
    // It is a folder after all where the other pattern names it and goes on.
    let mut named = (1..inner.len()).filter(|end| matches!(inner[end - 1], Part::One(_)));
    meet(&outer, &inner, names_meet) || named.any(|end| meet(&outer, &inner[..end], names_meet))
}

/// `lib.rs` does, and `App.Core`, `conf.d` and `v1.2` do not.
fn looks_like_a_file(pattern: &str) -> bool {
    let name = pattern.rsplit('/').next().unwrap_or(pattern);
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    let is_short_word = (1..=5).contains(&extension.len())
        && extension.bytes().all(|byte| byte.is_ascii_lowercase());
    !stem.is_empty() && is_short_word && extension != "d"
}

/// The patterns by which two tasks may not run at once, if there are any.
pub fn conflict<'a>(a: Lease<'a>, b: Lease<'a>) -> Option<(&'a str, &'a str)> {
    let first = |these: &'a [String], those: &'a [String]| {
        let mut pairs =
            these.iter().flat_map(|this| those.iter().map(move |that| (&**this, &**that)));
        pairs.find(|(this, that)| overlap(this, that))
    };
    first(a.writes, b.writes)
        .or_else(|| first(a.writes, b.reads))
        .or_else(|| first(a.reads, b.writes))
}

/// What a task holds while it runs.
#[derive(Clone, Copy)]
pub struct Lease<'a> {
    /// What no other may write.
    pub reads: &'a [String],
    /// What no other may read or write.
    pub writes: &'a [String],
}

impl<'a> Lease<'a> {
    /// That of a task whose paths are normalised.
    pub fn of(task: &'a TaskSpec) -> Self {
        Self {
            reads: &task.reads,
            writes: task.writes.as_ref().map_or(&[], |paths| &paths.patterns),
        }
    }

    /// Whether it holds nothing.
    pub fn is_empty(self) -> bool {
        self.reads.is_empty() && self.writes.is_empty()
    }
}

/// An item of a sequence, or any number of them.
enum Part<T> {
    One(T),
    Run,
}

/// A name's characters, with none for `?`.
type Name = Vec<Part<Option<char>>>;

fn segments(path: &str, is_pattern: bool) -> Vec<Part<Name>> {
    let character = |c| match c {
        '*' if is_pattern => Part::Run,
        '?' if is_pattern => Part::One(None),
        c => Part::One(Some(c)),
    };
    let segment = |name: &str| match name {
        ANY_DEPTH if is_pattern => Part::Run,
        name => Part::One(name.chars().map(character).collect()),
    };
    path.split('/').map(segment).collect()
}

fn names_meet(a: &Name, b: &Name) -> bool {
    meet(a, b, |a, b| a.is_none() || b.is_none() || a == b)
}

/// Whether some sequence fits both patterns.
fn meet<T>(a: &[Part<T>], b: &[Part<T>], fit: fn(&T, &T) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![(0, 0)], HashSet::new());
    while let Some((i, j)) = pending.pop() {
        match (a.get(i), b.get(j)) {
            (None, None) => return true,
            (Some(Part::One(x)), Some(Part::One(y))) => {
                pending.extend(fit(x, y).then_some((i + 1, j + 1)))
            }
            // A run ends here, or takes in the other's next part.
            (Some(Part::Run), _) | (_, Some(Part::Run)) if seen.insert((i, j)) => {
                pending.extend((i < a.len()).then_some((i + 1, j)));
                pending.extend((j < b.len()).then_some((i, j + 1)));
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn paths_are_made_plain_or_refused() {
        for (written, plain) in [
            ("./src//a/", "src/a"),
            (r"src\a\*.rs", "src/a/*.rs"),
            ("a/../b", "b"),
            ("next.js/", "next.js/**"),
            (".", "**"),
            ("{a,b/{c,d}}.rs", "a.rs b/c.rs a.rs b/d.rs"),
            ("app/[id]/{name}", "app/[id]/{name}"),
        ] {
            assert_eq!(normalize(written).unwrap().join(" "), plain);
        }
        for written in [
            "../a",
            "a/../..",
            "/etc",
            r"C:\a",
            "~/a",
            "**/../a",
            "{a,..}",
            "a/.git/b",
            "!tests",
            "a.py, b.py",
            "src/{a,b",
            " ",
            &"{a,b}".repeat(7),
        ] {
            assert!(normalize(written).is_err(), "{written}");
        }
    }

    #[test]
    fn patterns_overlap_if_a_file_could_be_in_both() {
        for (a, b, expected) in [
            ("src", "src/a.rs", true),
            ("src/a", "src/ab", false),
            ("src/*.rs", "src/a*", true),
            ("src/*.rs", "src/*.py", false),
            ("*.md", "docs", false),
            ("**/*.md", "docs", true),
            ("**/*.md", "src/lib.rs", false),
            ("**/*.md", "**/*.rs", false),
            ("conf.d", "conf.d/*.toml", true),
            ("src/**/tests", "src/a/**", true),
            ("**", "a.txt", true),
            ("src/App.Core", "**/*.cs", true),
            ("conf.d", "**/*.toml", true),
        ] {
            assert_eq!([overlap(a, b), overlap(b, a)], [expected; 2], "{a} and {b}");
        }
    }

    #[test]
    fn a_files_name_is_no_pattern() {
        assert!(covers("src/*.rs", "src/*.rs") && covers("conf.d", "conf.d/a"));
        assert!(
            !covers("src/a.rs", "src/*.rs") && !covers("a/b", "**") && !covers("*.rs", "src/a.rs")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]
        #[test]
        fn patterns_that_cover_one_file_overlap(
            a in r"(\*\*|[ab*?]{1,2})(/(\*\*|[ab*?]{1,2})){0,2}",
            b in r"(\*\*|[ab*?]{1,2})(/(\*\*|[ab*?]{1,2})){0,2}",
            file in "[ab]{1,2}(/[ab]{1,2}){0,3}",
        ) {
            prop_assert!(overlap(&a, &b) || !(covers(&a, &file) && covers(&b, &file)));
        }
    }
}
