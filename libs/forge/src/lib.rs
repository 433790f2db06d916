//! What Regatta needs of a forge, and how GitHub and GitLab give it. All text from a forge is untrusted.

mod address;
mod credentials;
mod github;
mod gitlab;
mod http;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub use address::{Address, Kind};
pub use credentials::{App, Credentials};
pub use github::GitHub;
pub use gitlab::GitLab;
pub use regatta_engine::delivery::forge::{Checks, PullRequest, Request, State};

/// One repository on a forge.
#[async_trait::async_trait]
pub trait Forge: Send + Sync {
    /// One pull request, with all that is known of it.
    async fn pull(&self, number: u64) -> Result<PullRequest>;
    /// All that are open, oldest first.
    async fn open_pulls(&self) -> Result<Vec<PullRequest>>;
    /// The first that was opened from this branch of the repository, in whatever state it is now.
    async fn pull_from(&self, branch: &str) -> Result<Option<PullRequest>>;
    /// Opens one. A failure does not show that none was opened.
    async fn open(&self, new: &NewPull) -> Result<PullRequest>;
    /// Merges one, or puts it in its base's merge queue, if its head is exactly this commit.
    async fn merge(&self, pull: &PullRequest, head: &str, method: &str) -> Result<Merge>;
    /// Whether it is in its base's merge queue.
    async fn is_queued(&self, pull: &PullRequest) -> Result<bool>;
    /// Closes one, and says why in a comment.
    async fn close(&self, number: u64, comment: &str) -> Result<()>;
    /// Takes a draft's mark off.
    async fn mark_ready(&self, pull: &PullRequest) -> Result<()>;
    /// What those who may write to the repository have asked to be changed.
    async fn requests(&self, number: u64) -> Result<Vec<Request>>;
    /// How the forge's own checks stand on a commit, which may be the head of a pull request.
    async fn checks(&self, commit: &str, head_of: Option<u64>) -> Result<Checks>;
    /// One issue.
    async fn issue(&self, number: u64) -> Result<Issue>;
    /// All that are open, oldest first, without pull requests. With a `label`, only those that have it.
    async fn open_issues(&self, label: Option<&str>) -> Result<Vec<Issue>>;
    /// How an issue last got a label.
    async fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>>;
    /// What anyone has said in a conversation, oldest first.
    async fn comments(&self, on: Conversation) -> Result<Vec<Comment>>;
    /// Adds a comment, or rewrites the one that it `replaces`.
    async fn comment(&self, on: Conversation, replaces: Option<u64>, body: &str) -> Result<()>;
    /// The login under which it comments.
    async fn own_login(&self) -> Result<String>;
    /// The token that it would call with now, which git can use too.
    async fn token(&self) -> Result<Option<String>>;
    /// The ref under which git can fetch a pull request's head.
    fn head_ref(&self, number: u64) -> String;
}

/// What came of asking for a merge.
#[derive(Debug, PartialEq, Eq)]
pub enum Merge {
    /// It is on its base.
    Done,
    /// The forge's merge queue has it.
    Queued,
    /// Its head is another commit by now.
    HeadMoved,
    /// The forge will not merge it, for this reason.
    Refused(String),
}

impl Merge {
    /// Both forges tell these outcomes by the same statuses.
    fn unless_refused(outcome: Result<Self>) -> Result<Self> {
        match outcome {
            Err(Error::Refused { status: 409, .. }) => Ok(Self::HeadMoved),
            Err(Error::Refused { status: 200 | 405 | 406 | 422, message }) => {
                Ok(Self::Refused(message))
            }
            outcome => outcome,
        }
    }
}

/// Why a forge did not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It could not be reached, failed, or gave an answer that makes no sense.
    #[error("{0}")]
    Failed(String),
    /// It answered that it would not.
    #[error("the forge answered {status}: {message}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// In its own words.
        message: String,
    },
    /// Its rate limit holds for longer than is worth waiting.
    #[error("the forge's rate limit holds for another {0} seconds")]
    Limited(u64),
}

/// The outcome of a call to a forge.
pub type Result<T> = std::result::Result<T, Error>;

/// A pull request that is to be opened.
#[derive(Debug, serde::Serialize)]
pub struct NewPull {
    /// Its title.
    pub title: String,
    /// In Markdown.
    pub body: String,
    /// The branch that has the change.
    pub head: String,
    /// The branch that it is for.
    pub base: String,
    /// Whether it is a draft.
    pub draft: bool,
}

/// An issue.
#[derive(Clone, Debug)]
pub struct Issue {
    /// Unique in its repository.
    pub number: u64,
    /// The forge's own name for it.
    pub node: String,
    /// Its page.
    pub url: String,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// The login of whoever opened it.
    pub author: String,
    /// When anything of it last changed.
    pub updated: SystemTime,
}

/// The putting of a label on an issue.
pub struct Labelling {
    /// Unique in its repository.
    pub id: u64,
    /// When that was.
    pub time: SystemTime,
    /// Whether the one who did it may write to the repository.
    pub by_writer: bool,
    /// Whether someone who may not has changed the title or the description since.
    pub is_outdated: bool,
}

/// Where people comment.
#[derive(Clone, Copy)]
pub enum Conversation {
    /// On the issue of this number.
    Issue(u64),
    /// On the pull request of this number, and not on a line of it.
    Pull(u64),
}

/// A comment in a conversation.
pub struct Comment {
    /// Later ones have higher ids.
    pub id: u64,
    /// Their login.
    pub author: String,
    /// Whether they may write to the repository. Anyone can comment on a public one.
    pub by_writer: bool,
    /// In Markdown.
    pub body: String,
    /// When it was written or last edited.
    pub updated: SystemTime,
}

/// Who among the authors in one list may write to the repository, so that each is asked about once.
#[derive(Default)]
struct Writers(BTreeMap<String, bool>);

impl Writers {
    async fn has(
        &mut self,
        login: &str,
        may_write: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        if !self.0.contains_key(login) {
            self.0.insert(login.to_owned(), may_write.await?);
        }
        Ok(self.0[login])
    }
}

/// A time as both forges write it. One that cannot be read counts as now.
fn time_of(text: &str) -> SystemTime {
    let time = text.parse::<jiff::Timestamp>().ok();
    time.and_then(|time| time.try_into().ok()).unwrap_or_else(SystemTime::now)
}
