//! Candidates that come from git alone: a patch, a branch, or a winner merged with its target.

use std::path::Path;

use regatta_graph::name_some;
use regatta_proto::{Branch, Candidate, Failure, FailureKind, Merge, Patch};

use super::{Error, Run, index, patch};
use crate::files;
use crate::mirror::{Heads, Mirror};

impl Run<'_> {
    pub(super) async fn apply_patch(&mut self, mirror: &Mirror, work: &Patch) -> Result<(), Error> {
        let file = self.folder.join("given.patch");
        self.host.blobs.download(&work.diff.clone().unwrap_or_default(), &file).await?;
        let mut given = fs_err::read(&file)?;
        if patch::is_encoded_mail(&given) {
            given = self.decode_mail(mirror, &file).await?;
        }
        if given.trim_ascii().is_empty() {
            return Ok(());
        }
        let (git, base) = (self.own_index(mirror)?, &self.job.base);
        // A patch may change the files in a submodule, or else the commit that it is at.
        let mut starts = vec![mirror.flatten(base).await?, base.clone()];
        starts.dedup();

        let (readings, mut complaint) = (patch::readings(&given), None);
        let tries: Vec<_> = starts
            .iter()
            .flat_map(|start| readings.iter().map(move |reading| (start, reading)))
            .collect();
        for (start, reading) in tries {
            git.command(["read-tree", start]).run().await?;
            match index::apply(&git, reading).await {
                Ok(()) => {
                    let tree = git.command(["write-tree"]).text().await?;
                    self.require_moved_submodules(mirror, &tree).await?;
                    let tree = self.through_filters(mirror, &tree, &[]).await?;
                    self.result.candidate =
                        self.commit_candidate(mirror, base, &tree, &Heads::new()).await?;
                    return self.inspect(mirror, patch::message(&fs_err::read(&file)?)).await;
                }
                Err(regatta_git::Error::Failed { complaint: words, .. }) => {
                    complaint.get_or_insert(words)
                }
                Err(error) => return Err(error.into()),
            };
        }
        Err(patch::failure(&given, &complaint.unwrap_or_default()).into())
    }

    async fn decode_mail(&self, mirror: &Mirror, mailbox: &Path) -> Result<Vec<u8>, Error> {
        let (git, folder) = (mirror.git(), tempfile::tempdir_in(&self.folder)?);
        git.command(["mailsplit", "-b", &format!("-o{}", folder.path().display())])
            .arg(mailbox)
            .run()
            .await?;
        let (mut mails, mut decoded) = (files::children(folder.path()), Vec::new());
        mails.sort();
        for mail in mails {
            let [message, patch] = ["message", "patch"].map(|part| mail.with_extension(part));
            git.command(["mailinfo"]).args([&message, &patch]).input_file(&mail)?.run().await?;
            decoded.extend(fs_err::read(patch)?);
        }
        Ok(decoded)
    }

    /// A submodule that a patch moves must not be checked empty for want of its new commit.
    async fn require_moved_submodules(&self, mirror: &Mirror, tree: &str) -> Result<(), Error> {
        self.require_submodules_of(mirror, tree).await?;
        for new in mirror.git().submodules(tree).await? {
            let was_there = mirror
                .direct_submodules(&self.job.base)
                .await?
                .iter()
                .any(|old| old.path == new.path);
            if was_there && mirror.git().commit(&new.commit).await?.is_none() {
                let message = format!(
                    "the patch moves the submodule {} to {}, which the host lacks",
                    new.path, new.commit
                );
                return Err(Failure::new(FailureKind::Conflict, message)
                    .with_hint("commit it, and enter it with --branch")
                    .into());
            }
        }
        Ok(())
    }

    pub(super) async fn import_branch(
        &mut self,
        mirror: &Mirror,
        work: &Branch,
    ) -> Result<(), Error> {
        let (git, base) = (mirror.git(), &self.job.base);
        self.require_commit(mirror, &work.commit).await?;
        self.result.candidate = match git
            .command(["merge-base", base, &work.commit])
            .answer()
            .await?
        {
            Some(ancestor) if ancestor == *base => {
                // Its commits are stored as they are, with whatever a later one took out again.
                let history = self.folder.join("history.diff");
                git.command(["log", "--patch", "--diff-merges=first-parent", "--format=From %H"])
                    .arg(format!("{base}..{}", work.commit))
                    .output_file(&history)?
                    .run()
                    .await?;
                self.require_no_secret(&history).await?;
                self.store_candidate(mirror, base, &work.commit, &git.tree(&work.commit).await?)
                    .await?
            }
            Some(ancestor) => {
                self.require_commit(mirror, &ancestor).await?;
                let conflicts = |paths: &[String]| conflict("the branch", "the base", paths);
                self.transplant(mirror, [&ancestor, &work.commit, base], conflicts).await?
            }
            None => {
                return Err(Failure::new(
                    FailureKind::Conflict,
                    "the branch shares no history with the base",
                )
                .into());
            }
        };
        let messages = git.command([
            "log",
            "--max-count=100",
            "--format=%B",
            &format!("{base}..{}", work.commit),
        ]);
        self.inspect(mirror, messages.text().await?).await
    }

    pub(super) async fn merge(&mut self, mirror: &Mirror, work: &Merge) -> Result<(), Error> {
        let candidate = work.candidate.clone().unwrap_or_default();
        self.require_commit(mirror, &work.onto).await?;
        self.fetch(mirror, &candidate).await?;
        let conflicts = |paths: &[String]| {
            let branch = format!("regatta/{}", self.ticket.mission_id);
            conflict("the winner", "the target", paths)
                .with_hint(format!("merge {branch} by hand, or race again"))
        };
        self.result.candidate = self
            .transplant(mirror, [&candidate.base, &candidate.commit, &work.onto], conflicts)
            .await?;
        Ok(())
    }

    async fn transplant(
        &self,
        mirror: &Mirror,
        commits: [&str; 3],
        conflicts: impl Fn(&[String]) -> Failure,
    ) -> Result<Option<Candidate>, Error> {
        let merged = self
            .merge_commit(mirror, commits, &self.job.commit_message)
            .await?
            .map_err(|paths| conflicts(&paths))?;
        self.store_candidate(mirror, commits[2], &merged.commit, &merged.tree).await
    }
}

fn conflict(ours: &str, theirs: &str, paths: &[String]) -> Failure {
    Failure::new(
        FailureKind::Conflict,
        format!("{ours} conflicts with {theirs} in {}", name_some(paths)),
    )
}
