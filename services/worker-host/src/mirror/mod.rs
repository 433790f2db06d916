//! The host's own bare repository for one source.
//!
//! It takes every object that jobs make, and names none of them: the ledger is what keeps a
//! candidate. A repository on this machine is read in place; any other source is brought in by
//! [`remote`].

mod change;
mod known;
mod lending;
mod merging;
mod refs;
mod remote;
mod resolutions;
mod submodules;
mod texts;
mod trees;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regatta_agents::Checkout;
use regatta_git::{Error, Git, Repository};
use regatta_proto::{GitSettings, Upload};
use regatta_runtime::{FileLock, ids};

use crate::files;
pub use known::{Knowledge, Known};
pub use merging::{Conflicted, Driven, Merged};
pub use remote::Remote;
pub use submodules::Heads;
use trees::is_id;

/// A file in a mirror's folder that says, for people, what it is a mirror of. Its time is when
/// the mirror was last used.
pub const SOURCE: &str = "source";

pub struct Mirror {
    /// Names the mirror in the pool's manifest, and its folder.
    pub key: String,
    pub folder: PathBuf,
    pub origin: Origin,
    known: Arc<Known>,
    /// Shared by the jobs that use the mirror. Garbage collection takes it alone.
    _in_use: FileLock,
}

/// Where a mirror's commits come from.
pub enum Origin {
    Local(Repository),
    Url(String),
    Upload(Upload),
}

pub fn lock_path(folder: &Path) -> PathBuf {
    folder.with_extension("lock")
}

/// The worktrees of the mirror at `folder`. A link among them is a project's sibling.
pub fn worktrees(folder: &Path) -> Vec<PathBuf> {
    files::children(&worktrees_folder(folder))
        .into_iter()
        .filter(|path| !path.is_symlink())
        .collect()
}

pub fn worktrees_folder(folder: &Path) -> PathBuf {
    folder.join("worktrees")
}

impl Mirror {
    /// Opens the mirror of `origin` under `mirrors`, making it if need be. `base` is one of its commits.
    pub async fn open(
        mirrors: &Path,
        origin: Origin,
        base: &str,
        known: Arc<Known>,
    ) -> Result<Self, Error> {
        let object_format = if base.len() == 64 { "sha256" } else { "sha1" };
        let (name, place) = match &origin {
            Origin::Local(source) => (
                source.common_dir.as_os_str().as_bytes().to_vec(),
                source.root.display().to_string(),
            ),
            Origin::Url(url) => (format!("url {url}").into_bytes(), url.clone()),
            Origin::Upload(upload) => {
                let name = format!("upload {} {}", upload.repository, lines(&upload.shallow));
                (name.into_bytes(), upload.checkout.clone())
            }
        };
        let key = ids::sha256([&name, object_format.as_bytes()].concat())[..20].to_owned();
        let folder = mirrors.join(&key);
        let mirror = Self {
            _in_use: FileLock::shared(&lock_path(&folder)).await?,
            key,
            folder,
            origin,
            known,
        };
        if !mirror.git_dir().exists() {
            mirror.create(object_format).await?;
        }
        fs_err::write(mirror.folder.join(SOURCE), place)?;
        mirror.set_shallow_boundary()?;
        if let Origin::Local(source) = &mirror.origin {
            mirror.known.untracked.get_or_try_init(|| source.untracked_files()).await?;
        }
        Ok(mirror)
    }

    /// The user's checkout, if this host has it.
    pub fn checkout(&self) -> Checkout {
        let Origin::Local(source) = &self.origin else { return Checkout::default() };
        Checkout { roots: source.checkouts(), untracked: self.untracked_in_source().to_vec() }
    }

    /// The untracked files and folders in the user's checkouts, where their secrets are.
    pub fn untracked_in_source(&self) -> &[PathBuf] {
        self.known.untracked.get().map_or(&[], Vec::as_slice)
    }

