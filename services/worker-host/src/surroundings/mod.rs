//! What a job's processes get from the host: which variables, and where they may write.

pub mod caches;
pub mod ports;
pub mod private;
pub mod redirect;
pub mod temporary;

use std::path::Path;

pub use private::secrets;
use regatta_agents::{Environment, Invocation};

/// Where things are and how to reach the network. None of these is a key.
const VARIABLES: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO \
    CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT DEVELOPER_DIR \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOROOT GOPATH GOCACHE GOMODCACHE GOFLAGS JAVA_HOME PNPM_HOME \
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION PYTHONDONTWRITEBYTECODE NVM_DIR VOLTA_HOME ASDF_DIR ASDF_DATA_DIR \
    GOENV GOTOOLCHAIN CGO_ENABLED UV_PYTHON UV_NATIVE_TLS GEM_HOME GEM_PATH RBENV_ROOT RBENV_VERSION MAVEN_HOME DOTNET_ROOT";
/// Where packages come from. One that holds a login is passed on only if it is asked for.
const REGISTRIES: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX \
    UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_NO_INDEX UV_OFFLINE \
    npm_config_registry NPM_CONFIG_REGISTRY COREPACK_NPM_REGISTRY YARN_NPM_REGISTRY_SERVER \
    GOPROXY GOPRIVATE GOSUMDB GONOSUMDB";
/// No person is watching. Without `CI`, many test runners wait for files to change.
const UNATTENDED: [(&str, &str); 3] = [("CI", "true"), ("TERM", "dumb"), ("NO_COLOR", "1")];

/// The allow-listed part of the host's environment, and the `extra` variables.
pub fn variables<'a>(host: &Environment, extra: impl Iterator<Item = &'a String>) -> Environment {
    let extra: Vec<&String> = extra.collect();
    let allowed = |(name, value): &(&String, &std::ffi::OsString)| {
        let is_in = |names: &str| names.split(' ').any(|listed| listed == *name);
        is_in(VARIABLES)
            || (is_in(REGISTRIES) && !private::has_login(&value.to_string_lossy()))
            || name.starts_with("LC_")
            || extra.contains(name)
    };
    let given = host.iter().filter(allowed).map(|(name, value)| (name.clone(), value.clone()));
    UNATTENDED
        .map(|(name, value)| (name.to_owned(), value.into()))
        .into_iter()
        .chain(given)
        .collect()
}

/// Sets the variables that `invocation` asks for.
pub fn add_agents_own(env: &mut Environment, invocation: &Invocation) {
    env.extend(invocation.set.clone());
    if let Some((folder, path)) = invocation.first_on_path.as_ref().zip(env.get_mut("PATH")) {
        *path = format!("{}:{}", folder.display(), path.display()).into();
    }
}

/// Java takes no place from a variable of its own.
fn add_java_property(env: &mut Environment, name: &str, path: &Path) {
    let options = env.entry("JAVA_TOOL_OPTIONS".to_owned()).or_default();
    options.push(format!(" -D{name}=\"{}\"", path.display()));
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
            ["CI", "DATABASE_URL", "LC_ALL", "NO_COLOR", "PATH", "TERM"]
        );
    }
}
