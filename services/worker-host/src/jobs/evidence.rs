//! A recipe's probes: what is found out about an item on the base, before anything can change it.

use regatta_graph::item::Fields;
use regatta_graph::rows::evidence;
use regatta_proto::probe::Test;
use regatta_proto::{Item, RowEvidence};
use regatta_runtime::ids;

use super::{Error, Run};
use crate::worktree::Worktree;

impl Run<'_> {
    /// Runs each of the job's probes. A command among them may leave the worktree changed.
    pub(super) async fn gather_evidence(
        &mut self,
        worktree: &Worktree<'_>,
        item: &Item,
    ) -> Result<Vec<RowEvidence>, Error> {
        let (job, fields, mut found) = (self.job, Fields::of(item), Vec::new());
        for probe in &job.probes {
            let (holds, detail) = match &probe.test {
                Some(Test::Command(command)) => {
                    let log = format!("evidence-{}", probe.name);
                    let finished = self.shell(worktree, &log, command, self.patience()).await?;
                    (finished.succeeded(), format!("its command {}", finished.describe()))
                }
                Some(test @ (Test::Ancestor(field) | Test::Commit(field))) => {
                    match fields.as_ref().and_then(|fields| fields.text(field)) {
                        Some(commit) => {
                            self.find_commit(
                                worktree,
                                &commit.to_lowercase(),
                                matches!(test, Test::Ancestor(_)),
                            )
                            .await?
                        }
                        None => (false, format!("the item has no `{field}`")),
                    }
                }
                None => (false, "the host does not know this kind of probe".to_owned()),
            };
            found.push(evidence(&probe.name, holds, detail));
        }
        Ok(found)
    }

    async fn find_commit(
        &self,
        worktree: &Worktree<'_>,
        id: &str,
        in_base: bool,
    ) -> Result<(bool, String), Error> {
        // A name such as `HEAD` would prove nothing.
        if !ids::is_hex(id, &Vec::from_iter(7..=64)) {
            return Ok((false, format!("`{id}` is not a commit's id")));
        }
        let git = worktree.mirror.git();
        if !in_base && let Some(remote) = self.remote(worktree.mirror) {
            let _ = remote.fetch(id).await;
        }
        let Some(commit) =
            git.commit(id).await.ok().flatten().filter(|commit| commit.starts_with(id))
        else {
            return Ok((false, format!("the repository has no commit {id}")));
        };
        if !in_base {
            return Ok((true, commit));
        }
        let is_in = git
            .command(["merge-base", "--is-ancestor", &commit, &self.job.base])
            .answer()
            .await?
            .is_some();
        Ok((is_in, format!("{commit} is {} ancestor of the base", if is_in { "an" } else { "no" })))
    }
}

/// What an agent is told of it.
pub fn in_prompt(found: &[RowEvidence]) -> String {
    let line = |evidence: &RowEvidence| {
        format!(
            "    {} {}: {:?}\n",
            evidence.name,
            if evidence.holds { "holds" } else { "does not hold" },
            evidence.detail
        )
    };
    match found.iter().map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("\nThis evidence has been gathered on the base:\n{lines}"),
    }
}
