//! Everything that is known of each attempt, in the terms that the ranking compares.

use regatta_proto::{Attempt, Evidence, Exam, Mark, Purpose, Ranking, Severity, Topic, Weights};

use crate::criteria::{self, Criterion};
use crate::exams::{self, Examined, Proof};
use crate::form::Form;
use crate::{agreement, count};

/// A binary file has no lines, yet must not look like the smallest possible change.
const LINES_PER_BINARY_FILE: u64 = 100;

pub struct Dossier<'a> {
    pub attempt: &'a Attempt,
    pub form: Form<'a>,
    /// A failed check that names no test counts as one.
    pub failed_tests: u64,
    /// Why it may have passed by changing what is asked of it.
    pub suspicions: Vec<String>,
    pub is_flaky: bool,
    pub examined: Examined,
    pub marks: Vec<&'a Mark>,
    /// Its mean similarity to the others that fared like it.
    pub agreement: Option<u32>,
    /// How many of those are the same change.
    pub equals: usize,
    pub warnings: Vec<String>,
    pub proof: Proof,
    pub breaks: u64,
    pub new_symbols: u64,
    pub lines: u64,
    pub cost: u64,
}

/// The dossiers of a task.
pub struct Field<'a> {
    pub dossiers: Vec<Dossier<'a>>,
    pub criteria: &'static [Criterion],
    /// Whether survivors with different trees are level before any is cross-examined.
    pub is_contested: bool,
    /// What the cross-examination needs next.
    pub exams: Vec<Exam>,
}

impl<'a> Field<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let mut dossiers: Vec<Dossier> =
            evidence.attempts.iter().map(|it| Dossier::of(it, evidence)).collect();
        dossiers.sort_by_key(|dossier| (dossier.attempt.id.len(), &dossier.attempt.id));
        let tiers: Vec<(&Attempt, u8)> =
            dossiers.iter().map(|it| (it.attempt, it.form.tier())).collect();
        for dossier in dossiers.iter_mut().filter(|it| it.attempt.inspection.is_some()) {
            // A rewrite is made from the others, so it is no independent voice.
            let votes = |other: &Attempt| {
                other.id != dossier.attempt.id && other.purpose() != Purpose::Rewrite
            };
            let peers: Vec<&Attempt> = tiers
                .iter()
                .filter(|(it, tier)| *tier == dossier.form.tier() && votes(it))
                .map(|it| it.0)
                .collect();
            let sum: u32 =
                peers.iter().map(|peer| agreement::similarity(dossier.attempt, peer)).sum();
            dossier.agreement = sum.checked_div(peers.len() as u32);
            dossier.equals =
                peers.iter().filter(|peer| agreement::are_equal(dossier.attempt, peer)).count();
        }

        if evidence.policy().ranking() == Ranking::Cost {
            return Self {
                dossiers,
                criteria: criteria::BY_COST,
                is_contested: false,
                exams: Vec::new(),
            };
        }
        let level = criteria::best(
            dossiers.iter().collect(),
            criteria::before(Criterion::CrossExamination),
        );
        let contenders: Vec<&Attempt> =
            level.iter().filter(|it| it.form.is_survivor()).map(|it| it.attempt).collect();
        let is_contested = contenders.iter().any(|it| it.tree() != contenders[0].tree());
        let (examined, exams) = if is_contested {
            exams::cross_examine(evidence, &contenders)
        } else {
            Default::default()
        };
        for (contender, examined) in contenders.iter().zip(examined) {
            dossiers
                .iter_mut()
                .filter(|it| it.attempt.id == contender.id)
                .for_each(|it| it.examined = examined);
        }
        Self { dossiers, criteria: criteria::BY_EVIDENCE, is_contested, exams }
    }
}

impl<'a> Dossier<'a> {
    fn of(attempt: &'a Attempt, evidence: &'a Evidence) -> Self {
        let inspection = attempt.inspection.clone().unwrap_or_default();
        let checks = attempt.scorecard.as_ref().map_or(&[][..], |scorecard| &scorecard.checks);
        let failures = checks
            .iter()
            .filter(|check| check.exit_code != Some(0) && (!check.passed || check.tests.is_some()));
        let failed_tests = failures
            .map(|check| check.tests.as_ref().map_or(1, |it| u64::from(it.failed.max(1))))
            .sum();

        let mut suspicions: Vec<String> = inspection.messages(Severity::Suspect).cloned().collect();
        let runs = checks.iter().zip(evidence.base_checks()).filter(|(check, _)| check.passed);
        let fewer = runs.filter_map(|(check, base)| {
            let ran = check.tests.as_ref().map_or(0, |tests| tests.ran());
            Some(base.tests.as_ref().filter(|it| !it.uncounted)?.ran().saturating_sub(ran))
        });
        let fewer: u64 = fewer.map(u64::from).sum();
        suspicions.extend(
            (fewer > 0).then(|| format!("runs {} fewer than the base", count(fewer, "test"))),
        );

        let mut warnings: Vec<String> = inspection.messages(Severity::Warning).cloned().collect();
        if inspection.fingerprint.is_some() && agreement::fingerprint(attempt).is_none() {
            warnings.push("changes no line of code".to_owned());
        }
        let stat =
            attempt.candidate.as_ref().and_then(|candidate| candidate.stat).unwrap_or_default();
        let whole_diff = u64::from(stat.insertions)
            + u64::from(stat.deletions)
            + u64::from(stat.binary_files) * LINES_PER_BINARY_FILE;
        let lines = if attempt.inspection.is_some() { inspection.lines.into() } else { whole_diff };
        let breaks =
            inspection.findings.iter().filter(|finding| finding.topic() == Topic::Impact).count()
                as u64;
        let new_symbols = inspection.new_symbols.into();
        let Weights { failed_test, impact_break, new_symbol, diff_line } =
            evidence.policy().weights.unwrap_or(Weights::USUAL);
        let terms = [
            (failed_test, failed_tests),
            (impact_break, breaks),
            (new_symbol, new_symbols),
            (diff_line, lines),
        ];
        Self {
            attempt,
            form: Form::of(attempt, evidence),
            failed_tests,
            suspicions,
            is_flaky: checks.iter().any(|check| check.flaky),
            examined: Examined::default(),
            marks: evidence
                .ballots
                .iter()
                .flat_map(|ballot| &ballot.marks)
                .filter(|mark| mark.attempt_id == attempt.id)
                .collect(),
            agreement: None,
            equals: 0,
            warnings,
            proof: exams::proof(evidence, attempt),
            breaks,
            new_symbols,
            lines,
            cost: terms
                .into_iter()
                .map(|(weight, amount)| amount.saturating_mul(weight.into()))
                .fold(0, u64::saturating_add),
        }
    }

    /// The mean of the judge's marks.
    pub fn judge_score(&self) -> Option<u32> {
        let (sum, marks) = (
            self.marks.iter().map(|mark| mark.score.min(100)).sum::<u32>(),
            self.marks.len() as u32,
        );
        (sum + marks / 2).checked_div(marks)
    }
}
