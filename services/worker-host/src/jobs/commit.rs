//! Doing to a new candidate what the user's own commit would have had done: the formatter, and the hooks.

use std::collections::BTreeSet;
use std::path::PathBuf;

use regatta_proto::{Candidate, FailureKind, Finding, Severity, Topic};

use super::hooks::Verified;
use super::message::Authorship;
use super::{Error, Run};
use crate::mirror::{Heads, Mirror};
use crate::worktree::{Builder, Worktree};

impl Run<'_> {
    /// Whether [`Self::finish_candidate`] has any program to run, and so needs a worktree.
    pub(super) async fn has_commit_steps(&self, mirror: &Mirror) -> Result<bool, Error> {
        Ok(self.result.candidate.is_some()
            && (!self.job.format.is_empty() || self.hooks(mirror).await?.is_some()))
    }

    /// Formats the job's candidate, puts it through the hooks, and inspects what comes of that.
    /// `held` is the job's worktree if it is in it, and `remarks` are what its author said.
    pub(super) async fn finish_candidate(
        &mut self,
        mirror: &Mirror,
        held: Option<Worktree<'_>>,
        remarks: String,
    ) -> Result<(), Error> {
        let mut refusal = None;
        if self.has_commit_steps(mirror).await? {
            let worktree = match held {
                Some(worktree) => worktree,
                None => self.worktree(mirror).await?.0,
            };
            self.format(&worktree).await?;
            refusal = self.verify_candidate(&worktree).await?;
        }
        if let Some((cause, candidate)) = self.failed_setup().zip(self.result.candidate.as_mut()) {
            candidate.notes.push(format!("it was made and checked with no install, since {cause}"));
        }
        self.inspect(mirror, remarks).await?;
        if let Some((inspection, refusal)) = self.result.inspection.as_mut().zip(refusal) {
            inspection.findings.insert(0, refusal);
        }
        Ok(())
    }

    /// A formatter that fails changes nothing, and leaves the verdict to the checks.
    async fn format(&mut self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let (job, mirror) = (self.job, worktree.mirror);
        let Some(candidate) = self.result.candidate.clone().filter(|_| !job.format.is_empty())
        else {
            return Ok(());
        };
        let files = match self.set_up(worktree, &candidate.commit, Builder::Checks).await {
            Err(Error::Failed(failure)) if failure.kind() == FailureKind::Setup => return Ok(()),
            files => files?,
        };
        let finished = self.shell(worktree, "format", &job.format, self.patience()).await?;
        if !finished.succeeded() {
            let note = format!("it was not formatted, since the formatter {}", finished.describe());
            self.result
                .candidate
                .iter_mut()
                .for_each(|candidate| candidate.notes.push(note.clone()));
            return Ok(());
        }
        let changed = mirror.changed(&mirror.flatten(&candidate.base).await?, &files).await?;
        let own = changed.into_iter().map(|file| file.path).collect();
        let formatted = self.with_edits(worktree, &files, &own).await?;
        self.amend(mirror, &formatted, candidate.message).await
    }

    /// Gives the finding on the candidate if a hook refuses it.
    async fn verify_candidate(
        &mut self,
        worktree: &Worktree<'_>,
    ) -> Result<Option<Finding>, Error> {
        let Some((candidate, settings)) =
            self.result.candidate.clone().zip(self.hooks(worktree.mirror).await?)
        else {
            return Ok(None);
        };
        let commits = [&*candidate.base, &*candidate.commit];
        let Verified { files, message, refusal } =
            self.verify(worktree, &settings, commits, candidate.draft()).await?;
        self.amend(worktree.mirror, &files, message).await?;
        let Some(refusal) = refusal else { return Ok(None) };
        let can_be_reworded = refusal.is_about_message() && self.job.can_reword;

        Ok(Some(Finding {
            topic: Topic::Hook.into(),
            severity: if can_be_reworded { Severity::Note } else { Severity::Disqualifies }.into(),
            message: refusal.describe(),
            ..Finding::default()
        }))
    }

    /// Gives the job's candidate these flattened files and this message.
    pub(super) async fn amend(
        &mut self,
        mirror: &Mirror,
        files: &str,
        message: String,
    ) -> Result<(), Error> {
        let Some(old) = self.result.candidate.clone() else { return Ok(()) };
        let old_files = mirror.flatten(&old.commit).await?;
        if message == old.message && mirror.changed(&old_files, files).await?.is_empty() {
            return Ok(());
        }
        let files = self.through_filters(mirror, files, &[&old.commit]).await?;
        let draft_message =
            if message == old.draft() { String::new() } else { old.draft().to_owned() };
        let authorship = Authorship { author: old.author, message };
        let heads = heads_in(mirror, &old.commit).await?;
        let new = self.commit_candidate(mirror, &old.base, &files, &heads, authorship).await?;
        self.result.candidate = new.map(|new| Candidate { notes: old.notes, draft_message, ..new });
        Ok(())
    }

    /// The tree `files`, with what a program has done to these paths since the worktree was set up with it.
    pub(super) async fn with_edits(
        &self,
        worktree: &Worktree<'_>,
        files: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<String, Error> {
        let mirror = worktree.mirror;
        let new = worktree.new_files(&[], &self.job.build_folders).await?;
        let edits = mirror.changed(files, &worktree.capture(files, &new).await?.files).await?;
        let kept = edits.iter().filter(|edit| paths.contains(&edit.path));
        self.with_entries(mirror, files, kept.flat_map(|edit| edit.index_entry(1)).collect()).await
    }
}

/// Where a commit has each of its submodules.
pub async fn heads_in(mirror: &Mirror, commit: &str) -> Result<Heads, Error> {
    let submodules = mirror.submodules(commit).await?;
    Ok(submodules.into_iter().map(|submodule| (submodule.path, submodule.commit)).collect())
}
