//! Which repository a URL is about, and where its forge's API is.

use std::fmt;

use reqwest::Url;

/// A repository on a forge. It is shown as `HOST/OWNER/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// With the port of a web address, if that has one.
    pub host: String,
    /// The user or organisation.
    pub owner: String,
    /// Without `.git`.
    pub name: String,
}

impl Address {
    /// From a remote's URL or a page's. What follows the repository in the path is returned too.
    pub fn of(url: &str) -> Option<(Self, Vec<String>)> {
        let url = match url.trim().split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(url.trim()),
            (host, path) => Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))),
        };
        let url = url.ok()?;
        let host = url.host_str()?.to_lowercase();
        let host = match url.port().filter(|_| url.scheme().starts_with("http")) {
            Some(port) => format!("{host}:{port}"),
            None if matches!(&*host, "ssh.github.com" | "www.github.com") => {
                "github.com".to_owned()
            }
            None => host,
        };
        let mut path =
            url.path_segments()?.filter(|segment| !segment.is_empty()).map(str::to_owned);
        let (owner, name) = (path.next()?, path.next()?.trim_end_matches(".git").to_owned());
        Some((Self { host, owner, name }, path.collect()))
    }

    /// Whether GitHub itself runs it, and so takes the same token as github.com.
    pub fn is_hosted(&self) -> bool {
        self.host == "github.com" || self.host.ends_with(".ghe.com")
    }

    /// The roots of the REST and GraphQL APIs. Only loopback is spoken to in plain text.
    pub(crate) fn apis(&self) -> [String; 2] {
        let host = &self.host;
        let is_loopback = matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"));
        let scheme = if is_loopback { "http" } else { "https" };
        match self.is_hosted() {
            true => [format!("https://api.{host}"), format!("https://api.{host}/graphql")],
            false => ["v3", "graphql"].map(|api| format!("{scheme}://{host}/api/{api}")),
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
}
