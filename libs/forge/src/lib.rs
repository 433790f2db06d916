//! What Regatta needs of a forge, and how GitHub and GitLab give it. All text from a forge is untrusted.

mod address;
mod github;
mod gitlab;
mod http;

pub use address::{Address, Kind};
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
    /// What its author, and those who may write to the repository, have said on it, oldest first.
    async fn comments(&self, issue: &Issue) -> Result<Vec<Comment>>;
    /// All that are open, oldest first, without pull requests.
    async fn open_issues(&self) -> Result<Vec<Issue>>;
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
    /// Its page.
    pub url: String,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// The login of whoever opened it.
    pub author: String,
}

/// A comment on an issue.
pub struct Comment {
    /// Their login.
    pub author: String,
    /// In Markdown.
    pub body: String,
}
