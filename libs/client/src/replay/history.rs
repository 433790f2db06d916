//! Going back through a branch for commits that could be cases, only as far as is asked.

use std::collections::VecDeque;

use regatta_forge::Forge;
use regatta_git::Git;
use regatta_inspect::Change;
use regatta_inspect::history::{self as inspect, Kinds};

use super::Skip;
use crate::error::Result;
use crate::origin::Origin;
use crate::pulls;

/// The first page is short, since a few commits are usually enough. Each further one is twice as long.
const PAGE_SIZES: [usize; 2] = [64, 8192];
/// A larger change is no one task.
const MAX_FILES: usize = 50;
const MAX_CODE_LINES: usize = 1000;
const MAX_DIFF_BYTES: usize = 16 << 20;
const MAX_TASK_CHARS: usize = 16_000;
/// How many of the issues and pull requests that a message names are read.
const MAX_REFERENCES: usize = 3;
const SIGNATURES: &str =
    "Tests that you cannot see will use these, so give them these names and signatures:";

/// A commit that changes code and tests, with what its agents would be told.
#[derive(Clone)]
pub struct Commit {
    pub id: String,
    pub parent: String,
    pub prompt: String,
}

/// One entry of `git log`.
struct Logged {
    id: String,
    parents: Vec<String>,
    message: String,
    paths: Vec<String>,
}

/// The commits along a branch's first parents, newest first. A merge stands for all that it brings.
pub struct History {
    git: Git,
    forge: Option<Box<dyn Forge>>,
    /// Why the forge is no longer asked.
    pub forge_failure: Option<String>,
    page: VecDeque<Logged>,
    page_size: usize,
    /// Where the next page starts.
    next: Option<String>,
    /// The starts of the ids of the commits that later ones have reverted.
    reverted: Vec<String>,
}

impl History {
    /// From `head` backwards. Without a forge or a token for it, tasks have only the messages.
    pub async fn new(origin: &Origin, git: Git, head: &str) -> Self {
        let forge = async { pulls::forge(&pulls::address_of(origin).await?.1).await };
        Self {
            git,
            forge: forge.await.ok(),
            forge_failure: None,
            page: VecDeque::new(),
            page_size: PAGE_SIZES[0],
            next: Some(head.to_owned()),
            reverted: Vec::new(),
        }
    }

    /// The next commit, or why it is no case. None at the end of the history.
    pub async fn next(&mut self) -> Result<Option<Result<Commit, Skip>>> {
        if self.page.is_empty() {
            self.read_page().await?;
        }
        let Some(logged) = self.page.pop_front() else { return Ok(None) };
        let reverts = inspect::reverted_by(&logged.message);
        self.reverted.extend(reverts.filter(|id| !id.is_empty()).map(str::to_owned));
        let kinds = Kinds::of(logged.paths.iter().map(String::as_str));
        Ok(Some(match logged.parents.first() {
            None => Err(Skip::NoParent),
            _ if reverts.is_some() => Err(Skip::Revert),
            _ if self.reverted.iter().any(|id| logged.id.starts_with(id)) => Err(Skip::Reverted),
            _ if !kinds.code => Err(Skip::NoCode),
            _ if !kinds.tests => Err(Skip::NoTests),
            _ if logged.paths.len() > MAX_FILES => Err(Skip::TooLarge),
            Some(parent) => self.as_task(&logged, parent).await?,
        }))
    }

    async fn read_page(&mut self) -> Result<()> {
        let Some(start) = self.next.take() else { return Ok(()) };
        let log = self.git.command([
            "log",
            "-z",
            "--format=%x00%H %P%n%B",
            "--encoding=UTF-8",
            "--no-show-signature",
        ]);
        let log = log.args([
            "--first-parent",
            "--diff-merges=first-parent",
            "--name-only",
            "--no-renames",
            "--no-relative",
        ]);
        let log =
            log.args([&format!("--max-count={}", self.page_size), &start, "--"]).run().await?;
        // No message or path has a NUL or is empty, so two in a row come only before an entry.
        for entry in String::from_utf8_lossy(&log).split("\0\0") {
            let mut fields = entry.split('\0').filter(|field| !field.is_empty());
            let Some((ids, message)) = fields.next().and_then(|head| head.split_once('\n')) else {
                continue;
            };
            let mut ids = ids.split_whitespace().map(str::to_owned);
            self.page.push_back(Logged {
                id: ids.next().unwrap_or_default(),
                parents: ids.collect(),
                message: message.to_owned(),
                paths: fields.map(|path| path.trim_start_matches('\n').to_owned()).collect(),
            });
        }
        self.next = self.page.back().and_then(|last| last.parents.first().cloned());
        self.page_size = PAGE_SIZES[1].min(2 * self.page_size);
        Ok(())
    }

