//! Fits the weights on some repositories, and picks with them in the others.

use regatta_proto::Evidence;
use regatta_scoring::Fitted;

use super::cases::Case;
use super::selectors;

/// The shipped weights come first, and so win a tie.
fn grid() -> Vec<Fitted> {
    let mut grid = vec![Fitted::default()];
    for agreement in [0, 50, 100, 200] {
        for missed_tests in [0, 50, 100, 200] {
            grid.extend([0, 20].map(|warning| Fitted { agreement, missed_tests, warning }));
        }
    }
    grid
}

/// For each case: the weights that do best in all other repositories, and the chance of being right with them.
pub fn held_out(field: &[(&Case, &Evidence)]) -> Vec<(Fitted, f64)> {
    let grid = grid();
    let right = |fitted: &Fitted| -> Vec<f64> {
        let of = |(case, evidence): &(&Case, &Evidence)| match case.is_mixed() {
            true => selectors::with_weights(case, evidence, *fitted),
            false => case.best(),
        };
        field.iter().map(of).collect()
    };
    let right: Vec<Vec<f64>> = grid.iter().map(right).collect();
    let pick = |(at, (case, _)): (usize, &(&Case, &Evidence))| {
        let elsewhere = |weights: &usize| -> f64 {
            let others = field
                .iter()
                .zip(&right[*weights])
                .filter(|((other, _), _)| other.repo != case.repo);
            others.map(|(_, right)| right).sum()
        };
        let best =
            (0..grid.len()).rev().max_by(|a, b| elsewhere(a).total_cmp(&elsewhere(b))).unwrap_or(0);
        (grid[best], right[best][at])
    };
    field.iter().enumerate().map(pick).collect()
}
