//! Submodules: which a commit has, and where a user's repository keeps theirs.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::{Error, Git, Repository, nul_separated};

/// A submodule of one commit.
#[derive(Clone, Debug, Default)]
pub struct Submodule {
    /// Its name in `.gitmodules`.
    pub name: String,
    /// From the root of the repository that holds it.
    pub path: String,
    /// As `.gitmodules` has it, so perhaps relative.
    pub url: String,
    /// Whether `.gitmodules` asks for it to be left empty.
    pub optional: bool,
    /// The commit that it is to be at.
    pub commit: String,
}

/// A submodule, at any depth, that the user has a repository for.
#[derive(Clone, Debug)]
pub struct Member {
    /// From the root of the outermost repository.
    pub path: String,
    /// Its repository.
    pub repository: Repository,
    /// The commit that it is to be at.
    pub commit: String,
    /// Whether the repository has that commit.
    pub has_commit: bool,
}

impl Submodule {
    /// Its URL, given that of the repository which holds it.
    pub fn url_from(&self, parent: &str) -> String {
        let (mut base, mut rest) =
            (parent.trim_end_matches("/.").trim_end_matches('/'), self.url.as_str());
        if !rest.starts_with("./") && !rest.starts_with("../") {
            return self.url.clone();
        }
        let mut separator = "/";
        while let Some((step @ ("." | ".."), after)) = rest.split_once('/') {
            if step == ".." {
                (base, separator) = base.split_at(base.rfind(['/', ':']).unwrap_or_default());
                separator = separator.get(..1).unwrap_or("/");
            }
            rest = after;
        }
        format!("{base}{separator}{rest}")
    }
}

impl Git {
    /// What the `.gitmodules` of a commit or tree lists, without commits. One that is missing or
    /// malformed lists nothing.
    pub async fn listed_submodules(&self, tree: &str) -> Result<Vec<Submodule>, Error> {
        self.read_gitmodules("--blob", format!("{tree}:.gitmodules").as_ref()).await
    }

    /// Like [`Self::listed_submodules`], for a file.
    pub async fn submodules_listed_in(&self, file: &Path) -> Result<Vec<Submodule>, Error> {
        self.read_gitmodules("--file", file).await
    }

    async fn read_gitmodules(&self, option: &str, place: &Path) -> Result<Vec<Submodule>, Error> {
        let listing = self.command(["config", "-z", "--no-includes", "--list", option]).arg(place);
        let listing = listing.output().await?.success().unwrap_or_default();
        let mut named: BTreeMap<&str, Submodule> = BTreeMap::new();
        for setting in nul_separated(&listing).filter_map(|setting| setting.to_str()) {
            let (key, value) = setting.split_once('\n').unwrap_or_default();
            let Some((name, key)) =
                key.strip_prefix("submodule.").and_then(|key| key.rsplit_once('.'))
            else {
                continue;
            };
            let submodule = named.entry(name).or_default();
            name.clone_into(&mut submodule.name);
            match key {
                "path" => value.trim_end_matches('/').clone_into(&mut submodule.path),
                "url" => value.clone_into(&mut submodule.url),
                "update" => submodule.optional = value == "none",
                _ => {}
            }
        }
        Ok(named
            .into_values()
            .filter(|submodule| stays_inside(&submodule.name) && stays_inside(&submodule.path))
            .collect())
    }

    /// The submodules directly in a commit or tree.
    pub async fn submodules(&self, tree: &str) -> Result<Vec<Submodule>, Error> {
        let listed = self.listed_submodules(tree).await?;
        if listed.is_empty() {
            return Ok(listed);
        }
        let literal = self.clone().with_env("GIT_LITERAL_PATHSPECS", "1");
        let entries = literal.command(["ls-tree", "-z", "--full-tree", tree, "--"]);
        let entries = entries.args(listed.iter().map(|submodule| &submodule.path)).run().await?;
        let found = nul_separated(&entries).filter_map(|entry| {
            let (commit, path) =
                entry.to_str()?.strip_prefix("160000 commit ")?.split_once('\t')?;
            let submodule = listed.iter().find(|submodule| submodule.path == path)?;
            Some(Submodule { commit: commit.to_owned(), ..submodule.clone() })
        });
        Ok(found.collect())
    }
}

impl Repository {
    /// The submodules of `commit` that have been initialised here, outer ones first.
    pub async fn members(&self, commit: &str) -> Result<Vec<Member>, Error> {
        let mut members = Vec::new();
        for submodule in self.git().submodules(commit).await? {
            let Some(repository) = self.repository_of(&submodule).await? else { continue };
            let Submodule { path, commit, .. } = submodule;
            let has_commit = repository.git().commit(&commit).await?.is_some();
            let inner = match has_commit {
                true => Box::pin(repository.members(&commit)).await?,
                false => Vec::new(),
            };
            members.push(Member { path: path.clone(), repository, commit, has_commit });
            let nested =
                |member: Member| Member { path: format!("{path}/{}", member.path), ..member };
            members.extend(inner.into_iter().map(nested));
        }
        Ok(members)
    }

    /// The repository of a submodule directly in this one, if it has been initialised.
    pub async fn repository_of(&self, submodule: &Submodule) -> Result<Option<Self>, Error> {
        let checkout = self.root.join(&submodule.path);
        // A linked worktree that has not initialised it can use the main one's.
        let stored = self.common_dir.join("modules").join(&submodule.name);
        let places: [(PathBuf, &str); 2] = [(checkout, ".git"), (stored, "HEAD")];
        for (place, sign) in places {
            if place.join(sign).exists()
                && let Ok(found) = Self::discover(&place).await
                && found.root != self.root
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

impl Member {
    /// The error for one that lacks its commit.
    pub fn out_of_date(&self) -> Error {
        Error::incomplete(
            format!("the submodule {} lacks the commit {}", self.path, self.commit),
            "run `git submodule update --recursive`",
        )
    }
}

fn stays_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_is_read_as_git_reads_it() {
        for (parent, url, resolved) in [
            ("https://example.com/a/app.git/", "../lib.git", "https://example.com/a/lib.git"),
            ("https://example.com/a/app", "../../b/lib", "https://example.com/b/lib"),
            ("git@example.com:app.git", "../lib.git", "git@example.com:lib.git"),
            ("/srv/app", "./lib", "/srv/app/lib"),
            ("/srv/app", "ssh://example.com/lib", "ssh://example.com/lib"),
        ] {
            assert_eq!(
                Submodule { url: url.into(), ..Submodule::default() }.url_from(parent),
                resolved
            );
        }
    }
}
