//! Gathering a fan-out's items from their source, and freezing them in the ledger.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use regatta_forge::Forge;
use regatta_git::nul_separated;
use regatta_graph::item::{self, Fields};
use regatta_graph::{name_some, paths};
use regatta_proto::{Inventory, Item, Source, time};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;

use super::listing::{self, Entry};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::origin::Origin;
use crate::pulls::{self, Upstream};
use crate::text_file;

const MAX_BYTES: usize = 256 << 20;
/// The most faults that an error names.
const MAX_FAULTS: usize = 10;

/// Where the items come from.
#[derive(Clone, Default, PartialEq, clap::Args, Deserialize)]
#[group(multiple = false)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Inventory")]
pub struct From {
    /// A file of CSV, JSON, JSON Lines or plain lines, or `-`; an item's identity is its `id`
    #[arg(long = "inventory", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The files in the base commit that match this
    #[arg(long, value_name = "PATTERN")]
    glob: Option<String>,
    /// What this shell command prints, read as a file is
    #[arg(long = "from-command", value_name = "CMD")]
    command: Option<String>,
    /// What is open on the forge
    #[arg(long, value_name = "WHAT")]
    forge: Option<Open>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Open {
    Drafts,
    Pulls,
    Issues,
}

/// Takes items in one at a time, and keeps only what it needs to find two with one id.
pub struct Gathering {
    source: String,
    file: BufWriter<NamedTempFile>,
    /// By a hash of the id: the line that has it.
    lines: HashMap<u128, u32>,
    limit: usize,
    mistakes: Vec<String>,
    /// Why the source could not be read whole.
    fault: String,
    /// Commits that the items name and no branch holds.
    pub commits: Vec<String>,
}

impl Gathering {
    pub fn new(source: String, limit: Option<usize>) -> Result<Self> {
        let (file, limit) = (BufWriter::new(NamedTempFile::new()?), limit.unwrap_or(usize::MAX));
        Ok(Self {
            source,
            file,
            limit,
            lines: HashMap::new(),
            mistakes: Vec::new(),
            fault: String::new(),
            commits: Vec::new(),
        })
    }

    /// Reads all of a source.
    pub async fn from(
        from: &From,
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
            listing::read(&text, path, |entry| all.add(entry)).map_err(|(line, cause)| {
                Error::bad_input(format!("{}:{line}: {cause}", all.source))
                    .with_hint("correct the file; nothing has run")
            })?;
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
            .current_dir(origin.checkout().map_or(Path::new("."), |it| &it.root));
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
        if let Err((line, cause)) = listing::read(&text, Path::new(""), |entry| self.add(entry)) {
            self.fault = format!("line {line} of what its command printed: {cause}");
        }
        Ok(())
    }

    async fn glob(&mut self, pattern: &str, origin: &Origin, base: &str) -> Result<()> {
        let patterns = paths::normalize(pattern).map_err(Error::bad_input)?;
        let listed = origin
            .with_commit(base, async |git| {
                Ok(git.command(["ls-tree", "-r", "--name-only", "-z", base]).run().await?)
            })
            .await?;
        for (number, path) in (1..).zip(nul_separated(&listed)) {
            let name = path.to_string_lossy();
            if patterns.iter().any(|it| paths::covers(it, &name)) {
                if path.to_str().is_none() {
                    self.fault = format!("the name of {name} is not UTF-8");
                }
                self.add((number, object(json!({"id": name, "path": name}))));
            }
        }
        Ok(())
    }

    async fn list(&mut self, open: Open, upstream: &Upstream, origin: &Origin) -> Result<()> {
        let clip = |body: &str| body.chars().take(item::MAX_BYTES / 8).collect::<String>();
        if open == Open::Issues {
            for it in upstream.forge.open_issues().await? {
                self.add((it.number as usize, object(json!({"id": it.number, "title": it.title, "body": clip(&it.body), "url": it.url}))));
            }
            return Ok(());
        }
        let mut found = upstream.forge.open_pulls().await?;
        found.retain(|it| it.draft || open == Open::Pulls);
        for it in &found {
            let (id, body) = (it.number, clip(&it.body));
            let created = humantime::format_rfc3339_seconds(it.created).to_string();
            self.add((id as usize, object(json!({"id": id, "title": it.title, "body": body, "url": it.url, "head": it.head, "branch": it.branch, "draft": it.draft, "created": created}))));
        }
        found.truncate(self.limit);
        if origin.checkout().is_some() && !found.is_empty() {
            upstream
                .fetch(
                    &found.iter().map(|it| upstream.forge.head_ref(it.number)).collect::<Vec<_>>(),
                )
                .await?;
            for it in found {
                self.commits.extend(upstream.git().commit(&it.head).await?);
            }
        }
        Ok(())
    }

    fn add(&mut self, (line, mut fields): Entry) {
        let name = fields.keys().find(|name| item::key(name) == "id").cloned();
        let id = name.and_then(|name| fields.remove(&name)).unwrap_or_default();
        let text = match &id {
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            _ => String::new(),
        };
        fields.insert("id".to_owned(), id);
        self.add_item(
            line,
            Item { id: text, json: Value::Object(fields).to_string(), ..Item::default() },
        );
    }

