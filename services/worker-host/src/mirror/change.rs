//! The change between two commits, in the forms that the ledger keeps.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use regatta_git::{Error, lfs};
use regatta_proto::DiffStat;

use super::Mirror;

/// A file that a change adds or alters.
pub struct ChangedFile {
    pub path: String,
    /// For a Git LFS file, that of its content.
    pub size: u64,
    /// Where its content is, if it is a Git LFS file whose content the mirror has.
    pub lfs_object: Option<PathBuf>,
}

impl Mirror {
    /// Writes the difference between two flattened trees as a diff, and measures it.
    pub async fn write_diff(&self, from: &str, to: &str, file: &Path) -> Result<DiffStat, Error> {
        let (options, both) =
            (["-r", "--find-renames", "--numstat", "--binary"], file.with_extension("stat"));
        self.git()
            .command(["diff-tree"])
            .args(options)
            .args([from, to])
            .output_file(&both)?
            .run()
            .await?;
        let (mut printed, mut stat) =
            (BufReader::new(fs_err::File::open(&both)?), DiffStat::default());
        // An empty line parts the counts from the diff.
        for line in printed.by_ref().lines() {
            let line = line?;
            if line.is_empty() {
                break;
            }
            let mut counts = line.split('\t').map(str::parse::<u32>);
            stat.files += 1;
            match (counts.next(), counts.next()) {
                (Some(Ok(added)), Some(Ok(removed))) => {
                    stat.insertions = stat.insertions.saturating_add(added);
                    stat.deletions = stat.deletions.saturating_add(removed);
                }
                _ => stat.binary_files += 1,
            }
        }
        std::io::copy(&mut printed, &mut fs_err::File::create(file)?)?;
        fs_err::remove_file(both)?;
        Ok(stat)
    }

    /// Writes the objects of `commit` that `base` lacks as a thin pack.
    pub async fn write_pack(&self, base: &str, commit: &str, file: &Path) -> Result<(), Error> {
        let pack = self.git().command(["pack-objects", "--quiet", "--revs", "--thin", "--stdout"]);
        pack.input(format!("{commit}\n^{base}\n")).output_file(file)?.run().await.map(drop)
    }

    /// The files whose content is new between two flattened trees. One that only moved is not.
    pub async fn changed_files(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>, Error> {
        let git = self.git();
        let changes = self.changed(from, to).await?;
        let former: HashSet<&String> = changes.iter().map(|change| &change.ids[0]).collect();
        let blobs: Vec<(&str, &Path)> = changes
            .iter()
            .filter(|change| {
                !change.is_deleted() && !change.is_submodule() && !former.contains(&change.ids[1])
            })
            .map(|change| (change.ids[1].as_str(), change.path.as_path()))
            .collect();

        let ids: String = blobs.iter().map(|(id, _)| format!("{id}\n")).collect();
        let sizes =
            git.command(["cat-file", "--batch-check=%(objectsize)"]).input(ids).text().await?;
        let (mut files, may_point) = (Vec::new(), self.lfs_store().exists());
        for ((id, path), size) in blobs.into_iter().zip(sizes.lines()) {
            let mut file = ChangedFile {
                path: path.display().to_string(),
                size: size.parse().unwrap_or(0),
                lfs_object: None,
            };
            if may_point
                && file.size <= lfs::MAX_POINTER_BYTES
                && let Some(id) = lfs::pointee(&git.command(["cat-file", "blob", id]).run().await?)
                && let object = lfs::object_path(&self.lfs_store(), id)
                && let Ok(metadata) = fs_err::metadata(&object)
            {
                (file.size, file.lfs_object) = (metadata.len(), Some(object));
            }
            files.push(file);
        }
        Ok(files)
    }
}
