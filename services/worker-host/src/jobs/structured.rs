//! An agent's structured result, and the edits that it may carry.

use std::path::PathBuf;

use regatta_agents::one_line;
use regatta_git::Git;
use regatta_graph::result::{self, Operation};
use regatta_proto::{AgentResult, AgentStatus, Failure, FailureKind};
use regatta_secrets::REDACTED;

use super::{Error, Run, index, patch};
use crate::files;
use crate::mirror::Mirror;

impl Run<'_> {
    /// In a folder of its own, which is all of the job's folder that the agent may write to.
    pub(super) fn result_file(&self) -> PathBuf {
        self.folder.join("out/result.json")
    }

    /// The result in the file, or else in the agent's reply, if it gave one.
    pub(super) fn structured_result(
        &self,
        reply: &str,
    ) -> Result<Option<(AgentResult, Vec<Operation>)>, Failure> {
        let file = self.result_file();
        let written = match fs_err::symlink_metadata(&file).ok() {
            Some(metadata) if !metadata.is_file() => Err("it is not a plain file".to_owned()),
            Some(metadata) if metadata.len() > 0 => {
                files::end_of(&file, result::MAX_BYTES as u64 + 1)
                    .map(Some)
                    .map_err(|error| error.to_string())
            }
            // Its edits would put the mark in a file, in the place of what it meant.
            _ if result::in_reply(reply)
                .is_some_and(|text| text.contains(REDACTED) && text.contains("\"operations\"")) =>
            {
                Err("it has a credential in it".to_owned())
            }
            _ => Ok(result::in_reply(reply).map(str::to_owned)),
        };
        written.and_then(|json| json.as_deref().map(result::parse).transpose()).map_err(|cause| {
            Failure::new(
                FailureKind::Agent,
                format!("its structured result is not valid: {}", one_line(&cause)),
            )
            .with_hint("`regatta schema result` prints the schema")
        })
    }

    /// The tree `files` with all the operations applied. They never touch a worktree, so no link leads them out of it.
    pub(super) async fn operate(
        &self,
        mirror: &Mirror,
        files: &str,
        operations: &[Operation],
    ) -> Result<Result<String, Failure>, Error> {
        let git = self.own_index(mirror)?;
        git.command(["read-tree", files]).run().await?;
        for (number, operation) in (1..).zip(operations) {
            let cause = match apply(&git, operation).await {
                Ok(None) => continue,
                Ok(Some(cause)) | Err(regatta_git::Error::Failed { complaint: cause, .. }) => {
                    one_line(&cause)
                }
                Err(error) => return Err(error.into()),
            };
            let message = format!("its operation {number} does not apply, so none was: {cause}");
            return Ok(Err(Failure::new(FailureKind::Conflict, message)));
        }
        Ok(Ok(git.command(["write-tree"]).text().await?))
    }
}

/// How the attempt fails, if the result says that it has.
pub fn failure_in(result: &AgentResult) -> Option<Failure> {
    let (kind, state) = match result.status() {
        AgentStatus::Blocked => (FailureKind::Blocked, "is blocked"),
        AgentStatus::Failed => (FailureKind::Agent, "has failed"),
        AgentStatus::Done | AgentStatus::Question | AgentStatus::Unspecified => return None,
    };
    let why = one_line(&if result.blockers.is_empty() {
        result.summary.clone()
    } else {
        result.blockers.join("; ")
    });
    Some(Failure::new(
        kind,
        format!("it says that it {state}{}{why}", if why.is_empty() { "" } else { ": " }),
    ))
}

/// Applies one operation to the index, or says why it cannot be.
async fn apply(git: &Git, operation: &Operation) -> Result<Option<String>, regatta_git::Error> {
    let (written, old, new) = match operation {
        Operation::Write { path, content } => (path, None, content),
        Operation::Replace { path, old, new } => (path, Some(old), new),
        Operation::Diff { diff } => {
            let diff = patch::readings(diff.as_bytes()).swap_remove(0);
            return index::apply(git, &diff).await.map(|()| None);
        }
    };
    let path = written.replace('\\', "/");
    let path = path.trim_start_matches("./");
    if path.contains('\0') || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Ok(Some(format!("`{written}` is not a path inside the repository")));
    }
    let content = match old {
        None => new.clone(),
        Some(old) => {
            let found = git.command(["cat-file", "blob", &format!(":0:{path}")]).output().await?;
            let Some(text) = String::from_utf8(found.stdout).ok().filter(|_| found.code == Some(0))
            else {
                return Ok(Some(format!("there is no text file {path}")));
            };
            match text.matches(old.as_str()).count() {
                1 => text.replacen(old.as_str(), new, 1),
                count => {
                    return Ok(Some(format!(
                        "{path} has the old text {count} times, and not once"
                    )));
                }
            }
        }
    };
    let entry = git.command(["ls-files", "--stage", "--", path]).run().await?;
    let mode = if entry.starts_with(b"100755") { "100755" } else { "100644" };
    let blob = git.command(["hash-object", "-w", "--stdin"]).input(content).text().await?;
    git.command(["update-index", "--add", "--cacheinfo", &format!("{mode},{blob},{path}")])
        .run()
        .await
        .map(|_| None)
}
