//! Which of the new files in a worktree are not an agent's work.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regatta_git::{Error, nul_separated};

use super::touched::{Touched, literally};
use super::{USER_EXCLUDES, Worktree, literal_pattern};
use crate::files;

/// What running tests and linters leaves, for a repository that does not ignore it.
const BYPRODUCTS: &str = "__pycache__/ *.pyc *.egg-info/ .coverage coverage.xml htmlcov/ .hypothesis/ .mypy_cache/ .nox/ \
    .pytest_cache/ .ruff_cache/ .tox/ /node_modules .eslintcache .nyc_output/ lcov.info lcov-report/ \
    coverage-final.json /junit.xml /test-results/ *.tsbuildinfo .gradle/ *.orig *.rej .DS_Store nohup.out ";
/// A folder with one of these is a cache or a virtual environment.
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// How programs, object files and core dumps begin: ELF, and Mach-O.
const COMPILED: [[u8; 4]; 2] = [*b"\x7fELF", *b"\xcf\xfa\xed\xfe"];

/// The untracked files that a capture will take.
#[derive(Default)]
pub struct NewFiles {
    pub sizes: Vec<(PathBuf, u64)>,
    /// What was left out that a reader might miss.
    pub notes: Vec<String>,
    pub(super) touched: Option<Touched>,
}

impl Worktree<'_> {
    /// Settles what stays out of a capture. `byproducts` has more patterns for that, and `named` are
    /// the user's own build folders.
    pub async fn new_files(&self, byproducts: &[u8], named: &[String]) -> Result<NewFiles, Error> {
        let setup = self.setup_patterns().map(fs_err::read).transpose()?.unwrap_or_default();
        let builds = self.unshelved()?.into_iter().chain(named.iter().map(PathBuf::from));
        let builds: Vec<u8> = builds.flat_map(|folder| literal_pattern(&folder)).collect();
        let user = files::read_or_empty(&self.note(USER_EXCLUDES))?;
        let mut patterns =
            [BYPRODUCTS.replace(' ', "\n").as_bytes(), byproducts, &user, &setup, &builds].concat();
        let mut found = NewFiles { touched: self.touched().await, ..NewFiles::default() };
        let new = match found.touched.as_ref().map(|touched| &touched.untracked[..]) {
            Some([]) => Vec::new(),
            among => {
                self.settle_folders(among.unwrap_or_default(), &mut patterns, &mut found.notes)
                    .await?
            }
        };

        let (root, mut left_out) = (self.root(), [Vec::new(), Vec::new()]);
        let (made, secrets) = if new.is_empty() {
            Default::default()
        } else {
            (self.setup_stamps()?, self.secrets()?)
        };
        for path in new {
            let Ok(metadata) = fs_err::symlink_metadata(root.join(&path)) else { continue };
            let is_plain = metadata.is_file();
            if made.contains(&files::stamp(&metadata))
                || (is_plain && secrets.holds(&root.join(&path), metadata.len()))
            {
                left_out[0].push(path);
            } else if is_plain && is_compiled(&root.join(&path)) {
                left_out[1].push(path);
            } else {
                found.sizes.push((path, metadata.len()));
            }
        }
        for (paths, why) in left_out
            .iter()
            .zip(["included files or the setup's, under other names", "compiled code"])
        {
            patterns.extend(paths.iter().flat_map(|path| literal_pattern(path)));
            found.notes.extend(
                (!paths.is_empty()).then(|| format!("left out as {why}: {}", name_some(paths))),
            );
        }
        fs_err::write(self.note("excludes"), &patterns)?;
        Ok(found)
    }

    /// Patterns for the files that jobs have added since the setup.
    pub async fn byproducts(&self) -> Result<Vec<u8>, Error> {
        Ok(self
            .new_files(&[], &[])
            .await?
            .sizes
            .iter()
            .flat_map(|(path, _)| literal_pattern(path))
            .collect())
    }

    /// Opens up nested repositories, adds patterns for caches, and returns the new files that remain.
    /// It looks `among` these paths, or with none everywhere.
    async fn settle_folders(
        &self,
        among: &[PathBuf],
        patterns: &mut Vec<u8>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<PathBuf>, Error> {
        let (root, submodules) = (self.root(), self.unflattened_submodules().await?);
        let mut seen = HashSet::new();
        loop {
            fs_err::write(self.note("excludes"), &patterns)?;
            let others = ["ls-files", "--others", "--exclude-standard", "-z", "--"];
            let git = literally(self.excluding(self.git()));
            let listing = git.command(others).args(among).run().await?;
            let (repositories, new): (Vec<&OsStr>, Vec<_>) =
                nul_separated(&listing).partition(|path| path.as_bytes().ends_with(b"/"));
            let before = seen.len();
            for nested in
                repositories.iter().map(|path| Path::new(path).components().collect::<PathBuf>())
            {
                let git_dir = root.join(&nested).join(".git");
                if submodules.contains(&nested) || !seen.insert(nested.clone()) {
                } else if files::small_text(&git_dir)
                    .is_some_and(|link| link.contains("/tree/.git/worktrees/"))
                {
                    patterns.extend(literal_pattern(&nested));
                    notes.push(format!("left out as another git worktree: {}", nested.display()));
                } else {
                    // Git would record a repository that an agent made as a mere pointer, and lose its files.
                    files::remove(&git_dir)?;
                }
            }
            let marks = new
                .iter()
                .map(Path::new)
                .filter(|path| MARKS.iter().any(|mark| path.ends_with(mark)));
            for mark in marks.filter(|mark| mark.components().count() > 1) {
                if seen.insert(mark.to_owned()) {
                    patterns.extend(literal_pattern(mark.parent().unwrap_or(mark)));
                }
            }
            if seen.len() == before {
                return Ok(new.into_iter().map(PathBuf::from).collect());
            }
        }
    }
}

pub fn name_some(paths: &[PathBuf]) -> String {
    regatta_graph::name_some(&Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())))
}

fn is_compiled(file: &Path) -> bool {
    let mut start = [0; 4];
    fs_err::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && COMPILED.contains(&start)
}