    async fn as_task(&mut self, logged: &Logged, parent: &str) -> Result<Result<Commit, Skip>> {
        // With so much context the diff has each file whole.
        let whole =
            ["diff-tree", "-r", "-p", "--unified=1000000", "--find-renames", parent, &logged.id];
        let diff = self.git.command(whole).run().await?;
        if diff.len() > MAX_DIFF_BYTES {
            return Ok(Err(Skip::TooLarge));
        }
        let change = Change::parse(&String::from_utf8_lossy(&diff));
        match inspect::code_lines(&change) {
            0 => return Ok(Err(Skip::NoCode)),
            _ if inspect::added_tests(&change).is_empty() => return Ok(Err(Skip::NoTests)),
            lines if lines > MAX_CODE_LINES => return Ok(Err(Skip::TooLarge)),
            _ => {}
        }
        let (description, signatures) =
            (self.description(logged).await?, inspect::signatures(&change));
        if inspect::is_thin(&description, !signatures.is_empty()) {
            return Ok(Err(Skip::ThinMessage));
        }
        let mut prompt = format!("{description:.MAX_TASK_CHARS$}");
        if !signatures.is_empty() {
            prompt += &format!("\n\n{SIGNATURES}\n\n    {}", signatures.join("\n    "));
        }
        Ok(Ok(Commit { id: logged.id.clone(), parent: parent.to_owned(), prompt }))
    }

    /// Its message, those of the commits that it merges, and the issues and pull requests that they name.
    async fn description(&mut self, logged: &Logged) -> Result<String> {
        let mut texts = vec![logged.message.clone()];
        if let [parent, _, ..] = &logged.parents[..] {
            let merged = [
                "log",
                "-z",
                "--reverse",
                "--no-merges",
                "--no-show-signature",
                "--max-count=20",
                "--format=%B",
            ];
            let merged = self
                .git
                .command(merged)
                .args([&format!("{parent}..{}", logged.id), "--"])
                .text()
                .await?;
            texts.extend(merged.split('\0').map(str::to_owned));
        }
        let mut read = Vec::new();
        // A pull request often names the issue that it closes.
        while let Some(number) =
            inspect::references(&texts.join("\n")).into_iter().find(|number| !read.contains(number))
            && let Some(forge) = self.forge.as_ref().filter(|_| read.len() < MAX_REFERENCES)
        {
            read.push(number);
            match forge.issue(number).await {
                Ok(issue) => texts.push(format!("{}\n\n{}", issue.title, issue.body)),
                Err(regatta_forge::Error::Refused { status: 404 | 410, .. }) => {}
                Err(error) => (self.forge, self.forge_failure) = (None, Some(error.to_string())),
            }
        }
        let mut parts: Vec<String> = Vec::new();
        for part in texts.iter().map(|text| inspect::without_diffs(text)) {
            if parts.iter().all(|earlier| !earlier.contains(&part)) && !part.is_empty() {
                parts.push(part);
            }
        }
        Ok(parts.join("\n\n").replace('\0', ""))
    }
}

/// The packages that the project has at `commit`.
pub async fn packages(git: &Git, commit: &str) -> Result<Vec<String>> {
    const MANIFESTS: [&str; 6] =
        ["Cargo.toml", "go.mod", "pom.xml", "settings.gradle", "settings.gradle.kts", ".csproj"];
    const MAX_PACKAGES: usize = 500;
    let listing =
        git.command(["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit]).text().await?;
    let is_manifest = |path: &&str| {
        !path.contains("vendor/") && MANIFESTS.iter().any(|name| path.ends_with(name))
    };
    let mut packages = Vec::new();
    for path in listing.split('\0').filter(is_manifest).take(MAX_PACKAGES) {
        let manifest =
            git.command(["cat-file", "blob", &format!("{commit}:{path}")]).text().await?;
        packages.extend(inspect::package_in(path, &manifest));
    }
    Ok(packages)
}
