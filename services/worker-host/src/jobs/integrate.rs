//! Three-way merges: a batch of the merge queue, a commit for each change, and a graph's whole result.

use prost::Message;
use regatta_git::nul_separated;
use regatta_graph::{name_some, paths};
use regatta_proto::{
    Candidate, Contribution, Failure, FailureKind, Gather, Integrate, LfsFile, Merged,
};

use super::{Error, Run};
use crate::mirror::{self, Heads, Mirror};

const MAX_CONFLICTS: usize = 100;

/// A commit that a merge has made.
pub struct Made {
    pub commit: String,
    pub tree: String,
    /// Whether it took a remembered resolution.
    resolved: bool,
}

/// The difference between two commits, to be made again elsewhere.
struct Change {
    task_id: String,
    message: String,
    from: String,
    to: String,
}

impl Run<'_> {
    pub(super) async fn integrate(
        &mut self,
        mirror: &Mirror,
        work: &Integrate,
    ) -> Result<(), Error> {
        let mut changes = Vec::new();
        for contribution in &work.contributions {
            changes.push(self.change_from(mirror, contribution).await?);
        }
        if let Some(result) = &work.replay {
            changes.extend(self.changes_in(mirror, result).await?);
        }
        let base = &self.job.base;
        let (mut tip, mut tree) = (base.clone(), mirror.git().tree(base).await?);
        for Change { task_id, message, from, to } in changes {
            let mut merged = Merged { task_id, ..Merged::default() };
            match self.merge_commit(mirror, [&from, &to, &tip], &message).await? {
                Ok(made) if made.tree == tree => {}
                Ok(made) => {
                    (merged.commit, merged.resolved, tip, tree) =
                        (made.commit.clone(), made.resolved, made.commit, made.tree)
                }
                Err(paths) if work.all_or_none => {
                    let subject = message.lines().next().unwrap_or_default();
                    return Err(Failure::new(
                        FailureKind::Conflict,
                        format!("`{subject}` conflicts in {}", name_some(&paths)),
                    )
                    .into());
                }
                Err(paths) if paths.is_empty() => {
                    merged.conflicts.push("a renamed folder".to_owned())
                }
                Err(paths) => merged.conflicts = paths.into_iter().take(MAX_CONFLICTS).collect(),
            }
            self.result.merged.push(merged);
        }
        if tip == *base {
            return Ok(());
        }
        let (candidate, file) =
            (self.store_commits(mirror, base, &tip, &tree).await?, self.folder.join("link"));
        fs_err::write(&file, candidate.encode_to_vec())?;
        self.result.link = Some(self.host.blobs.upload(&file).await?);
        self.result.candidate = Some(candidate);
        Ok(mirror.note_link(&tip)?)
    }

    async fn change_from(
        &self,
        mirror: &Mirror,
        contribution: &Contribution,
    ) -> Result<Change, Error> {
        let Contribution { task_id, message, candidate, resolves, undo, undo_link } =
            contribution.clone();
        let Some(winner) = candidate else {
            self.fetch_link(mirror, &undo_link.unwrap_or_default()).await?;
            let parent = mirror.git().commit(&format!("{undo}^")).await?.unwrap_or_default();
            return Ok(Change { task_id, message, from: undo, to: parent });
        };
        self.fetch(mirror, &winner).await?;
        if let Some(earlier) = resolves
            && let Err(conflicted) = self.merge_files(mirror, &earlier, &winner.base).await?
        {
            mirror.remember(&conflicted, &mirror.flatten(&winner.commit).await?).await?;
        }
        Ok(Change { task_id, message, from: winner.base, to: winner.commit })
    }

    async fn changes_in(&self, mirror: &Mirror, result: &Candidate) -> Result<Vec<Change>, Error> {
        self.fetch(mirror, result).await?;
        let mut changes = Vec::new();
        for commit in mirror.git().commits_between(&result.base, &result.commit).await? {
            let task_id = commit.trailer(regatta_git::TASK_TRAILER).unwrap_or_default().to_owned();
            changes.push(Change {
                task_id,
                message: commit.message,
                from: commit.parent,
                to: commit.id,
            });
        }
        Ok(changes)
    }

    /// The flattened files of `onto` with a candidate's change in them.
    pub(super) async fn merge_files(
        &self,
        mirror: &Mirror,
        candidate: &Candidate,
        onto: &str,
    ) -> Result<mirror::Merged, Error> {
        self.fetch(mirror, candidate).await?;
        merge_flattened(mirror, [&candidate.base, &candidate.commit, onto]).await
    }

    /// Commits the change between two commits on a third, inside submodules too; or names the paths that conflict.
    pub(super) async fn merge_commit(
        &self,
        mirror: &Mirror,
        [from, to, onto]: [&str; 3],
        message: &str,
    ) -> Result<Result<Made, Vec<String>>, Error> {
        let (files, resolved) = match merge_flattened(mirror, [from, to, onto]).await? {
            Ok(files) => (files, false),
            Err(conflicted) => match mirror.resolve(&conflicted).await? {
                Some(files) => (files, true),
                None => return Ok(Err(conflicted.paths)),
            },
        };
        // A submodule that only the change moves keeps the commit that the change gave it.
        let heads = async |commit: &str| -> Result<Heads, Error> {
            Ok(mirror
                .submodules(commit)
                .await?
                .into_iter()
                .map(|submodule| (submodule.path, submodule.commit))
                .collect())
        };
        let (before, mut after, theirs) =
            (heads(from).await?, heads(to).await?, heads(onto).await?);
        after.retain(|path, _| before.get(path) == theirs.get(path));
        let tree = mirror.fold(&files, onto, &after, message).await?;
        Ok(Ok(Made { commit: mirror.commit(&tree, Some(onto), message).await?, tree, resolved }))
    }

    pub(super) async fn gather(&mut self, mirror: &Mirror, work: &Gather) -> Result<(), Error> {
        let (git, tip) = (mirror.git(), &self.job.base);
        self.require_commit(mirror, &work.root).await?;
        self.result.candidate =
            Some(self.store_commits(mirror, &work.root, tip, &git.tree(tip).await?).await?);
        let listing = git
            .command(["ls-tree", "-r", "--name-only", "-z", &mirror.flatten(tip).await?])
            .run()
            .await?;
        let is_there = |pattern: &&String| {
            nul_separated(&listing).any(|file| paths::covers(pattern, &file.to_string_lossy()))
        };
        self.result.missing_artifacts =
            work.artifacts.iter().filter(|pattern| !is_there(pattern)).cloned().collect();
        Ok(())
    }

    /// Stores several commits as one candidate, with the Git LFS files of those in between too.
    async fn store_commits(
        &self,
        mirror: &Mirror,
        base: &str,
        tip: &str,
        tree: &str,
    ) -> Result<Candidate, Error> {
        let mut candidate = self.store_change(mirror, base, tip, tree).await?;
        if !mirror.lfs_store().exists() {
            return Ok(candidate);
        }
        for commit in mirror
            .git()
            .commits_between(base, tip)
            .await?
            .into_iter()
            .filter(|commit| !commit.parent.is_empty())
        {
            let (from, to) =
                tokio::try_join!(mirror.flatten(&commit.parent), mirror.flatten(&commit.id))?;
            for file in mirror.changed_files(&from, &to).await? {
                let Some(object) = &file.lfs_object else { continue };
                let file = LfsFile {
                    content: Some(self.host.blobs.upload(object).await?),
                    path: file.path,
                };
                if !candidate.lfs_files.contains(&file) {
                    candidate.lfs_files.push(file);
                }
            }
        }
        Ok(candidate)
    }
}

/// The flattened files of the third commit, with the change from the first to the second in them.
async fn merge_flattened(
    mirror: &Mirror,
    [from, to, onto]: [&str; 3],
) -> Result<mirror::Merged, Error> {
    let (from, to, onto) =
        tokio::try_join!(mirror.flatten(from), mirror.flatten(to), mirror.flatten(onto))?;
    Ok(mirror.transplant(&from, &to, &onto).await?)
}
