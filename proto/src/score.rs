//! How sure one can be of a rate, from so many right of so many. The bounds are Clopper and Pearson's,
//! which hold however few the cases are.

use crate::Score;

/// A bound is wrong with at most this chance, and so is an interval.
const DOUBT: f64 = 0.05;
/// More cases than this are not worth asking for.
const MAX_LACKING: u32 = 100_000;

impl Score {
    /// The share that is right, or 0 of none.
    pub fn rate(self) -> f64 {
        f64::from(self.right) / f64::from(self.cases.max(1))
    }

    /// The 95 % interval of [`Self::rate`].
    pub fn interval(self) -> [f64; 2] {
        let wrong = self.cases.saturating_sub(self.right);
        [
            1.0 - upper_bound(wrong, self.cases, DOUBT / 2.0),
            upper_bound(self.right, self.cases, DOUBT / 2.0),
        ]
    }

    /// The upper 95 % bound on the share that is wrong.
    pub fn risk(self) -> f64 {
        upper_bound(self.cases.saturating_sub(self.right), self.cases, DOUBT)
    }

    /// How many more cases, all of them right, would bring [`Self::risk`] under `limit`.
    pub fn lacking_for(self, limit: f64) -> Option<u32> {
        let wrong = self.cases.saturating_sub(self.right);
        (0..MAX_LACKING).find(|more| chance_of_at_most(wrong, self.cases + more, limit) < DOUBT)
    }

    /// Whether the share that is right is below a half, with 95 % confidence. This is the sign test.
    pub fn is_below_half(self) -> bool {
        chance_of_at_most(self.right, self.cases, 0.5) < DOUBT
    }
}

impl FromIterator<bool> for Score {
    fn from_iter<I: IntoIterator<Item = bool>>(outcomes: I) -> Self {
        let add = |score: Self, is_right| Self {
            right: score.right + u32::from(is_right),
            cases: score.cases + 1,
        };
        outcomes.into_iter().fold(Self::default(), add)
    }
}

/// The highest rate at which as few as `hits` of `tries` still have a chance of `doubt`.
fn upper_bound(hits: u32, tries: u32, doubt: f64) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..30 {
        let middle = f64::midpoint(low, high);
        if chance_of_at_most(hits, tries, middle) < doubt { high = middle } else { low = middle }
    }
    high
}

/// The binomial distribution, in logarithms so that no term underflows on the way.
fn chance_of_at_most(hits: u32, tries: u32, rate: f64) -> f64 {
    if hits >= tries {
        return 1.0;
    } else if rate >= 1.0 {
        return 0.0;
    }
    let (mut term, mut sum) = (f64::from(tries) * (-rate).ln_1p(), 0.0);
    for count in 0..=hits {
        sum += term.exp();
        term += (f64::from(tries - count) / f64::from(count + 1) * rate / (1.0 - rate)).ln();
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_are_those_of_the_tables() {
        let score = |right, cases| Score { right, cases };
        let percent = |share: f64| (share * 1000.0).round() / 10.0;
        assert_eq!(score(5, 10).interval().map(percent), [18.7, 81.3]);
        assert_eq!(score(20, 20).interval().map(percent), [83.2, 100.0]);
        assert_eq!(score(0, 0).interval().map(percent), [0.0, 100.0]);
        assert_eq!(score(1800, 2000).interval().map(percent), [88.6, 91.3]);
        assert_eq!([score(29, 29), score(45, 46)].map(|score| percent(score.risk())), [9.8, 9.9]);
        assert_eq!(
            [score(0, 0), score(9, 10), score(40, 40)].map(|score| score.lacking_for(0.1)),
            [29, 36, 0].map(Some)
        );
        assert_eq!(
            [score(0, 4), score(0, 5), score(3, 10)].map(Score::is_below_half),
            [false, true, false]
        );
    }
}
