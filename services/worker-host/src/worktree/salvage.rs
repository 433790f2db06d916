//! Finds the work that an agent left in its repository and not in its files.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use regatta_git::{Error, Git, nul_separated};

use super::Worktree;

/// For reading a job's objects, among which there may be anything.
const PATIENCE: Duration = Duration::from_secs(60);

/// One path that differs between two trees.
struct Difference {
    path: Vec<u8>,
    /// Its new mode and id, as `update-index --index-info` reads them.
    entry: String,
    is_added: bool,
}

impl Worktree<'_> {
    /// Adds the agent's other work to the index of `git`, which holds `files`, and says where that
    /// work was. `start` is the tree that the agent was given.
    pub(super) async fn salvage(
        &self,
        git: &Git,
        start: &str,
        files: &str,
    ) -> Option<&'static str> {
        // A repository that cannot be read holds nothing more to find.
        let found = self.try_salvage(git, start, files).await;
        found
            .inspect_err(|error| tracing::info!(%error, "failed to read a job's repository"))
            .ok()?
    }

    async fn try_salvage(
        &self,
        git: &Git,
        start: &str,
        files: &str,
    ) -> Result<Option<&'static str>, Error> {
        let repository = self.job_repository("");
        let rebased = ["rebase-merge/orig-head", "rebase-apply/orig-head"]
            .iter()
            .find_map(|it| repository.resolve(it));
        let (stash, last_commit) = (repository.resolve("refs/stash"), repository.last_commit());
        if rebased.is_none() && stash.is_none() && last_commit.is_none() {
            return Ok(None);
        }
        let objects = repository.0.join("objects");
        let quoted = format!(
            "\"{}\"",
            objects.display().to_string().replace('\\', "\\\\").replace('"', "\\\"")
        );
        let both = self
            .mirror
            .git()
            .with_env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted)
            .with_timeout(PATIENCE);
        let commit = self.base()?;
        let edits = differences(&both, start, files).await?;

        // What is taken, and the changes to the files that are newer than it.
        let (place, mut work, newer) = match (rebased, stash, last_commit) {
            (Some(before), ..) => {
                let stopped_at = repository.resolve("AUTO_MERGE").or(repository.resolve("HEAD"));
                let newer =
                    differences(&both, stopped_at.as_deref().unwrap_or(start), files).await?;
                (
                    "a rebase that it left half done",
                    differences(&both, &commit, &before).await?,
                    newer,
                )
            }
            // Had it edited a file since, the stash would be a try that it gave up.
            (_, Some(stash), _) if edits.iter().all(|edit| edit.is_added) => {
                let mut work = differences(&both, &commit, &stash).await?;
                if let Some(untracked) = both.commit(&format!("{stash}^3")).await? {
                    let empty = both.command(["mktree"]).text().await?;
                    work.extend(differences(&both, &empty, &untracked).await?);
                }
                ("its stash", work, edits)
            }
            (.., Some(last)) if edits.is_empty() => (
                "a commit that it had moved away from",
                differences(&both, &commit, &last).await?,
                edits,
            ),
            _ => return Ok(None),
        };
        let newer: HashSet<Vec<u8>> = newer.into_iter().map(|edit| edit.path).collect();
        work.retain(|it| !newer.contains(&it.path));

        let blobs = work.iter().filter(|it| !it.entry.starts_with("000000"));
        let ids: String =
            blobs.filter_map(|it| Some(format!("{}\n", it.entry.split_once(' ')?.1))).collect();
        let pack = self.note("salvaged.pack");
        both.command(["pack-objects", "--quiet", "--stdout"])
            .input(ids)
            .output_file(&pack)?
            .run()
            .await?;
        self.mirror.git().unpack(&pack).await?;
        let entries =
            work.iter().flat_map(|it| [it.entry.as_bytes(), b"\t", &it.path, b"\0"].concat());
        git.command(["update-index", "-z", "--index-info"])
            .input(entries.collect::<Vec<_>>())
            .run()
            .await?;
        let salvaged = git.command(["write-tree"]).text().await?;
        Ok((salvaged != files).then_some(place))
    }
}

/// Leaves submodules out, since a job's repository has links where the host's trees have files.
async fn differences(git: &Git, from: &str, to: &str) -> Result<Vec<Difference>, Error> {
    let listing = git.command(["diff-tree", "-r", "-z", "--no-renames", from, to]).run().await?;
    let fields: Vec<&OsStr> = nul_separated(&listing).collect();
    let difference = |change: &[&OsStr]| match change[0].to_str()?.split(' ').collect::<Vec<_>>()[..]
    {
        [old, mode, _, id, status] if old != ":160000" && mode != "160000" => Some(Difference {
            path: change[1].as_bytes().to_vec(),
            entry: format!("{mode} {id}"),
            is_added: status == "A",
        }),
        _ => None,
    };
    Ok(fields.chunks_exact(2).filter_map(difference).collect())
}
