//! The objects that a job may read: those of its own commit, and none of another attempt's.
//!
//! What comes from the source is in a pack or borrowed, and what jobs make is loose. So jobs borrow
//! from a store that has the packs, and of the loose objects only those that a base needs.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use regatta_git::Error;

use super::{Mirror, Origin};
use crate::files;

impl Mirror {
    fn lent_store(&self) -> PathBuf {
        self.folder.join("lent")
    }

    pub fn packs_folder(&self) -> PathBuf {
        self.git_dir().join("objects/pack")
    }

    /// The stores that have a base and its history, as the lines of an `alternates` file.
    /// `is_in_source` says that it is not one which Regatta has made.
    pub async fn lend(&self, base: &str, is_in_source: bool) -> Result<String, Error> {
        let (store, latest) = (self.lent_store(), self.lent_store().join("latest"));
        let users =
            files::small_text(&self.git_dir().join("objects/info/alternates")).unwrap_or_default();
        if !store.join("pack").is_symlink() {
            fs_err::create_dir_all(&store)?;
            unless_there(fs_err::os::unix::fs::symlink(self.packs_folder(), store.join("pack")))?;
        }
        let earlier = files::small_text(&latest);
        let is_borrowed = is_in_source && matches!(self.origin, Origin::Local(_));
        if !is_borrowed && earlier.as_deref() != Some(base) {
            for (from, name) in self.loose_objects(&["--tags"], base, earlier.as_deref()).await? {
                unless_there(fs_err::hard_link(from, place_in(&store, &name)?))?;
            }
            files::replace(&latest, base.as_bytes())?;
        }
        Ok(format!("{}\n{users}", store.display()))
    }

    /// Copies into a job's `store` what `commit` has beyond a base that is lent.
    pub async fn copy_objects(&self, commit: &str, base: &str, store: &Path) -> Result<(), Error> {
        if commit != base {
            for (from, name) in self.loose_objects(&[], commit, Some(base)).await? {
                reflink_copy::reflink_or_copy(from, place_in(store, &name)?)?;
            }
        }
        Ok(())
    }

    /// The files of the loose objects that `commit` and its submodules need and `known` does not,
    /// each with its path in a store.
    async fn loose_objects(
        &self,
        more: &[&str],
        commit: &str,
        known: Option<&str>,
    ) -> Result<Vec<(PathBuf, String)>, Error> {
        let mut revisions = String::new();
        for (sign, commit) in [("", commit)].into_iter().chain(known.map(|known| ("^", known))) {
            // The user may have pruned a commit that was lent earlier.
            let submodules = self
                .submodules(commit)
                .await
                .or_else(|error| if sign.is_empty() { Err(error) } else { Ok(Vec::new()) })?;
            let commits = submodules.iter().map(|submodule| &*submodule.commit).chain([commit]);
            revisions.extend(commits.map(|commit| format!("{sign}{commit}\n")));
        }
        let list = [
            "rev-list",
            "--objects",
            "--no-object-names",
            "--unpacked",
            "--missing=allow-any",
            "--ignore-missing",
        ];
        let ids =
            self.git().command(list).args(more).arg("--stdin").input(revisions).text().await?;
        let names = ids.lines().map(|id| format!("{}/{}", &id[..2], &id[2..]));
        let files = names.map(|name| (self.git_dir().join("objects").join(&name), name));
        Ok(files.filter(|(file, _)| file.exists()).collect())
    }
}

fn place_in(store: &Path, name: &str) -> io::Result<PathBuf> {
    fs_err::create_dir_all(store.join(&name[..2])).map(|()| store.join(name))
}

/// Another job may have made the same link.
fn unless_there(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
