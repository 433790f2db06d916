//! Finds the work that an agent left in its repository and not in its files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_git::{Difference, Error, Git, nul_separated};

use super::Worktree;
use super::strays::name_some;

const REBASE: &str = "a rebase that it left half done";
/// For reading a job's objects, among which there may be anything.
const PATIENCE: Duration = Duration::from_secs(60);

impl Worktree<'_> {
    /// Adds the agent's other work to the index of `git`, which holds `files`, and returns notes
    /// of what was found; none if its repository has nothing new. `start` is the tree that the agent was given.
    pub(super) async fn salvage(&self, git: &Git, start: &str, files: &str) -> Option<Vec<String>> {
        // A repository that cannot be read holds nothing more to find.
        let found = self.try_salvage(git, start, files).await;
        found
            .inspect_err(|error| tracing::info!(%error, "failed to read a job's repository"))
            .ok()?
    }

    /// The messages of the commits that the agent made, oldest first.
    pub async fn own_messages(&self) -> Vec<String> {
        let Some((base, last)) = self.base().ok().zip(self.job_repository("").last_commit()) else {
            return Vec::new();
        };
        // A repository that cannot be read has none.
        let commits = self.with_jobs_objects().commits_between(&base, &last).await;
        commits.into_iter().flatten().map(|commit| commit.message).collect()
    }

    fn with_jobs_objects(&self) -> Git {
        self.mirror
            .git()
            .with_objects(&self.job_repository("").0.join("objects"))
            .with_timeout(PATIENCE)
    }

    async fn try_salvage(
        &self,
        git: &Git,
        start: &str,
        files: &str,
    ) -> Result<Option<Vec<String>>, Error> {
        let repository = self.job_repository("");
        let rebased = ["rebase-merge/orig-head", "rebase-apply/orig-head"]
            .iter()
            .find_map(|name| repository.resolve(name));
        let (stash, last_commit) = (repository.resolve("refs/stash"), repository.last_commit());
        if rebased.is_none() && stash.is_none() && last_commit.is_none() {
            return Ok(None);
        }
        let both = self.with_jobs_objects();
        let (base, edited) = (self.base()?, paths(both.differences(start, files, &[]).await?));
        // The setup's edits, and git's undoing of them, are not the agent's.
        let edits_since = async |commit: String| {
            let mut edits = both.differences(&commit, files, &[]).await?;
            edits.retain(|edit| edited.contains(&edit.path));
            Ok::<_, Error>(edits)
        };

        let (head, mut notes) = (repository.resolve("HEAD"), Vec::new());
        // Where other work is, what it changes, and the changes to the files that are newer than it.
        let found = if let Some(before) = rebased {
            let stopped_at = repository.resolve("AUTO_MERGE").or(head.clone());
            let newer =
                both.differences(stopped_at.as_deref().unwrap_or(start), files, &[]).await?;
            Some((REBASE, both.differences(&base, &before, &[]).await?, newer))
        } else if let Some(stash) = stash {
            let mut work = both.differences(&format!("{stash}^1"), &stash, &[]).await?;
            if let Some(untracked) = both.commit(&format!("{stash}^3")).await? {
                let empty = both.command(["mktree"]).text().await?;
                work.extend(both.differences(&empty, &untracked, &[]).await?);
            }
            notes.extend(
                (repository.stashes() > 1).then(|| "left out: its older stashes".to_owned()),
            );
            Some(("its stash", work, edits_since(format!("{stash}^1")).await?))
        } else if let Some(last) = last_commit.filter(|last| Some(last) != head.as_ref()) {
            let work = both.differences(&base, &last, &[]).await?;
            Some(("a commit that it had moved away from", work, edits_since(base.clone()).await?))
        } else {
            None
        };
        let (place, mut work, mut newer) = found.unwrap_or_default();
        // Had it edited a file since, that work would be a try that it gave up.
        if place != REBASE && !newer.iter().all(Difference::is_added) {
            if work.iter().any(|difference| !edited.contains(&difference.path)) {
                notes.push(format!("left out, since it went on editing: {place}"));
            }
            (work, newer) = Default::default();
        }
        // A job's repository has links where the host's trees have a submodule's files.
        let newer = paths(newer);
        work.retain(|difference| !newer.contains(&difference.path) && !difference.is_submodule());

        let ids: String = work
            .iter()
            .filter(|difference| !difference.is_deleted())
            .map(|difference| format!("{}\n", difference.ids[1]))
            .collect();
        let pack = self.note("salvaged.pack");
        both.command(["pack-objects", "--quiet", "--stdout"])
            .input(ids)
            .output_file(&pack)?
            .run()
            .await?;
        self.mirror.git().unpack(&pack).await?;
        let entries: Vec<u8> =
            work.iter().flat_map(|difference| difference.index_entry(1)).collect();
        git.command(["update-index", "-z", "--index-info"]).input(entries).run().await?;
        if git.command(["write-tree"]).text().await? != files {
            notes.push(format!("its work was taken from {place}"));
        }
        if let Some(head) = head {
            notes.extend(
                self.add_forced_files(git, both.differences(&base, &head, &[]).await?).await?,
            );
        }
        Ok(Some(notes))
    }

    /// Adds the files that the agent committed although the repository ignores them, and names those
    /// that it committed and that stay out all the same.
    async fn add_forced_files(
        &self,
        git: &Git,
        committed: Vec<Difference>,
    ) -> Result<Option<String>, Error> {
        let taken = git.command(["ls-files", "-z"]).run().await?;
        let taken: HashSet<PathBuf> = nul_separated(&taken).map(PathBuf::from).collect();
        let is_there = |difference: &Difference| {
            difference.is_added() && self.root().join(&difference.path).is_file()
        };
        let mut missing: Vec<PathBuf> =
            committed.into_iter().filter(is_there).map(|difference| difference.path).collect();
        missing.retain(|path| !taken.contains(path));
        let list = missing
            .iter()
            .flat_map(|path| [b"./", path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        let ignored =
            self.git().command(["check-ignore", "-z", "--stdin"]).input(list.collect::<Vec<_>>());
        let ignored = ignored.output().await?.stdout;
        missing.retain(|path| {
            nul_separated(&ignored).all(|other| Path::new(".").join(path) != Path::new(other))
        });
        git.command(["update-index", "--add", "-z", "--stdin"]).input(ignored).run().await?;
        Ok((!missing.is_empty()).then(|| {
            format!(
                "left out as by-products of a run, though it committed them: {}",
                name_some(&missing)
            )
        }))
    }
}

fn paths(differences: Vec<Difference>) -> HashSet<PathBuf> {
    differences.into_iter().map(|difference| difference.path).collect()
}
