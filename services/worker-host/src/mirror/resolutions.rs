//! Remembered resolutions of conflicts, kept by `git rerere`: the host's own, and a local user's.
//!
//! Merges here have no worktree, so rerere is shown a scratch one with only the files that conflict.

use std::path::{Path, PathBuf};

use regatta_git::{Error, Git, nul_separated};

use super::{Conflicted, Mirror, Origin};
use crate::files;

impl Mirror {
    /// The merge's tree with every conflict resolved as it was before, if every one was.
    pub async fn resolve(&self, conflicted: &Conflicted) -> Result<Option<String>, Error> {
        let (_alone, scratch) = (self.lock("rerere").await?, tempfile::tempdir_in(&self.folder)?);
        self.borrow_resolutions()?;
        let Some(git) = self.replay_resolutions(conflicted, scratch.path()).await? else {
            return Ok(None);
        };
        if conflicted.paths.iter().any(|path| has_markers(&scratch.path().join("tree").join(path)))
        {
            return Ok(None);
        }
        git.command(["update-index", "--add", "-z", "--stdin"])
            .input(listing(conflicted))
            .run()
            .await?;
        git.command(["write-tree"]).text().await.map(Some)
    }

    /// Remembers that the tree `resolved` is how these conflicts were settled.
    pub async fn remember(&self, conflicted: &Conflicted, resolved: &str) -> Result<(), Error> {
        let (_alone, scratch) = (self.lock("rerere").await?, tempfile::tempdir_in(&self.folder)?);
        let Some(git) = self.replay_resolutions(conflicted, scratch.path()).await? else {
            return Ok(());
        };
        for path in &conflicted.paths {
            let content =
                git.command(["cat-file", "blob", &format!("{resolved}:{path}")]).output().await?;
            if content.code == Some(0) {
                fs_err::write(scratch.path().join("tree").join(path), content.stdout)?;
            }
        }
        git.command(["rerere"]).run().await.map(drop)
    }

    /// Lays the conflicts out in `scratch` and has rerere look at them; none unless all are between lines of text.
    async fn replay_resolutions(
        &self,
        conflicted: &Conflicted,
        scratch: &Path,
    ) -> Result<Option<Git>, Error> {
        let root = scratch.join("tree");
        fs_err::create_dir_all(&root)?;
        files::remove(&self.git_dir().join("MERGE_RR"))?;
        files::remove(&self.git_dir().join("MERGE_RR.lock"))?;
        let git = Git::isolated(&root)
            .with_env("GIT_DIR", self.git_dir())
            .with_env("GIT_WORK_TREE", &root)
            .with_env("GIT_INDEX_FILE", scratch.join("index"))
            .with_config("rerere.enabled", "true");
        git.command(["read-tree", &conflicted.tree]).run().await?;
        git.command(["checkout-index", "-z", "--stdin"])
            .input(listing(conflicted))
            .output()
            .await?;
        if conflicted.paths.is_empty()
            || !conflicted.paths.iter().all(|path| has_markers(&root.join(path)))
        {
            return Ok(None);
        }
        // Rerere takes the two sides from the markers. The index only has to say that there are two.
        let (entries, mut stages) =
            (git.command(["ls-files", "--stage", "-z"]).run().await?, String::new());
        for (entry, path) in
            nul_separated(&entries).filter_map(|entry| entry.to_str()?.split_once(" 0\t"))
        {
            if conflicted.paths.iter().any(|conflict| conflict == path) {
                let nothing = "0".repeat(conflicted.tree.len());
                stages += &format!("0 {nothing}\t{path}\0{entry} 2\t{path}\0{entry} 3\t{path}\0");
            }
        }
        git.command(["update-index", "-z", "--index-info"]).input(stages).run().await?;
        git.command(["rerere"]).run().await?;
        Ok(Some(git))
    }

    /// Copies in the resolutions that the user's own git has recorded.
    fn borrow_resolutions(&self) -> std::io::Result<()> {
        let Origin::Local(source) = &self.origin else { return Ok(()) };
        let is_resolved = |entry: &PathBuf| entry.join("postimage").exists();
        for entry in
            files::children(&source.common_dir.join("rr-cache")).into_iter().filter(is_resolved)
        {
            let own = self.git_dir().join("rr-cache").join(entry.file_name().unwrap_or_default());
            fs_err::create_dir_all(&own)?;
            for file in files::children(&entry) {
                fs_err::copy(&file, own.join(file.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }
}

fn listing(conflicted: &Conflicted) -> String {
    conflicted.paths.iter().map(|path| format!("{path}\0")).collect()
}

/// A link is not followed, so nothing is ever written through one.
fn has_markers(file: &Path) -> bool {
    let is_file = fs_err::symlink_metadata(file).is_ok_and(|metadata| metadata.is_file());
    is_file
        && fs_err::read(file).is_ok_and(|text| {
            text.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< "))
        })
}
