//! What a job's processes get from the host: which variables, and where they may write.

pub mod ports;
pub mod private;
pub mod redirect;

use std::path::{Path, PathBuf};

pub use private::secrets;
use regatta_agents::Environment;

/// Where things are and how to reach the network. None of these is a key.
const VARIABLES: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO \
    CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT DEVELOPER_DIR \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOROOT GOPATH GOCACHE GOMODCACHE GOFLAGS JAVA_HOME \
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION PYTHONDONTWRITEBYTECODE NVM_DIR VOLTA_HOME ASDF_DIR ASDF_DATA_DIR";

/// The allow-listed part of the host's environment, and the `extra` variables.
pub fn variables<'a>(host: &Environment, extra: impl Iterator<Item = &'a String>) -> Environment {
    let extra: Vec<&String> = extra.collect();
    let allowed = |name: &String| {
        VARIABLES.split(' ').any(|allowed| allowed == name)
            || name.starts_with("LC_")
            || extra.contains(&name)
    };
    let plain_output =
        [("TERM", "dumb"), ("NO_COLOR", "1")].map(|(name, value)| (name.to_owned(), value.into()));
    plain_output
        .into_iter()
        .chain(host.iter().filter(|(name, _)| allowed(name)).map(|(k, v)| (k.clone(), v.clone())))
        .collect()
}

/// The download caches of the build tools that are installed. A job cannot make one that is
/// missing, because it cannot write to the folder above, so they are made here.
pub fn caches(host: &Environment) -> Vec<PathBuf> {
    let Some(home) = host.get("HOME").map(Path::new) else { return Vec::new() };
    let place =
        |variable: &str, default: PathBuf| host.get(variable).map_or(default, PathBuf::from);
    let cargo = place("CARGO_HOME", home.join(".cargo"));
    let go = place("GOPATH", home.join("go"));
    let folders = [
        ("sh", place("XDG_CACHE_HOME", home.join(".cache"))),
        ("cargo", cargo.join("registry")),
        ("cargo", cargo.join("git")),
        ("npm", home.join(".npm")),
        ("pnpm", place("XDG_DATA_HOME", home.join(".local/share")).join("pnpm/store")),
        ("yarn", home.join(".yarn/berry")),
        ("go", place("GOMODCACHE", go.join("pkg"))),
        ("go", place("GOCACHE", home.join(".cache"))),
        ("java", home.join(".m2/repository")),
        ("java", home.join(".gradle")),
    ];
    let mut caches = [".package-cache", ".package-cache-mutate", ".global-cache"]
        .map(|file| cargo.join(file))
        .to_vec();
    for (tool, folder) in folders {
        let installed = || which::which_in(tool, host.get("PATH"), "/").is_ok();
        if folder.exists() || (installed() && fs_err::create_dir_all(&folder).is_ok()) {
            caches.push(folder);
        }
    }
    caches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_variables_pass() {
        let names =
            ["PATH", "LC_ALL", "GITHUB_TOKEN", "GIT_DIR", "CARGO_TARGET_DIR", "DATABASE_URL"];
        let host = names.map(|name| (name.to_owned(), "x".into())).into();
        let passed = variables(&host, ["DATABASE_URL".to_owned()].iter());
        assert_eq!(
            passed.keys().collect::<Vec<_>>(),
            ["DATABASE_URL", "LC_ALL", "NO_COLOR", "PATH", "TERM"]
        );
    }
}
