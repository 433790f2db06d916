//! Which repository a URL is about, and where its forge's API is.

use std::fmt;
use std::process::Stdio;

use reqwest::Url;

/// A repository on a forge. It is shown as `HOST/OWNER/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// With the port of a web address, if that has one.
    pub host: String,
    /// The user or organisation. On GitLab it can be a path of groups.
    pub owner: String,
    /// Without `.git`.
    pub name: String,
}

/// Which API a host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Also GitHub Enterprise.
    GitHub,
    /// Also a GitLab of one's own.
    GitLab,
}

impl Kind {
    fn of(host: &str) -> Self {
        let is_gitlab = host.starts_with("gitlab.") || is_in("GITLAB_HOST", host);
        if is_gitlab && !is_in("GH_HOST", host) { Self::GitLab } else { Self::GitHub }
    }
}

/// Whether a variable has this host, alone or as a URL.
fn is_in(variable: &str, host: &str) -> bool {
    let value = std::env::var(variable).unwrap_or_default();
    let given = value.split_once("://").map_or(&*value, |(_, rest)| rest);
    given.trim_end_matches('/').eq_ignore_ascii_case(host)
}

/// Also reads the form `user@host:path`.
fn parse(url: &str) -> Option<Url> {
    match url.trim().split_once(':')? {
        (_, rest) if rest.starts_with("//") => Url::parse(url.trim()).ok(),
        (host, path) => Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok(),
    }
}

impl Address {
    /// From a remote's URL or a page's. What follows the repository in the path is returned too, in
    /// GitHub's words, as in `["pull", "7"]`.
    pub fn of(url: &str) -> Option<(Self, Vec<String>)> {
        Self::in_url(&parse(url)?)
    }

