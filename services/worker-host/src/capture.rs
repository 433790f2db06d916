//! Turns what is in a worktree into a tree, leaving out whatever is not the agent's work.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use regatta_git::{Error, Git, nul_separated};

use crate::files;
use crate::worktree::{SETUP_FILES, SETUP_PATHS, SETUP_TREE, USER_EXCLUDES, Worktree};

/// A folder in which the setup made this many files is the setup's own, like `node_modules`, and
/// so is what appears in it later. In any other folder, an agent's new files are its work.
const OWN_FOLDER_FILES: usize = 100;
const PATHS_PER_COMMAND: usize = 500;

impl Worktree<'_> {
    /// Notes what the setup made and changed.
    pub async fn note_setup(&self) -> Result<(), Error> {
        let git = self.scratch_git()?;
        let untracked = || git.command(["ls-files", "--others", "-z"]);
        let (paths, files) =
            tokio::try_join!(untracked().arg("--directory").run(), untracked().run())?;
        let mut files: Vec<&[u8]> = nul_separated(&files).map(OsStr::as_bytes).collect();
        files.sort();
        let (mut path_patterns, mut file_patterns) = (Vec::new(), Vec::new());
        for path in nul_separated(&paths).map(OsStr::as_bytes) {
            let from_here = &files[files.partition_point(|file| *file < path)..];
            let inside = &from_here[..from_here.partition_point(|file| file.starts_with(path))];
            path_patterns.extend(literal_pattern(path));
            match path.ends_with(b"/") && inside.len() < OWN_FOLDER_FILES {
                true => file_patterns.extend(inside.iter().flat_map(|file| literal_pattern(file))),
                false => file_patterns.extend(literal_pattern(path)),
            }
        }
        fs_err::write(self.note(SETUP_PATHS), path_patterns)?;
        fs_err::write(self.note(SETUP_FILES), file_patterns)?;
        git.command(["add", "--update"]).run().await?;
        Ok(fs_err::write(self.note(SETUP_TREE), git.command(["write-tree"]).text().await?)?)
    }

    /// The tree of what an agent left, whatever it did to its own repository.
    pub async fn capture(&self, base: &str) -> Result<String, Error> {
        let patterns = [
            self.build_output(),
            files::read_or_empty(&self.note(USER_EXCLUDES))?,
            files::read_or_empty(&self.note(SETUP_FILES))?,
        ];
        fs_err::write(self.note("excludes"), patterns.concat())?;
        let git = self.scratch_git()?.with_config("core.excludesFile", self.note("excludes"));

        let added = git.command(["add", "--all"]).output().await?;
        if added.code != Some(0) || added.stderr.contains("embedded git repository") {
            self.scratch_git()?;
            self.dissolve_nested_repositories(&git).await?;
            git.command(["add", "--all"]).run().await?;
        }
        // Git reads again every file that is as new as the index whenever it writes one. This copy
        // is never compared with the files again, so it can be dated later and spare them that.
        fs_err::File::open(self.note("scratch-index"))?
            .file()
            .set_modified(SystemTime::now() + Duration::from_secs(2))?;
        let tree = without_renormalised_files(&git, base).await?;
        match self.setup_tree()? {
            // Where the agent built on the setup's own edits, the two cannot be told apart.
            Some(set_up) if set_up != git.tree(base).await? => {
                Ok(self.mirror.transplant(&set_up, &tree, base).await?.unwrap_or(tree))
            }
            _ => Ok(tree),
        }
    }

    /// What running the tests leaves, for a repository that does not ignore it: Python's bytecode,
    /// and folders at the root that mark themselves as caches, as Cargo's `target` does.
    fn build_output(&self) -> Vec<u8> {
        let caches = files::children(&self.root())
            .into_iter()
            .filter(|folder| folder.join("CACHEDIR.TAG").exists());
        let patterns = caches
            .flat_map(|folder| literal_pattern(folder.file_name().unwrap_or_default().as_bytes()));
        patterns.chain(*b"__pycache__/\n").collect()
    }

    /// Git would record a repository that an agent made as a mere pointer, and lose its files.
    async fn dissolve_nested_repositories(&self, git: &Git) -> Result<(), Error> {
        let mut previous = Vec::new();
        loop {
            let untracked =
                git.command(["ls-files", "--others", "--exclude-standard", "-z"]).run().await?;
            for nested in nul_separated(&untracked).filter(|path| path.as_bytes().ends_with(b"/")) {
                files::remove(&self.root().join(nested).join(".git"))?;
            }
            if untracked == previous {
                return Ok(());
            }
            previous = untracked;
        }
    }

    /// Git with a throwaway copy of the index. The real one then still takes every file that a job
    /// touched for changed, so the next reset writes it anew from the object store.
    fn scratch_git(&self) -> std::io::Result<Git> {
        let (index, scratch) = (self.note("index"), self.note("scratch-index"));
        files::remove(&scratch.with_extension("lock"))?;
        // The copy must keep the index's time, by which git tells whether it may trust a file's.
        fs_err::copy(&index, &scratch)?;
        fs_err::File::open(&scratch)?.file().set_modified(fs_err::metadata(&index)?.modified()?)?;
        Ok(self.git().with_env("GIT_INDEX_FILE", scratch))
    }
}

/// The index as a tree. A file that was committed with other line ends than its attributes ask for
/// looks changed to git though nobody touched it; such a file is left as it is in the base.
async fn without_renormalised_files(git: &Git, base: &str) -> Result<String, Error> {
    let tree = git.command(["write-tree"]).text().await?;
    let changes =
        git.command(["diff-tree", "-r", "-z", "--diff-filter=M", base, &tree]).run().await?;
    let fields: Vec<&OsStr> = nul_separated(&changes).collect();
    let edited: Vec<(&str, &str, &OsStr)> = fields
        .chunks_exact(2)
        .filter_map(|change| {
            match change[0].to_str()?.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                [mode, new_mode, blob, ..] if mode == new_mode && mode.starts_with("100") => {
                    Some((mode, blob, change[1]))
                }
                _ => None,
            }
        })
        .collect();

    let mut untouched = Vec::new();
    for batch in edited.chunks(PATHS_PER_COMMAND) {
        let hash =
            batch.iter().fold(git.command(["hash-object", "--no-filters", "--"]), |hash, file| {
                hash.arg(file.2)
            });
        for ((mode, blob, path), on_disk) in batch.iter().zip(hash.text().await?.lines()) {
            if on_disk == *blob {
                untouched.extend(
                    [format!("{mode} {blob}\t").as_bytes(), path.as_bytes(), b"\0"].concat(),
                );
            }
        }
    }
    if untouched.is_empty() {
        return Ok(tree);
    }
    git.command(["update-index", "-z", "--index-info"]).input(untouched).run().await?;
    git.command(["write-tree"]).text().await
}

/// A line in gitignore syntax that matches exactly this path.
fn literal_pattern(path: &[u8]) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            _ => pattern.push(*byte),
        }
    }
    pattern.push(b'\n');
    pattern
}
