//! A job's private agent home. It has the user's settings, and none of their sessions or history.

use std::io;
use std::path::Path;

use serde_json::{Map, Value};

use crate::{Environment, Invocation};

/// For the agents that speak to many providers: the starts of those providers' variables, and their hosts.
pub(crate) const PROVIDERS: [(&str, &str); 9] = [
    ("ANTHROPIC_", "api.anthropic.com"),
    ("OPENAI_", "api.openai.com"),
    ("GEMINI_API_", "generativelanguage.googleapis.com"),
    ("GOOGLE_GENERATIVE_AI_", "generativelanguage.googleapis.com"),
    ("OPENROUTER_", "openrouter.ai"),
    ("DEEPSEEK_", "api.deepseek.com"),
    ("GROQ_", "api.groq.com"),
    ("MISTRAL_", "api.mistral.ai"),
    ("XAI_", "api.x.ai"),
];

/// Where an agent's calls go, and with what key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// As the agent's own settings would have it.
    pub base_url: String,
    /// Absent for a server that asks for none.
    pub key: Option<String>,
}

/// A proxy, and the throwaway key that it takes.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    /// Stands in for [`Provider::base_url`].
    pub url: &'a str,
    /// Stands in for [`Provider::key`].
    pub key: &'a str,
}

impl Route<'_> {
    /// Keeps the real key from the job under whatever name the host has it, and its calls off any web proxy.
    pub(crate) fn apply(
        self,
        provider: Option<Provider>,
        env: &Environment,
        invocation: &mut Invocation,
    ) {
        let real = provider.and_then(|provider| provider.key).filter(|key| !key.is_empty());
        let holders = env.iter().filter(|(name, value)| {
            real.as_ref().is_some_and(|real| *value == real.as_str())
                && invocation.env.contains(name)
        });
        let holders: Vec<_> = holders.map(|(name, _)| (name.clone(), self.key.into())).collect();
        invocation.set.extend(holders);
        for name in ["NO_PROXY", "no_proxy"] {
            let others =
                variable(env, name).or(variable(env, "NO_PROXY")).or(variable(env, "no_proxy"));
            let hosts = match others {
                Some(others) if others == "*" => others,
                Some(others) => format!("{others},127.0.0.1"),
                None => "127.0.0.1".to_owned(),
            };
            invocation.set.insert(name.to_owned(), hosts.into());
        }
    }
}

/// What such an agent needs of a host, with the variables of its own that start with `prefixes`.
pub(crate) fn for_any_provider(env: &Environment, prefixes: &[&str]) -> Invocation {
    let names = crate::names_starting_with(env, &[&PROVIDERS.map(|it| it.0), prefixes].concat());
    let urls = names.iter().filter(|name| name.ends_with("_URL") || name.ends_with("_BASE"));
    let own = urls.filter_map(|name| host_of(&variable(env, name)?));
    let hosts = PROVIDERS.iter().map(|it| it.1.to_owned()).chain(own).collect();
    Invocation { env: names, hosts, ..Invocation::default() }
}

/// A JSON file's object; an empty one if it has none.
pub(crate) fn object(path: &Path) -> Map<String, Value> {
    let mut text = fs_err::read_to_string(path).unwrap_or_default();
    // Gemini CLI allows comments.
    let _ = json_strip_comments::strip(&mut text);
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// The host of a URL, with its port if it names one.
pub(crate) fn host_of(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    Some(authority.rsplit('@').next()?.to_lowercase())
}

/// A variable that is set, and not empty.
pub(crate) fn variable(env: &Environment, name: &str) -> Option<String> {
    env.get(name)?.to_str().filter(|value| !value.is_empty()).map(str::to_owned)
}

/// Links each entry of the user's folder for which `wanted` holds into the job's.
pub(crate) fn link(users: &Path, own: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    // An earlier run in this job may have left a link here.
    if own.is_symlink() {
        fs_err::remove_file(own)?;
    }
    fs_err::create_dir_all(own)?;
    for entry in fs_err::read_dir(users).into_iter().flatten().flatten() {
        let place = own.join(entry.file_name());
        if entry.file_name().to_str().is_some_and(&wanted)
            && fs_err::symlink_metadata(&place).is_err()
        {
            fs_err::os::unix::fs::symlink(std::path::absolute(entry.path())?, place)?;
        }
    }
    Ok(())
}

/// Writes a file anew, and so not through a link that stands in its place.
pub(crate) fn write(path: &Path, content: &str) -> io::Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs_err::write(path, content),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_no_login_and_no_query() {
        assert_eq!(host_of("https://me:word@Models.test:8443?v=1").unwrap(), "models.test:8443");
    }

    #[test]
    fn settings_may_have_a_byte_order_mark_and_comments() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), "\u{feff}{ // mine\r\n\"url\": \"http://a\" }").unwrap();
        assert_eq!(object(file.path())["url"], "http://a");
    }
}
