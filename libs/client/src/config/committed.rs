//! A repository's settings as a commit has them. Nobody has trusted those, and nobody is there to.

use std::path::Path;

use regatta_git::Git;

use super::{Config, FILE_NAME, MAX_BYTES, USER_ONLY};
use crate::error::{Error, Result};
use crate::text_file;

impl Config {
    /// The commit's `regatta.toml` without the settings that need trust, and a warning for each of those.
    pub(crate) async fn of_commit(git: &Git, commit: &str) -> Result<(Self, Vec<String>)> {
        let listed = git
            .command(["ls-tree", "--long", "--full-tree", commit, "--", FILE_NAME])
            .text()
            .await?;
        let refusal =
            |why: &str| Err(Error::bad_input(format!("the {FILE_NAME} of {commit:.10} {why}")));
        let id = match Vec::from_iter(listed.split_whitespace())[..] {
            [] => return Ok(Default::default()),
            [_, _, _, size, _] if size.parse().is_ok_and(|size: usize| size > MAX_BYTES) => {
                return refusal("is larger than 1 MiB");
            }
            ["100644" | "100755", _, id, _, _] => id,
            _ => return refusal("is not a plain file"),
        };
        let bytes = git.command(["cat-file", "blob", id]).run().await?;
        Self::without_trust(&text_file::text_of(Path::new(FILE_NAME), &bytes)?)
    }

    fn without_trust(text: &str) -> Result<(Self, Vec<String>)> {
        let whole = Self::parse(text, Path::new(FILE_NAME), true)?;
        let mut keys: toml::Table = toml::from_str(text).unwrap_or_default();
        let needing_trust = USER_ONLY
            .iter()
            .map(|key| (*key).to_owned())
            .chain(whole.giving_keys().map(|(key, _)| key));
        let mut warnings = Vec::new();
        for key in needing_trust {
            let removed =
                match key.strip_prefix("custom_agents.").and_then(|rest| rest.strip_suffix(".env"))
                {
                    Some(name) => keys["custom_agents"][name]
                        .as_table_mut()
                        .and_then(|agent| agent.remove("env")),
                    None => keys.remove(&key),
                };
            warnings.extend(removed.map(|_| {
                format!(
                    "`{key}` in the repository's {FILE_NAME} is left out, since it needs your trust"
                )
            }));
        }
        Ok((Self::parse(&keys.to_string(), Path::new(FILE_NAME), false)?, warnings))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_needs_trust_is_left_out_and_named() {
        let harmless = "checks = ['make test']\n[custom_agents.own]\ncommand = 'own'\n";
        let text = format!(
            "env = ['KEY']\nagents = ['claude,permissions=unrestricted']\n{harmless}env = ['KEY']\n"
        );
        let (config, warnings) = Config::without_trust(&text).unwrap();
        assert_eq!((config, Vec::new()), Config::without_trust(harmless).unwrap());
        let named =
            Vec::from_iter(warnings.iter().map(|warning| warning.split('`').nth(1).unwrap()));
        assert_eq!(named, ["env", "custom_agents.own.env", "agents"]);
    }
}
