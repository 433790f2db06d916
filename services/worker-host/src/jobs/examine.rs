//! Evidence beyond a candidate's own checks: reading its change, and exams.

use std::collections::BTreeMap;

use regatta_git::nul_separated;
use regatta_graph::{name_some, paths};
use regatta_inspect::{Change, Context, Overlay};
use regatta_proto::{Candidate, ExamKind, Examine, Finding, Paths, Severity, Standards, Topic};

use super::{Error, Run};
use crate::mirror::{Heads, Mirror};

impl Run<'_> {
    /// Inspects the candidate that this job has made. `remarks` are what its author said of it.
    pub(super) async fn inspect(&mut self, mirror: &Mirror, remarks: String) -> Result<(), Error> {
        let Some((candidate, standards)) =
            self.result.candidate.as_ref().zip(self.job.standards.clone())
        else {
            return Ok(());
        };
        let (change, files) = self.change_of(mirror, Some(candidate)).await?;
        let (names, change) =
            blocking(move || (regatta_inspect::names_to_find(&change), change)).await?;
        let mentions = mirror.mentions(&files, names).await?;
        let trespass = self.trespass(mirror, &files, standards.writes.as_ref()).await?;
        let inspect = move || {
            regatta_inspect::inspect(
                &change,
                Context { remarks: &remarks, mentions: &mentions, ..context(&standards) },
            )
        };
        let mut inspection = blocking(inspect).await?;
        inspection.findings.splice(..0, trespass);
        self.result.inspection = Some(inspection);
        Ok(())
    }

    /// The finding on a candidate with these files, if it changes any outside its lease. A rename changes two.
    async fn trespass(
        &self,
        mirror: &Mirror,
        files: &str,
        lease: Option<&Paths>,
    ) -> Result<Option<Finding>, Error> {
        let Some(Paths { patterns }) = lease else { return Ok(None) };
        let changed = mirror.changed(&mirror.flatten(&self.job.base).await?, files).await?;
        let mut outside: Vec<_> =
            changed.iter().map(|difference| difference.path.to_string_lossy()).collect();
        outside.retain(|path| !patterns.iter().any(|pattern| paths::covers(pattern, path)));
        let how = if patterns.is_empty() {
            "is read-only, and changes"
        } else {
            "writes outside its lease:"
        };
        Ok((!outside.is_empty()).then(|| Finding {
            topic: Topic::Lease.into(),
            severity: Severity::Disqualifies.into(),
            message: format!("{how} {}", name_some(&outside)),
            ..Finding::default()
        }))
    }

    pub(super) async fn examine(&mut self, mirror: &Mirror, work: &Examine) -> Result<(), Error> {
        for candidate in work.subject.iter().chain(&work.donor) {
            self.fetch(mirror, candidate).await?;
        }
        let standards = self.job.standards.clone().unwrap_or_default();
        let is_of_tests = work.kind() == ExamKind::Tests;
        let overlay = |subject: &Change, donor: &Change| match is_of_tests {
            true => regatta_inspect::with_tests_of(subject, donor, context(&standards)),
            false => {
                regatta_inspect::original_checks(subject, context(&standards), work.keep_tests)
            }
        };
        let commit =
            self.put_together(mirror, work.subject.as_ref(), work.donor.as_ref(), overlay).await?;
        self.result.checked_tree = mirror.tree(&commit).await?;
        let (worktree, _) = self.worktree(mirror).await?;
        self.result.checks = self.check(&worktree, &commit, &standards.checks, "").await?;
        // Only this kind of failure rules a candidate out.
        if is_of_tests { Ok(()) } else { self.confirm_failures(&worktree, &commit).await }
    }

    /// A commit with the code of `subject`, or else of the base, and the tests of `donor`.
    pub(super) async fn with_tests_of(
        &self,
        mirror: &Mirror,
        subject: Option<&Candidate>,
        donor: &Candidate,
    ) -> Result<String, Error> {
        let standards = self.job.standards.clone().unwrap_or_default();
        let overlay = |subject: &Change, donor: &Change| {
            regatta_inspect::with_tests_of(subject, donor, context(&standards))
        };
        self.put_together(mirror, subject, Some(donor), overlay).await
    }

    /// A commit of `subject` with the files that `overlay` takes from elsewhere.
    async fn put_together(
        &self,
        mirror: &Mirror,
        subject: Option<&Candidate>,
        donor: Option<&Candidate>,
        overlay: impl Fn(&Change, &Change) -> BTreeMap<String, Overlay>,
    ) -> Result<String, Error> {
        let (subject, subjects_files) = self.change_of(mirror, subject).await?;
        let (donor, donors_files) = self.change_of(mirror, donor).await?;
        let files = self
            .lay_over(mirror, &subjects_files, &donors_files, overlay(&subject, &donor))
            .await?;
        let tree = mirror.fold(&files, &self.job.base, &Heads::new(), "Exam\n").await?;
        Ok(mirror.commit(&tree, Some(&self.job.base), "Exam\n").await?)
    }

    /// What a candidate changes, and its files flattened. Without one, that is nothing and the base's.
    async fn change_of(
        &self,
        mirror: &Mirror,
        candidate: Option<&Candidate>,
    ) -> Result<(Change, String), Error> {
        let base = mirror.flatten(&self.job.base).await?;
        let Some(candidate) = candidate else { return Ok((Change::default(), base)) };
        let files = mirror.flatten(&candidate.commit).await?;
        let diff = self.diff_file();
        // The job that made a candidate has just written its diff.
        let is_written = self.result.candidate.as_ref() == Some(candidate)
            && candidate.base == self.job.base
            && candidate.stat.is_some_and(|stat| stat.binary_files == 0)
            && diff.exists();
        if !is_written {
            mirror.write_text_diff(&base, &files, &diff).await?;
        }
        Ok((mirror.change(&base, &files, &diff).await?, files))
    }

    async fn lay_over(
        &self,
        mirror: &Mirror,
        subject: &str,
        donor: &str,
        overlay: BTreeMap<String, Overlay>,
    ) -> Result<String, Error> {
        let base = mirror.flatten(&self.job.base).await?;
        let git = self.own_index(mirror)?;
        git.command(["read-tree", subject]).run().await?;
        let nothing = "0".repeat(self.job.base.len());
        let mut entries: Vec<u8> =
            overlay.keys().flat_map(|path| format!("0 {nothing}\t{path}\0").into_bytes()).collect();
        for (source, tree) in [(Overlay::Base, base.as_str()), (Overlay::Donor, donor)] {
            if overlay.values().any(|origin| *origin == source) {
                let listing = git.command(["ls-tree", "-r", "-z", tree]).run().await?;
                let is_wanted = |entry: &&str| {
                    entry
                        .split_once('\t')
                        .is_some_and(|(_, path)| overlay.get(path) == Some(&source))
                };
                let wanted =
                    nul_separated(&listing).filter_map(|entry| entry.to_str()).filter(is_wanted);
                entries.extend(wanted.flat_map(|entry| entry.bytes().chain([0])));
            }
        }
        for (path, source) in &overlay {
            if let Overlay::Text(text) = source {
                let blob = git
                    .command(["hash-object", "-w", "--stdin"])
                    .input(text.clone())
                    .text()
                    .await?;
                entries.extend(format!("100644 {blob}\t{path}\0").into_bytes());
            }
        }
        git.command(["update-index", "--replace", "-z", "--index-info"])
            .input(entries)
            .run()
            .await?;
        Ok(git.command(["write-tree"]).text().await?)
    }
}

fn context(standards: &Standards) -> Context<'_> {
    Context {
        checks: &standards.checks,
        rules: &standards.rules,
        task: &standards.task,
        kind: standards.kind(),
        ..Context::default()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
