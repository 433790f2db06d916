//! Where a fan-out's items come from: a file, a command, a glob or the forge.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use regatta_git::nul_separated;
use regatta_graph::{item, name_some, paths};
use regatta_proto::Item;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

use super::Gathering;
use crate::error::{Error, Result};
use crate::fanout::listing::{self, Entry, Fields, Remark, Remarks};
use crate::origin::Origin;
use crate::pulls::Upstream;
use crate::text_file;

const MAX_BYTES: usize = 256 << 20;

/// Where the items come from. Only one is given.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InventorySource {
    /// A file of CSV, JSON, JSON Lines or plain lines, or `-` for standard input.
    pub file: Option<PathBuf>,
    /// The files in the base commit that match this.
    pub glob: Option<String>,
    /// What this shell command prints, read as a file is.
    pub command: Option<String>,
    /// What is open on the forge.
    pub forge: Option<Open>,
}

/// What a forge can list.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Open {
    /// The pull requests that are drafts.
    Drafts,
    /// All pull requests.
    Pulls,
    /// The issues.
    Issues,
}

choices!(Open: "drafts" Drafts, "pulls" Pulls, "issues" Issues);

impl Gathering {
    /// Reads all of a source.
    pub async fn read(
        from: &InventorySource,
        origin: &Origin,
        base: &str,
        limit: Option<usize>,
    ) -> Result<Self> {
        let mut all = Self::new(String::new(), limit)?;
        if let Some(path) = &from.file {
            all.source = if path == Path::new("-") {
                "standard input".to_owned()
            } else {
                path.display().to_string()
            };
            let text = text_file::read_text(path, MAX_BYTES)?;
            let remarks =
                listing::read(&text, path, |entry| all.add(entry)).map_err(|(line, cause)| {
                    Error::bad_input(format!("{}:{line}: {cause}", all.source))
                        .with_hint("correct the file; nothing has run")
                })?;
            all.note_remarks(&remarks);
        } else if let Some(command) = &from.command {
            all.source = format!("`{command}`");
            all.run(command, origin).await?;
        } else if let Some(pattern) = &from.glob {
            all.source.clone_from(pattern);
            all.glob(pattern, origin, base).await?;
        } else if let Some(open) = from.forge {
            let upstream = Upstream::of(origin).await?;
            all.source =
                format!("the open {} of {}", format!("{open:?}").to_lowercase(), upstream.address);
            if let Err(error) = all.list(open, &upstream, origin).await {
                all.fault = error.in_one_line();
            }
        } else {
            return Err(Error::bad_input("a fan-out needs an inventory")
                .with_hint("give --inventory, --glob, --from-command or --forge"));
        }
        Ok(all)
    }

    async fn run(&mut self, command: &str, origin: &Origin) -> Result<()> {
        let printed = NamedTempFile::new()?;
        let mut shell = tokio::process::Command::new("sh");
        shell
            .args(["-c", command])
            .current_dir(origin.checkout().map_or(Path::new("."), |repository| &repository.root));
        let mut child =
            shell.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        if let Some(output) = child.stdout.take() {
            let (mut output, mut file) =
                (output.take(MAX_BYTES as u64 + 1), tokio::fs::File::from_std(printed.reopen()?));
            if tokio::io::copy(&mut output, &mut file).await? > MAX_BYTES as u64 {
                return Err(Error::bad_input(format!(
                    "the inventory's command printed more than the limit of {} MiB",
                    MAX_BYTES >> 20
                ))
                .with_hint("have it print only the items, or split the fan-out"));
            }
        }
        let status = child.wait().await?;
        if !status.success() {
            self.fault = format!("its command ended with {status}");
            return Ok(());
        }
        let text = text_file::read_text(printed.path(), MAX_BYTES)?;
        match listing::read(&text, Path::new(""), |entry| self.add(entry)) {
            Ok(remarks) => self.note_remarks(&remarks),
            Err((line, cause)) => {
                self.fault = format!("line {line} of what its command printed: {cause}")
            }
        }
        Ok(())
    }

    async fn glob(&mut self, pattern: &str, origin: &Origin, base: &str) -> Result<()> {
        let patterns = paths::normalize(pattern).map_err(Error::bad_input)?;
        let git = origin.with_commit(base).await?;
        let listed = git.command(["ls-tree", "-r", "--name-only", "-z", base]).run().await?;
        for (number, path) in (1..).zip(nul_separated(&listed)) {
            let name = path.to_string_lossy();
            if patterns.iter().any(|pattern| paths::covers(pattern, &name)) {
                if path.to_str().is_none() {
                    self.fault = format!("the name of {name} is not UTF-8");
                }
                self.add((number, fields(json!({"id": name, "path": name}))));
            }
        }
        Ok(())
    }

    async fn list(&mut self, open: Open, upstream: &Upstream, origin: &Origin) -> Result<()> {
        let clip = |body: &str| body.chars().take(item::MAX_BYTES / 8).collect::<String>();
        if open == Open::Issues {
            for issue in upstream.forge.open_issues(None).await? {
                self.add((issue.number as usize, fields(json!({"id": issue.number, "title": issue.title, "body": clip(&issue.body), "url": issue.url}))));
            }
            return Ok(());
        }
        let mut found = upstream.forge.open_pulls().await?;
        found.retain(|pull| pull.draft || open == Open::Pulls);
        for pull in &found {
            let (id, body) = (pull.number, clip(&pull.body));
            let created = humantime::format_rfc3339_seconds(pull.created).to_string();
            self.add((id as usize, fields(json!({"id": id, "title": pull.title, "body": body, "url": pull.url, "head": pull.head, "branch": pull.branch, "draft": pull.draft, "created": created}))));
        }
        found.truncate(self.limit);
        if origin.checkout().is_some() && !found.is_empty() {
            upstream
                .fetch(
                    &found
                        .iter()
                        .map(|pull| upstream.forge.head_ref(pull.number))
                        .collect::<Vec<_>>(),
                )
                .await?;
            for pull in found {
                self.commits.extend(upstream.git().commit(&pull.head).await?);
            }
        }
        Ok(())
    }

    fn add(&mut self, (line, mut fields): Entry) {
        let name = fields.keys().find(|name| item::key(name) == "id").cloned();
        let id = name.and_then(|name| fields.remove(&name)).unwrap_or_default();
        // A number stays as it was typed, since 3.10 is not the same id as 3.1.
        let text = match serde_json::from_str(id.get()) {
            Ok(Value::String(text)) => text.trim().to_owned(),
            Ok(Value::Number(_)) => id.get().to_owned(),
            _ => String::new(),
        };
        fields.insert("id".to_owned(), id);
        self.add_item(line, Item { id: text, json: listing::to_json(&fields), ..Item::default() });
    }

    fn note_remarks(&mut self, remarks: &Remarks) {
        for (remark, lines) in remarks {
            let numbers = name_some(&Vec::from_iter(lines.iter().map(usize::to_string)));
            let lines = format!("{} {numbers}", if lines.len() == 1 { "line" } else { "lines" });
            let what = match remark {
                Remark::LeftOut => format!("left out {lines}, as a title or a repeated header"),
                Remark::Unnamed => {
                    format!("left out a cell on {lines}, since its column has no name")
                }
                Remark::Joined => {
                    format!("a quote on {lines} takes in the rows after it, as part of one cell")
                }
            };
            self.notes.push(format!("{}: {what}.", self.source));
        }
    }
}

fn fields(object: Value) -> Fields {
    serde_json::from_str(&object.to_string()).unwrap_or_default()
}
