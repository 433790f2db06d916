//! Candidates that come from git alone: a patch, a branch, or a winner merged with its target.

use regatta_proto::{Branch, Failure, FailureKind, Merge, Patch};

use super::{Error, Run, patch};
use crate::files;
use crate::mirror::Mirror;

const MAX_CONFLICTS_NAMED: usize = 10;

impl Run<'_> {
    pub(super) async fn apply_patch(&mut self, mirror: &Mirror, work: &Patch) -> Result<(), Error> {
        let (file, index) = (self.folder.join("given.patch"), self.folder.join("index"));
        self.host.blobs.download(&work.diff.clone().unwrap_or_default(), &file).await?;
        let given = fs_err::read(&file)?;
        if given.trim_ascii().is_empty() {
            return Ok(());
        }
        files::remove(&index.with_extension("lock"))?;
        let git = mirror.git().with_env("GIT_INDEX_FILE", index);
        git.command(["read-tree", &self.job.base]).run().await?;

        let mut complaint = None;
        for reading in patch::readings(&given) {
            let apply = git.command([
                "apply",
                "--cached",
                "--whitespace=nowarn",
                patch::strip_option(&reading),
            ]);
            match apply.input(reading).run().await {
                Ok(_) => {
                    let tree = git.command(["write-tree"]).text().await?;
                    self.result.candidate =
                        self.commit_candidate(mirror, &self.job.base, &tree).await?;
                    return Ok(());
                }
                Err(regatta_git::Error::Failed { complaint: words, .. }) => {
                    complaint.get_or_insert(words)
                }
                Err(error) => return Err(error.into()),
            };
        }
        let complaint = complaint.unwrap_or_default();
        if complaint.starts_with("No valid patches") {
            return Err(Failure::new(FailureKind::Conflict, "the file holds no patch")
                .with_hint("make one with `git diff`")
                .into());
        }
        let message = format!("the patch does not apply: {complaint}");
        Err(Failure::new(FailureKind::Conflict, message)
            .with_hint("give the commit that it was made against as --base")
            .into())
    }

    pub(super) async fn import_branch(
        &mut self,
        mirror: &Mirror,
        work: &Branch,
    ) -> Result<(), Error> {
        let (git, base) = (mirror.git(), &self.job.base);
        self.require_commit(mirror, &work.commit).await?;
        self.result.candidate =
            match git.command(["merge-base", base, &work.commit]).answer().await? {
                Some(ancestor) if ancestor == *base => {
                    self.store_candidate(mirror, base, &work.commit, &git.tree(&work.commit).await?)
                        .await?
                }
                Some(_) => {
                    let tree = mirror
                        .merge(base, &work.commit)
                        .await?
                        .map_err(|paths| conflict("the branch", "the base", &paths))?;
                    self.commit_candidate(mirror, base, &tree).await?
                }
                None => {
                    return Err(Failure::new(
                        FailureKind::Conflict,
                        "the branch shares no history with the base",
                    )
                    .into());
                }
            };
        Ok(())
    }

    pub(super) async fn merge(&mut self, mirror: &Mirror, work: &Merge) -> Result<(), Error> {
        let candidate = work.candidate.clone().unwrap_or_default();
        self.require_commit(mirror, &work.onto).await?;
        self.fetch(mirror, &candidate).await?;
        let tree = mirror
            .transplant(&candidate.base, &candidate.commit, &work.onto)
            .await?
            .map_err(|paths| {
                let branch = format!("regatta/{}", self.ticket.mission_id);
                conflict("the winner", "the target", &paths)
                    .with_hint(format!("merge {branch} by hand, or race again"))
            })?;
        self.result.candidate = self.commit_candidate(mirror, &work.onto, &tree).await?;
        Ok(())
    }
}

fn conflict(ours: &str, theirs: &str, paths: &[String]) -> Failure {
    let mut named = paths[..paths.len().min(MAX_CONFLICTS_NAMED)].join(", ");
    if paths.len() > MAX_CONFLICTS_NAMED {
        named += &format!(" and {} more", paths.len() - MAX_CONFLICTS_NAMED);
    }
    Failure::new(FailureKind::Conflict, format!("{ours} conflicts with {theirs} in {named}"))
}
