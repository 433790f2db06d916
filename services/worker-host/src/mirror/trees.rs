//! Questions about the mirror's trees. Jobs ask the same ones again and again, so answers are kept.

use std::path::PathBuf;
use std::sync::Arc;

use regatta_git::{Difference, Error, nul_separated};
use regatta_runtime::ids;

use super::{Mirror, Origin};

impl Mirror {
    /// The tree of a commit that the mirror has.
    pub async fn tree(&self, commit: &str) -> Result<String, Error> {
        let git = self.git();
        match is_id(commit) {
            true => self.known.trees.get_or(commit.to_owned(), git.tree(commit)).await,
            false => git.tree(commit).await,
        }
    }

    /// Whether it has a commit. That does not change while a mission goes on, unless the mirror is made anew.
    pub async fn has(&self, commit: &str) -> Result<bool, Error> {
        let git = self.git();
        if matches!(self.origin, Origin::Local(_)) && is_id(commit) {
            let as_commit = format!("{commit}^{{commit}}");
            if self.known.trees.get_or(commit.to_owned(), git.tree(&as_commit)).await.is_ok() {
                return Ok(true);
            }
        }
        Ok(git.commit(commit).await?.is_some())
    }

    /// The files that differ between two trees or commits, and the folders that only one has.
    pub async fn differences(&self, from: &str, to: &str) -> Result<Arc<[Difference]>, Error> {
        let trees = [from, to].map(|id| self.as_known(id));
        if trees[0] == trees[1] {
            return Ok(Arc::default());
        }
        let ask = async {
            let mut found = self.git().differences(from, to, &["-t"]).await?;
            found.retain(|difference| {
                !difference.is_tree() || difference.modes[0] != difference.modes[1]
            });
            Ok(found.into())
        };
        match trees.iter().all(|id| is_id(id)) {
            true => self.known.differences.get_or(trees, ask).await,
            false => ask.await,
        }
    }

    /// The same without the folders.
    pub async fn changed(&self, from: &str, to: &str) -> Result<Vec<Difference>, Error> {
        Ok(self
            .differences(from, to)
            .await?
            .iter()
            .filter(|difference| !difference.is_tree())
            .cloned()
            .collect())
    }

    /// The subjects of the latest commits that people made up to `commit`.
    pub async fn subjects(&self, commit: &str) -> Result<Vec<String>, Error> {
        let ask = async {
            let latest = self.git().commits(&["--no-merges", "--max-count=30", commit]).await?;
            let by_people = latest
                .iter()
                .filter(|commit| !commit.author.is_empty() && !commit.author.contains("[bot]"));
            Ok(by_people
                .filter_map(|commit| Some(commit.message.lines().next()?.to_owned()))
                .collect())
        };
        self.known.subjects.get_or(commit.to_owned(), ask).await
    }

    /// What `ls-tree -r -t -z` prints of a tree.
    pub async fn entries(&self, tree: &str) -> Result<Vec<u8>, Error> {
        self.git().command(["ls-tree", "-r", "-t", "-z", tree]).run().await
    }

    /// The same for what is at, above or under these paths.
    pub async fn entries_at(&self, tree: &str, paths: &[PathBuf]) -> Result<Vec<u8>, Error> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git().with_env("GIT_LITERAL_PATHSPECS", "1");
        let list = git.command(["ls-tree", "-r", "-t", "-z", tree, "--"]).args(paths);
        self.known.entries.get_or((self.as_known(tree), paths.to_vec()), list.run()).await
    }

    /// Whether a tree has at least this many files.
    pub async fn has_files(&self, tree: &str, count: usize) -> Result<bool, Error> {
        let list = self.git().command(["ls-tree", "-r", "-z", "--name-only", tree]);
        let ask = async { Ok(nul_separated(&list.run().await?).count() >= count) };
        self.known.has_files.get_or((self.as_known(tree), count), ask).await
    }

    /// A commit's tree if that is known, so that both have one answer.
    pub(super) fn as_known(&self, id: &str) -> String {
        let id = id.to_owned();
        self.known.trees.get(&id).unwrap_or(id)
    }
}

pub fn is_id(name: &str) -> bool {
    ids::is_hex(name, &[40, 64])
}
