//! Git's content filters, such as git-crypt's and nbstripout's. Git LFS has a module of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{Error, Git, Repository, nul_separated};

const LFS: &str = "lfs";

impl Git {
    /// Whether the attributes in a commit or tree name any such filter.
    pub async fn names_filters(&self, tree: &str) -> Result<bool, Error> {
        let search = ["grep", "-hoE", "filter=[^[:space:]]+", tree, "--"];
        let found = self.command(search).arg(":(top,glob)**/.gitattributes").answer().await?;
        Ok(found.is_some_and(|found| found.lines().any(|line| line != format!("filter={LFS}"))))
    }

    /// The filter of each of these paths that has one. `more` are further arguments for `check-attr`.
    pub async fn filters_of(
        &self,
        paths: &[&Path],
        more: &[&str],
    ) -> Result<BTreeMap<PathBuf, String>, Error> {
        let mut filters = self.attribute_of("filter", paths, more).await?;
        filters.retain(|_, name| !["unset", "set", "", LFS].contains(&name.as_str()));
        Ok(filters)
    }

    /// The same for any attribute, which may also be `set` or `unset`.
    pub async fn attribute_of(
        &self,
        attribute: &str,
        paths: &[&Path],
        more: &[&str],
    ) -> Result<BTreeMap<PathBuf, String>, Error> {
        // A leading colon would be read as pathspec magic.
        let list =
            paths.iter().map(|path| [b"./", path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        let query = self.command(["check-attr", "-z", "--stdin"]).args(more).arg(attribute);
        let answer = query.input(list.flatten().collect::<Vec<u8>>()).run().await?;
        let values =
            answer.split(|byte| *byte == 0).skip(2).step_by(3).map(String::from_utf8_lossy);
        let named = paths.iter().zip(values).filter(|(_, value)| value != "unspecified");
        Ok(named.map(|(path, name)| (path.to_path_buf(), name.into_owned())).collect())
    }
}

impl Repository {
    /// The filters for which the user's settings have a command that cleans.
    pub async fn clean_filters(&self) -> Result<BTreeSet<String>, Error> {
        let query =
            ["config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$"];
        let keys = self.git().command(query).answer().await?.unwrap_or_default();
        let name = |key: &OsStr| {
            Some(key.to_str()?.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned())
        };
        Ok(nul_separated(keys.as_bytes()).filter_map(name).filter(|name| name != LFS).collect())
    }

    /// Stores `content` in the folder `objects` as `git add` would at `path`, whose filter this is,
    /// and gives its id. A filter that fails is an error, even where the user's git would go on.
    pub async fn clean(
        &self,
        (path, filter): (&Path, &str),
        content: &[u8],
        objects: &Path,
    ) -> Result<String, Error> {
        let git = self.git().with_env("GIT_OBJECT_DIRECTORY", objects);
        let git = git.with_config(&format!("filter.{filter}.required"), "true");
        let store = git.command(["hash-object", "-w", "--stdin", "--path"]).arg(path);
        store.input(content).text().await
    }
}
