//! The hash chain: how an entry's hash is made, and how a stored chain is audited.

use std::collections::BTreeMap;

use regatta_proto::{Event, Head};
use regatta_runtime::ids;

/// A stored entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub sequence: u32,
    pub body: String,
    pub hash: String,
}

impl Row {
    /// The entry that puts `event` after `head`.
    pub fn after(head: &Head, event: &Event) -> serde_json::Result<Self> {
        let body = serde_json::to_string(event)?;
        Ok(Self { sequence: event.sequence, hash: link(&head.hash, &body), body })
    }

    pub fn follows(&self, head: &Head) -> bool {
        self.hash == link(&head.hash, &self.body)
    }

    pub fn head(&self) -> Head {
        Head { sequence: self.sequence, hash: self.hash.clone() }
    }
}

fn link(previous_hash: &str, body: &str) -> String {
    ids::sha256(format!("{previous_hash}\n{body}"))
}

/// Reads a chain from its start, one row at a time, and notes what is wrong with it.
pub struct Audit {
    mission_id: String,
    /// Kept outside the ledger. It exposes a cut tail, and a chain whose hashes were redone.
    trusted: Head,
    last: Head,
    findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub events: u32,
    /// Each blob's digest, with the first event that refers to it.
    pub blobs: BTreeMap<String, u32>,
    pub problems: Vec<String>,
}

impl Audit {
    pub fn new(mission_id: &str, trusted: Head) -> Self {
        Self {
            mission_id: mission_id.to_owned(),
            trusted,
            last: Head::default(),
            findings: Findings::default(),
        }
    }

    pub fn read(&mut self, row: &Row) {
        let sequence = row.sequence;
        let follows = sequence == self.last.sequence.saturating_add(1);
        if !follows {
            self.missing_through(sequence.saturating_sub(1));
        }
        let event = serde_json::from_str::<Event>(&row.body).ok();
        let problem = match &event {
            None => Some("was edited: it is no longer an event".to_owned()),
            Some(event) if event.mission_id != self.mission_id => {
                Some("belongs to another mission".to_owned())
            }
            Some(event) if event.sequence != sequence => {
                Some(format!("is out of order: it was recorded as event {}", event.sequence))
            }
            Some(_) if follows && !row.follows(&self.last) => Some(
                "does not match its hash: it was edited, or no longer follows what it did"
                    .to_owned(),
            ),
            Some(_) if sequence == self.trusted.sequence && row.hash != self.trusted.hash => {
                Some("is not the head that the scheduler kept: the chain was rewritten".to_owned())
            }
            Some(_) => None,
        };
        self.findings.problems.extend(problem.map(|problem| format!("event {sequence} {problem}")));
        for blob in event.into_iter().flat_map(|event| event.blobs) {
            self.findings.blobs.entry(blob.digest).or_insert(sequence);
        }
        self.findings.events += 1;
        self.last = row.head();
    }

    pub fn finish(mut self) -> Findings {
        if self.last.sequence < self.trusted.sequence {
            self.missing_through(self.trusted.sequence);
        }
        self.findings
    }

    fn missing_through(&mut self, last: u32) {
        self.findings.problems.push(match self.last.sequence.saturating_add(1) {
            first if first >= last => format!("event {first} is missing"),
            first => format!("events {first} to {last} are missing"),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(mission_id: &str, task_id: &str) -> Vec<Row> {
        let mut head = Head::default();
        let row = |sequence| {
            let event = Event {
                mission_id: mission_id.into(),
                task_id: task_id.into(),
                sequence,
                ..Event::default()
            };
            let row = Row::after(&head, &event).unwrap();
            head = row.head();
            row
        };
        (1..=4).map(row).collect()
    }

    fn first_problem(tamper: impl FnOnce(&mut Vec<Row>)) -> Option<String> {
        let mut rows = chain("m", "task");
        let mut audit = Audit::new("m", rows[3].head());
        tamper(&mut rows);
        rows.iter().for_each(|row| audit.read(row));
        audit.finish().problems.into_iter().next()
    }

    #[test]
    fn the_hash_is_as_documented() {
        // printf 'ab\n{}' | sha256sum
        assert_eq!(
            link("ab", "{}"),
            "f5203fa52d783ed2d8a7ace62b0bcf46725d912d451783eec9b9e462e5de58a9"
        );
    }

    #[test]
    fn a_whole_chain_has_no_problems() {
        assert_eq!(first_problem(|_| ()), None);
    }

    #[test]
    fn every_kind_of_tampering_is_named() {
        let finds = |expected: &str, tamper: fn(&mut Vec<Row>)| {
            let found = first_problem(tamper).unwrap_or_default();
            assert!(found.starts_with(expected), "expected {expected:?}, found {found:?}");
        };
        finds("event 2 does not match its hash", |rows| {
            rows[1].body = rows[1].body.replace("\"task\"", "\"x\"")
        });
        finds("event 2 was edited", |rows| rows[1].body.clear());
        finds("event 1 is missing", |rows| drop(rows.remove(0)));
        finds("event 3 is missing", |rows| drop(rows.remove(2)));
        finds("events 3 to 4 are missing", |rows| rows.truncate(2));
        finds("events 1 to 4 are missing", Vec::clear);
        finds("event 4 is not the head", |rows| *rows = chain("m", "forged"));
        finds("event 1 belongs to another mission", |rows| *rows = chain("other", "task"));
        finds("event 2 is out of order", |rows| {
            rows.swap(1, 2);
            (rows[1].sequence, rows[2].sequence) = (2, 3);
        });
    }
}
