//! The share of the gap that a selector closes, with a bootstrap interval over the cases.

use super::cases::Case;

const RESAMPLES: usize = 2000;

/// The chance of being right in one case: the selector's, a random pick's and a perfect one's.
#[derive(Clone, Copy)]
pub struct Outcome {
    right: f64,
    random: f64,
    oracle: f64,
}

/// A percentage.
pub struct Estimate {
    pub value: f64,
    interval: [f64; 2],
}

pub struct Summary {
    pub right: Estimate,
    pub random: Estimate,
    pub gap: Estimate,
}

impl Outcome {
    pub fn of(case: &Case, right: f64) -> Self {
        Self { right, random: case.share_right(|_| true), oracle: case.best() }
    }
}

impl Summary {
    pub fn of(outcomes: &[Outcome]) -> Self {
        Self {
            right: ratio(outcomes.iter().map(|outcome| [outcome.right, 1.0]).collect()),
            random: ratio(outcomes.iter().map(|outcome| [outcome.random, 1.0]).collect()),
            gap: ratio(
                outcomes
                    .iter()
                    .map(|outcome| {
                        [outcome.right - outcome.random, outcome.oracle - outcome.random]
                    })
                    .collect(),
            ),
        }
    }
}

/// How many more points of the gap `ours` closes than `theirs`, on the same resamples.
pub fn lead(ours: &[Outcome], theirs: &[Outcome]) -> Estimate {
    ratio(ours.iter().zip(theirs).map(|(a, b)| [a.right - b.right, a.oracle - a.random]).collect())
}

impl Estimate {
    pub fn show(&self, decimals: usize) -> String {
        let scale = 10f64.powi(decimals as i32);
        // Adding zero turns a negative zero into the other.
        let [value, low, high] = [self.value, self.interval[0], self.interval[1]]
            .map(|figure| (figure * scale).round() / scale + 0.0);
        format!("{value:.decimals$} ({low:.decimals$} to {high:.decimals$})")
    }
}

/// The sum of the first terms over the sum of the second.
pub fn ratio(terms: Vec<[f64; 2]>) -> Estimate {
    let of = |chosen: &mut dyn Iterator<Item = [f64; 2]>| {
        let [above, below] =
            chosen.fold([0.0; 2], |sum, term| [sum[0] + term[0], sum[1] + term[1]]);
        100.0 * above / below
    };
    let mut random = fastrand::Rng::with_seed(1);
    let resample = |_| of(&mut (0..terms.len()).map(|_| terms[random.usize(..terms.len())]));
    let mut resampled: Vec<f64> =
        (0..RESAMPLES).map(resample).filter(|ratio| ratio.is_finite()).collect();
    resampled.sort_by(f64::total_cmp);
    let at = |share: f64| resampled[(share * resampled.len() as f64) as usize];
    Estimate { value: of(&mut terms.iter().copied()), interval: [at(0.025), at(0.975)] }
}
