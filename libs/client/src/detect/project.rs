//! A commit's files as detection reads them, and the machine that it is read on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use regatta_git::{Git, nul_separated};
use regatta_graph::paths;

use crate::error::Result;

const MAX_READ: usize = 2000;

pub struct Project {
    /// Every tracked file, with its text if that was wanted.
    pub files: BTreeMap<String, String>,
    /// The user's checkout, if jobs can read it.
    pub checkout: Option<PathBuf>,
    pub has_program: fn(&str) -> bool,
    /// Whether the user's shell has a Python environment of its own.
    pub has_active_environment: bool,
}

/// One of a project's folders.
#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub project: &'a Project,
    /// From the root, which is the empty path.
    pub path: &'a str,
}

impl Project {
    /// Lists a commit, and reads the files for whose paths `is_wanted` holds, those nearest the root first.
    pub async fn read(git: &Git, commit: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let listing = git.command(["ls-tree", "-r", "-z", "--name-only", commit]).run().await?;
        let names = Vec::from_iter(nul_separated(&listing).filter_map(|name| name.to_str()));
        let mut wanted = Vec::from_iter(
            names.iter().copied().filter(|name| !name.contains('\n') && is_wanted(name)),
        );
        wanted.sort_by_key(|name| name.matches('/').count());
        wanted.truncate(MAX_READ);
        let mut files =
            BTreeMap::from_iter(names.iter().map(|name| ((*name).to_owned(), String::new())));
        if !wanted.is_empty() {
            let asked: String = wanted.iter().map(|name| format!("{commit}:{name}\n")).collect();
            let answer =
                git.command(["cat-file", "--batch=%(objectsize)"]).input(asked).run().await?;
            files.extend(wanted.into_iter().map(str::to_owned).zip(texts(&answer)));
        }
        let is_in_environment = |program: PathBuf| {
            program.ancestors().nth(2).is_some_and(|top| top.join("pyvenv.cfg").exists())
        };
        let pytest = which::which("pytest").ok();
        let is_conda = std::env::var_os("CONDA_PREFIX")
            .zip(pytest.as_ref())
            .is_some_and(|(top, pytest)| pytest.starts_with(top));
        Ok(Self {
            files,
            checkout: None,
            has_program: |name| which::which(name).is_ok(),
            has_active_environment: is_conda
                || std::env::var_os("VIRTUAL_ENV").is_some()
                || pytest.is_some_and(is_in_environment),
        })
    }

    pub fn folder<'a>(&'a self, path: &'a str) -> Folder<'a> {
        Folder { project: self, path }
    }
}

/// The objects in what `cat-file --batch` printed. One that is missing is empty.
fn texts(mut answer: &[u8]) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let (header, rest) = answer.split_at(answer.iter().position(|byte| *byte == b'\n')? + 1);
        let size = String::from_utf8_lossy(header).trim().parse::<usize>().ok();
        answer = rest.get(size.map_or(0, |size| size + 1)..)?;
        Some(encoding_rs::UTF_8.decode(&rest[..size.unwrap_or(0)]).0.into_owned())
    })
}

impl<'a> Folder<'a> {
    /// The path from the root of a path from here.
    pub fn join(self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    /// The files that match a glob, by their paths from here.
    pub fn files(self, glob: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let skipped = self.join("").len();
        paths::normalize(glob).unwrap_or_default().into_iter().flat_map(move |glob| {
            // The paths are sorted, so those that start as the glob does are together.
            let start = self.join(glob.split('*').next().unwrap_or_default());
            let near = self.project.files.range(start.clone()..).map(|(path, _)| path);
            let near = near.take_while(move |path| path.starts_with(&start));
            near.map(move |path| &path[skipped..]).filter(move |name| matches(&glob, name))
        })
    }

    /// A file's text, which is empty if there is no such file.
    pub fn text(self, name: &str) -> &'a str {
        self.project.files.get(&self.join(name)).map_or("", String::as_str)
    }

    /// Itself, and each folder above it.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let paths = std::path::Path::new(self.path).ancestors().filter_map(|path| path.to_str());
        paths.map(move |path| Self { path, ..self })
    }
}

/// Whether a glob without braces stands for this very file, and not only for a folder above it.
pub fn matches(glob: &str, file: &str) -> bool {
    let Some((_, end)) = glob.rsplit_once('*') else { return glob == file };
    file.ends_with(end)
        && (glob.contains("**") || glob.matches('/').count() == file.matches('/').count())
        && paths::covers(glob, file)
}

/// A word for the shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
