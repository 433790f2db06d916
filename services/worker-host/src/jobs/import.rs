//! Candidates that come from git alone: a patch or a branch.

use std::path::Path;

use regatta_proto::{Branch, Failure, FailureKind, Patch};

use regatta_git::Commit;

use super::message::Authorship;
use super::{Error, Run, index, patch};
use crate::files;
use crate::mirror::{Heads, Mirror};

impl Run<'_> {
    pub(super) async fn apply_patch(&mut self, mirror: &Mirror, work: &Patch) -> Result<(), Error> {
        let file = self.folder.join("given.patch");
        self.host.blobs.download(&work.diff.clone().unwrap_or_default(), &file).await?;
        let mut given = fs_err::read(&file)?;
        let mut mails = Vec::new();
        if patch::is_mail(&given) {
            let decoded;
            (decoded, mails) = self.read_mail(mirror, &file).await?;
            if patch::is_encoded_mail(&given) {
                given = decoded;
            }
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
                    let authorship = self.authorship_of(mirror, &tree, &mails).await?;
                    self.result.candidate = self
                        .commit_candidate(mirror, base, &tree, &Heads::new(), authorship)
                        .await?;
                    return self
                        .finish_candidate(mirror, None, patch::message(&fs_err::read(&file)?))
                        .await;
                }
                Err(regatta_git::Error::Failed { complaint: words, .. }) => {
                    complaint.get_or_insert(words)
                }
                Err(error) => return Err(error.into()),
            };
        }
        Err(patch::failure(&given, &complaint.unwrap_or_default()).into())
    }

    /// That of the commits that people made, or without any one that is written from the task.
    async fn authorship_of(
        &self,
        mirror: &Mirror,
        files: &str,
        commits: &[Commit],
    ) -> Result<Authorship, Error> {
        match Authorship::of_all(commits) {
            given if given.message.trim().is_empty() => {
                self.describe(mirror, files, Default::default()).await
            }
            given => Ok(self.signed(given)),
        }
    }

    /// The patches in a mailbox, decoded, and the author and the message of each.
    async fn read_mail(
        &self,
        mirror: &Mirror,
        mailbox: &Path,
    ) -> Result<(Vec<u8>, Vec<Commit>), Error> {
        let (git, folder) = (mirror.git(), tempfile::tempdir_in(&self.folder)?);
        git.command(["mailsplit", "-b", &format!("-o{}", folder.path().display())])
            .arg(mailbox)
            .run()
            .await?;
        let (mut mails, mut decoded, mut commits) =
            (files::children(folder.path()), Vec::new(), Vec::new());
        mails.sort();
        for mail in mails {
            let [message, patch] = ["message", "patch"].map(|part| mail.with_extension(part));
            let read = git.command(["mailinfo"]).args([&message, &patch]).input_file(&mail)?;
            let (headers, body) =
                (read.text().await?, files::small_text(&message).unwrap_or_default());
            let [name, email, subject] = ["Author: ", "Email: ", "Subject: "].map(|header| {
                headers.lines().find_map(|line| line.strip_prefix(header)).unwrap_or_default()
            });
            let author = if name.is_empty() { String::new() } else { format!("{name} <{email}>") };
            commits.push(Commit {
                author,
                message: format!("{subject}\n\n{body}"),
                ..Commit::default()
            });
            decoded.extend(fs_err::read(patch)?);
        }
        Ok((decoded, commits))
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
        let range = format!("{base}..{}", work.commit);
        let commits = git.commits(&["--no-merges", "--max-count=100", &range]).await?;
        let authorship =
            self.authorship_of(mirror, &mirror.flatten(&work.commit).await?, &commits).await?;
        self.result.candidate = match git
            .command(["merge-base", base, &work.commit])
            .answer()
            .await?
        {
            Some(ancestor) if ancestor == *base => {
                // Its commits are stored as they are, with whatever a later one took out again.
                let history = self.folder.join("history.diff");
                git.command(["log", "--patch", "--diff-merges=first-parent", "--format=From %H"])
                    .arg(&range)
                    .output_file(&history)?
                    .run()
                    .await?;
                self.require_no_secret(&history).await?;
                self.store_candidate(
                    mirror,
                    base,
                    &work.commit,
                    &git.tree(&work.commit).await?,
                    authorship,
                )
                .await?
            }
            Some(ancestor) => {
                self.require_commit(mirror, &ancestor).await?;
                let sides = ["the branch", "the base"];
                self.transplant(mirror, [&ancestor, &work.commit, base], authorship, sides).await?
            }
            None => {
                return Err(Failure::new(
                    FailureKind::Conflict,
                    "the branch shares no history with the base",
                )
                .into());
            }
        };
        let remarks = commits.into_iter().map(|commit| commit.message).collect();
        self.finish_candidate(mirror, None, remarks).await
    }
}
