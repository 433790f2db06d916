//! The texts of files in the mirror, for inspecting them.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use regatta_git::{Error, nul_separated};
use regatta_inspect::Change;

use super::Mirror;

const MAX_FILE_BYTES: usize = 1 << 20;
/// For a diff, and for the files that are read at one time.
const MAX_BYTES: usize = 16 << 20;
const MAX_NAMES: usize = 200;
const MAX_MENTIONS: usize = 500;

impl Mirror {
    /// Writes the difference between two flattened trees as a diff, without binary files' content.
    pub async fn write_text_diff(&self, from: &str, to: &str, file: &Path) -> Result<(), Error> {
        let diff = self.git().command(["diff-tree", "-r", "-p", "--find-renames", from, to]);
        diff.output_file(file)?.run().await.map(drop)
    }

    /// The change between two flattened trees, with its files' texts. `diff` holds their text diff.
    pub async fn change(&self, from: &str, to: &str, diff: &Path) -> Result<Change, Error> {
        let mut bytes = Vec::new();
        fs_err::File::open(diff)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
        let mut change = Change::parse(&String::from_utf8_lossy(&bytes));
        let names = change
            .files
            .iter()
            .flat_map(|file| [format!("{from}:{}", file.old_path), format!("{to}:{}", file.path)]);
        let mut texts = self.texts(names.collect()).await?.into_iter();
        for text in change.files.iter_mut().flat_map(|file| [&mut file.before, &mut file.after]) {
            if let Some(whole) = texts.next().flatten() {
                *text = whole;
            }
        }
        Ok(change)
    }

    /// The paths and texts of the files in a flattened tree that have one of these words.
    pub async fn mentions(
        &self,
        files: &str,
        words: BTreeSet<String>,
    ) -> Result<Vec<(String, String)>, Error> {
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let words = words.into_iter().take(MAX_NAMES).flat_map(|word| ["-e".to_owned(), word]);
        let found = self
            .git()
            .command(["grep", "-l", "-z", "-I", "-w", "-F"])
            .args(words)
            .arg(files)
            .output()
            .await?;
        let names = nul_separated(&found.stdout)
            .take(MAX_MENTIONS)
            .map(|name| name.to_string_lossy().into_owned());
        let names: Vec<String> = names.collect();
        let texts = names.iter().zip(self.texts(names.clone()).await?);
        Ok(texts
            .filter_map(|(name, text)| Some((name.split_once(':')?.1.to_owned(), text?)))
            .collect())
    }

    /// What each `tree:path` holds, unless that is nothing or too much.
    async fn texts(&self, names: Vec<String>) -> Result<Vec<Option<String>>, Error> {
        let (git, mut room) = (self.git(), MAX_BYTES);
        let names: String =
            names.iter().map(|name| name.replace(['\n', '\r'], "?") + "\n").collect();
        let listing = git.command(["cat-file", "--batch-check"]).input(names).text().await?;
        let blob = |line: &'_ str| {
            let (id, size) = line.split_once(" blob ").filter(|(id, _)| !id.contains(':'))?;
            let size = size.parse().ok().filter(|size| *size <= MAX_FILE_BYTES.min(room))?;
            room -= size;
            Some((id.to_owned(), size))
        };
        let blobs: Vec<Option<(String, usize)>> = listing.lines().map(blob).collect();
        let ids: String = blobs.iter().flatten().map(|(id, _)| format!("{id}\n")).collect();
        // With an empty header, each is a line feed, its content, and a line feed.
        let contents = git.command(["cat-file", "--batch="]).input(ids).run().await?;
        let mut rest = contents.as_slice();
        let mut next = |size: usize| {
            Some(String::from_utf8_lossy(&rest.split_off(..size + 2)?[1..=size]).into_owned())
        };
        Ok(blobs.into_iter().map(|blob| next(blob?.1)).collect())
    }
}
