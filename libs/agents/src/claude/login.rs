//! Claude Code's login, which on macOS is in the Keychain.

use std::io;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::cloud;
use crate::home::{self, variable};
use crate::login::Store;
use crate::{Invocation, Kind, Login, Surroundings, keychain};

const LOGIN_HOSTS: [&str; 3] = ["*.anthropic.com", "claude.ai", "platform.claude.com"];
pub const LOGIN: &str = ".credentials.json";

/// For a run without a proxy.
pub fn log_in(
    around: &Surroundings,
    invocation: &mut Invocation,
    state: &mut Value,
) -> io::Result<()> {
    let env = &around.setup.env;
    let urls =
        env.keys().filter(|name| name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL"));
    let hosts = urls.filter_map(|name| home::host_of(&variable(env, name)?));
    invocation.hosts.extend(hosts.chain(LOGIN_HOSTS.map(str::to_owned)));
    if cloud::in_use(env).is_some() {
        return Ok(());
    }
    let moved = moved_to(env);
    let folder = moved.clone().map(Into::into).or(Kind::Claude.users_home(env)).unwrap_or_default();
    invocation.login = in_keychain(env, "Claude Code-credentials")
        .map(|(_, item)| Login { file_name: LOGIN, store: Store::Keychain(item) })
        .or(Login::in_file(folder.clone(), LOGIN));
    if let Some((key, _)) = in_keychain(env, "Claude Code") {
        state["primaryApiKey"] = key.into();
    }
    // In a sandbox, the host points both of these at a copy.
    invocation.set.insert(Login::CLAUDES_FOLDER.to_owned(), moved.unwrap_or_default().into());
    home::link(&folder, around.home, |name| name == LOGIN)
}

/// The folder with its login, if that is not the usual one.
fn moved_to(env: &crate::Environment) -> Option<String> {
    variable(env, Login::CLAUDES_FOLDER).or(variable(env, "CLAUDE_CONFIG_DIR"))
}

/// One of its passwords in the Keychain, with the item that has it.
pub(super) fn in_keychain(
    env: &crate::Environment,
    name: &str,
) -> Option<(String, keychain::Item)> {
    let suffix = moved_to(env).map(|path| format!("-{:.8}", hex::encode(Sha256::digest(path))));
    let item = keychain::Item::named(env, &format!("{name}{}", suffix.unwrap_or_default()), None)?;
    Some((item.read()?, item))
}

/// It uses its file only if `security` says that the Keychain has no login, and not if that fails.
pub fn hide_keychain(around: &Surroundings, invocation: &mut Invocation) -> io::Result<()> {
    const NOT_FOUND: &str = "#!/bin/sh\nexit 44\n";
    let folder = around.home.join("bin");
    home::make_folder(&folder)?;
    home::write(&folder.join("security"), NOT_FOUND)?;
    fs_err::set_permissions(folder.join("security"), std::fs::Permissions::from_mode(0o755))?;
    invocation.first_on_path = Some(folder);
    Ok(())
}
