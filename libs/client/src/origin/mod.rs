//! The repository that a race is about, as the client sees it: a checkout, or a URL.

mod checkouts;
mod remote;
mod snapshot;
mod upload;

use std::path::Path;

use regatta_git::{Git, Repository};
use regatta_proto::source::Location;
use regatta_proto::{GetCallerRequest, Mission, Source};

use crate::checkout::{Paths, name_some};
use crate::client::Client;
use crate::error::{Error, Result};
pub use checkouts::{checkout_for, move_here, worktree_for};
pub(crate) use checkouts::{relocate, repository_for};
pub use remote::{Login, Remote};
pub(crate) use snapshot::is_dirty;
pub use snapshot::snapshot;
pub use upload::{included_files, included_files_for, leave_branch, upload, upload_alone};

/// A repository that has been opened.
pub enum Origin {
    /// One on this machine.
    Checkout(Repository),
    /// One that is known by its URL.
    Url(Remote),
}

impl Origin {
    /// What `--repo` names, or else the repository around the current folder.
    pub async fn open(given: Option<&str>) -> Result<Self> {
        Self::open_as(given, &Login::User).await
    }

    /// The same, with a way to log in at a URL.
    pub async fn open_as(given: Option<&str>, login: &Login) -> Result<Self> {
        let dir = given.map_or_else(std::env::current_dir, |dir| Ok(dir.into()))?;
        if let Some(url) = given.filter(|given| !dir.exists() && given.contains(':')) {
            return Remote::open(url, login).await.map(Self::Url);
        }
        if !dir.is_dir() {
            return Err(Error::bad_input(format!("{} is not a folder", dir.display()))
                .with_hint("give --repo a checkout or a URL"));
        }
        Repository::discover(&dir).await.map(Self::Checkout).map_err(|error| match error {
            regatta_git::Error::Failed { complaint, .. } => {
                let (cause, hint) = match complaint.starts_with("not a git repository") {
                    true => (
                        String::new(),
                        "run this inside one, name one with --repo, or try `regatta demo`",
                    ),
                    false => (
                        format!(" that git will use: {complaint}"),
                        "`git status` there says how to put that right",
                    ),
                };
                Error::bad_input(format!("{} is not a git repository{cause}", dir.display()))
                    .with_hint(hint)
            }
            error => error.into(),
        })
    }

    /// Where a mission came from.
    pub async fn of(mission: &Mission) -> Result<Self> {
        match mission.spec.as_ref().and_then(|spec| spec.source().url()) {
            Some(url) => Self::open(Some(url)).await,
            None => checkout_for(mission).await.map(Self::Checkout),
        }
    }

    /// The repository, if it is on this machine.
    pub fn checkout(&self) -> Option<&Repository> {
        match self {
            Self::Checkout(repository) => Some(repository),
            Self::Url(..) => None,
        }
    }

    /// The commit that a revision names. At a URL that is a branch, a tag or a full id.
    pub async fn commit(&self, revision: &str) -> Option<String> {
        match self {
            // Git fails outright on some revisions that name nothing, such as a missing upstream.
            Self::Checkout(repository) => repository.git().commit(revision).await.ok()?,
            Self::Url(remote) => remote.commit(revision),
        }
    }

    /// The commit that a mission is to start from, or why the revision names none.
    pub async fn base(&self, revision: &str) -> Result<String> {
        self.commit(revision).await.ok_or_else(|| match revision {
            "HEAD" => Error::bad_input("the repository has no commits on its current branch")
                .with_hint("commit something first: a race starts from a commit"),
            _ => Error::bad_input(format!(
                "the base `{revision}` is not a commit in this repository"
            ))
            .with_hint("give --base a branch, tag or commit id"),
        })
    }

    /// The base and the target of a mission that starts from `revision`, and perhaps `lands`.
    pub async fn starting_point(
        &self,
        revision: &str,
        lands: bool,
    ) -> Result<(String, Option<String>)> {
        let (base, target) = (self.base(revision).await?, self.target(revision).await?);
        if lands && target.is_none() {
            return Err(Error::bad_input("--land needs a branch to move, and HEAD is on none")
                .with_hint("check one out, or name it with --base"));
        }
        if self.commit("refs/heads/regatta").await.is_some() {
            return Err(Error::bad_input(
                "git cannot make the branch regatta/<mission id> beside a branch named `regatta`",
            )
            .with_hint("rename it with `git branch --move regatta NAME`"));
        }
        Ok((base, target))
    }

