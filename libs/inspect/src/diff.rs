//! A unified diff, read as leniently as `git apply` reads one.

use std::ops::Range;

use crate::impact;

/// Excerpts are laid out at their line numbers, so a hunk's header must not ask for the absurd.
const MAX_LINE_NUMBER: usize = 1 << 20;

/// The files that a diff changes.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// In the diff's order.
    pub files: Vec<FileChange>,
}

/// One file of a [`Change`].
#[derive(Clone, Debug, Default)]
pub struct FileChange {
    /// Where it is now, or where it was if it is deleted.
    pub path: String,
    /// Where it was; the same unless it was renamed.
    pub old_path: String,
    /// Whether the base lacks it.
    pub is_new: bool,
    /// Whether the candidate lacks it.
    pub is_deleted: bool,
    /// Whether the diff shows no lines for it because it is not text.
    pub is_binary: bool,
    /// Its text in the base. Until a caller supplies that, it is the diff's lines with blank ones between.
    pub before: String,
    /// The same in the candidate.
    pub after: String,
    pub(crate) edits: Vec<Edit>,
    /// The lines of the base that the diff has, counting from 0.
    pub(crate) hunks: Vec<Range<usize>>,
    /// Git's mode for it, if the diff sets one; and the id of its new content, if it tells.
    pub(crate) mode: String,
    pub(crate) blob: String,
}

/// A run of removed and added lines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edit {
    /// Where it starts before and after, counting from 0.
    pub old: usize,
    pub new: usize,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

impl Change {
    /// Reads a diff whose paths have prefixes such as `a/` and `b/`.
    pub fn parse(diff: &str) -> Self {
        let (mut files, mut lines): (Vec<FileChange>, _) = (Vec::new(), diff.lines().peekable());
        // Whether the last file has had its `---` line, after which another begins a new file.
        let mut is_named = true;
        while let Some(line) = lines.next() {
            let is_plain_start = line.starts_with("--- ")
                && lines.peek().is_some_and(|next| next.starts_with("+++ "));
            if let Some(paths) = line.strip_prefix("diff --git ") {
                let path = unprefixed(paths.get(paths.len() / 2 + 1..).unwrap_or_default())
                    .unwrap_or_default();
                files.push(FileChange { old_path: path.clone(), path, ..FileChange::default() });
                is_named = false;
            } else if is_plain_start && std::mem::replace(&mut is_named, true) {
                files.push(FileChange::default());
            }
            let Some(file) = files.last_mut() else { continue };
            if is_plain_start {
                let (old, new) =
                    (unprefixed(&line[4..]), lines.next().and_then(|next| unprefixed(&next[4..])));
                (file.is_new, file.is_deleted) = (old.is_none(), new.is_none());
                file.path = new.or(old.clone()).unwrap_or_default();
                file.old_path = old.unwrap_or(file.path.clone());
            } else if let Some(header) =
                pattern!(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@").captures(line)
            {
                let number = |group| {
                    header.get(group).map_or(1, |digits| digits.as_str().parse().unwrap_or(0))
                };
                file.read_hunk([(number(1), number(2)), (number(3), number(4))], &mut lines);
            } else if let Some(path) = line.strip_prefix("rename from ") {
                file.old_path = unquoted(path);
            } else if let Some(path) = line.strip_prefix("rename to ") {
                file.path = unquoted(path);
            } else {
                if let Some(mode) =
                    line.strip_prefix("new mode ").or(line.strip_prefix("new file mode "))
                {
                    mode.clone_into(&mut file.mode);
                } else if let Some((_, after)) =
                    line.strip_prefix("index ").and_then(|ids| ids.split_once(".."))
                {
                    after.clone_into(&mut file.blob);
                }
                file.is_new |= line.starts_with("new file mode");
                file.is_deleted |= line.starts_with("deleted file mode");
                file.is_binary |= line.starts_with("Binary files ") || line == "GIT binary patch";
            }
        }
        Self { files }
    }
}

impl FileChange {
    fn read_hunk<'a>(
        &mut self,
        sides: [(usize, usize); 2],
        lines: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    ) {
        // A side without lines is numbered by the line before it.
        let [mut old, mut new] =
            sides.map(|(start, count)| start.saturating_sub(count.min(1)).min(MAX_LINE_NUMBER));
        let (old_end, new_end) = (old.saturating_add(sides[0].1), new.saturating_add(sides[1].1));
        for (text, start) in [(&mut self.before, old), (&mut self.after, new)] {
            let present = text.bytes().filter(|byte| *byte == b'\n').count();
            text.push_str(&"\n".repeat(start.saturating_sub(present)));
        }
        let (first, mut is_in_edit) = (old, false);
        while old < old_end || new < new_end {
            let Some(line) =
                lines.next_if(|line| line.is_empty() || line.starts_with([' ', '+', '-', '\\']))
            else {
                break;
            };
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", ""));
            if sign == "\\" {
                continue;
            }
            if sign != " " && !is_in_edit {
                self.edits.push(Edit { old, new, ..Edit::default() });
            }
            is_in_edit = sign != " ";
            if let Some(edit) = self.edits.last_mut().filter(|_| is_in_edit) {
                if sign == "+" { &mut edit.added } else { &mut edit.removed }.push(text.to_owned());
            }
            for (other_sign, whole, at) in
                [("+", &mut self.before, &mut old), ("-", &mut self.after, &mut new)]
            {
                if sign != other_sign {
                    whole.extend([text, "\n"]);
                    *at += 1;
                }
            }
        }
        self.hunks.push(first..old);
    }

