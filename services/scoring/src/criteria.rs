//! The order in which things count. Each criterion keeps those who do best by it, for the next.

use crate::dossier::Dossier;
use crate::exams::Proof;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Criterion {
    Form,
    FailedTests,
    /// Before the cross-examination, which a test that was bent to fit its author's code would win.
    Suspicion,
    Flakiness,
    CrossExamination,
    Judge,
    Agreement,
    Warnings,
    /// Late, since writing a test says more about an agent's habits than about its patch.
    Proof,
    Cost,
}

pub const BY_EVIDENCE: &[Criterion] = {
    use Criterion::*;
    &[
        Form,
        FailedTests,
        Suspicion,
        Flakiness,
        CrossExamination,
        Judge,
        Agreement,
        Warnings,
        Proof,
        Cost,
    ]
};
pub const BY_COST: &[Criterion] = &[Criterion::Form, Criterion::Cost];

impl Criterion {
    /// More is better.
    pub fn merit(self, it: &Dossier) -> i128 {
        match self {
            Self::Form => -i128::from(it.form.tier()),
            Self::FailedTests => -i128::from(it.failed_tests),
            Self::Suspicion => it.suspicions.is_empty().into(),
            Self::Flakiness => (!it.is_flaky).into(),
            Self::CrossExamination => it.examined.score.into(),
            Self::Judge => it.judge_score().map_or(-100, i128::from),
            Self::Agreement => it.agreement.unwrap_or(0).into(),
            Self::Warnings => -(it.warnings.len() as i128),
            Self::Proof => matches!(it.proof, Proof::Shown(_)).into(),
            Self::Cost => -i128::from(it.cost),
        }
    }

    /// How far behind the best still counts as level with it.
    fn tolerance(self) -> i128 {
        match self {
            Self::Judge => 5,
            Self::Agreement => 10,
            _ => 0,
        }
    }

    /// The lead that makes a call clear; none for a criterion that says nothing of being right.
    pub fn clear_lead(self) -> Option<i128> {
        match self {
            Self::Judge => Some(15),
            Self::Agreement => Some(150),
            Self::Flakiness | Self::Warnings | Self::Proof | Self::Cost => None,
            _ => Some(1),
        }
    }
}

/// The criteria that come before this one.
pub fn before(criterion: Criterion) -> &'static [Criterion] {
    &BY_EVIDENCE[..BY_EVIDENCE.partition_point(|it| *it < criterion)]
}

/// Those of `field` that none of the criteria sets behind another.
pub fn best<'d, 'a>(
    mut field: Vec<&'d Dossier<'a>>,
    criteria: &[Criterion],
) -> Vec<&'d Dossier<'a>> {
    for criterion in criteria {
        let top = field.iter().map(|it| criterion.merit(it)).max().unwrap_or(0);
        field.retain(|it| criterion.merit(it) >= top - criterion.tolerance());
    }
    field
}

/// Best first. Among equals the id of the tree decides, which does not depend on who entered first.
pub fn in_order<'d, 'a>(
    mut field: Vec<&'d Dossier<'a>>,
    criteria: &[Criterion],
) -> Vec<&'d Dossier<'a>> {
    let mut ranked = Vec::new();
    while let Some(first) =
        best(field.clone(), criteria).into_iter().min_by_key(|it| it.attempt.tree())
    {
        field.retain(|it| !std::ptr::eq(*it, first));
        ranked.push(first);
    }
    ranked
}

/// The criterion by which `loser` fell behind; none if it was level to the end.
pub fn undoing(field: &[Dossier], loser: &Dossier, criteria: &[Criterion]) -> Option<Criterion> {
    let is_out = |after: &usize| {
        !best(field.iter().collect(), &criteria[..=*after])
            .iter()
            .any(|it| std::ptr::eq(*it, loser))
    };
    (0..criteria.len()).find(is_out).map(|index| criteria[index])
}
