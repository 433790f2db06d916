//! What the built-in agent's model sees of the worktree, and whether its edits fit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use regatta_git::{Git, nul_separated};
use serde::Deserialize;
use serde_json::{Value, json};

use regatta_client::error::Result;

/// For the opening message, which has to fit a small model's context.
const LIST_BYTES: usize = 6 << 10;
const OPENING_BYTES: usize = 8 << 10;
/// For the files of any one message.
const READ_BYTES: usize = 96 << 10;

/// A text to replace in a file, or without `old` the whole file.
#[derive(Deserialize)]
pub struct Edit {
    pub path: String,
    #[serde(default)]
    old: String,
    new: String,
}

/// Those that git does not ignore, so a `.env` is never sent to the model.
pub struct Files(BTreeSet<String>);

impl Files {
    pub async fn here() -> Result<Self> {
        let listed = Git::user(".")
            .command(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
            .run()
            .await?;
        Ok(Self(
            nul_separated(&listed).filter_map(|path| Some(path.to_str()?.to_owned())).collect(),
        ))
    }

    fn text(&self, path: &str) -> Option<String> {
        let is_plain = fs_err::symlink_metadata(path)
            .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= READ_BYTES as u64);
        (self.0.contains(path) && is_plain).then(|| fs_err::read_to_string(path).ok())?
    }

    /// As many names as fit, and the texts of the first few. Those that the task has words of come first.
    pub fn overview(&self, task: &str) -> String {
        let task = task.to_lowercase();
        let words: BTreeSet<&str> =
            task.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3).collect();
        let mut paths: Vec<&String> = self.0.iter().collect();
        paths.sort_by_cached_key(|path| {
            let path = path.to_lowercase();
            let shared = path
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| words.contains(word))
                .count();
            (!task.contains(&path), usize::MAX - shared, path.matches('/').count())
        });
        let fitting = |texts: &mut dyn Iterator<Item = String>, mut room: usize| -> Vec<String> {
            texts
                .filter(|text| room.checked_sub(text.len()).inspect(|left| room = *left).is_some())
                .collect()
        };
        let names = fitting(&mut paths.iter().map(|path| format!("{path}\n")), LIST_BYTES);
        let texts = fitting(
            &mut paths.iter().take(20).filter_map(|path| Some(quoted(path, &self.text(path)?))),
            OPENING_BYTES,
        );
        let more = if names.len() < paths.len() {
            "\nThere are more; read a folder to list it.\n"
        } else {
            ""
        };
        format!("# The files\n\n{}{more}\n{}", names.concat(), texts.concat())
    }

    /// Each file's text, or the names in a folder.
    pub fn show(&self, paths: &[String]) -> String {
        let mut shown = String::new();
        for path in paths.iter().map(|path| path.trim_start_matches("./").trim_end_matches('/')) {
            let folder = if matches!(path, "" | ".") { String::new() } else { format!("{path}/") };
            let inside = self
                .0
                .iter()
                .filter_map(|held| held.strip_prefix(&folder)?.split_inclusive('/').next());
            let names = Vec::from_iter(BTreeSet::from_iter(inside)).join("\n");
            shown += &match self.text(path).or(Some(names).filter(|names| !names.is_empty())) {
                Some(text) if shown.len() + text.len() <= READ_BYTES => quoted(path, &text),
                Some(_) => format!("There is no room for {path}; ask for it alone.\n"),
                None => format!("{path} is not there, not text, or too large.\n"),
            };
        }
        shown
    }

    /// The edits as a structured result has them, or why one does not fit.
    pub fn operations(&self, edits: &[Edit]) -> Result<Vec<Value>, String> {
        let mut texts = BTreeMap::<&str, String>::new();
        for Edit { path, old, new } in edits {
            let path = path.trim_start_matches("./");
            if path.is_empty()
                || !Path::new(path)
                    .components()
                    .all(|part| matches!(part, Component::Normal(name) if name != ".git"))
            {
                return Err(format!("`{path}` is not a path inside the repository"));
            }
            let before = texts.remove(path).or_else(|| self.text(path)).unwrap_or_default();
            let after = match before.matches(old.as_str()).count() {
                _ if old.is_empty() => new.clone(),
                1 => before.replacen(old, new, 1),
                times => return Err(format!("{path} has {old:?} {times} times, and not once")),
            };
            texts.insert(path, after);
        }
        Ok(texts
            .into_iter()
            .map(|(path, content)| json!({"op": "write", "path": path, "content": content}))
            .collect())
    }
}

fn quoted(path: &str, text: &str) -> String {
    format!("## {path}\n\n```\n{text}\n```\n\n")
}