    /// The same, where an ssh URL may have an alias for its host. `ssh` is the shell command that git
    /// runs for such a URL, and knows the aliases.
    pub async fn of_remote(url: &str, ssh: &str) -> Option<(Self, Vec<String>)> {
        let mut url = parse(url)?;
        let given = Self::in_url(&url)?;
        if url.scheme() != "ssh" || given.0.is_known() {
            return Some(given);
        }
        let resolved = async {
            let mut ask = tokio::process::Command::new("sh");
            ask.args(["-c", &format!(r#"{ssh} -G -- "$0""#), url.host_str()?]);
            let settings = ask.stdin(Stdio::null()).output().await.ok()?.stdout;
            let settings = String::from_utf8_lossy(&settings);
            url.set_host(settings.lines().find_map(|line| line.strip_prefix("hostname "))).ok()?;
            Self::in_url(&url)
        };
        // A real name can have another host for ssh alone, which serves no API.
        let is_alias = |resolved: &Self| resolved.is_known() || !given.0.host.contains('.');
        resolved.await.filter(|(resolved, _)| is_alias(resolved)).or(Some(given))
    }

    fn in_url(url: &Url) -> Option<(Self, Vec<String>)> {
        let host = url.host_str()?.to_lowercase();
        let host = match (url.port().filter(|_| url.scheme().starts_with("http")), &*host) {
            (Some(port), _) => format!("{host}:{port}"),
            (None, "ssh.github.com" | "www.github.com") => "github.com".to_owned(),
            (None, "altssh.gitlab.com") => "gitlab.com".to_owned(),
            (None, _) => host,
        };
        let path = Vec::from_iter(url.path_segments()?.filter(|segment| !segment.is_empty()));
        let length = match Kind::of(&host) {
            Kind::GitHub => 2,
            Kind::GitLab => path.iter().take_while(|segment| **segment != "-").count(),
        };
        let (repository, rest) = path.split_at_checked(length)?;
        let (name, owner) = repository.split_last().filter(|(_, owner)| !owner.is_empty())?;
        let rest = rest.iter().filter(|segment| **segment != "-").map(|segment| match *segment {
            "merge_requests" => "pull".to_owned(),
            "work_items" => "issues".to_owned(),
            other => other.to_owned(),
        });
        let name = name.trim_end_matches(".git").to_owned();
        Some((Self { host, owner: owner.join("/"), name }, rest.collect()))
    }

    /// Which API its host has.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.host)
    }

    /// The variables whose token is for its host, by the rules of each forge's own command.
    pub fn token_variables(&self) -> &'static [&'static str] {
        let names_no_host = std::env::var("GITLAB_HOST").unwrap_or_default().is_empty();
        match self.kind() {
            Kind::GitHub if self.is_hosted() => &["GH_TOKEN", "GITHUB_TOKEN"],
            Kind::GitHub if is_in("GH_HOST", &self.host) => {
                &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
            }
            Kind::GitLab if is_in("GITLAB_HOST", &self.host) => &["GITLAB_TOKEN"],
            Kind::GitLab if self.host == "gitlab.com" && names_no_host => &["GITLAB_TOKEN"],
            _ => &[],
        }
    }

    fn is_known(&self) -> bool {
        self.host == "gitlab.com" || !self.token_variables().is_empty()
    }

    /// Whether GitHub itself runs it, and so takes the same token as github.com.
    fn is_hosted(&self) -> bool {
        self.host == "github.com" || self.host.ends_with(".ghe.com")
    }

    /// The roots of the REST and GraphQL APIs. Only loopback is spoken to in plain text.
    pub(crate) fn apis(&self) -> [String; 2] {
        let host = &self.host;
        let is_loopback = matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"));
        let scheme = if is_loopback { "http" } else { "https" };
        let version = if self.kind() == Kind::GitLab { "v4" } else { "v3" };
        match self.is_hosted() {
            true => [format!("https://api.{host}"), format!("https://api.{host}/graphql")],
            false => [version, "graphql"].map(|api| format!("{scheme}://{host}/api/{api}")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{}/{}/{}", self.host, self.owner, self.name).to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_url_leads_to_its_api() {
        for (url, repository, api) in [
            ("git@github.com:Acme/app.git", "github.com/acme/app", "https://api.github.com"),
            (
                "ssh://git@ssh.github.com:443/acme/app",
                "github.com/acme/app",
                "https://api.github.com",
            ),
            (
                "https://github.com/acme/app/issues/7#top",
                "github.com/acme/app",
                "https://api.github.com",
            ),
            (
                "git@gitlab.com:acme/team/app.git",
                "gitlab.com/acme/team/app",
                "https://gitlab.com/api/v4",
            ),
            (
                "https://gitlab.example/acme/app/-/issues/7",
                "gitlab.example/acme/app",
                "https://gitlab.example/api/v4",
            ),
            ("https://x.ghe.com/acme/app/", "x.ghe.com/acme/app", "https://api.x.ghe.com"),
            (
                "http://git.example:8443/acme/app.git",
                "git.example:8443/acme/app",
                "https://git.example:8443/api/v3",
            ),
        ] {
            let (address, _) = Address::of(url).unwrap();
            assert_eq!([address.to_string().as_str(), &address.apis()[0]], [repository, api]);
        }
        assert_eq!(
            ["/srv/app.git", "file:///a/b", "https://github.com/acme"].map(Address::of),
            [None, None, None]
        );
    }

    #[tokio::test]
    async fn an_ssh_alias_stands_for_its_host() {
        let settings = tempfile::NamedTempFile::new().unwrap();
        let hosts = "Host work github.com-home\n HostName github.com\nHost lab\n HostName gitlab.com\nHost git.example\n HostName 10.0.0.1\n";
        fs_err::write(&settings, hosts).unwrap();
        let ssh = format!("ssh -F {}", settings.path().display());
        for (url, repository) in [
            ("work:acme/app.git", "github.com/acme/app"),
            ("ssh://git@github.com-home/acme/app", "github.com/acme/app"),
            ("git@lab:acme/team/app.git", "gitlab.com/acme/team/app"),
            ("git@git.example:acme/app.git", "git.example/acme/app"),
            ("https://work/acme/app.git", "work/acme/app"),
        ] {
            assert_eq!(Address::of_remote(url, &ssh).await.unwrap().0.to_string(), repository);
        }
    }
}
