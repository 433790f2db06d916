//! Who a commit is by, and what it says.

use regatta_agents::Kind;
use regatta_git::Commit;
use regatta_inspect::commit_message::{self, Sources};
use regatta_proto::{AgentResult, Candidate, RunAgent};

use super::{Error, Run};
use crate::mirror::Mirror;

#[derive(Clone, Default, PartialEq)]
pub struct Authorship {
    /// As `NAME <EMAIL>`, or nothing if no person wrote the change.
    pub author: String,
    pub message: String,
}

impl Authorship {
    /// That of a candidate, as its author left it.
    pub fn of(candidate: &Candidate) -> Self {
        Self { author: candidate.author.clone(), message: candidate.draft().to_owned() }
    }

    /// That of several commits as one.
    pub fn of_all(commits: &[Commit]) -> Self {
        let each = Vec::from_iter(commits.iter().map(|commit| (&*commit.author, &*commit.message)));
        let (author, message) = commit_message::squash(&each);
        Self { author, message }
    }
}

/// What an agent has said of its change.
#[derive(Default)]
pub struct Account {
    /// A message for it.
    written: String,
    summary: String,
    rollback: String,
}

impl Account {
    /// From its last words, its structured result, and the messages of the commits that it made.
    pub fn of(kind: Kind, reply: &str, result: Option<&AgentResult>, committed: &[String]) -> Self {
        let commits = Vec::from_iter(committed.iter().map(|message| ("", message.as_str())));
        let written = commit_message::in_reply(reply)
            .map_or_else(|| commit_message::squash(&commits).1, str::to_owned);
        // Any other program's output is a log, in which only the last line may be meant for a reader.
        let last_line =
            reply.trim_end().lines().next_back().filter(|line| commit_message::is_subject(line));
        let closing = if kind.has_events() { reply } else { last_line.unwrap_or_default() };
        let given = result
            .map(|result| result.summary.as_str())
            .filter(|summary| !summary.trim().is_empty());
        let rollback =
            result.map(|result| result.rollback.trim()).filter(|notes| !notes.is_empty());
        Self {
            written: written.trim().to_owned(),
            summary: given.unwrap_or(closing).to_owned(),
            rollback: rollback.map(|notes| format!("To roll back: {notes}")).unwrap_or_default(),
        }
    }
}

impl Run<'_> {
    /// That of the change which an agent has left in `files`.
    pub(super) async fn agents_authorship(
        &self,
        mirror: &Mirror,
        files: &str,
        work: &RunAgent,
        mut account: Account,
    ) -> Result<Authorship, Error> {
        // Resolving a conflict leaves the change what it was.
        if let Some(winner) = work.conflicting.as_ref().filter(|winner| !winner.message.is_empty())
        {
            return Ok(self.signed(Authorship::of(winner)));
        }
        // The summary of a later round is about that round, and not about the whole change.
        if let Some(earlier) = work.kept.as_ref().filter(|_| account.written.is_empty()) {
            account.written = earlier.draft().to_owned();
        }
        self.describe(mirror, files, account).await
    }

    /// That of a change to the base's files that no person wrote.
    pub(super) async fn describe(
        &self,
        mirror: &Mirror,
        files: &str,
        account: Account,
    ) -> Result<Authorship, Error> {
        let base = mirror.flatten(&self.job.base).await?;
        let (changed, history) =
            tokio::try_join!(mirror.changed(&base, files), mirror.subjects(&self.job.base))?;
        let message = commit_message::compose(Sources {
            written: &account.written,
            summary: &account.summary,
            footer: &account.rollback,
            task: &self.job.commit_message,
            kind: self.job.standards.as_ref().map(|standards| standards.kind()).unwrap_or_default(),
            paths: &Vec::from_iter(changed.iter().map(|file| file.path.display().to_string())),
            history: &history,
        });
        Ok(self.signed(Authorship { author: String::new(), message }))
    }

    /// Adds this job's trailers unless the message has a mission's, and takes any secret out.
    pub(super) fn signed(&self, Authorship { author, message }: Authorship) -> Authorship {
        let (_, own) = commit_message::split_trailers(&message);
        let has_them = self.job.trailers.first().is_some_and(|first| own.contains(&first.as_str()));
        let trailers = if has_them { &[][..] } else { &self.job.trailers };
        Authorship {
            author,
            message: self.secrets.redact(&commit_message::with_trailers(&message, trailers)),
        }
    }
}
