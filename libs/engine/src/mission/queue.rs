//! The merge queue's bookkeeping: how many of the waiting winners the next batch takes.
//!
//! Each batch is merged on the one before it, without waiting for that one's checks. A red one voids
//! those after it, and is halved until one winner is left. Winners keep their order throughout, so
//! the first half that passes is accepted as it stands.

use crate::task::Tip;

const MAX_BATCH: usize = 64;
/// How many batches may be under way at once.
const DEPTH: usize = 2;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Queue {
    #[prost(message, repeated, tag = "1")]
    pub batches: Vec<Batch>,
    /// How many of the first winners are known to fail together.
    #[prost(uint32, tag = "2")]
    pub suspects: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Batch {
    #[prost(string, tag = "1")]
    pub system_task: String,
    /// The tasks whose winners are in it. It has none if it reverts, replays, or checks the tip alone.
    #[prost(string, repeated, tag = "2")]
    pub tasks: Vec<String>,
    /// What the next batch can be merged on.
    #[prost(message, optional, tag = "3")]
    pub merged: Option<Tip>,
    /// Whether its system task has come to an end.
    #[prost(bool, tag = "4")]
    pub is_over: bool,
}

impl Queue {
    /// How many winners a new batch may have now.
    pub fn room(&self) -> usize {
        match self.batches.last() {
            None if self.suspects > 0 => self.suspects.div_ceil(2) as usize,
            None => MAX_BATCH,
            Some(last) if self.suspects > 0 || last.tasks.is_empty() || last.merged.is_none() => 0,
            Some(_) => {
                if self.batches.len() < DEPTH {
                    MAX_BATCH
                } else {
                    0
                }
            }
        }
    }

    /// Takes the first batch out, as accepted.
    pub fn accept(&mut self) -> Batch {
        let batch = self.batches.remove(0);
        self.suspects = self.suspects.saturating_sub(batch.tasks.len() as u32);
        batch
    }

    /// Notes that the first batch is red. Its winners come first again, less a culprit that `is_ejected`.
    pub fn blame(&mut self, is_ejected: bool) {
        self.suspects = if is_ejected { 0 } else { self.batches[0].tasks.len() as u32 };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Puts `count` winners through, where a tree is red if it has both of some pair. Returns those
    /// that are accepted, and how many batches were checked.
    fn run(count: usize, clashes: &[(usize, usize)]) -> (Vec<usize>, usize) {
        let is_red =
            |tree: &[usize]| clashes.iter().any(|(a, b)| tree.contains(a) && tree.contains(b));
        let (mut queue, mut waiting) = (Queue::default(), (0..count).collect::<Vec<_>>());
        let (mut accepted, mut checked) = (Vec::new(), 0);
        while !waiting.is_empty() {
            let mut taken = 0;
            while let size @ 1.. = queue.room().min(waiting.len() - taken) {
                let tasks = vec![String::new(); size];
                queue.batches.push(Batch {
                    tasks,
                    merged: Some(Tip::default()),
                    ..Batch::default()
                });
                (taken, checked) = (taken + size, checked + 1);
            }
            while let Some(size) = queue.batches.first().map(|batch| batch.tasks.len()) {
                if is_red(&[&accepted, &waiting[..size]].concat()) {
                    queue.blame(size == 1);
                    queue.batches.clear();
                    waiting.drain(..usize::from(size == 1));
                } else {
                    accepted.extend(waiting.drain(..queue.accept().tasks.len()));
                }
            }
        }
        (accepted, checked)
    }

    #[test]
    fn one_bad_winner_among_64_costs_a_few_batches_wherever_it_is() {
        assert_eq!(run(64, &[]).1, 1);
        for bad in 0..64 {
            let (accepted, checked) = run(64, &[(bad, bad)]);
            assert!(
                accepted.len() == 63 && !accepted.contains(&bad) && checked <= 9,
                "{bad}: {checked}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn it_accepts_what_checking_one_at_a_time_would(clashes in prop::collection::vec((0..150usize, 0..150usize), 0..6)) {
            let mut one_at_a_time = Vec::new();
            for winner in 0..150 {
                one_at_a_time.push(winner);
                if clashes.iter().any(|(a, b)| one_at_a_time.contains(a) && one_at_a_time.contains(b)) {
                    one_at_a_time.pop();
                }
            }
            prop_assert_eq!(run(150, &clashes).0, one_at_a_time);
        }
    }
}
