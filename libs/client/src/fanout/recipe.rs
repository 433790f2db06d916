//! Recipe files: where the items come from, what is done for each, and what its row may then say.

use std::collections::BTreeMap;
use std::path::Path;

use regatta_graph::rows;
use regatta_proto::probe::Test;
use regatta_proto::{Paths, Probe, Recipe, RowAction, RowKind};
use regatta_runtime::{Problem, ids};
use serde::Deserialize;

use super::inventory::InventorySource;
use crate::config::List;
use crate::error::{Error, Result};
use crate::text_file;
use crate::toml_file::TomlFile;

const MAX_BYTES: usize = 1 << 20;
/// The names and texts of the recipes that come with Regatta.
pub const SHIPPED: [(&str, &str); 3] = [
    ("migrate", include_str!("recipes/migrate.toml")),
    ("green-close", include_str!("recipes/green-close.toml")),
    ("draft-close", include_str!("recipes/draft-close.toml")),
];

/// What a recipe file says.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    /// Where the items come from, unless a flag says.
    #[serde(default)]
    pub inventory: InventorySource,
    /// The field that names an item's pull request, whose merge commit is then looked up.
    pull_field: Option<String>,
    /// What agents are told for each item.
    #[serde(default)]
    pub prompt: String,
    /// What is run for each item, in place of an agent.
    #[serde(default)]
    pub command: String,
    /// What becomes of an item's changes.
    #[serde(default)]
    pub changes: Changes,
    /// The paths that an item may change, if its changes are kept.
    pub writes: Option<List>,
    #[serde(default)]
    evidence: BTreeMap<String, Evidence>,
    #[serde(default)]
    kinds: BTreeMap<String, Kind>,
}

/// What becomes of an item's changes.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Changes {
    /// They are undone.
    #[default]
    Discard,
    /// There can be none.
    Forbid,
    /// They are checked and merged.
    Keep,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
enum Evidence {
    Command(String),
    Ancestor(String),
    Commit(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kind {
    #[serde(default)]
    meaning: String,
    needs: List,
    action: Option<Action>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Close,
    Ready,
    Publish,
}

/// A recipe with the text that it was read from.
#[derive(Default)]
pub struct RecipeFile {
    name: String,
    text: String,
    /// Flags may change it before it is used.
    pub written: Written,
}

impl RecipeFile {
    /// One that comes with Regatta, or a file.
    pub fn open(given: &str) -> Result<Self> {
        let path = Path::new(given);
        let text = match SHIPPED.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)) {
            Some((_, text)) => (*text).to_owned(),
            None if path.extension().is_none() && !path.exists() => {
                return Err(Error::bad_input(format!("there is no recipe called `{given}`"))
                    .with_hint(
                        "use migrate, green-close or draft-close, or give the path of a file",
                    ));
            }
            None => text_file::read_text(path, MAX_BYTES)?,
        };
        let mut written: Written = TomlFile { path, text: &text }
            .parse("docs/guides/fanout.md", "[inventory], [evidence] and [kinds.NAME]")?;
        written.inventory.file =
            written.inventory.file.map(|file| path.with_file_name("").join(file));
        Ok(Self { name: given.to_owned(), text, written })
    }

    /// `task` is the user's own text, which may have placeholders too.
    pub fn recipe(&self, task: &str) -> Result<Recipe> {
        let Written { prompt, command, changes, writes, evidence, kinds, .. } = &self.written;
        let prompt =
            match (prompt.contains("{{task}}"), task.trim()) {
                (true, "") if !command.is_empty() => String::new(),
                (true, "") => return Err(Error::bad_input(format!(
                    "the recipe {} needs to be told what to do",
                    self.name
                ))
                .with_hint(
                    "give a task, as in `regatta fanout \"Use the new logger\" --recipe migrate …`",
                )),
                (true, task) => prompt.replace("{{task}}", task),
                (false, task) => format!("{}\n\n{task}", prompt.trim()).trim().to_owned(),
            };
        let probe = |(name, evidence): (&String, &Evidence)| Probe {
            name: name.clone(),
            test: Some(match evidence {
                Evidence::Command(it) => Test::Command(it.clone()),
                Evidence::Ancestor(it) => Test::Ancestor(it.clone()),
                Evidence::Commit(it) => Test::Commit(it.clone()),
            }),
        };
        let kind = |(name, kind): (&String, &Kind)| RowKind {
            name: name.clone(),
            meaning: kind.meaning.clone(),
            needs: List::words(Some(kind.needs.clone())),
            action: match kind.action {
                None => RowAction::Unspecified,
                Some(Action::Close) => RowAction::Close,
                Some(Action::Ready) => RowAction::Ready,
                Some(Action::Publish) => RowAction::Publish,
            }
            .into(),
        };
        let mut kinds: Vec<RowKind> = kinds.iter().map(kind).collect();
        if kinds.is_empty() {
            let own = match changes {
                Changes::Keep => rows::COMMIT,
                _ if command.is_empty() => rows::REVIEW,
                _ => rows::EXIT,
            };
            let needs = evidence.keys().cloned().chain([own.to_owned()]).collect();
            kinds.push(RowKind {
                name: "done".to_owned(),
                meaning: "You have done it.".to_owned(),
                needs,
                action: 0,
            });
        }
        Ok(Recipe {
            pull_field: self.written.pull_field.clone().unwrap_or_default(),
            name: Path::new(&self.name)
                .file_stem()
                .map_or("each".into(), |stem| stem.to_string_lossy().into_owned()),
            digest: ids::sha256(if self.text.is_empty() {
                format!("{command}\0{prompt}")
            } else {
                self.text.clone()
            }),
            command: command.clone(),
            prompt,
            writes: match changes {
                Changes::Keep => {
                    writes.clone().map(|list| Paths { patterns: List::values(Some(list)) })
                }
                _ => Some(Paths::default()),
            },
            scratch: *changes == Changes::Discard && !command.is_empty(),
            probes: evidence.iter().map(probe).collect(),
            kinds,
        })
    }

    /// What admission says of the recipe, with the line that it is about.
    pub fn blame(&self, problem: Problem) -> Error {
        match problem
            .field()
            .and_then(|field| field.strip_prefix("spec.fanout.recipe."))
            .filter(|_| !self.text.is_empty())
        {
            Some(place) => TomlFile { path: self.name.as_ref(), text: &self.text }
                .fault(place, &problem.message)
                .with_hint(&problem.hint),
            None => problem.into(),
        }
    }
}
