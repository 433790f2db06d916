//! Which repositories a token that is limited to some can reach.

use regatta_proto::{Caller, Source};
use tonic::Code;

use crate::Problem;

/// `HOST/OWNER/NAME`, which is the same for all of a repository's URLs. A URL that git or a server
/// might read in another way has none.
pub fn name_of(url: &str) -> Option<String> {
    let (is_ssh, (authority, path)) = match url.split_once("://") {
        Some((scheme, rest)) => (scheme == "ssh", rest.split_once('/')?),
        None => (true, url.split_once(':')?),
    };
    let (user, host) = authority.split_once('@').unwrap_or(("git", authority));
    let (name, port) = host.split_once(':').unwrap_or((host, "0"));
    let path = path.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    let is_plain = [user, name, port].into_iter().chain(path.split('/')).all(is_word);
    is_plain.then(|| format!("{}/{path}", if is_ssh { name } else { host }).to_lowercase())
}

fn is_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._~-".contains(&byte);
    text.bytes().all(is_plain) && text.bytes().any(|byte| byte != b'.')
}

/// A repository or an owner's, as a person gives it, in the form that [`covers`] takes.
pub fn pattern(given: &str) -> Result<String, Problem> {
    let (place, rest) =
        given.trim().strip_suffix("/*").map_or((given.trim(), ""), |owner| (owner, "/*"));
    let url = match place.split('/').next().unwrap_or_default() {
        _ if place.contains("://") || place.contains('@') => place.to_owned(),
        host if host.contains(['.', ':']) => format!("https://{place}"),
        _ if place.contains('/') || !rest.is_empty() => format!("https://github.com/{place}"),
        _ => String::new(),
    };
    name_of(&url).map(|name| name + rest).ok_or_else(|| {
        Problem::invalid("repositories", format!("`{given}` names no repository"))
            .with_hint("give its URL, HOST/OWNER/NAME, or HOST/OWNER/* for all of one owner's")
    })
}

/// Whether a repository of this name is among the patterns. With none, every one is.
pub fn covers(patterns: &[String], name: &str) -> bool {
    let matches = |pattern: &String| match pattern.strip_suffix('*') {
        Some(owner) => name.starts_with(owner),
        None => pattern == name,
    };
    patterns.is_empty() || patterns.iter().any(matches)
}

/// The same for a URL, or for anything else that a source can be named by.
pub fn covers_url(patterns: &[String], url: &str) -> bool {
    covers(patterns, &name_of(url).unwrap_or_default())
}

/// Whether a caller may know of the missions with this source. An upload says for itself which
/// repository it is, so it is within no limit.
pub fn reaches(caller: &Caller, source: &Source) -> bool {
    covers_url(&caller.repositories, source.url().unwrap_or_default())
}

/// The answer to a limited caller who has named something else.
pub fn refusal(caller: &Caller) -> Problem {
    let message = format!("`{}` is limited to {}", caller.name, caller.repositories.join(", "));
    Problem::new(Code::PermissionDenied, "OTHER_REPOSITORY", message)
        .with_hint("name one of those by its URL, as with --repo URL")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_of_a_repository_is_within_its_limit_and_no_other() {
        let limit = ["acme/App", "https://git.example.com:8443/team/*"]
            .map(|given| pattern(given).unwrap());
        for url in [
            "https://github.com/acme/app",
            "https://GitHub.com/acme/app.git/",
            "git@github.com:acme/app.git",
            "ssh://git@github.com:22/acme/app",
            "https://git.example.com:8443/team/sub/tool.git",
        ] {
            assert!(covers_url(&limit, url), "{url}");
        }
        for url in [
            "",
            "/srv/github.com/acme/app",
            "https://github.com/acme/app2",
            "https://github.com/acme/app/../secret",
            "https://github.com@example.com/acme/app",
            "https://example.com#@github.com/acme/app",
            "https://git.example.com/team/tool",
            "https://git.example.com:8443/teams/tool",
            "https://git.example.com:8443/team/%2e%2e/other/tool",
            "https://git.example.com:8443/team/../other/tool",
        ] {
            assert!(!covers_url(&limit, url), "{url}");
        }
        assert_eq!(pattern("acme/*").unwrap(), "github.com/acme/*");
        assert!(
            ["", "app", "*", "github.com/*", "a.b/c d"].iter().all(|given| pattern(given).is_err())
        );
    }
}
