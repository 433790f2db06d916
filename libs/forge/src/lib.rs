//! What Regatta needs of a forge, and GitHub's way of giving it. All text from a forge is untrusted.

mod address;
mod github;
mod http;

pub use address::Address;
pub use github::GitHub;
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
    /// Merges one, if its head is exactly this commit.
    async fn merge(&self, number: u64, head: &str, method: &str) -> Result<()>;
    /// Closes one, and says why in a comment.
    async fn close(&self, number: u64, comment: &str) -> Result<()>;
    /// Takes a draft's mark off.
    async fn mark_ready(&self, pull: &PullRequest) -> Result<()>;
    /// What the repository's own people have asked to be changed.
    async fn requests(&self, number: u64) -> Result<Vec<Request>>;
    /// How the forge's own checks stand on a commit.
    async fn checks(&self, commit: &str) -> Result<Checks>;
    /// One issue.
    async fn issue(&self, number: u64) -> Result<Issue>;
    /// All that are open, oldest first, without pull requests.
    async fn open_issues(&self) -> Result<Vec<Issue>>;
    /// The ref under which git can fetch a pull request's head.
    fn head_ref(&self, number: u64) -> String;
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
}