    /// Built aside and renamed into place, so that neither a crash nor a rival leaves half of one.
    async fn create(&self, object_format: &str) -> Result<(), Error> {
        fs_err::create_dir_all(self.folder.join("locks"))?;
        let draft = tempfile::tempdir_in(&self.folder)?;
        let init = ["init", "--quiet", "--bare", "--template=", "--object-format", object_format];
        Git::isolated(draft.path()).command(init).run().await?;
        if let Origin::Local(source) = &self.origin {
            borrow_objects(draft.path(), std::slice::from_ref(&source.common_dir))?;
        }
        match fs_err::rename(draft.path(), self.git_dir()) {
            Err(error) if !self.git_dir().exists() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Reads the objects of these repositories too, from now on.
    pub async fn borrow_from(&self, git_dirs: Vec<PathBuf>) -> io::Result<()> {
        let _alone = self.lock("lenders").await?;
        let mut lenders = self.lenders()?;
        for git_dir in git_dirs {
            if !lenders.contains(&git_dir) {
                lenders.push(git_dir);
            }
        }
        lenders.retain(|git_dir| git_dir.exists());
        borrow_objects(&self.git_dir(), &lenders)?;
        self.set_shallow_boundary()
    }

    fn lenders(&self) -> io::Result<Vec<PathBuf>> {
        let alternates = files::read_or_empty(&self.git_dir().join("objects/info/alternates"))?;
        let git_dirs = alternates
            .split(|byte| *byte == b'\n')
            .filter_map(|line| line.strip_suffix(b"/objects"));
        Ok(git_dirs.map(|git_dir| OsStr::from_bytes(git_dir).into()).collect())
    }

    fn set_shallow_boundary(&self) -> io::Result<()> {
        let mut theirs = match &self.origin {
            Origin::Upload(upload) => lines(&upload.shallow).into_bytes(),
            Origin::Local(_) | Origin::Url(_) => Vec::new(),
        };
        for lender in self.lenders()? {
            theirs.extend(files::read_or_empty(&lender.join("shallow"))?);
        }
        let ours = self.git_dir().join("shallow");
        if theirs == files::read_or_empty(&ours)? { Ok(()) } else { files::replace(&ours, &theirs) }
    }

    /// Takes one of the mirror's named locks.
    pub async fn lock(&self, name: &str) -> std::io::Result<FileLock> {
        FileLock::exclusive(&self.folder.join("locks").join(name)).await
    }

    /// Takes a lock beside others who share it.
    pub async fn share_lock(&self, name: &str) -> std::io::Result<FileLock> {
        FileLock::shared(&self.folder.join("locks").join(name)).await
    }

    pub fn try_lock(&self, name: &str) -> std::io::Result<Option<FileLock>> {
        FileLock::try_exclusive(&self.folder.join("locks").join(name))
    }

    /// Whether a commit that the source lacks is here whole, with all before it.
    pub fn has_link(&self, commit: &str) -> bool {
        is_id(commit) && self.git_dir().join("links").join(commit).exists()
    }

    /// Says that a candidate's objects were all written here.
    pub fn note_made(&self, commit: &str) {
        known::lock(&self.known.made).insert(commit.to_owned());
    }

    /// Whether this process made a candidate, in a mirror that has not been collected since.
    pub fn has_made(&self, commit: &str) -> bool {
        known::lock(&self.known.made).contains(commit)
            && self.git_dir().join("objects").join(&commit[..2]).join(&commit[2..]).exists()
    }

    pub fn note_link(&self, commit: &str) -> io::Result<()> {
        fs_err::create_dir_all(self.git_dir().join("links"))?;
        if is_id(commit) {
            fs_err::write(self.git_dir().join("links").join(commit), "")
        } else {
            Ok(())
        }
    }

    /// What the source's user ignores besides `.gitignore`.
    pub async fn excludes(&self) -> Result<Vec<u8>, Error> {
        match &self.origin {
            Origin::Local(source) => {
                self.known.excludes.get_or_try_init(|| source.excludes()).await.cloned()
            }
            Origin::Url(_) => Ok(Vec::new()),
            Origin::Upload(upload) => Ok(format!("{}\n", upload.excludes).into_bytes()),
        }
    }

    /// Whether the git of the source's user would store CRLF as LF.
    pub async fn normalizes_line_ends(&self) -> Result<bool, Error> {
        match &self.origin {
            Origin::Local(source) => self
                .known
                .normalizes_line_ends
                .get_or_try_init(|| source.normalizes_line_ends())
                .await
                .copied(),
            Origin::Url(_) => Ok(false),
            Origin::Upload(upload) => Ok(upload.normalize_line_ends),
        }
    }

    /// The hooks, merge drivers and attributes of the source's user. An upload's come as `sent`.
    pub async fn git_settings(&self, sent: Option<&GitSettings>) -> Result<GitSettings, Error> {
        let Origin::Local(source) = &self.origin else {
            return Ok(sent.cloned().unwrap_or_default());
        };
        self.known.git_settings.get_or_try_init(|| source.git_settings()).await.cloned()
    }

    /// The clean filters that the source's user has set up, if they can be run here.
    pub async fn clean_filters(&self) -> Result<BTreeSet<String>, Error> {
        let Origin::Local(source) = &self.origin else { return Ok(BTreeSet::new()) };
        self.known.clean_filters.get_or_try_init(|| source.clean_filters()).await.cloned()
    }

    /// Whether a tree's attributes name a filter other than Git LFS.
    pub async fn names_filters(&self, tree: &str) -> Result<bool, Error> {
        self.known.names_filters.get_or(tree.to_owned(), self.git().names_filters(tree)).await
    }

    /// The folder of its Git LFS objects, which exists once there has been one.
    pub fn lfs_store(&self) -> PathBuf {
        self.git_dir().join("lfs/objects")
    }

    /// The folder of Regatta's own build caches for this source.
    pub fn caches(&self) -> PathBuf {
        self.folder.join("caches")
    }

    pub fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub fn git(&self) -> Git {
        Git::isolated(&self.folder).with_env("GIT_DIR", self.git_dir())
    }

    /// A commit by Regatta.
    pub async fn commit(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Error> {
        self.commit_by("", tree, parent, message).await
    }

    /// A commit by `author`, or if that is empty by Regatta.
    pub async fn commit_by(
        &self,
        author: &str,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, Error> {
        let parents = parent.into_iter().flat_map(|parent| ["-p", parent]);
        let commit = self
            .git()
            .with_author(author)
            .command(["commit-tree", tree].into_iter().chain(parents))
            .input(message)
            .text()
            .await?;
        if is_id(tree) {
            self.known.trees.set(commit.clone(), tree.to_owned());
        }
        Ok(commit)
    }
}

/// Lets the repository at `git_dir` read the objects of those at `lenders`.
pub fn borrow_objects(git_dir: &Path, lenders: &[PathBuf]) -> io::Result<()> {
    fs_err::create_dir_all(git_dir.join("objects/info"))?;
    let lines =
        lenders.iter().flat_map(|lender| [lender.as_os_str().as_bytes(), b"/objects\n"].concat());
    files::replace(&git_dir.join("objects/info/alternates"), &lines.collect::<Vec<u8>>())
}

fn lines(ids: &[String]) -> String {
    ids.iter().map(|id| format!("{id}\n")).collect()
}
