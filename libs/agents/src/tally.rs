//! What a run has used, by the agent's own account. That comes after each call, so a cap that rests
//! on it alone is best effort.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use regatta_money::{Tariff, reported};
use regatta_proto::{Charge, PriceTable, Usage};
use serde_json::Value;

use crate::json::text;
use crate::transcript::one_line;
use crate::{Kind, Transcript, claude, session};

/// A line that is longer is no record of usage, and is passed over in pieces.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Tally {
    /// The model and usage of each call, by the provider's id for it.
    calls: HashMap<String, (String, Usage)>,
    /// Those of the session that the run was forked from.
    earlier: HashSet<String>,
    /// What the agent says that all came to, which may have calls that it told of nowhere else.
    pub total: Option<Usage>,
}

impl Tally {
    /// Notes a call that has no id, of the run's own model.
    pub fn add(&mut self, usage: Usage) {
        self.note(&self.calls.len().to_string(), "", usage);
    }

    pub fn note(&mut self, id: &str, model: &str, usage: Usage) {
        if !self.earlier.contains(id) {
            let (_, known) = self.calls.entry(id.to_owned()).or_insert((one_line(model), usage));
            *known = known.zip(usage, u64::max);
        }
    }
}

impl Transcript {
    /// What it has used so far.
    pub fn usage(&self, prices: &PriceTable) -> Option<Usage> {
        self.by_model(prices).into_values().reduce(Usage::plus)
    }

    /// The same, as a charge for each model.
    pub fn charges(&self, prices: &PriceTable) -> Vec<Charge> {
        let charge = |(model, usage): (&str, Usage)| Charge {
            model: model.to_owned(),
            amount: Some(usage.into()),
            unknown: false,
            self_reported: true,
        };
        self.by_model(prices).into_iter().map(charge).collect()
    }

    fn by_model(&self, prices: &PriceTable) -> BTreeMap<&str, Usage> {
        let Tally { calls, total, .. } = &self.tally;
        let main = self.report.model.as_str();
        let told = calls.values().fold(Usage::default(), |sum, (_, usage)| sum.plus(*usage));
        let rest = total
            .map(|whole| whole.zip(told, u64::saturating_sub))
            .filter(|rest| rest.tokens() > 0);
        let calls = calls.values().map(|(model, usage)| (model.as_str(), *usage));
        let mut sums = BTreeMap::<&str, Usage>::new();
        for (model, usage) in calls.chain(rest.map(|rest| (main, rest))) {
            let model = if model.is_empty() { main } else { model };
            let cost_micro_usd =
                [model, main].iter().find_map(|name| Tariff::of(prices, name).cost(usage));
            let usage = Usage { cost_micro_usd, ..usage };
            sums.entry(model).and_modify(|sum| *sum = sum.plus(usage)).or_insert(usage);
        }
        // Where the table has no price, the agent's own figure is better than none. By the
        // protocol an agent may tell of its whole cost, and yet of only its last call's tokens.
        let is_unpriced = sums.values().any(|sum| sum.cost_micro_usd.is_none());
        match total.filter(|usage| usage.cost_micro_usd.is_some()) {
            Some(total) if is_unpriced || self.kind == Kind::Acp => [(main, total)].into(),
            _ => sums,
        }
    }
}

/// Follows the session files in a job's home as they grow. They have each call's true usage, which
/// Codex does not print and Claude Code prints only in part.
pub struct SessionLog {
    home: PathBuf,
    /// How far each file has been read.
    offsets: HashMap<PathBuf, u64>,
}

impl SessionLog {
    /// Begins after all that is there now, which is no part of the run that `transcript` is of.
    pub fn begin(home: &Path, transcript: &mut Transcript) -> Self {
        let mut log = Self { home: home.to_owned(), offsets: HashMap::new() };
        log.read(transcript);
        let calls = std::mem::take(&mut transcript.tally.calls);
        transcript.tally.earlier.extend(calls.into_keys());
        log
    }

    /// Takes in the whole lines that are new. A file that cannot be read is tried again next time.
    pub fn read(&mut self, transcript: &mut Transcript) {
        for path in session::files(transcript.kind, &self.home) {
            let offset = self.offsets.entry(path.clone()).or_default();
            let Ok(mut file) = fs_err::File::open(&path).map(BufReader::new) else { continue };
            let mut line = Vec::new();
            let mut is_open = file.seek(SeekFrom::Start(*offset)).is_ok();
            while is_open {
                line.clear();
                let length =
                    file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0)
                        as u64;
                is_open = line.ends_with(b"\n") || length == MAX_LINE_BYTES;
                if is_open {
                    *offset += length;
                    count(transcript, &String::from_utf8_lossy(&line));
                }
            }
        }
    }
}

fn count(transcript: &mut Transcript, line: &str) {
    let record = line.contains(r#""usage""#).then(|| serde_json::from_str::<Value>(line).ok());
    let Some(record) = record.flatten() else { return };
    match (transcript.kind, text(&record["type"])) {
        (Kind::Claude, "assistant") => claude::count_reply(transcript, &record["message"]),
        (Kind::Codex, "token_usage_record") => {
            let (call, place) = (&record["payload"], &record["ordinal"]);
            if transcript.report.model.is_empty() {
                transcript.report.model = one_line(text(&call["model"]));
            }
            let id = format!("{} {place} {}", call["thread_id"], call["response_id"]);
            transcript.tally.note(&id, text(&call["model"]), reported(&call["usage"]));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    fn reply(id: &str, output: u64) -> String {
        let usage = json!({"input_tokens": 1000, "output_tokens": output});
        json!({"type": "assistant", "message": {"id": id, "model": "claude-opus-5-6", "usage": usage}}).to_string()
    }

    #[test]
    fn a_fork_is_charged_for_its_own_calls_with_their_true_output() {
        let home = tempfile::tempdir().unwrap();
        fs_err::create_dir_all(home.path().join("projects/work")).unwrap();
        let file = |name: &str| {
            fs_err::File::create(home.path().join("projects/work").join(name)).unwrap()
        };
        writeln!(file("old.jsonl"), "{}", reply("old", 50)).unwrap();
        let mut transcript = Transcript::new(Kind::Claude, None);
        transcript.expect("", true);
        let mut log = SessionLog::begin(home.path(), &mut transcript);
        let cost =
            |transcript: &Transcript| transcript.usage(&regatta_money::built_in())?.cost_micro_usd;

        let (mut fork, new) = (file("new.jsonl"), reply("new", 50));
        write!(fork, "{}\n{}", reply("old", 50), &new[..20]).unwrap();
        transcript.read(&reply("new", 1));
        log.read(&mut transcript);
        assert_eq!(cost(&transcript), Some(4020));
        writeln!(fork, "{}", &new[20..]).unwrap();
        log.read(&mut transcript);
        let both = json!({"m": {"inputTokens": 2000, "outputTokens": 100}});
        transcript.read(
            &json!({"type": "result", "modelUsage": both, "total_cost_usd": 0.01}).to_string(),
        );
        assert_eq!(cost(&transcript), Some(5000));
    }
}
