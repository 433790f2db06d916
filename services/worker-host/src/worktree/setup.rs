//! What a setup made of a worktree, and whether that still holds for another commit.
//!
//! It holds if the command, its surroundings and its inputs are the same, and every file that it
//! made is as it left it. Files that jobs have added among those, such as caches, are removed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use prost::Message;
use regatta_git::{Difference, Error};

use super::reads::{Reads, Watch};
use super::{Worktree, literal_pattern};
use crate::files;

const RECORD: &str = "setup";
/// Patterns for what the setup made that is to stay out of a candidate.
const PATTERNS: &str = "setup-files";
/// The tracked files as the setup left them.
const TREE: &str = "setup-tree";
/// A folder in which the setup made this many files is the setup's own, like `node_modules`, and
/// so is what appears in it later. In any other folder, an agent's new files are its work.
const OWN_FOLDER_FILES: usize = 100;
const MAX_SCRIPTS: usize = 200;
/// Files that say what to install, besides those with `lock` or `requirements` as a word of their name.
const MANIFESTS: &str = "package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc .yarnrc.yml .nvmrc \
    pyproject.toml setup.py setup.cfg Pipfile environment.yml .python-version Cargo.toml rust-toolchain.toml \
    go.mod go.sum go.work Gemfile composer.json pom.xml build.gradle build.gradle.kts mix.exs \
    Package.resolved pubspec.yaml .tool-versions .gitmodules";

/// One run of a setup.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// Stands for the command and all that it was given besides the tracked files.
    #[prost(string, tag = "1")]
    key: String,
    /// The tracked files before it ran, and after.
    #[prost(string, tag = "2")]
    before: String,
    #[prost(string, tag = "3")]
    after: String,
    /// The untracked paths that it left, with a new folder as one path.
    #[prost(bytes = "vec", repeated, tag = "4")]
    made: Vec<Vec<u8>>,
    /// Everything at and under those.
    #[prost(message, repeated, tag = "5")]
    stamps: Vec<Stamp>,
    #[prost(message, required, tag = "6")]
    reads: Reads,
    /// It writes to a build folder, so it runs every time and is incremental by itself.
    #[prost(bool, tag = "7")]
    builds: bool,
    /// It filled the folder of a submodule, which a reset empties.
    #[prost(bool, tag = "8")]
    fills_submodules: bool,
    #[prost(bool, tag = "9")]
    backdates: bool,
}

#[derive(Clone, PartialEq, Message)]
struct Stamp {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(string, tag = "2")]
    stamp: String,
}

/// A setup's result that can be used as it is.
pub struct Reusable {
    /// The tree to check out: the commit's files with the setup's edits.
    pub files: String,
    pub made: HashSet<PathBuf>,
}

/// A setup that is about to run.
pub struct Recording {
    key: String,
    before: String,
    links: Vec<PathBuf>,
    watch: Watch,
    started: SystemTime,
}

impl Record {
    pub fn builds(&self) -> bool {
        self.builds
    }

    /// Whether it left files that are dated before it ran, and so may look older than a build.
    pub fn backdates(&self) -> bool {
        self.backdates
    }

    /// Whether a change could alter what the setup does.
    fn is_input(&self, change: &Difference) -> bool {
        let has = |paths: &[Vec<u8>], path: &Path| {
            paths.binary_search_by(|probe| probe[..].cmp(path.as_os_str().as_bytes())).is_ok()
        };
        let (path, reads) = (&change.path, &self.reads);
        let was_listed = path.parent().is_some_and(|folder| has(&reads.folders, folder))
            || has(&reads.files, Path::new(".git/index"));
        is_manifest(&path.file_name().unwrap_or_default().to_string_lossy())
            || has(&reads.files, path)
            || ((change.is_added() || change.is_deleted()) && was_listed)
            || path.ancestors().any(|above| has(&self.made, above))
            // What is read through a link shows only under the name of its target.
            || (change.is_link() && !change.is_added())
            || has(&reads.files, Path::new(".git/objects/info/alternates"))
            || reads.everything
    }
}

