//! Making a change again on another commit, as the user's git would: by their attributes, their
//! merge drivers and the resolutions that they have recorded.

use regatta_git::Difference;
use regatta_graph::name_some;
use regatta_proto::{Candidate, Failure, FailureKind, Merge};

use super::commit::heads_in;
use super::hooks::{Verified, quoted};
use super::message::Authorship;
use super::{Error, Run};
use crate::files;
use crate::mirror::{Conflicted, Driven, Merged, Mirror};
use crate::worktree::{Builder, Worktree};

/// A commit that a merge has made.
pub struct Made {
    pub commit: String,
    pub tree: String,
    /// Whether it took a remembered resolution.
    pub resolved: bool,
}

impl Run<'_> {
    /// Commits a winner on its target.
    pub(super) async fn merge(&mut self, mirror: &Mirror, work: &Merge) -> Result<(), Error> {
        let winner = work.candidate.clone().unwrap_or_default();
        self.fetch(mirror, &winner).await?;
        let hooks = self.hooks(mirror).await?;
        let authorship = match hooks {
            _ if winner.message.is_empty() => {
                self.describe(mirror, &mirror.flatten(&winner.commit).await?, Default::default())
                    .await?
            }
            Some(_) => self.signed(Authorship::of(&winner)),
            None => self
                .signed(Authorship { message: winner.message.clone(), ..Authorship::of(&winner) }),
        };
        let commits = [&*winner.base, &*winner.commit, &*work.onto];
        self.result.candidate =
            self.transplant(mirror, commits, authorship, ["the winner", "the target"]).await?;
        let Some((merged, settings)) = self.result.candidate.clone().zip(hooks) else {
            return Ok(());
        };
        let (worktree, _) = self.worktree(mirror).await?;
        let Verified { files, message, refusal } = self
            .verify(&worktree, &settings, [&merged.base, &merged.commit], &merged.message)
            .await?;
        match refusal {
            Some(refusal) => Err(refusal.failure(&self.ticket.mission_id).into()),
            None => self.amend(mirror, &files, message).await,
        }
    }

    /// Stores the change between two commits as a candidate on a third. `sides` name the change and
    /// that commit in the failure for a conflict.
    pub(super) async fn transplant(
        &mut self,
        mirror: &Mirror,
        commits: [&str; 3],
        authorship: Authorship,
        [change, onto]: [&str; 2],
    ) -> Result<Option<Candidate>, Error> {
        let merged = self.merge_commit(mirror, commits, &authorship).await?.map_err(|paths| {
            Failure::new(
                FailureKind::Conflict,
                format!("{change} conflicts with {onto} in {}", name_some(&paths)),
            )
        })?;
        self.store_candidate(mirror, commits[2], &merged.commit, &merged.tree, authorship).await
    }

    /// Commits the change between two commits on a third, inside submodules too; or names the paths that conflict.
    pub(super) async fn merge_commit(
        &mut self,
        mirror: &Mirror,
        [from, to, onto]: [&str; 3],
        Authorship { author, message }: &Authorship,
    ) -> Result<Result<Made, Vec<String>>, Error> {
        let (files, resolved) = match self.merge_files(mirror, None, [from, to, onto]).await? {
            Ok(files) => (files, false),
            Err(conflicted) => match mirror.resolve(&conflicted).await? {
                Some(files) => (files, true),
                None => return Ok(Err(conflicted.paths)),
            },
        };
        // A submodule that only the change moves keeps the commit that the change gave it.
        let (before, mut after, theirs) = (
            heads_in(mirror, from).await?,
            heads_in(mirror, to).await?,
            heads_in(mirror, onto).await?,
        );
        after.retain(|path, _| before.get(path) == theirs.get(path));
        let tree = mirror.fold(&files, onto, &after, message).await?;
        Ok(Ok(Made {
            commit: mirror.commit_by(author, &tree, Some(onto), message).await?,
            tree,
            resolved,
        }))
    }

    /// The flattened files of the third commit, with the change from the first to the second in them.
    /// A merge driver runs in the job's worktree, which is `held` if the job is in it already.
    pub(super) async fn merge_files(
        &mut self,
        mirror: &Mirror,
        held: Option<&Worktree<'_>>,
        [from, to, onto]: [&str; 3],
    ) -> Result<Merged, Error> {
        let trees =
            tokio::try_join!(mirror.flatten(from), mirror.flatten(to), mirror.flatten(onto))?;
        let settings = mirror.git_settings(self.sent_settings());
        let (merged, driven) =
            mirror.transplant_as_user([&trees.0, &trees.1, &trees.2], settings).await?;
        if driven.is_empty() {
            return Ok(merged);
        }
        let worktree = match held {
            Some(worktree) => worktree,
            None => &self.worktree(mirror).await?.0,
        };
        self.set_up(worktree, onto, Builder::Checks).await?;
        let (tree, mut paths) =
            merged.map_or_else(|found| (found.tree, found.paths), |tree| (tree, Vec::new()));
        let mut entries = Vec::new();
        for file in driven {
            let (path, merged) =
                (file.path.display().to_string(), self.drive(worktree, &file).await?);
            paths.retain(|conflict| *conflict != path);
            match merged {
                Some(id) => {
                    let (modes, ids) = ([file.mode.clone(), file.mode], [id.clone(), id]);
                    entries.extend(Difference { path: file.path, modes, ids }.index_entry(1));
                }
                None => paths.push(path),
            }
        }
        let tree = self.with_entries(mirror, &tree, entries).await?;
        Ok(if paths.is_empty() { Ok(tree) } else { Err(Conflicted { tree, paths }) })
    }

    /// Runs a merge driver as gitattributes(5) describes. Gives the merged file's id, unless it conflicts.
    async fn drive(
        &mut self,
        worktree: &Worktree<'_>,
        file: &Driven,
    ) -> Result<Option<String>, Error> {
        let git = worktree.mirror.git();
        let places =
            ["ancestor", "current", "other"].map(|name| self.temporary_folder().join(name));
        for (place, id) in places.iter().zip(&file.versions) {
            files::remove(place)?;
            // Where both sides add the file, its ancestor is empty.
            fs_err::write(place, git.command(["cat-file", "blob", id]).output().await?.stdout)?;
        }
        let [ancestor, current, other, path] = [&places[0], &places[1], &places[2], &file.path]
            .map(|path| quoted(&path.to_string_lossy()));
        let values = [
            ("O", &*ancestor),
            ("A", &current),
            ("B", &other),
            ("P", &path),
            ("L", "7"),
            ("S", "base"),
            ("X", "ours"),
            ("Y", "theirs"),
        ];
        let fill = |part: &str| {
            let mut pieces = part.split('%');
            let start = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(start, |done, piece| {
                match values.iter().find(|(letter, _)| piece.starts_with(letter)) {
                    Some((_, value)) => done + value + &piece[1..],
                    None => done + "%" + piece,
                }
            })
        };
        let command = Vec::from_iter(file.command.split("%%").map(fill)).join("%");
        let finished = self.shell(worktree, "merge-driver", &command, self.patience()).await?;
        if !finished.succeeded()
            || !fs_err::symlink_metadata(&places[1]).is_ok_and(|found| found.is_file())
        {
            return Ok(None);
        }
        let store = git.command(["hash-object", "-w", "--no-filters", "--stdin"]);
        Ok(Some(store.input_file(&places[1])?.text().await?))
    }
}
