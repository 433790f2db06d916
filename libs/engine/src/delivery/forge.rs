//! What a forge reports of a pull request. All of its text is untrusted.

use std::time::SystemTime;

/// Whether a pull request is still to be decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is.
    Open,
    /// Without being merged.
    Closed,
    /// For good.
    Merged,
}

/// A pull request.
#[derive(Clone, Debug)]
pub struct PullRequest {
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
    /// Where it stands.
    pub state: State,
    /// Whether it is a draft.
    pub draft: bool,
    /// The commit that it would merge, which may lag a push by some seconds.
    pub head: String,
    /// The branch of that.
    pub branch: String,
    /// Whether the branch is in another repository.
    pub is_from_fork: bool,
    /// The branch that it is for.
    pub base: String,
    /// Absent while the forge is working that out, and in lists.
    pub mergeable: Option<bool>,
    /// Once it is merged: the commit that put it on the base.
    pub merge_commit: Option<String>,
    /// When it was opened.
    pub created: SystemTime,
    /// When anything of it last changed.
    pub updated: SystemTime,
}

/// A review that asks for changes, or a comment on a line that is still there.
#[derive(Clone, Debug)]
pub struct Request {
    /// Unique in its pull request.
    pub id: String,
    /// With the place that it is about.
    pub text: String,
    /// Whether it stands against a merge until its author takes it back.
    pub blocks: bool,
}

/// The forge's own checks on one commit.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    /// The names of all that have been reported, however they stand.
    pub reported: Vec<String>,
    /// The names of those that have not ended.
    pub pending: Vec<String>,
    /// The names of those that ended with no verdict, which someone has to run again.
    pub stalled: Vec<String>,
    /// The names of those that failed, each with what it says.
    pub failed: Vec<String>,
}
