//! Git LFS. An object's id is the SHA-256 of its content, and so also its digest in the ledger.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Git, Repository};

/// No pointer is longer than this.
pub const MAX_POINTER_BYTES: u64 = 1024;

/// The id of the object that a file points to, if it is a pointer.
pub fn pointee(file: &[u8]) -> Option<&str> {
    let fields =
        str::from_utf8(file.strip_prefix(b"version https://git-lfs.github.com/spec/v1\n")?);
    let id = fields.ok()?.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    (id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// Where the object with this id belongs in a store.
pub fn object_path(store: &Path, id: &str) -> PathBuf {
    store.join(&id[..2]).join(&id[2..4]).join(id)
}

/// Puts a copy of `file` in a store, whole or not at all.
pub fn add(store: &Path, id: &str, file: &Path) -> io::Result<()> {
    let path = object_path(store, id);
    if path.exists() {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(store);
    fs_err::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs_err::copy(file, draft.path())?;
    Ok(draft.persist(path).map(drop)?)
}

impl Git {
    /// Whether the attributes in a commit or tree send any file through Git LFS.
    pub async fn uses_lfs(&self, tree: &str) -> Result<bool, Error> {
        let search =
            ["grep", "-q", "-E", "^[^#]*filter=lfs", tree, "--", ":(top,glob)**/.gitattributes"];
        Ok(self.command(search).answer().await?.is_some())
    }

    /// Fails, saying why it is needed, unless Git LFS is installed.
    pub async fn require_lfs(&self) -> Result<(), Error> {
        let installed = self.command(["lfs", "version"]).output().await?.code == Some(0);
        installed.then_some(()).ok_or_else(|| {
            Error::incomplete(
                "the repository keeps files in Git LFS, which is not installed",
                "install it (https://git-lfs.com); without it a worktree would hold pointers, not files",
            )
        })
    }

    /// The folder of the repository's LFS objects.
    pub async fn lfs_store(&self) -> Result<PathBuf, Error> {
        self.require_lfs().await?;
        let settings = self.command(["lfs", "env"]).text().await?;
        let store = settings.lines().find_map(|line| line.strip_prefix("LocalMediaDir="));
        store.map(PathBuf::from).ok_or_else(|| Error::failed("lfs", "it names no LocalMediaDir"))
    }

    /// The ids and places of a commit's LFS objects. Those that are missing are fetched from `remote`.
    pub async fn lfs_objects(
        &self,
        commit: &str,
        remote: &str,
    ) -> Result<Vec<(String, PathBuf)>, Error> {
        if !self.uses_lfs(commit).await? {
            return Ok(Vec::new());
        }
        let store = self.lfs_store().await?;
        let listing = self.command(["lfs", "ls-files", "--long", commit]).text().await?;
        let files: Vec<(&str, &str)> =
            listing.lines().filter_map(|line| Some((line.get(..64)?, line.get(67..)?))).collect();
        let missing = || files.iter().find(|(id, _)| !object_path(&store, id).exists());
        if missing().is_some() {
            let quiet = self.clone().with_env("GIT_TERMINAL_PROMPT", "0");
            let fetch = quiet.command(["lfs", "fetch", "--include=", "--exclude=", remote, commit]);
            let fetched = fetch.run().await;
            if let Some((_, name)) = missing() {
                let why = fetched.err().map(|error| format!(": {error}")).unwrap_or_default();
                return Err(Error::incomplete(
                    format!(
                        "the content of the Git LFS file {name} is missing, and could not be fetched{why}"
                    ),
                    "check that `git lfs fetch` works without a prompt",
                ));
            }
        }
        Ok(files.iter().map(|(id, _)| ((*id).to_owned(), object_path(&store, id))).collect())
    }
}

impl Repository {
    /// The ids and places of the LFS objects in `commit` and in its submodules.
    pub async fn lfs_objects(&self, commit: &str) -> Result<Vec<(String, PathBuf)>, Error> {
        let members = self.members(commit).await?;
        let members = members
            .iter()
            .filter(|member| member.has_commit)
            .map(|member| (&member.repository, &*member.commit));
        let mut objects = Vec::new();
        for (repository, commit) in [(self, commit)].into_iter().chain(members).collect::<Vec<_>>()
        {
            objects.extend(
                repository.git().lfs_objects(commit, &repository.default_remote().await?).await?,
            );
        }
        Ok(objects)
    }

    /// `origin`, unless it has remotes and none is called that.
    pub async fn default_remote(&self) -> Result<String, Error> {
        let remotes = self.git().command(["remote"]).text().await?;
        Ok(remotes.lines().min_by_key(|name| *name != "origin").unwrap_or("origin").to_owned())
    }
}
