//! The secrets that a change adds.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};

use crate::Secrets;
use crate::shapes::LONGEST;

/// So much of a run of lines is searched at a time.
const BLOCK: usize = 1 << 20;

/// A secret on a line that a diff adds.
#[derive(Debug, PartialEq, Eq)]
pub struct Addition {
    /// The file, from the repository's root.
    pub path: String,
    /// Counting from 1.
    pub line: usize,
    /// As in [`crate::Found`].
    pub name: &'static str,
    /// Likewise.
    pub is_known: bool,
}

#[derive(Default)]
struct Scan {
    path: String,
    /// The lines in a row that were just added, or removed, with the number of the first.
    block: Vec<u8>,
    is_added: bool,
    line: usize,
    added: Vec<(Vec<u8>, Addition)>,
    removed: HashSet<Vec<u8>>,
    /// From the commits before this one.
    kept: Vec<Addition>,
}

impl Secrets {
    /// Reads a unified diff, or a series of them, each after a `From` line. A secret that one only moves is not added.
    pub fn added_by(&self, mut diff: impl BufRead) -> io::Result<Vec<Addition>> {
        let (mut scan, mut line, mut starts_line, mut in_hunk) =
            (Scan::default(), Vec::new(), true, false);
        while diff.by_ref().take(BLOCK as u64).read_until(b'\n', &mut line)? > 0 {
            match line.as_slice() {
                rest if !starts_line => {
                    scan.block.extend(if scan.block.is_empty() { &[] } else { rest })
                }
                // A plain diff has no line before a file's names.
                [b'+', b'+', b'+', b' ', name @ ..]
                    if !in_hunk || (!scan.is_added && is_old_name(&scan.block)) =>
                {
                    scan.search(self, true);
                    let name = String::from_utf8_lossy(name);
                    let name =
                        name.split(['\t', '\n', '\r']).next().unwrap_or_default().trim_matches('"');
                    name.strip_prefix("b/").unwrap_or(name).clone_into(&mut scan.path);
                }
                [sign @ (b'+' | b'-'), rest @ ..] if in_hunk => {
                    if scan.is_added != (*sign == b'+') {
                        scan.search(self, true);
                        scan.is_added = *sign == b'+';
                    }
                    scan.block.extend(rest);
                }
                other => {
                    scan.search(self, true);
                    match other {
                        [b' ' | b'\n' | b'\r', ..] => scan.line = scan.line.saturating_add(1),
                        [b'@', b'@', ..] => (scan.line, in_hunk) = (first_line(other), true),
                        [b'\\', ..] => {}
                        _ => in_hunk = false,
                    }
                    if other.starts_with(b"From ") {
                        scan.end_commit();
                    }
                }
            }
            if scan.block.len() >= BLOCK {
                scan.search(self, false);
            }
            starts_line = line.ends_with(b"\n");
            line.clear();
        }
        scan.search(self, true);
        scan.end_commit();
        Ok(scan.kept)
    }
}

impl Scan {
    fn end_commit(&mut self) {
        let removed = std::mem::take(&mut self.removed);
        let new = self.added.drain(..).filter(|(secret, _)| !removed.contains(secret));
        self.kept.extend(new.map(|placed| placed.1));
    }

    /// Unless the block `is_whole`, its end is kept, since a secret may go on from there.
    fn search(&mut self, secrets: &Secrets, is_whole: bool) {
        const MOST: usize = 1000;
        let sure = self.block.len() - if is_whole { 0 } else { 2 * LONGEST };
        let lines = |text: &[u8]| text.iter().filter(|byte| **byte == b'\n').count();
        for found in
            secrets.find(&self.block).take_while(|found| found.span.start < sure).take(MOST)
        {
            let (secret, line) = (
                self.block[found.span.clone()].to_vec(),
                self.line.saturating_add(lines(&self.block[..found.span.start])),
            );
            if !self.is_added {
                self.removed.insert(secret);
            } else {
                self.added.push((
                    secret,
                    Addition {
                        path: self.path.clone(),
                        line,
                        name: found.name,
                        is_known: found.is_known,
                    },
                ));
            }
        }
        self.line =
            self.line.saturating_add(if self.is_added { lines(&self.block[..sure]) } else { 0 });
        self.block.drain(..sure);
    }
}

fn is_old_name(removed: &[u8]) -> bool {
    removed.rsplit(|byte| *byte == b'\n').nth(1).is_some_and(|line| line.starts_with(b"-- "))
}

/// From `@@ -1,2 +3,4 @@`.
fn first_line(heading: &[u8]) -> usize {
    let heading = String::from_utf8_lossy(heading);
    heading
        .split_once('+')
        .and_then(|halves| halves.1.split([',', ' ']).next()?.parse().ok())
        .unwrap_or(1)
}
