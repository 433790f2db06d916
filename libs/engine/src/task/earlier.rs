//! What earlier rounds leave to later ones: their candidates, and a person's pick.
//!
//! An attempt that goes on keeps its id. The candidate that it had becomes an attempt of its own,
//! whose jobs are the old ones.

use regatta_proto::{Addition, AttemptSpec, JobKind, Purpose, Severity, Verdict};

use super::state::AddedAttempt;
use super::{Step, TaskFacts};

/// What becomes of a person's pick after another round.
pub struct KeptPick {
    picked: String,
    pub winner: String,
    /// Whether the winner is the very candidate that they picked.
    pub is_the_same: bool,
}

impl KeptPick {
    pub fn note(&self) -> String {
        let Self { picked, winner, is_the_same } = self;
        let why = match is_the_same {
            true => {
                format!("the candidate that you picked earlier is still the winner, as {winner}")
            }
            false => format!("{winner} wins because it goes on from {picked}, which you picked"),
        };
        format!("{why}; `regatta pick` changes that")
    }
}

impl<'a> TaskFacts<'a> {
    /// For the candidate of an earlier round: the attempt that made it.
    pub(super) fn made_by(self, attempt_id: &str) -> Option<&'a str> {
        Some(self.added(attempt_id)?.made_by.as_str()).filter(|id| !id.is_empty())
    }

    /// Whether it is an earlier round's candidate that its attempt has come back with, and so needs no
    /// place of its own. An attempt that now says that it gave up does not take it down too.
    pub(super) fn is_repeated(self, attempt_id: &str) -> bool {
        let is_ruled_out = |id: &str| {
            let inspection = self.finished_work(id).and_then(|work| work.inspection.as_ref());
            inspection.is_some_and(|inspection| {
                inspection.messages(Severity::Disqualifies).next().is_some()
            })
        };
        self.made_by(attempt_id).is_some_and(|author| {
            self.tree(author) == self.tree(attempt_id)
                && (is_ruled_out(attempt_id) || !is_ruled_out(author))
        })
    }

    /// A pick follows its attempt to a later candidate that ranks higher, unless it `must_be_seen`.
    pub(super) fn kept_pick(self, verdict: &Verdict, must_be_seen: bool) -> Option<KeptPick> {
        let picked = Some(self.state.persons_pick.as_str()).filter(|id| !id.is_empty())?;
        let author = self.made_by(picked).unwrap_or(picked);
        let made_at = |id: &str| self.indexes(JobKind::Attempt, id).next_back();
        let is_in_line =
            |id: &str| self.made_by(id).unwrap_or(id) == author && made_at(id) >= made_at(picked);
        let best = verdict
            .standings
            .iter()
            .find(|standing| standing.survivor && is_in_line(&standing.attempt_id));
        let itself = if self.is_repeated(picked) { author } else { picked };
        let winner = best.filter(|_| !must_be_seen).map_or(itself, |best| &best.attempt_id);
        let is_the_same = self.tree(winner) == self.tree(picked);
        Some(KeptPick { picked: picked.to_owned(), winner: winner.to_owned(), is_the_same })
    }
}

impl Step<'_> {
    /// Keeps an attempt's candidate in the race, before feedback sends the attempt on.
    pub(super) fn keep_candidate(&mut self, attempt_id: &str) {
        let facts = self.facts();
        let is_picked = facts.state.persons_pick == attempt_id;
        if facts.finished_candidate(attempt_id).is_none() {
            // One who picked "no change" and now gives feedback wants a change after all.
            return self.state.persons_pick.retain(|_| !is_picked);
        }
        let mut kept = facts.state.added.iter().filter(|added| added.made_by == attempt_id);
        let id = match kept.find(|added| facts.is_repeated(&added.spec.id)) {
            Some(known) => known.spec.id.clone(),
            None => {
                let id = format!("{attempt_id}-round-{}", facts.round_number());
                let checked = facts.checked_as(attempt_id).unwrap_or(attempt_id);
                let jobs = [
                    (JobKind::Attempt, attempt_id),
                    (JobKind::Check, checked),
                    (JobKind::Screenshots, attempt_id),
                ];
                let jobs =
                    jobs.into_iter().filter(|(kind, id)| facts.stage(*kind, id).result().is_some());
                let added = AddedAttempt {
                    spec: AttemptSpec { id: id.clone(), ..AttemptSpec::default() },
                    addition: Addition {
                        id: id.clone(),
                        purpose: Purpose::EarlierRound.into(),
                        ..Addition::default()
                    },
                    made_by: attempt_id.to_owned(),
                    jobs: jobs
                        .filter_map(|(kind, id)| Some(facts.indexes(kind, id).next_back()? as u32))
                        .collect(),
                };
                self.state.added.push(added);
                id
            }
        };
        if is_picked {
            self.state.persons_pick = id;
        }
    }
}
