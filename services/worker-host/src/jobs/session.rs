//! An agent's conversation: taken up at the start of a job, and kept, sealed, at its end.

use prost::Message;
use regatta_agents::{Kind, session};
use regatta_proto::{IncludedFiles, RunAgent, Session};

use super::conversation::Conversation;
use super::{Error, Run};
use crate::worktree::Worktree;

/// What there is of an earlier conversation.
#[derive(Default)]
pub struct Past {
    /// A session that is now in the job's home, to be forked.
    pub fork: Option<String>,
    /// What to add to the prompt of an agent that does not fork it.
    pub recap: String,
}

impl Run<'_> {
    /// Fetches the session that `work` names. One that is gone or damaged is done without.
    pub(super) async fn take_up(
        &self,
        kind: Kind,
        work: &RunAgent,
        worktree: &Worktree<'_>,
    ) -> Result<Past, Error> {
        let Some(Session { agent, id, sealed: Some(sealed), key, folder }) = &work.session else {
            return Ok(Past::default());
        };
        let files = match self.host.blobs.download_sealed(sealed, key).await {
            Err(status) if regatta_runtime::is_transient(&status) => return Err(status.into()),
            content => content
                .ok()
                .and_then(|bytes| IncludedFiles::decode(&*bytes).ok())
                .unwrap_or_default(),
        };
        let is_own = agent == kind.name()
            && match kind {
                // By the protocol, a session goes on in the folder where it began.
                Kind::Acp => worktree.root() == *folder,
                _ => session::is_id(id) && !files.files.is_empty(),
            };
        let is_restored = is_own && session::restore(kind, &self.agent_home(), id, &files).is_ok();
        let recap = match session::recap(&files) {
            said if said.is_empty() => said,
            said => format!("\nThis goes on from a conversation, which ended like this:\n\n{said}"),
        };
        Ok(Past { fork: is_restored.then(|| id.clone()), recap })
    }

    /// The session that an earlier claim of this job left in its home.
    pub(super) fn left_here(&self, conversation: &Conversation) -> Option<String> {
        let id = &conversation.transcript.report().session_id;
        let files = session::collect(conversation.kind, &self.agent_home(), id).ok()?;
        files.map(|_| id.clone())
    }

    /// Puts the run's session in the result. Without one, a later run goes on from a summary.
    pub(super) async fn keep_session(
        &mut self,
        conversation: &Conversation,
        worktree: &Worktree<'_>,
    ) -> Result<(), Error> {
        let (kind, id) = (conversation.kind, conversation.transcript.report().session_id.clone());
        let found = session::collect(kind, &self.agent_home(), &id)
            .inspect_err(|error| tracing::info!(%error, "a session was not kept"));
        if let Ok(Some(files)) = found {
            let (sealed, key) = self.host.blobs.upload_sealed(files.encode_to_vec()).await?;
            let (agent, folder) = (kind.name().to_owned(), worktree.root().display().to_string());
            self.result.session = Some(Session { agent, id, folder, sealed: Some(sealed), key });
        }
        Ok(())
    }
}
