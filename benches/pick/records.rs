//! What knowing each agent's record adds to the pick: it is learnt on some cases, and used on the others.

use regatta_engine::track_record;
use regatta_proto::{Evidence, Trial, TrialAttempt};

use super::cases::Case;
use super::measure::{Outcome, Summary};
use super::selectors;

const LEARNT: [usize; 3] = [10, 30, 100];
/// How many sets of cases to learn from are drawn.
const DRAWS: usize = 40;

pub fn print(field: &[(&Case, &Evidence)]) {
    let trials = Vec::from_iter(field.iter().map(|(case, _)| trial(case)));
    let mut sources = Vec::from_iter(
        trials.iter().flat_map(|trial| &trial.attempts).map(|attempt| attempt.agent.clone()),
    );
    sources.sort();
    sources.dedup();
    println!("\n{:44}gap closed", "with a record from");
    for learnt in LEARNT.into_iter().filter(|learnt| 2 * learnt <= field.len()) {
        let (mut random, mut picks) = (fastrand::Rng::with_seed(1), vec![Vec::new(); field.len()]);
        for _ in 0..DRAWS {
            let mut order = Vec::from_iter(0..field.len());
            random.shuffle(&mut order);
            let known = Vec::from_iter(order[..learnt].iter().map(|index| trials[*index].clone()));
            let record = track_record::of(&known, &sources);
            for index in order[learnt..].iter().filter(|index| field[**index].0.is_mixed()) {
                let (case, mut evidence) = (field[*index].0, field[*index].1.clone());
                evidence.policy.get_or_insert_default().record = Some(record.clone());
                for (attempt, candidate) in evidence.attempts.iter_mut().zip(&case.candidates) {
                    attempt.label.clone_from(&candidate.source);
                }
                picks[*index].push(selectors::regatta(case, &evidence));
            }
        }
        let picked = field.iter().zip(&picks).filter(|(_, picks)| !picks.is_empty());
        let outcomes = picked.map(|((case, _), picks)| {
            Outcome::of(case, picks.iter().sum::<f64>() / picks.len() as f64)
        });
        println!(
            "{:44}{}",
            format!("{learnt} other cases"),
            Summary::of(&Vec::from_iter(outcomes)).gap.show(0)
        );
    }
}

fn trial(case: &Case) -> Trial {
    let attempts = case.candidates.iter().map(|candidate| TrialAttempt {
        agent: candidate.source.clone(),
        right: Some(candidate.resolved),
        ..TrialAttempt::default()
    });
    Trial { commit: case.id.clone(), attempts: attempts.collect(), ..Trial::default() }
}
