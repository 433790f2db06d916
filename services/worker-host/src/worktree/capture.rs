//! Turns what is in a worktree into a tree, leaving out whatever is not the agent's work.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use regatta_git::{Error, Git, nul_separated};

use super::job_repository::listed_submodules;
use super::{USER_EXCLUDES, Worktree, literal_pattern};
use crate::files;

const PATHS_PER_COMMAND: usize = 500;
/// What running tests and linters leaves, for a repository that does not ignore it.
const LITTER: &str = "__pycache__/\n*.pyc\n*.egg-info/\n.coverage\n.hypothesis/\n.mypy_cache/\n.nox/\n.pytest_cache/\n\
                      .ruff_cache/\n.tox/\n/node_modules\n.eslintcache\n.nyc_output/\n*.tsbuildinfo\n.gradle/\n\
                      .DS_Store\nnohup.out\n";
/// A folder with one of these is a cache or a virtual environment.
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// An agent's work as one tree.
pub struct Captured {
    pub files: String,
    /// For [`regatta_proto::Candidate::notes`].
    pub notes: Vec<String>,
}

impl Worktree<'_> {
    /// The untracked files that would be captured, with their sizes. `litter` has more patterns
    /// for what is to stay out, and `named` are the user's own build folders.
    pub async fn new_files(
        &self,
        litter: &[u8],
        named: &[String],
    ) -> Result<Vec<(PathBuf, u64)>, Error> {
        let setup = self.setup_patterns().map(fs_err::read).transpose()?.unwrap_or_default();
        let builds = self.unshelved()?.into_iter().chain(named.iter().map(PathBuf::from));
        let builds: Vec<u8> = builds.flat_map(|folder| literal_pattern(&folder)).collect();
        let user = files::read_or_empty(&self.note(USER_EXCLUDES))?;
        let mut patterns = [LITTER.as_bytes(), litter, &user, &setup, &builds].concat();
        let (root, submodules) = (self.root(), listed_submodules(self).await?);
        let mut previous = Vec::new();
        loop {
            fs_err::write(self.note("excludes"), &patterns)?;
            let others = ["ls-files", "--others", "--exclude-standard", "-z"];
            let listing = self.excluding(self.git()).command(others).run().await?;
            let (repositories, new): (Vec<&OsStr>, _) =
                nul_separated(&listing).partition(|path| path.as_bytes().ends_with(b"/"));
            let mut settled = true;
            // Git would record a repository that an agent made as a mere pointer, and lose its files.
            for nested in
                repositories.iter().filter(|path| !submodules.contains(&PathBuf::from(path)))
            {
                files::remove(&root.join(nested).join(".git"))?;
                settled = false;
            }
            let marks = new
                .iter()
                .map(Path::new)
                .filter(|path| MARKS.iter().any(|mark| path.ends_with(mark)));
            for folder in marks.filter_map(Path::parent).filter(|folder| *folder != Path::new("")) {
                patterns.extend(literal_pattern(folder));
                settled = false;
            }
            if settled || listing == previous {
                let size = |path: &OsStr| {
                    fs_err::symlink_metadata(root.join(path)).map_or(0, |it| it.len())
                };
                return Ok(new.into_iter().map(|path| (path.into(), size(path))).collect());
            }
            previous = listing;
        }
    }

    /// Patterns for the files that jobs have added since the setup.
    pub async fn litter(&self) -> Result<Vec<u8>, Error> {
        Ok(self
            .new_files(&[], &[])
            .await?
            .iter()
            .flat_map(|(path, _)| literal_pattern(path))
            .collect())
    }

    /// What an agent made of the flattened `base`, whatever it did to its own repository. Call
    /// [`Self::new_files`] first, which settles what stays out.
    pub async fn capture(&self, base: &str) -> Result<Captured, Error> {
        let mut git = self.excluding(self.scratch_git()?);
        if self.mirror.normalizes_line_ends().await? {
            git = git.with_config("core.autocrlf", "input").with_config("core.safecrlf", "false");
        }
        git.command(["add", "--all"]).run().await?;
        // Git reads again every file that is as new as the index whenever it writes one. This copy
        // is never compared with the files again, so it can be dated later and spare them that.
        fs_err::File::open(self.note("scratch-index"))?
            .file()
            .set_modified(SystemTime::now() + Duration::from_secs(2))?;
        self.drop_the_setups_files(&git).await?;
        let (base, mut notes) = (git.tree(base).await?, Vec::new());
        let start = self.setup_tree()?.unwrap_or_else(|| base.clone());
        let mut files = without_renormalised_files(&git, &base).await?;
        if let Some(place) = self.salvage(&git, &start, &files).await {
            self.drop_the_setups_files(&git).await?;
            files = git.command(["write-tree"]).text().await?;
            notes.push(format!("its work was taken from {place}"));
        }
        for path in listed_submodules(self).await? {
            let entry = git.command(["ls-tree", &files, "--"]).arg(&path).run().await?;
            if entry.starts_with(b"160000") && !files::children(&self.root().join(&path)).is_empty()
            {
                let path = path.display();
                notes.push(format!("the submodule {path} is not initialised in the source, so only its commit is recorded"));
            }
        }
        if start != base {
            // Where the agent built on the setup's own edits, the two cannot be told apart.
            files = self.mirror.transplant(&start, &files, &base).await?.unwrap_or(files);
        }
        Ok(Captured { files, notes })
    }

    /// An agent's `.gitignore` can overrule the excludes, and included files may be secrets.
    async fn drop_the_setups_files(&self, git: &Git) -> Result<(), Error> {
        let Some(patterns) = self.setup_patterns() else { return Ok(()) };
        let added = git.command(["ls-files", "-z", "--cached", "--ignored", "--exclude-from"]);
        let added = added.arg(patterns).run().await?;
        if !added.is_empty() {
            git.command(["update-index", "--force-remove", "-z", "--stdin"])
                .input(added)
                .run()
                .await?;
        }
        Ok(())
    }

    fn excluding(&self, git: Git) -> Git {
        git.with_config("core.excludesFile", self.note("excludes"))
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
