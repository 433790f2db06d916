//! A batch of the merge queue, with a commit for each change, and a graph's whole result.

use prost::Message;
use regatta_git::nul_separated;
use regatta_graph::{name_some, paths};
use regatta_proto::{
    Candidate, Contribution, Failure, FailureKind, Gather, Integrate, LfsFile, Merged,
};

use super::commit::heads_in;
use super::hooks::Verified;
use super::merge::Made;
use super::message::Authorship;
use super::{Error, Run};
use crate::mirror::Mirror;

const MAX_CONFLICTS: usize = 100;

/// The difference between two commits, to be made again elsewhere.
struct Change {
    task_id: String,
    authorship: Authorship,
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
        for Change { task_id, authorship, from, to } in changes {
            let mut merged = Merged { task_id, ..Merged::default() };
            match self.merge_commit(mirror, [&from, &to, &tip], &authorship).await? {
                Ok(made) if made.tree == tree => {}
                Ok(mut made) => {
                    if work.run_hooks {
                        made = self.verify_commit(mirror, &tip, made, &authorship).await?;
                    }
                    (merged.commit, merged.resolved, tip, tree) =
                        (made.commit.clone(), made.resolved, made.commit, made.tree)
                }
                Err(paths) if work.all_or_none => {
                    let subject = authorship.message.lines().next().unwrap_or_default();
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
        &mut self,
        mirror: &Mirror,
        contribution: &Contribution,
    ) -> Result<Change, Error> {
        let Contribution { task_id, message, candidate, resolves, undo, undo_link } =
            contribution.clone();
        let author = candidate.as_ref().map(|winner| winner.author.clone()).unwrap_or_default();
        let authorship = Authorship { author, message };
        let Some(winner) = candidate else {
            self.fetch_link(mirror, &undo_link.unwrap_or_default()).await?;
            let parent = mirror.git().commit(&format!("{undo}^")).await?.unwrap_or_default();
            return Ok(Change { task_id, authorship, from: undo, to: parent });
        };
        self.fetch(mirror, &winner).await?;
        if let Some(earlier) = resolves {
            self.fetch(mirror, &earlier).await?;
            let commits = [&*earlier.base, &*earlier.commit, &*winner.base];
            if let Err(conflicted) = self.merge_files(mirror, None, commits).await? {
                mirror.remember(&conflicted, &mirror.flatten(&winner.commit).await?).await?;
            }
        }
        Ok(Change { task_id, authorship, from: winner.base, to: winner.commit })
    }

    async fn changes_in(&self, mirror: &Mirror, result: &Candidate) -> Result<Vec<Change>, Error> {
        self.fetch(mirror, result).await?;
        let mut changes = Vec::new();
        for commit in mirror.git().commits_between(&result.base, &result.commit).await? {
            let task_id = commit.trailer(regatta_git::TASK_TRAILER).unwrap_or_default().to_owned();
            changes.push(Change {
                task_id,
                authorship: Authorship { author: commit.author, message: commit.message },
                from: commit.parent,
                to: commit.id,
            });
        }
        Ok(changes)
    }

    /// Puts a commit that a merge has made through the user's hooks, and makes it again as they left it.
    async fn verify_commit(
        &mut self,
        mirror: &Mirror,
        parent: &str,
        made: Made,
        by: &Authorship,
    ) -> Result<Made, Error> {
        let mut settings = mirror.git_settings(self.sent_settings()).await?;
        // The message was prepared when the task's own commit was made.
        settings.hooks.retain(|hook| !hook.path.ends_with("/prepare-commit-msg"));
        let (worktree, _) = self.worktree(mirror).await?;
        let Verified { files, message, refusal } =
            self.verify(&worktree, &settings, [parent, &made.commit], &by.message).await?;
        if let Some(refusal) = refusal {
            return Err(refusal.failure(&self.ticket.mission_id).into());
        }
        let files = self.through_filters(mirror, &files, &[&made.commit]).await?;
        let tree =
            mirror.fold(&files, parent, &heads_in(mirror, &made.commit).await?, &message).await?;
        Ok(Made {
            commit: mirror.commit_by(&by.author, &tree, Some(parent), &message).await?,
            tree,
            ..made
        })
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
