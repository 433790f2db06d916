//! A job's own git index, in which it puts a tree together without a worktree.

use std::io;

use regatta_git::Git;

use super::{Error, Run, patch};
use crate::files;
use crate::mirror::Mirror;

impl Run<'_> {
    /// Git on that index. It may hold what an earlier claim left, so begin with `read-tree`.
    pub(super) fn own_index(&self, mirror: &Mirror) -> io::Result<Git> {
        let index = self.folder.join("index");
        files::remove(&index.with_extension("lock"))?;
        Ok(mirror.git().with_env("GIT_INDEX_FILE", index).with_env("GIT_LITERAL_PATHSPECS", "1"))
    }

    /// A tree with these entries, which are in the form that `update-index -z --index-info` reads.
    pub(super) async fn with_entries(
        &self,
        mirror: &Mirror,
        tree: &str,
        entries: Vec<u8>,
    ) -> Result<String, Error> {
        if entries.is_empty() {
            return Ok(mirror.tree(tree).await?);
        }
        let git = self.own_index(mirror)?;
        git.command(["read-tree", tree]).run().await?;
        git.command(["update-index", "--replace", "-z", "--index-info"])
            .input(entries)
            .run()
            .await?;
        Ok(git.command(["write-tree"]).text().await?)
    }
}

/// Applies one of a patch's [readings](patch::readings) to the index.
pub async fn apply(git: &Git, reading: &[u8]) -> Result<(), regatta_git::Error> {
    let args = ["apply", "--cached", "--whitespace=nowarn", patch::strip_option(reading)];
    git.command(args).input(reading).run().await.map(drop)
}
