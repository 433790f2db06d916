//! A repository that is known by its URL. Only the commits that are read are fetched, each alone.

use std::time::Duration;

use regatta_git::Git;
use regatta_runtime::ids;
use tempfile::TempDir;

use crate::error::{Error, Result};

/// For a transfer that nobody is watching.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// How git gets into a repository.
#[derive(Clone, Default)]
pub enum Login {
    /// As the user's own git does, which may ask them for a password.
    #[default]
    User,
    /// By this machine's git configuration, with nobody to ask.
    Unattended,
    /// With a forge's token.
    Token {
        /// The only URL that the token is shown to.
        url: String,
        /// The token.
        token: String,
    },
}

impl Login {
    /// Has git's commands log in this way.
    pub fn apply(&self, git: Git) -> Git {
        let unattended = |git: Git| git.with_env("GIT_TERMINAL_PROMPT", "0").with_timeout(TIMEOUT);
        // The token goes by a variable, since anyone on the machine can see a command's arguments.
        let helper = r#"!f() { printf 'username=x-access-token\npassword=%s\n' "$REGATTA_FORGE_TOKEN"; }; f"#;
        match self {
            Self::User => git,
            Self::Token { url, token } if url.starts_with("http") => {
                let site = url.split('/').take(3).collect::<Vec<_>>().join("/");
                unattended(git)
                    .with_env("REGATTA_FORGE_TOKEN", token)
                    .with_config("credential.helper", "")
                    .with_config(&format!("credential.{site}.helper"), helper)
            }
            Self::Token { .. } | Self::Unattended => unattended(git),
        }
    }
}

/// A repository's refs as they were when it was opened.
pub struct Remote {
    /// As it was given.
    pub url: String,
    /// Each is a commit, or `ref: ` and a full name, and then its own full name.
    refs: Vec<(String, String)>,
    login: Login,
    fetched: TempDir,
}

impl Remote {
    pub(super) async fn open(url: &str, login: &Login) -> Result<Self> {
        let refs = login
            .apply(Git::user("."))
            .remote_refs(url, &["HEAD", "refs/heads/*", "refs/tags/*"])
            .await;
        let refs = refs.map_err(|error| {
            Error::bad_input(format!("the repository at that URL cannot be read: {error}"))
                .with_hint("check it with `git ls-remote URL`")
        })?;
        Ok(Self { url: url.to_owned(), refs, login: login.clone(), fetched: tempfile::tempdir()? })
    }

    /// The commit that a branch, a tag or a full id names.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        let names = [
            revision.to_owned(),
            format!("refs/heads/{revision}"),
            format!("refs/tags/{revision}^{{}}"),
            format!("refs/tags/{revision}"),
        ];
        let named = |name: &String| {
            self.refs.iter().find(|(id, found)| found == name && !id.starts_with("ref: "))
        };
        let found = names.iter().find_map(named).map(|(id, _)| id.clone());
        found.or_else(|| ids::is_hex(revision, &[40, 64]).then(|| revision.to_owned()))
    }

    /// The full name of the branch that a revision is, or points to.
    pub(super) fn branch(&self, revision: &str) -> Option<String> {
        self.refs.iter().find_map(|(id, name)| match id.strip_prefix("ref: ") {
            Some(branch) => (name == revision).then(|| branch.to_owned()),
            None => (name == revision || name.strip_prefix("refs/heads/") == Some(revision))
                .then(|| name.clone()),
        })
    }

    /// Git in a repository that has this commit, without its history.
    pub(super) async fn with_commit(&self, commit: &str) -> Result<Git> {
        let folder = self.fetched.path();
        let git = self.login.apply(Git::user(folder).with_env("GIT_DIR", folder));
        let format =
            if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        git.command(["init", "--quiet", "--bare", format]).run().await?;
        if git.commit(commit).await?.is_none() {
            let fetch = git.command(["fetch", "--quiet", "--depth=1", "--", &self.url, commit]);
            fetch.attached().run().await.map_err(|error| {
                Error::bad_input(format!("the commit {commit} cannot be fetched: {error}"))
                    .with_hint("push it, or start from a branch")
            })?;
        }
        Ok(git)
    }
}
