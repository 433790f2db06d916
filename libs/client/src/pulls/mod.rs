//! Pull requests from the client's side, which has the user's token, identity and git credentials.

mod missions;
pub mod publish;
pub mod tend;

use std::process::Stdio;

use regatta_forge::{
    Address, App, Conversation, Credentials, Forge, GitHub, GitLab, Kind, Request,
};
use regatta_git::{Git, Parcel, Repository};
use regatta_proto::Candidate;
use tempfile::TempDir;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::origin::{Login, Origin};

/// What a comment that speaks to Regatta starts with.
pub const COMMAND: &str = "/regatta";
/// What the comments in which Regatta reports start with. A forge does not show it.
pub(crate) const REPORT_START: &str = "<!-- regatta ";

/// What a text asks of Regatta: all that follows the command, at the start of a line or of a comment on one.
pub(crate) fn command_in(text: &str) -> Option<&str> {
    let (before, rest) = text.split_once(COMMAND).filter(|_| !text.starts_with(REPORT_START))?;
    let is_first = before.is_empty() || before.ends_with('\n') || before.ends_with(": ");
    let is_quoted =
        before.lines().last().is_some_and(|line| line.starts_with('>') && !before.ends_with('\n'));
    Some(rest.trim()).filter(|asked| {
        is_first && !is_quoted && rest.starts_with(char::is_whitespace) && !asked.is_empty()
    })
}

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
    /// Whether git logs in with the forge's token, and not as the user.
    is_unattended: bool,
    _temporary: Option<TempDir>,
}

/// The remote of an origin, and the repository that it is. A checkout's is that of its current branch, or `origin`.
pub async fn address_of(origin: &Origin) -> Result<(String, Address)> {
    let (remote, url) = match origin {
        Origin::Url(remote) => (remote.url.clone(), Some(remote.url.clone())),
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
    let address = address_at(&url.unwrap_or_default(), &remote, configured).await?;
    Ok((remote, address))
}

/// `remote` is what the user calls the URL, and `configured` their git's ssh command.
async fn address_at(url: &str, remote: &str, configured: Option<String>) -> Result<Address> {
    let ssh = std::env::var("GIT_SSH_COMMAND").ok().or(configured).unwrap_or("ssh".to_owned());
    let found = Address::of_remote(url, &ssh).await;
    let (address, _) = found.filter(|(_, rest)| rest.is_empty()).ok_or_else(|| {
        Error::bad_input(format!("the remote `{remote}` is no repository on GitHub or GitLab"))
        .with_hint("add one with `git remote add origin URL`; name a GitLab of your own in GITLAB_HOST")
    })?;
    Ok(address)
}

/// A token goes only to the host that it is for.
pub async fn forge(address: &Address) -> Result<Box<dyn Forge>> {
    let variable = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut token = address.token_variables().iter().find_map(variable);
    let as_credentials =
        |token: Option<String>| token.map_or(Credentials::Anonymous, Credentials::Token);
    let app_id =
        variable(&"REGATTA_GITHUB_APP_ID").filter(|_| !address.token_variables().is_empty());
    if address.kind() == Kind::GitLab {
        return Ok(Box::new(GitLab::new(address.clone(), as_credentials(token))?));
    } else if let Some(id) = app_id {
        let app =
            App::new(id, &variable(&"REGATTA_GITHUB_APP_KEY").unwrap_or_default(), address.clone())
                .ok_or_else(|| {
                    Error::bad_input("REGATTA_GITHUB_APP_KEY holds no RSA private key").with_hint(
                        "set it to the text of the .pem file that GitHub made for the App",
                    )
                })?;
        return Ok(Box::new(GitHub::new(address.clone(), Credentials::App(app.into()))?));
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
    Ok(Box::new(GitHub::new(address.clone(), as_credentials(token))?))
}

impl Upstream {
    /// The one that an origin pushes to.
    pub async fn of(origin: &Origin) -> Result<Self> {
        let (remote, address) = address_of(origin).await?;
        Self::open(remote, address, origin.checkout()).await
    }

    /// The one at a URL, for a process that nobody attends. Git gets in with the forge's token too.
    pub async fn unattended(url: &str) -> Result<Self> {
        let upstream = Self::open(url.to_owned(), address_at(url, url, None).await?, None).await?;
        Ok(Self { is_unattended: true, ..upstream })
    }

    async fn open(remote: String, address: Address, checkout: Option<&Repository>) -> Result<Self> {
        let (repository, temporary) = match checkout {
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
            is_unattended: false,
            _temporary: temporary,
        })
    }

    /// Git in the local repository.
    pub fn git(&self) -> Git {
        self.repository.git()
    }

    /// How git gets in there now. An App's token is good for half an hour at least.
    pub async fn login(&self) -> Result<Login> {
        if !self.is_unattended {
            return Ok(Login::User);
        }
        let token = self.forge.token().await?;
        Ok(token
            .map_or(Login::Unattended, |token| Login::Token { url: self.remote.clone(), token }))
    }

    async fn remote_git(&self) -> Result<Git> {
        Ok(self.login().await?.apply(self.git()))
    }

    /// What those who may write to the repository have asked to be changed in a pull request: in reviews, on
    /// lines, and in comments that speak to Regatta. With `only_commands`, just what speaks to it.
    pub async fn requests(&self, number: u64, only_commands: bool) -> Result<Vec<Request>> {
        let mut requests = self.forge.requests(number).await?;
        requests.retain(|request| !only_commands || command_in(&request.text).is_some());
        for comment in self.forge.comments(Conversation::Pull(number)).await? {
            let is_new = requests.iter().all(|known| known.text != comment.body);
            let asked = command_in(&comment.body).filter(|_| comment.by_writer && is_new);
            requests.extend(asked.map(|text| Request {
                id: format!("command-{}", comment.id),
                text: text.to_owned(),
                blocks: false,
            }));
        }
        Ok(requests)
    }

    /// Where a branch is on the forge now, with its commits fetched.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let refs = self.remote_git().await?.remote_refs(&self.remote, &[&name]).await?;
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
        self.remote_git()
            .await?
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
        self.remote_git().await?.command(push).attached().run().await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_at_the_start_of_a_line_speaks_to_regatta() {
        for text in
            ["/regatta fix it", "Thanks.\r\n/regatta\nfix it ", "src/a.rs:3: /regatta fix it"]
        {
            assert_eq!(command_in(text), Some("fix it"), "{text}");
        }
        for text in [
            "/regatta",
            "/regattas fix it",
            "see a/regatta b",
            "> /regatta x",
            "> a: /regatta x",
            "<!-- regatta  -->\n/regatta x",
        ] {
            assert_eq!(command_in(text), None, "{text}");
        }
    }
}
