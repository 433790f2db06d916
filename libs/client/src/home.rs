//! The folder that holds all of Regatta's state.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use regatta_agents::Environment;
use regatta_runtime::ids;

use crate::error::{Error, Result};

const SECRET_LENGTH: usize = 48;

/// The folder, which exists.
pub struct Home(PathBuf);

/// On macOS the system's folder for data has a space in its path, which breaks many builds in a
/// worktree. So it is used only if Regatta's state is there already.
fn default_path() -> Option<PathBuf> {
    let in_data_folder = dirs::data_dir()?.join("regatta");
    match cfg!(target_os = "macos") && !in_data_folder.join("ledger").exists() {
        true => Some(dirs::home_dir()?.join(".local/share/regatta")),
        false => Some(in_data_folder),
    }
}

impl Home {
    /// Finds the home, and makes it if need be. It holds code and logs, so it is the user's alone.
    pub fn open() -> Result<Self> {
        let hint = "set REGATTA_HOME to a folder that you can write to";
        let given =
            std::env::var_os("REGATTA_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = given.or_else(default_path).ok_or_else(|| {
            Error::failed("there is no home folder to keep Regatta's state in").with_hint(hint)
        })?;
        let made = std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .and_then(|()| path.canonicalize());
        made.map(Self).map_err(|error| {
            Error::failed(format!("failed to open `{}`: {error}", path.display())).with_hint(hint)
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file with the token that `up` asks for.
    pub fn token_path(&self) -> PathBuf {
        self.0.join("token")
    }

    /// The file with the URL of the `up` that was started last.
    pub fn address_path(&self) -> PathBuf {
        self.0.join("address")
    }

    /// The folder in which a console keeps its logins.
    pub fn logins_path(&self) -> PathBuf {
        self.path().join("logins")
    }

    /// The file whose lock is held while landing on a branch of a repository.
    pub fn landing_lock(&self, git_dir: &Path, branch: &str) -> Result<PathBuf> {
        let folder = self.0.join("landings");
        fs_err::create_dir_all(&folder)?;
        Ok(folder.join(ids::sha256(format!("{} {branch}", git_dir.display()))))
    }

    /// The token that `up` asks for.
    pub fn token(&self) -> Result<String> {
        self.secret(&self.token_path(), "")
    }

    /// The token that `mcp --listen` asks for, after its file.
    pub fn mcp_token(&self) -> Result<(PathBuf, String)> {
        let path = self.0.join("mcp-token");
        self.secret(&path, "").map(|token| (path, token))
    }

    /// What webhooks are signed with, unless the settings have a secret.
    pub fn webhook_secret(&self) -> Result<String> {
        self.secret(&self.0.join("webhook-secret"), "whsec_")
    }

    /// The secret in a file, made on first use.
    fn secret(&self, path: &Path, prefix: &str) -> Result<String> {
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(draft, "{prefix}{}", ids::random(SECRET_LENGTH))?;
            // If another command got there first, its secret stands.
            let _ = draft.persist_noclobber(path);
        }
        match fs_err::read_to_string(path)?.trim() {
            "" => Err(Error::failed(format!("`{}` is empty", path.display()))
                .with_hint("delete it to get a new one")),
            secret => Ok(secret.to_owned()),
        }
    }
}

/// This process's variables.
pub fn environment() -> Environment {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .collect()
}
