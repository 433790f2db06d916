//! A job's private agent home. It has the user's settings, and none of their sessions or history.

use std::io;
use std::path::Path;

use crate::{Environment, Invocation, Provider, Route};

/// The variables by which a program's calls can be sent elsewhere, or read on their way.
pub(crate) const DETOURS: [&str; 9] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "NODE_OPTIONS",
    "NODE_EXTRA_CA_CERTS",
    "NODE_TLS_REJECT_UNAUTHORIZED",
];

impl Invocation {
    /// Sets these variables as the user has them, or to nothing. A repository's `.env` then cannot.
    pub(crate) fn pin(&mut self, env: &Environment, names: &[&str]) {
        let value = |name: &str| env.get(name).cloned().unwrap_or_default();
        self.set.extend(names.iter().map(|name| ((*name).to_owned(), value(name))));
    }
}

/// A way for an agent to log in with a key.
#[derive(Clone, Copy)]
pub(crate) struct KeyLogin {
    /// As its settings have it.
    pub name: &'static str,
    pub key_variable: &'static str,
    pub url_variable: &'static str,
    pub usual_url: &'static str,
}

impl KeyLogin {
    /// With its name, if the user has a key for it.
    pub fn provider(self, env: &Environment) -> Option<(String, Provider)> {
        Some((
            self.name.to_owned(),
            keyed(env, self.key_variable, &[self.url_variable], self.usual_url)?,
        ))
    }

    pub fn point_at(self, route: Route, invocation: &mut Invocation) {
        let given = [(self.key_variable, route.key), (self.url_variable, route.url)];
        invocation.set.extend(given.map(|(name, value)| (name.to_owned(), value.into())));
    }
}

/// The provider whose key is in the variable `key`, at the URL in the first of `urls` that is set.
pub(crate) fn keyed(env: &Environment, key: &str, urls: &[&str], usual: &str) -> Option<Provider> {
    let base_url = urls.iter().find_map(|name| variable(env, name)).unwrap_or(usual.to_owned());
    Some(Provider { base_url, key: Some(variable(env, key)?) })
}

/// Whether a variable's name says that it holds a credential.
pub(crate) fn is_credential(name: &str) -> bool {
    ["_KEY", "_TOKEN", "_SECRET"].iter().any(|word| name.contains(word))
        && !name.contains("_TOKENS")
}

/// The variables that a `.env` file sets.
pub(crate) fn dotenv(path: &Path) -> Environment {
    let text = read(path);
    let pairs = dotenvy::from_read_iter(text.as_bytes()).flatten();
    pairs.map(|(name, value)| (name, value.into())).collect()
}

/// A file's text without its byte order mark; none if it cannot be read, or is no plain file.
pub(crate) fn read(path: &Path) -> String {
    let text = path.is_file().then(|| fs_err::read_to_string(path).ok()).flatten();
    text.unwrap_or_default().trim_start_matches('\u{feff}').to_owned()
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
    make_folder(own)?;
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

/// Has the folder that an agent keeps under `home` be `home` itself, which a job cannot replace.
/// The host can then follow the copy of a login there, however the agent rewrites it.
pub(crate) fn flatten(home: &Path, folder: &str) -> io::Result<()> {
    make_folder(home).and_then(|()| point(&home.join(folder), Path::new(".")))
}

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    // An earlier run in this job may have left a link here.
    if path.is_symlink() {
        fs_err::remove_file(path)?;
    }
    fs_err::create_dir_all(path)
}

/// Makes `place` a link to `target`, whatever an earlier run left there.
pub(crate) fn point(place: &Path, target: &Path) -> io::Result<()> {
    clear(place).and_then(|()| fs_err::os::unix::fs::symlink(target, place))
}

/// Writes a file anew, and so not through a link that stands in its place.
pub(crate) fn write(path: &Path, content: &str) -> io::Result<()> {
    clear(path).and_then(|()| fs_err::write(path, content))
}

fn clear(path: &Path) -> io::Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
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
    fn variables_are_read_as_people_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}A_KEY=one\r\n\r\n# mine\r\nexport B_KEY='two' # live\r\n";
        fs_err::write(file.path(), text).unwrap();
        assert_eq!(Vec::from_iter(dotenv(file.path()).into_values()), ["one", "two"]);
    }
}