    /// The added lines, each with its number from 0.
    pub(crate) fn added(&self) -> impl Iterator<Item = (usize, &str)> {
        self.edits.iter().flat_map(|edit| (edit.new..).zip(edit.added.iter().map(String::as_str)))
    }

    /// The removed lines, each with its number from 0.
    pub(crate) fn removed(&self) -> impl Iterator<Item = (usize, &str)> {
        self.edits.iter().flat_map(|edit| (edit.old..).zip(edit.removed.iter().map(String::as_str)))
    }

    /// Its lines outside inline tests, before and after.
    pub(crate) fn outside_tests(&self) -> [Vec<String>; 2] {
        [&self.before, &self.after].map(|text| {
            let tests = impact::inline_tests(&self.path, text);
            let lines = text.lines().enumerate();
            let code = lines.filter(|(at, _)| !tests.iter().any(|test| test.contains(at)));
            code.map(|(_, line)| line.to_owned()).collect()
        })
    }

    /// The edits with only their lines outside inline tests, or else with only those inside.
    pub(crate) fn edits_where(&self, in_tests: bool) -> Vec<Edit> {
        let [before, after] =
            [&self.before, &self.after].map(|text| impact::inline_tests(&self.path, text));
        let part = |start: usize, lines: &[String], tests: &[Range<usize>]| -> Vec<String> {
            let wanted = (start..)
                .zip(lines)
                .filter(|(at, _)| tests.iter().any(|test| test.contains(at)) == in_tests);
            wanted.map(|(_, line)| line.clone()).collect()
        };
        let edits = self.edits.iter().map(|edit| Edit {
            removed: part(edit.old, &edit.removed, &before),
            added: part(edit.new, &edit.added, &after),
            ..*edit
        });
        edits.filter(|edit| !(edit.removed.is_empty() && edit.added.is_empty())).collect()
    }
}

/// The path in a header, unless it says that there is no file.
fn unprefixed(header: &str) -> Option<String> {
    let path = unquoted(header.split('\t').next().unwrap_or_default());
    (path != "/dev/null").then(|| path.split_once('/').map_or(&*path, |(_, rest)| rest).to_owned())
}

/// Undoes git's C-style quoting.
fn unquoted(path: &str) -> String {
    let Some(quoted) = path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return path.to_owned();
    };
    let mut bytes = Vec::new();
    for part in pattern!(r"\\[0-7]{3}|\\.|[^\\]+").find_iter(quoted).map(|part| part.as_str()) {
        match part.strip_prefix('\\') {
            None => bytes.extend(part.bytes()),
            Some("t") => bytes.push(b'\t'),
            Some("n") => bytes.push(b'\n'),
            Some("r") => bytes.push(b'\r'),
            Some(escape) => {
                bytes.push(u8::from_str_radix(escape, 8).unwrap_or(escape.as_bytes()[0]))
            }
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_file_is_read() {
        let diff = "Prose\n--- a/plain\t2026\n+++ b/plain\n@@ -3,2 +3,2 @@\n--- not a header\n+++ nor this\n\n\
                    diff --git \"a/\\346\\227\\245 x\" \"b/\\346\\227\\245 x\"\ndeleted file mode 100644\nBinary files differ\n\
                    diff --git a/old b/newer\nrename from old\nrename to newer\n\
                    diff --git a/new b/new\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+é\n\\ No newline at end of file\n";
        let files = Change::parse(diff).files;
        let seen: Vec<_> = files
            .iter()
            .map(|file| {
                (&*file.old_path, &*file.path, file.is_new, file.is_deleted, file.is_binary)
            })
            .collect();
        assert_eq!(
            seen,
            [
                ("plain", "plain", false, false, false),
                ("日 x", "日 x", false, true, true),
                ("old", "newer", false, false, false),
                ("new", "new", true, false, false)
            ]
        );
        assert_eq!((&*files[0].before, &*files[3].after), ("\n\n-- not a header\n\n", "é\n"));
        assert_eq!(files[0].added().collect::<Vec<_>>(), [(2, "++ nor this")]);
    }
}
