//! Submodules as plain folders.
//!
//! The mirror holds the objects of a repository and of its submodules together. A commit is
//! *flattened* into one tree that has each submodule's files in its place, and everything that
//! resets, captures, merges or compares works on that. The result is *folded* back, with a new
//! commit for each submodule that differs. A submodule whose commit the mirror lacks stays a link.

use std::collections::BTreeMap;

use regatta_git::{Error, Submodule, nul_separated};

use super::{Mirror, is_id};

/// For some submodules by their paths, the commit to build on in place of the one in the base.
pub type Heads = BTreeMap<String, String>;

impl Mirror {
    /// The submodules of `commit` that are flattened, outer ones first, with paths from the root.
    pub async fn submodules(&self, commit: &str) -> Result<Vec<Submodule>, Error> {
        let mut all = Vec::new();
        for outer in self.direct_submodules(commit).await? {
            let inner = Box::pin(self.submodules(&outer.commit)).await?;
            let path = outer.path.clone();
            all.push(outer);
            all.extend(inner.into_iter().map(|submodule| Submodule {
                path: format!("{path}/{}", submodule.path),
                ..submodule
            }));
        }
        Ok(all)
    }

    /// The files of `commit` and its submodules: a tree, or the commit itself if it has none.
    pub async fn flatten(&self, commit: &str) -> Result<String, Error> {
        let mut files = commit.to_owned();
        for submodule in self.direct_submodules(commit).await? {
            let inner = Box::pin(self.flatten(&submodule.commit)).await?;
            let entry = format!("040000 tree {}", self.git().tree(&inner).await?);
            files = self.graft(&files, &submodule.path, &entry).await?;
        }
        Ok(files)
    }

    /// The tree that flattens to `files`, which are a change to those of the commit `base`.
    pub async fn fold(
        &self,
        files: &str,
        base: &str,
        heads: &Heads,
        message: &str,
    ) -> Result<String, Error> {
        let (git, mut tree) = (self.git(), files.to_owned());
        let changes = self.differences(base, files).await?;
        if is_id(files) && changes.iter().all(|change| change.path.as_os_str() != ".gitmodules") {
            self.known.lists_submodules.set(tree.clone(), self.lists_submodules(base).await?);
        }
        if !self.lists_submodules(files).await? {
            return Ok(tree);
        }
        let (listed, known) =
            (git.listed_submodules(files).await?, self.direct_submodules(base).await?);
        // One that is no longer listed has been deleted, or has become the repository's own files.
        for Submodule { path, name, .. } in listed {
            let in_base = known
                .iter()
                .find(|submodule| submodule.name == name || submodule.path == path)
                .map(|submodule| &submodule.commit);
            let Some(parent) = heads.get(&path).or(in_base) else { continue };
            let inner = format!("{files}:{path}");
            if git.command(["cat-file", "-t", &inner]).output().await?.stdout != b"tree\n" {
                continue;
            }
            let inner = git.command(["rev-parse", &inner]).text().await?;
            let inner_heads = heads
                .iter()
                .filter_map(|(at, head)| {
                    Some((at.strip_prefix(&format!("{path}/"))?.to_owned(), head.clone()))
                })
                .collect();
            let inner = Box::pin(self.fold(&inner, parent, &inner_heads, message)).await?;
            let link = match git.tree(parent).await? == inner {
                true => parent.clone(),
                false => self.commit(&inner, Some(parent), message).await?,
            };
            tree = self.graft(&tree, &path, &format!("160000 commit {link}")).await?;
        }
        Ok(tree)
    }

    /// The submodules directly in `commit` that are flattened.
    pub async fn direct_submodules(&self, commit: &str) -> Result<Vec<Submodule>, Error> {
        let (git, mut present) = (self.git(), Vec::new());
        if !self.lists_submodules(commit).await? {
            return Ok(present);
        }
        for submodule in git.submodules(commit).await? {
            // Git has no empty folders, so a submodule without files stays a link too.
            if !git.command(["ls-tree", &submodule.commit]).output().await?.stdout.is_empty() {
                present.push(submodule);
            }
        }
        Ok(present)
    }

    /// Most commits have none, and jobs ask about each many times.
    pub async fn lists_submodules(&self, commit: &str) -> Result<bool, Error> {
        let ask = async { Ok(!self.git().listed_submodules(commit).await?.is_empty()) };
        match is_id(commit) {
            true => self.known.lists_submodules.get_or(self.as_known(commit), ask).await,
            false => ask.await,
        }
    }

    /// `tree` with what is at `path` replaced by `entry`: a mode, a type and an id.
    async fn graft(&self, tree: &str, path: &str, entry: &str) -> Result<String, Error> {
        let (git, (folder, name)) = (self.git(), path.rsplit_once('/').unwrap_or(("", path)));
        let siblings = git.command(["ls-tree", "-z", &format!("{tree}:{folder}")]).run().await?;
        let mut entries = format!("{entry}\t{name}\0").into_bytes();
        for sibling in nul_separated(&siblings).map(|sibling| sibling.as_encoded_bytes()) {
            if sibling.splitn(2, |byte| *byte == b'\t').nth(1) != Some(name.as_bytes()) {
                entries.extend([sibling, b"\0"].concat());
            }
        }
        let grafted = git.command(["mktree", "-z", "--missing"]).input(entries).text().await?;
        match folder {
            "" => Ok(grafted),
            _ => Box::pin(self.graft(tree, folder, &format!("040000 tree {grafted}"))).await,
        }
    }
}