impl Worktree<'_> {
    /// The latest run of the setup that `key` stands for, if no other has run since.
    pub fn last_setup(&self, key: &str) -> io::Result<Option<Record>> {
        let record = Record::decode(files::read_or_empty(&self.note(RECORD))?.as_slice());
        Ok(record.ok().filter(|record| record.key == key && self.root().exists()))
    }

    /// What is left of a run, if that holds for `files`. `inputs` are the user's own pathspecs.
    pub async fn reusable(
        &self,
        record: Record,
        files: &str,
        command: &str,
        inputs: &[String],
    ) -> Result<Option<Reusable>, Error> {
        let git = self.mirror.git();
        // It fails if the earlier tree has been pruned from the user's repository.
        let Ok(changes) = git.differences(&record.before, files, &["-t"]).await else {
            return Ok(None);
        };
        let named: Vec<&str> =
            ["--"].into_iter().chain(inputs.iter().map(String::as_str)).collect();
        if record.builds
            || record.fills_submodules
            || changes.iter().any(|change| record.is_input(change))
            || self.is_looked_for(&record, command, &changes).await?
            || (!inputs.is_empty()
                && !git.differences(&record.before, files, &named).await?.is_empty())
        {
            return Ok(None);
        }
        let files = match record.after == record.before {
            true => files.to_owned(),
            false => match self.mirror.transplant(&record.before, &record.after, files).await? {
                Ok(files) => files,
                Err(_) => return Ok(None),
            },
        };
        let made: HashSet<PathBuf> =
            record.made.iter().map(|path| OsStr::from_bytes(path).into()).collect();
        let (root, paths) = (self.root(), made.clone());
        if !tokio::task::spawn_blocking(move || restore(&root, paths, &record.stamps))
            .await
            .map_err(io::Error::from)??
        {
            return Ok(None);
        }
        fs_err::write(self.note(TREE), git.tree(&files).await?)?;
        Ok(Some(Reusable { files, made }))
    }

    /// Whether the setup may have looked in vain for a file that is now added: a hidden one at the
    /// root, or one that its command or a script of its names.
    async fn is_looked_for(
        &self,
        record: &Record,
        command: &str,
        changes: &[Difference],
    ) -> Result<bool, Error> {
        let added: Vec<&Path> = changes
            .iter()
            .filter(|change| change.is_added())
            .map(|change| change.path.as_path())
            .collect();
        let names: Vec<&str> = added.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        let mut words = command.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        if added.iter().any(|path| path.as_os_str().as_bytes().starts_with(b"."))
            || words.any(|word| names.contains(&word))
        {
            return Ok(true);
        }
        let read = record.reads.files.iter().filter_map(|path| str::from_utf8(path).ok());
        let scripts: Vec<&str> = read
            .filter(|path| !path.contains("lock") && !path.starts_with(".git/"))
            .take(MAX_SCRIPTS)
            .collect();
        if names.is_empty() || scripts.is_empty() {
            return Ok(false);
        }
        let git = self.mirror.git().with_env("GIT_LITERAL_PATHSPECS", "1");
        let search =
            git.command(["grep", "-q", "-w", "-F", "-f", "-", &record.before, "--"]).args(scripts);
        Ok(search.input(names.join("\n")).answer().await?.is_some())
    }

    /// The stamps of the files that the setup made, by which one that was moved with its folder is known.
    pub(super) fn setup_stamps(&self) -> io::Result<HashSet<String>> {
        let record = Record::decode(files::read_or_empty(&self.note(RECORD))?.as_slice())
            .unwrap_or_default();
        Ok(record.stamps.into_iter().map(|stamped| stamped.stamp).collect())
    }

    /// Whether the last setup here [backdates](Record::backdates).
    pub(super) fn setup_backdates(&self) -> bool {
        files::read_or_empty(&self.note(RECORD))
            .is_ok_and(|record| Record::decode(&*record).is_ok_and(|record| record.backdates))
    }

    pub fn forget_setup(&self) -> io::Result<()> {
        [RECORD, PATTERNS, TREE].iter().try_for_each(|note| files::remove(&self.note(note)))
    }

    /// Starts to watch a setup, in a worktree that has just been reset to `files`.
    pub async fn record_setup(&self, key: String, files: &str) -> Result<Recording, Error> {
        let (git, mut folders, mut links) = (
            self.mirror.git(),
            BTreeSet::from(["", ".git", ".git/objects/info"].map(PathBuf::from)),
            Vec::new(),
        );
        for (mode, path) in
            super::entries(&git.command(["ls-tree", "-r", "-d", "-z", files]).run().await?)
        {
            match mode {
                b"160000" => links.push(path.to_owned()),
                _ => drop(folders.insert(path.to_owned())),
            }
        }
        Ok(Recording {
            key,
            before: git.tree(files).await?,
            links,
            watch: Watch::start(&self.root(), folders),
            started: fs_err::metadata(self.note(super::BASE))?.modified()?,
        })
    }

    /// Notes what the setup read, made and changed. `named` are the user's own build folders.
    pub async fn note_setup(&self, recording: Recording, named: &[String]) -> Result<(), Error> {
        let Recording { key, before, links, watch, started } = recording;
        let (reads, root) = (watch.finish(), self.root());
        self.relink().await?;
        let mut made = self.untracked().await?;
        let builds = self.build_folders(&made, named);
        made.retain(|path| !builds.contains(path));
        let git = self.scratch_git()?;
        git.command(["add", "--update"]).run().await?;
        let after = git.command(["write-tree"]).text().await?;
        fs_err::write(self.note(TREE), &after)?;

        let mut record = Record {
            key,
            before,
            after,
            reads,
            builds: !builds.is_empty(),
            fills_submodules: links
                .iter()
                .any(|link| !files::children(&root.join(link)).is_empty()),
            ..Record::default()
        };
        let take_stock = move || {
            let mut patterns: Vec<u8> =
                builds.iter().flat_map(|folder| literal_pattern(folder)).collect();
            for path in made {
                let mut inside = Vec::new();
                files::walk(&root, &path, &mut |found, metadata| {
                    record.backdates |= metadata.is_file() && metadata.modified()? < started;
                    inside.extend((!metadata.is_dir()).then(|| found.to_owned()));
                    let path = found.as_os_str().as_bytes().to_vec();
                    record.stamps.push(Stamp { path, stamp: files::stamp(metadata) });
                    Ok(true)
                })?;
                let kept_out =
                    if inside.len() < OWN_FOLDER_FILES { inside } else { vec![path.clone()] };
                patterns.extend(kept_out.iter().flat_map(|path| literal_pattern(path)));
                record.made.push(path.as_os_str().as_bytes().to_vec());
            }
            record.made.sort();
            Ok::<_, io::Error>((record, patterns))
        };
        let (record, patterns) =
            tokio::task::spawn_blocking(take_stock).await.map_err(io::Error::from)??;
        fs_err::write(self.note(PATTERNS), patterns)?;
        if record.backdates {
            self.drop_builds().await?;
        }
        Ok(files::replace(&self.note(RECORD), &record.encode_to_vec())?)
    }

    /// The tracked files as the setup left them, if there was one.
    pub(super) fn setup_tree(&self) -> io::Result<Option<String>> {
        let id = files::read_or_empty(&self.note(TREE))?;
        Ok((!id.is_empty()).then(|| String::from_utf8_lossy(&id).into_owned()))
    }

    /// Patterns for what a setup that has just ended has made, even if it failed.
    pub async fn made_by_setup(&self) -> Result<Vec<u8>, Error> {
        match self.setup_patterns() {
            Some(file) => Ok(fs_err::read(file)?),
            None => {
                Ok(self.untracked().await?.iter().flat_map(|path| literal_pattern(path)).collect())
            }
        }
    }

    /// A file of patterns for what the setup made, if there was one.
    pub(super) fn setup_patterns(&self) -> Option<PathBuf> {
        Some(self.note(PATTERNS)).filter(|file| file.exists())
    }
}

