//! Sends what a change writes through the user's clean filters, so that git-crypt encrypts it and
//! nbstripout strips it. No filter runs in a worktree, where a job could choose the command.

use std::collections::BTreeSet;
use std::path::Path;

use regatta_git::{Difference, Repository};
use regatta_proto::{Failure, FailureKind};

use super::{Error, Run};
use crate::mirror::{Mirror, Origin};

const GIT_CRYPT_HEADER: &[u8] = b"\0GITCRYPT\0";
/// Git passes over a filter that the user has not set up. With such a word in its name, that leaks.
const SECRETIVE: [&str; 8] = ["crypt", "cipher", "secret", "sops", "vault", "gpg", "box", "agenix"];

impl Run<'_> {
    /// The flattened tree `files`, with each file that has a filter as the user's git would store it.
    /// `earlier` are the commits that the work began from, whose files have been through that.
    pub(super) async fn through_filters(
        &self,
        mirror: &Mirror,
        files: &str,
        earlier: &[&str],
    ) -> Result<String, Error> {
        let base = mirror.flatten(&self.job.base).await?;
        let set_up = mirror.clean_filters().await?;
        if set_up.is_empty() && !mirror.names_filters(&base).await? {
            return Ok(files.to_owned());
        }
        let changed = mirror.changed(&base, files).await?;
        let paths: Vec<&Path> = changed.iter().map(|file| file.path.as_path()).collect();
        let checkout = match &mirror.origin {
            Origin::Local(source) if source.has_checkout => Some(source),
            _ => None,
        };
        let users = match checkout {
            Some(source) => source.git().filters_of(&paths, &[]).await?,
            None => Default::default(),
        };
        let index = self.own_index(mirror)?;
        let filters_in = async |tree: &str| {
            index.command(["read-tree", tree]).run().await?;
            index.filters_of(&paths, &["--cached"]).await
        };
        let (bases, own) = (filters_in(&base).await?, filters_in(files).await?);

        let mut stored = BTreeSet::new();
        stored.extend(changed.iter().map(|file| (bases.get(&file.path), file.ids[0].clone())));
        for commit in earlier {
            let made = mirror.changed(&base, &mirror.flatten(commit).await?).await?;
            stored.extend(made.into_iter().map(|Difference { path, ids: [_, id], .. }| {
                (users.get(&path).or(bases.get(&path)), id)
            }));
        }
        let (submodules, mut entries) = (mirror.submodules(&self.job.base).await?, Vec::new());
        for file in changed.iter().filter(|file| file.modes[1].starts_with("100")) {
            let path = &file.path;
            let added = own.get(path).filter(|name| set_up.contains(*name));
            let Some(name) = users.get(path).or(bases.get(path)).or(added) else { continue };
            let refuse = |why: &str, hint: &str| {
                let message = format!("{} has the git filter `{name}`, {why}", path.display());
                Error::from(Failure::new(FailureKind::Secret, message).with_hint(hint))
            };
            let is_in_submodule =
                submodules.iter().any(|submodule| path.starts_with(&submodule.path));
            let source = match checkout.filter(|_| !is_in_submodule) {
                _ if stored.contains(&(Some(name), file.ids[1].clone())) => continue,
                None => Err(refuse(
                    "which cannot be run here",
                    "race on your own machine, in a checkout of the repository that holds the file",
                )),
                Some(_) if !set_up.contains(name) && !is_secretive(name) => continue,
                Some(_) if !set_up.contains(name) => Err(refuse(
                    "which is not set up, so it would be committed in clear",
                    "unlock the repository, and race again",
                )),
                Some(_) if !users.contains_key(path) => Err(refuse(
                    "but not by your checkout's attributes",
                    "put that line of .gitattributes in your checkout, and race again",
                )),
                Some(source) => Ok(source),
            }?;
            let id = match clean(mirror, source, file, name).await {
                Ok(Some(id)) => id,
                Ok(None) => Err(refuse(
                    "and was edited in its encrypted form",
                    "jobs cannot read such a file, so have it written whole, or edit it yourself",
                ))?,
                Err(error) => {
                    Err(refuse(&format!("which failed ({error})"), "mend it, and race again"))?
                }
            };
            entries.extend(Difference { ids: [id.clone(), id], ..file.clone() }.index_entry(1));
        }
        index.command(["update-index", "-z", "--index-info"]).input(entries).run().await?;
        Ok(index.command(["write-tree"]).text().await?)
    }
}

fn is_secretive(filter: &str) -> bool {
    SECRETIVE.iter().any(|word| filter.to_lowercase().contains(word))
}

/// The id of the file as it is to be stored. None if it keeps part of its stored form, and the
/// filter would garble that part by cleaning it a second time.
async fn clean(
    mirror: &Mirror,
    source: &Repository,
    file: &Difference,
    filter: &str,
) -> Result<Option<String>, regatta_git::Error> {
    let objects = mirror.git_dir().join("objects");
    let read = async |id: &str| mirror.git().command(["cat-file", "blob", id]).run().await;
    let clean = async |content: &[u8]| source.clean((&file.path, filter), content, &objects).await;
    let new = read(&file.ids[1]).await?;
    let old = if file.modes[0].starts_with("100") { read(&file.ids[0]).await? } else { Vec::new() };
    let old_lines: BTreeSet<&[u8]> = lines_with_letters(&old).collect();
    let keeps_some = new.starts_with(GIT_CRYPT_HEADER)
        || lines_with_letters(&new).any(|line| old_lines.contains(line));
    let id = clean(&new).await?;
    let is_garbled = keeps_some && clean(&read(&id).await?).await? != id;
    Ok((!is_garbled).then_some(id))
}

fn lines_with_letters(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(|byte| *byte == b'\n').filter(|line| line.iter().any(u8::is_ascii_alphabetic))
}
