//! The labelled patches. Nothing that chooses among them sees a label or a source.

use std::error::Error;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
pub struct Case {
    pub id: String,
    #[serde(default)]
    pub repo: String,
    #[serde(default)]
    pub task: String,
    pub candidates: Vec<Labelled>,
    /// Tests that were written from the task alone. They are applied one after another.
    #[serde(default)]
    pub tests: Vec<Tests>,
}

#[derive(Deserialize)]
pub struct Tests {
    pub patch: String,
}

#[derive(Deserialize)]
pub struct Labelled {
    #[serde(default)]
    pub source: String,
    pub patch: String,
    pub resolved: bool,
}

impl Case {
    pub fn is_mixed(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.resolved != self.candidates[0].resolved)
    }

    /// 1 if any patch is right.
    pub fn best(&self) -> f64 {
        u8::from(self.candidates.iter().any(|candidate| candidate.resolved)).into()
    }

    /// The chance of being right with a random one of the patches at the `chosen` positions.
    pub fn share_right(&self, chosen: impl Fn(usize) -> bool) -> f64 {
        let picked: Vec<&Labelled> = self
            .candidates
            .iter()
            .enumerate()
            .filter(|(at, _)| chosen(*at))
            .map(|pair| pair.1)
            .collect();
        picked.iter().filter(|candidate| candidate.resolved).count() as f64
            / picked.len().max(1) as f64
    }
}

/// The values on a file's lines.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Box<dyn Error>> {
    let text = fs_err::read_to_string(path)?;
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| {
            serde_json::from_str(line)
                .map_err(|error| format!("{}:{number}: {error}", path.display()).into())
        })
        .collect()
}
