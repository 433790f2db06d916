//! Gathering a fan-out's items, each with an id of its own, and freezing them in the ledger.

mod merges;
mod sources;

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use regatta_graph::item::{self, Fields};
use regatta_graph::name_some;
use regatta_proto::{Inventory, Item, Source, time};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::fanout::listing;
use crate::origin::Origin;
use merges::Merges;
pub use sources::{InventorySource, Open};

/// The most faults that an error names.
const MAX_FAULTS: usize = 10;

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
    /// What the user should know of how the source was read.
    pub notes: Vec<String>,
}

impl Gathering {
    /// One with no items yet. `source` names it in messages, and only the first `limit` items are kept.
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
            notes: Vec::new(),
        })
    }

    pub(crate) fn add_item(&mut self, line: usize, item: Item) {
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

    /// Looks up the items' own repositories, and the merge commits of the pull requests in their
    /// `pull_field`. Then it stores the items. Each of `needed` has to be a field of the first.
    pub async fn freeze(
        mut self,
        client: &Client,
        origin: &Origin,
        pull_field: &str,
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
        let mut read = self.file.into_inner().map_err(|error| error.into_error())?;
        read.rewind()?;
        let (frozen, mut count) = (NamedTempFile::new()?, 0);
        let (mut written, mut places, mut merges) =
            (BufWriter::new(frozen.as_file()), HashMap::new(), Merges::default());
        for line in
            BufReader::new(read).lines().take(if self.fault.is_empty() { usize::MAX } else { 0 })
        {
            let mut item: Item = serde_json::from_str(&line?).map_err(Error::failed)?;
            let fields =
                Fields::of(&item).ok_or_else(|| Error::failed("an item is no JSON object"))?;
            let lacking: Vec<_> = needed
                .iter()
                .filter(|field| {
                    count == 0 && fields.in_prompt(&format!("{{{{{field}}}}}")).is_err()
                })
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
                if let Some(given) = fields.text(pull_field).filter(|_| !pull_field.is_empty())
                    && fields.text("merge_commit").is_none()
                {
                    let commit = merges.commit(origin, item.source.as_ref(), &given).await?;
                    let mut all: listing::Fields =
                        serde_json::from_str(&item.json).map_err(Error::failed)?;
                    all.insert("merge_commit".to_owned(), listing::raw(&commit));
                    item.json = listing::to_json(&all);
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
