//! A case's evidence: from reading its patches here, or from a real race of them.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use regatta_inspect::{Change, Context};
use regatta_proto::{Attempt, Candidate, Evidence, Mission, Scorecard};
use regatta_runtime::ids;
use serde::Deserialize;
use tempfile::TempDir;

use super::cases::{self, Case};
use super::selectors::passed;

/// Where a case's code is, and how its existing tests are run.
#[derive(Clone, Deserialize)]
struct Tree {
    id: String,
    repo: PathBuf,
    base: String,
    checks: Vec<String>,
}

pub struct Races {
    trees: Option<BTreeMap<String, Tree>>,
    judge: Option<String>,
    keep: Option<PathBuf>,
    /// Holds the home that the races share, so that their worktrees stay warm.
    scratch: TempDir,
}

impl Races {
    pub fn new(
        trees: Option<&Path>,
        judge: Option<String>,
        keep: Option<PathBuf>,
    ) -> Result<Self, Box<dyn Error>> {
        let trees = trees.map(cases::read::<Tree>).transpose()?;
        let trees =
            trees.map(|trees| trees.into_iter().map(|tree| (tree.id.clone(), tree)).collect());
        keep.iter().try_for_each(fs_err::create_dir_all)?;
        Ok(Self { trees, judge, keep, scratch: tempfile::tempdir()? })
    }

    pub fn covers(&self, case: &Case) -> bool {
        self.trees.as_ref().is_none_or(|trees| trees.contains_key(&case.id))
    }

    /// Its attempts are in the order of the case's patches.
    pub fn evidence(&self, case: &Case) -> Result<Evidence, Box<dyn Error>> {
        // In any other case every pick comes to the same, so nothing is spent on it.
        if !case.is_mixed() || (self.trees.is_none() && self.judge.is_none()) {
            return Ok(read(case));
        }
        let kept = self
            .keep
            .as_ref()
            .map(|folder| folder.join(format!("{}.json", case.id.replace('/', "_"))));
        let json = match kept.as_ref().filter(|file| file.exists()) {
            Some(file) => fs_err::read(file)?,
            None => self.race(case)?,
        };
        kept.iter().try_for_each(|file| fs_err::write(file, &json))?;
        let raced: Evidence = serde_json::from_slice(&json)?;
        Ok(if self.trees.is_some() {
            raced
        } else {
            Evidence { ballots: raced.ballots, ..read(case) }
        })
    }

    fn race(&self, case: &Case) -> Result<Vec<u8>, Box<dyn Error>> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let regatta = || {
            let mut command = Command::new(env!("CARGO_BIN_EXE_regatta"));
            command
                .env("REGATTA_HOME", self.scratch.path().join("home"))
                .env_remove("REGATTA_SERVER");
            command
        };
        let tree = match &self.trees {
            Some(trees) => trees[&case.id].clone(),
            None => stand_in(case, &folder.path().join("repository"))?,
        };
        let (mut race, task) = (regatta(), folder.path().join("task"));
        fs_err::write(
            &task,
            format!("{}\n", if case.task.trim().is_empty() { &case.id } else { &case.task }),
        )?;
        race.args([
            "race",
            "--json",
            "--pick",
            "manual",
            "--check-timeout",
            "5m",
            "--base",
            &tree.base,
        ]);
        race.arg("--repo").arg(&tree.repo).arg("--task-file").arg(task);
        race.args(tree.checks.iter().flat_map(|check| ["--check", check]));
        race.args(self.judge.iter().flat_map(|judge| ["--judge", judge]));
        for (at, candidate) in case.candidates.iter().enumerate() {
            let file = folder.path().join(format!("{at}.diff"));
            fs_err::write(&file, &candidate.patch)?;
            race.arg("--patch").arg(file);
        }
        if self.trees.is_some() && !case.tests.is_empty() {
            let mut applies = Vec::new();
            for (at, tests) in case.tests.iter().enumerate() {
                let file = folder.path().join(format!("tests-{at}.diff"));
                fs_err::write(&file, &tests.patch)?;
                applies.push(format!("git apply {}", shlex::try_quote(&file.to_string_lossy())?));
            }
            race.args(["--test-writer", &format!("cmd:{}", applies.join(" && "))]);
        }
        let output = race.output()?;
        let mission: Mission = serde_json::from_slice(&output.stdout)?;
        let Some(verdict) = mission.tasks.first().and_then(|task| task.verdict.as_ref()) else {
            return Err(format!("{}: {}", case.id, String::from_utf8_lossy(&output.stderr)).into());
        };
        eprintln!("{}: {:.160} {}", case.id, verdict.reason, verdict.notes.join(" "));
        Ok(regatta().args(["show", "--evidence", &mission.id]).output()?.stdout)
    }
}

/// What inspecting the patches alone shows, as if each had passed its checks.
pub fn read(case: &Case) -> Evidence {
    let attempt = |(at, patch): (usize, &str)| {
        let tree = ids::sha256(patch);
        Attempt {
            id: format!("patch-{}", at + 1),
            scorecard: Some(Scorecard {
                tree: tree.clone(),
                checks: vec![passed()],
                ..Scorecard::default()
            }),
            candidate: (!patch.trim().is_empty())
                .then(|| Candidate { tree, ..Candidate::default() }),
            inspection: Some(regatta_inspect::inspect(
                &Change::parse(patch),
                Context { task: &case.task, ..Context::default() },
            )),
            ..Attempt::default()
        }
    };
    let attempts = case
        .candidates
        .iter()
        .map(|candidate| candidate.patch.as_str())
        .enumerate()
        .map(attempt)
        .collect();
    Evidence { checks: vec![String::new()], attempts, ..Evidence::default() }
}

/// For a judge that has no tree: a repository of only the lines that the patches show, at their places.
fn stand_in(case: &Case, repo: &Path) -> Result<Tree, Box<dyn Error>> {
    let mut files: BTreeMap<String, Vec<String>> =
        BTreeMap::from([(".empty".to_owned(), Vec::new())]);
    for file in case
        .candidates
        .iter()
        .flat_map(|candidate| Change::parse(&candidate.patch).files)
        .filter(|file| !file.is_new)
    {
        let lines = files.entry(file.old_path).or_default();
        lines.resize(lines.len().max(file.before.lines().count()), String::new());
        lines
            .iter_mut()
            .zip(file.before.lines())
            .filter(|pair| pair.0.is_empty())
            .for_each(|(line, shown)| shown.clone_into(line));
    }
    for (path, lines) in files
        .iter()
        .filter(|(path, _)| !path.contains("..") && !path.starts_with('/') && !path.is_empty())
    {
        fs_err::create_dir_all(repo.join(path).parent().unwrap_or(repo))?;
        fs_err::write(
            repo.join(path),
            lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        )?;
    }
    let commit = "git init -q && git add -Af && git -c user.name=bench -c user.email=bench@localhost commit -q --no-gpg-sign --no-verify -m Excerpts";
    if !Command::new("sh").args(["-c", commit]).current_dir(repo).status()?.success() {
        return Err(format!("{}: its excerpts could not be committed", case.id).into());
    }
    Ok(Tree {
        id: case.id.clone(),
        repo: repo.to_owned(),
        base: "HEAD".to_owned(),
        checks: vec!["true".to_owned()],
    })
}
