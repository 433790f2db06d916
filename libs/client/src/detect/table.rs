//! The table in `ecosystems.toml`, and whether one of its rows holds for a folder.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::project::Folder;

/// What a row's `%name%` stand for.
pub type Values = BTreeMap<String, String>;

pub static ECOSYSTEMS: LazyLock<Vec<Ecosystem>> = LazyLock::new(|| {
    let table: Result<BTreeMap<String, Vec<Ecosystem>>, _> =
        toml::from_str(include_str!("ecosystems.toml"));
    table.expect("the table is valid").into_values().flatten().collect()
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    pub manifests: Vec<String>,
    pub programs: Vec<String>,
    pub workspace: Vec<Row>,
    pub installs: Vec<Row>,
    pub managers: Vec<Row>,
    pub checks: Vec<Row>,
    pub previews: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    pub file: Option<String>,
    pub says: Option<String>,
    program: Option<String>,
    needs: Option<String>,
    pub run: String,
    pub values: Values,
}

/// A row that holds.
pub struct Match<'a> {
    pub row: &'a Row,
    /// Its command, with the values in it.
    pub command: String,
    /// The file that it matched, from the repository's root.
    pub file: Option<String>,
}

impl Ecosystem {
    pub fn manifest_in(&self, folder: Folder) -> Option<String> {
        self.manifests.iter().find_map(|glob| Some(folder.join(folder.files(glob).next()?)))
    }
}

/// The first of the rows that holds in a folder.
pub fn first_match<'a>(rows: &'a [Row], folder: Folder, values: &Values) -> Option<Match<'a>> {
    rows.iter().find_map(|row| {
        let says = |name: &&str| {
            row.says.as_ref().is_none_or(|says| {
                Regex::new(says).expect("the table is valid").is_match(folder.text(name))
            })
        };
        let file = match &row.file {
            Some(glob) => Some(folder.files(glob).find(says)?),
            None => None,
        };
        let has_all = row.needs.iter().all(|name| values.contains_key(name))
            && row.program.iter().all(|program| (folder.project.has_program)(program));
        let mut values = values.clone();
        values.extend(file.map(|name| ("file".to_owned(), super::project::quoted(name))));
        let command = fill(&row.run, &values).filter(|_| has_all)?;
        Some(Match { row, command, file: file.map(|name| folder.join(name)) })
    })
}

/// None if a value is lacking.
pub fn fill(template: &str, values: &Values) -> Option<String> {
    let parts = template.split('%').enumerate();
    parts
        .map(
            |(at, part)| {
                if at % 2 == 0 { Some(part) } else { values.get(part).map(String::as_str) }
            },
        )
        .collect()
}