    pub fn add_item(&mut self, line: usize, item: Item) {
        let hash = u128::from_str_radix(&regatta_runtime::ids::sha256(&item.id)[..32], 16)
            .unwrap_or_default();
        let (is_wanted, id) = (self.lines.len() < self.limit, &item.id);
        let mistake = match self.lines.entry(hash) {
            _ if id.is_empty() => format!("line {line} has no id"),
            _ if id.len() > item::MAX_ID_BYTES || item.json.len() > item::MAX_BYTES => {
                format!(
                    "line {line} is past the limit of {} bytes for an id, or 64 KiB for an item",
                    item::MAX_ID_BYTES
                )
            }
            Slot::Occupied(first) => format!("lines {} and {line} have the id `{id}`", first.get()),
            Slot::Vacant(slot) => {
                slot.insert(line as u32);
                if is_wanted && let Err(error) = writeln!(self.file, "{}", json!(item)) {
                    self.fault = error.to_string();
                }
                return;
            }
        };
        self.mistakes.extend((self.mistakes.len() <= MAX_FAULTS).then_some(mistake));
    }

    /// Looks up the items' own repositories, and the merge commits of the pull requests in the field
    /// `pulls`. Then it stores the items. Each of `needed` has to be a field of the first.
    pub async fn freeze(
        mut self,
        client: &Client,
        origin: &Origin,
        pulls: Option<&str>,
        needed: &[String],
    ) -> Result<Inventory> {
        if !self.mistakes.is_empty() && self.fault.is_empty() {
            let more = if self.mistakes.len() > MAX_FAULTS { "; and more" } else { "" };
            self.mistakes.truncate(MAX_FAULTS);
            return Err(Error::bad_input(format!(
                "{}: {}{more}",
                self.source,
                self.mistakes.join("; ")
            ))
            .with_hint("every item needs an id of its own; nothing has run"));
        }
        let mut read = self.file.into_inner().map_err(|it| it.into_error())?;
        read.rewind()?;
        let (frozen, mut count) = (NamedTempFile::new()?, 0);
        let (mut written, mut places, mut forge) =
            (BufWriter::new(frozen.as_file()), HashMap::new(), None);
        for line in
            BufReader::new(read).lines().take(if self.fault.is_empty() { usize::MAX } else { 0 })
        {
            let mut item: Item = serde_json::from_str(&line?).map_err(Error::failed)?;
            let fields =
                Fields::of(&item).ok_or_else(|| Error::failed("an item is no JSON object"))?;
            let lacking: Vec<_> = needed
                .iter()
                .filter(|it| count == 0 && fields.in_prompt(&format!("{{{{{it}}}}}")).is_err())
                .collect();
            if !lacking.is_empty() {
                return Err(Error::bad_input(format!(
                    "the recipe asks for {}, which the first item of {} lacks",
                    name_some(&lacking),
                    self.source
                ))
                .with_hint("add that to the inventory, or take it out of the prompt"));
            }
            let completed = async {
                if let Some(repo) = fields
                    .text("repo")
                    .or(fields.text("repository"))
                    .filter(|_| item.source.is_none())
                {
                    (item.source, item.base) = match places.entry((repo, fields.text("base"))) {
                        Slot::Occupied(known) => Clone::clone(known.get()),
                        Slot::Vacant(slot) => {
                            let place = place(client, slot.key()).await?;
                            slot.insert(place).clone()
                        }
                    };
                }
                if let Some(given) = pulls
                    .and_then(|it| fields.text(it))
                    .filter(|_| fields.text("merge_commit").is_none())
                {
                    let forge = match &mut forge {
                        Some(forge) => forge,
                        none => {
                            none.insert(pulls::forge(&pulls::address_of(origin).await?.1).await?)
                        }
                    };
                    let mut all = object(serde_json::from_str(&item.json).map_err(Error::failed)?);
                    all.insert(
                        "merge_commit".to_owned(),
                        merge_commit(&**forge, &given).await?.into(),
                    );
                    item.json = Value::Object(all).to_string();
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = completed.await {
                self.fault =
                    format!("the item `{}` could not be looked up: {}", item.id, error.message);
                break;
            }
            writeln!(written, "{}", json!(item))?;
            count += 1;
        }
        written.flush()?;
        let (items, total) =
            (Some(client.blobs().upload(frozen.path()).await?), self.lines.len() as u32);
        Ok(Inventory {
            items,
            count,
            total,
            source: self.source,
            read_time: Some(time::now()),
            fault: self.fault,
        })
    }
}

/// An item's own repository, and the commit to start from there.
async fn place(
    client: &Client,
    (repo, base): &(String, Option<String>),
) -> Result<(Option<Source>, String)> {
    let origin = Origin::open(Some(repo)).await?;
    let base = origin.base(base.as_deref().unwrap_or("HEAD")).await?;
    Ok((Some(origin.source(client, std::slice::from_ref(&base)).await?), base))
}

/// None if there is no such pull request, or it has not been merged.
async fn merge_commit(forge: &dyn Forge, given: &str) -> Result<Option<String>> {
    let Ok(number) = given.rsplit(['#', '/']).next().unwrap_or_default().parse() else {
        return Ok(None);
    };
    match forge.pull(number).await {
        Err(regatta_forge::Error::Refused { status: 404, .. }) => Ok(None),
        found => Ok(found?.merge_commit),
    }
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}