/// Removes what has been added under `made`, and says whether all the rest is as it was stamped.
fn restore(root: &Path, made: HashSet<PathBuf>, stamps: &[Stamp]) -> io::Result<bool> {
    let mut unseen: HashMap<&[u8], &str> =
        stamps.iter().map(|stamped| (&stamped.path[..], stamped.stamp.as_str())).collect();
    for path in
        made.iter().filter(|path| files::is_folder_within(root, path.parent().unwrap_or(path)))
    {
        files::walk(root, path, &mut |found, metadata| {
            let name = found.as_os_str().as_bytes();
            match unseen.get(name) {
                Some(stamp) if *stamp == files::stamp(metadata) => {
                    Ok(unseen.remove(name).is_some())
                }
                Some(_) => Ok(false),
                None => files::remove(&root.join(found)).map(|()| false),
            }
        })?;
    }
    Ok(unseen.is_empty())
}

fn is_manifest(name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let has_word = |wanted: &str| stem.split(['.', '-', '_']).any(|word| word == wanted);
    MANIFESTS.split(' ').any(|manifest| manifest == name)
        || matches!(extension, "lock" | "lockb" | "lockfile")
        || (has_word("lock") && matches!(extension, "json" | "yaml" | "yml" | "hcl"))
        || (has_word("requirements") && matches!(extension, "txt" | "in"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lockfiles_are_told_from_sources() {
        for name in
            ["package-lock.json", "yarn.lock", "bun.lockb", "go.sum", "requirements-dev.txt"]
        {
            assert!(is_manifest(name), "{name}");
        }
        for name in ["lock.rs", "clock.json", "requirements.md"] {
            assert!(!is_manifest(name), "{name}");
        }
    }
}
