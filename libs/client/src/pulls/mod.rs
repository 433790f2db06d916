//! Pull requests from the client's side, which has the user's token, identity and git credentials.

mod missions;
pub mod publish;
pub mod tend;

use std::process::Stdio;

use regatta_forge::{Address, Forge, GitHub, GitLab, Kind};
use regatta_git::{Git, Parcel, Repository};
use regatta_proto::Candidate;
use tempfile::TempDir;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::origin::Origin;

/// A repository on a forge, with a local one through which git reaches it.
pub struct Upstream {
    /// Which repository it is.
    pub address: Address,
    /// Its API.
    pub forge: Box<dyn Forge>,
    /// The user's checkout, or for a URL a temporary one.
    pub repository: Repository,
    /// What git fetches from and pushes to.
    remote: String,
    _temporary: Option<TempDir>,
}

/// The remote of an origin, and the repository that it is. A checkout's is that of its current branch, or `origin`.
pub async fn address_of(origin: &Origin) -> Result<(String, Address)> {
    let (remote, url) = match origin {
        Origin::Url(url, _) => (url.clone(), Some(url.clone())),
        Origin::Checkout(repository) => {
            let remote = repository.default_remote().await?;
            let url = repository
                .git()
                .command(["config", &format!("remote.{remote}.url")])
                .answer()
                .await?;
            (remote, url)
        }
    };
    let configured = match origin.checkout() {
        Some(repository) => {
            repository.git().command(["config", "core.sshCommand"]).answer().await?
        }
        None => None,
    };
    let ssh = std::env::var("GIT_SSH_COMMAND").ok().or(configured).unwrap_or("ssh".to_owned());
    let found = Address::of_remote(&url.unwrap_or_default(), &ssh).await;
    let (address, _) = found.filter(|(_, rest)| rest.is_empty()).ok_or_else(|| {
        Error::bad_input(format!("the remote `{remote}` is no repository on GitHub or GitLab"))
        .with_hint("add one with `git remote add origin URL`; name a GitLab of your own in GITLAB_HOST")
    })?;
    Ok((remote, address))
}

/// A token goes only to the host that it is for.
pub async fn forge(address: &Address) -> Result<Box<dyn Forge>> {
    let variable = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut token = address.token_variables().iter().find_map(variable);
    if address.kind() == Kind::GitLab {
        return Ok(Box::new(GitLab::new(address.clone(), token)?));
    } else if token.is_none() {
        let mut ask = tokio::process::Command::new("gh");
        ask.args(["auth", "token", "--hostname", &address.host]).stdin(Stdio::null());
        let asked = ask
            .env_remove("GH_ENTERPRISE_TOKEN")
            .env_remove("GITHUB_ENTERPRISE_TOKEN")
            .output()
            .await;
        token = asked
            .ok()
            .filter(|output| output.status.success())
            .map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    Ok(Box::new(GitHub::new(address.clone(), token)?))
}

impl Upstream {
    /// The one that an origin pushes to.
    pub async fn of(origin: &Origin) -> Result<Self> {
        let (remote, address) = address_of(origin).await?;
        let (repository, temporary) = match origin.checkout() {
            Some(repository) => (repository.clone(), None),
            None => {
                let folder = tempfile::tempdir()?;
                Git::user(folder.path()).command(["init", "--quiet", "--bare"]).run().await?;
                (Repository::discover(folder.path()).await?, Some(folder))
            }
        };
        Ok(Self {
            forge: forge(&address).await?,
            address,
            repository,
            remote,
            _temporary: temporary,
        })
    }

    /// Git in the local repository.
    pub fn git(&self) -> Git {
        self.repository.git()
    }

    /// Where a branch is on the forge now, with its commits fetched.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let refs = self.git().remote_refs(&self.remote, &[&name]).await?;
        let Some((commit, _)) = refs.into_iter().find(|(_, found)| *found == name) else {
            return Ok(None);
        };
        if self.git().commit(&commit).await?.is_none() {
            self.fetch(&[name]).await?;
        }
        Ok(Some(commit))
    }

    /// Fetches only objects: no ref of the user's is made or moved.
    pub async fn fetch(&self, refs: &[String]) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
            "--stdin",
        ];
        self.git()
            .command(fetch)
            .args(["--", &self.remote])
            .input(refs.join("\n"))
            .attached()
            .run()
            .await?;
        Ok(())
    }

    /// An ordinary push, which fails if the branch has anything that `commit` lacks.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let push = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--",
            &self.remote,
            &format!("{commit}:refs/heads/{branch}"),
        ];
        self.git().command(push).attached().run().await?;
        Ok(())
    }

    /// Whether `ancestor` is in the history of `commit`.
    pub async fn holds(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(self
            .git()
            .command(["merge-base", "--is-ancestor", ancestor, commit])
            .answer()
            .await?
            .is_some())
    }

    async fn receive(&self, client: &Client, candidate: &Candidate) -> Result<()> {
        let objects = client.objects_of(candidate).await?;
        Ok(self.repository.receive(Parcel { candidate, folder: objects.path() }).await?)
    }
}

impl From<regatta_forge::Error> for Error {
    fn from(error: regatta_forge::Error) -> Self {
        match error {
            regatta_forge::Error::Refused { status: 401 | 403 | 404, .. } => Self::bad_input(error).with_hint(
                "check the address and the token: GH_TOKEN, GH_ENTERPRISE_TOKEN with GH_HOST, `gh auth login`, or GITLAB_TOKEN with GITLAB_HOST",
            ),
            regatta_forge::Error::Refused { .. } => Self::new(crate::error::Exit::NoResult, error),
            _ => Self::failed(error).with_hint("run this again later; nothing is done twice"),
        }
    }
}