    /// The branch that a landing would move: the base if that is a branch, or else the current one.
    pub async fn target(&self, base: &str) -> Result<Option<String>> {
        for revision in [base, "HEAD"] {
            let name = match self {
                Self::Checkout(repository) => {
                    let full_name = [
                        "rev-parse",
                        "--verify",
                        "--quiet",
                        "--symbolic-full-name",
                        "--end-of-options",
                        revision,
                    ];
                    repository.git().command(full_name).answer().await?
                }
                Self::Url(remote) => remote.branch(revision),
            };
            if let Some(branch) = name.as_deref().and_then(|name| name.strip_prefix("refs/heads/"))
            {
                return Ok(Some(branch.to_owned()));
            }
        }
        Ok(None)
    }

    /// Says which submodules will be empty in worktrees, because they are in the checkout.
    pub async fn empty_submodules(&self, base: &str) -> Result<Option<String>> {
        let Some(repository) = self.checkout().filter(|repository| repository.has_checkout) else {
            return Ok(None);
        };
        let mut holders = vec![(String::new(), repository.clone(), base.to_owned())];
        let mut empty = Paths::new();
        while let Some((at, holder, commit)) = holders.pop() {
            for submodule in holder.git().submodules(&commit).await? {
                let path = format!("{at}{}", submodule.path);
                match holder.repository_of(&submodule).await? {
                    Some(inner) => holders.push((path + "/", inner, submodule.commit)),
                    None => empty.extend((!submodule.optional).then(|| path.into())),
                }
            }
        }
        Ok((!empty.is_empty()).then(|| {
            format!(
                "submodules that you have not initialised stay empty in worktrees too: {}",
                name_some(&empty)
            )
        }))
    }

    /// The missions whose commits have been reverted in the half year before `base`.
    pub async fn reverted_missions(&self, base: &str) -> Result<Vec<String>> {
        let Some(git) = self.checkout().map(Repository::git) else { return Ok(Vec::new()) };
        let log = || git.command(["log", "--no-show-signature"]);
        let reverts =
            ["--since=6.months", "--grep=This reverts commit", "--format=%B%x00", base, "--"];
        let messages = log().args(reverts).text().await?;
        let reverted = messages.split('\0').filter_map(regatta_inspect::history::reverted_by);
        let reverted: String =
            reverted.filter(|id| !id.is_empty()).map(|id| format!("{id}\n")).collect();
        if reverted.is_empty() {
            return Ok(Vec::new());
        }
        let trailers = [
            "--no-walk",
            "--ignore-missing",
            "--format=%(trailers:key=Regatta-Mission,valueonly)",
            "--stdin",
        ];
        Ok(log()
            .args(trailers)
            .input(reverted)
            .text()
            .await?
            .split_whitespace()
            .map(str::to_owned)
            .collect())
    }

    /// The folder of the checkout that the user is in or has named, from its root.
    pub fn folder(&self) -> &str {
        self.checkout().and_then(|repository| repository.folder.to_str()).unwrap_or_default()
    }

    /// Git in a repository that has this commit, which for a URL is first fetched alone.
    pub async fn with_commit(&self, commit: &str) -> Result<Git> {
        match self {
            Self::Checkout(repository) => Ok(repository.git()),
            Self::Url(remote) => remote.with_commit(commit).await,
        }
    }

    /// How hosts are to get these commits: by URL, in place if they share this machine, or uploaded.
    pub async fn source(&self, client: &Client, commits: &[String]) -> Result<Source> {
        let location = match self {
            Self::Url(remote) => Location::Url(remote.url.clone()),
            Self::Checkout(repository)
                if client.tokens().get_caller(GetCallerRequest {}).await?.get_ref().local =>
            {
                Location::Path(utf8(&repository.root)?)
            }
            Self::Checkout(repository) => {
                Location::Upload(upload(client, repository, commits).await?)
            }
        };
        Ok(Source { location: Some(location) })
    }
}

pub(crate) fn utf8(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| {
        Error::bad_input(format!("the path {} is not UTF-8", path.display()))
            .with_hint("rename the folder")
    })
}
