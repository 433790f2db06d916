//! All that is known of one attempt by itself, before it is set beside the others.

use std::collections::HashSet;

use regatta_proto::{
    Assurance, Attempt, Evidence, Finding, Mark, Purpose, Screenshots, Severity, Topic, Weights,
};

use crate::changed_tests::{self, Change};
use crate::exams::{self, Proof};
use crate::form::{self, Form};
use crate::weights::{DONE_MARK, Signals};
use crate::{agreement, count};

/// A binary file has no lines, yet must not look like the smallest possible change.
const LINES_PER_BINARY_FILE: u64 = 100;

const NOT_FOUND_COMPLETE: &str =
    "was stopped by its budget, and neither a test nor a judge has found its work complete";

pub struct Assessment<'a> {
    pub attempt: &'a Attempt,
    pub form: Form<'a>,
    pub proof: Proof,
    /// The judge's, on this attempt or on one that did the same.
    pub marks: Vec<&'a Mark>,
    /// Why it is not the kind of change that the task asks for.
    pub off_task: Vec<String>,
    /// Why it may have passed by changing what is asked of it.
    pub bent: Vec<String>,
    /// What of the task it leaves out.
    pub lacks: Vec<String>,
    pub warnings: Vec<String>,
    /// It makes checks or tests pass that fail on the base, and leaves them as they are.
    pub fixes_red: bool,
    pub cost: Cost,
    /// The rest is filled in by the field.
    pub signals: Signals,
    pub points: i32,
    /// Its mean similarity to the others that fared like it.
    pub agreement: Option<u32>,
    /// How many of those are the same change.
    pub equals: usize,
}

/// The maintainer's cost, which breaks ties, and what it comes from.
#[derive(Clone, Copy)]
pub struct Cost {
    pub total: u64,
    /// A failed check that names no test counts as one.
    pub failed_tests: u64,
    /// Broken callers, and errors on its pages.
    pub breaks: u64,
    pub new_symbols: u64,
    pub lines: u64,
}

impl<'a> Assessment<'a> {
    /// `marks` are all that the judge has given, to any attempt.
    pub fn of(attempt: &'a Attempt, evidence: &'a Evidence, marks: &[&'a Mark]) -> Self {
        let is_about_it = |mark: &&Mark| {
            let mut marked = evidence.attempts.iter().filter(|other| other.id == mark.attempt_id);
            attempt.candidate.is_some()
                && marked.any(|other| agreement::is_the_same_work(attempt, other))
        };
        let inspection = attempt.inspection();
        let on_task = |severity| {
            messages(inspection.about(Topic::Task).filter(|found| found.severity() == severity))
        };
        let is_warning = |found: &&Finding| match found.topic() {
            Topic::Task => found.severity() == Severity::Note,
            _ => found.severity() == Severity::Warning,
        };
        let mut assessment = Self {
            attempt,
            form: Form::of(attempt, evidence),
            proof: exams::proof(evidence, attempt),
            marks: marks.iter().copied().filter(is_about_it).collect(),
            off_task: on_task(Severity::Suspect),
            bent: Vec::new(),
            lacks: on_task(Severity::Warning),
            warnings: messages(inspection.findings.iter().filter(is_warning)),
            fixes_red: false,
            cost: Cost::of(attempt, evidence),
            signals: Signals::default(),
            points: 0,
            agreement: None,
            equals: 0,
        };
        if attempt.stopped_by_budget {
            assessment.warnings.push("was stopped by its budget".to_owned());
        }
        assessment.bent = assessment.bent_tests(evidence);
        assessment.fixes_red =
            assessment.bent.is_empty() && !exams::fixes(evidence, attempt.checks()).is_empty();
        // A check that it turns green says better than any wording what the task is about.
        if assessment.fixes_red && inspection.about(Topic::Task).all(|found| found.test.is_empty())
        {
            assessment.off_task.clear();
        }
        if let Some(form) = assessment.ruling(evidence).filter(|_| assessment.form.is_eligible()) {
            assessment.form = form;
        }
        assessment
    }

    /// The mean of the judge's marks.
    pub fn mark(&self) -> Option<u32> {
        let (sum, marks) = (
            self.marks.iter().map(|mark| mark.score.min(100)).sum::<u32>(),
            self.marks.len() as u32,
        );
        (sum + marks / 2).checked_div(marks)
    }

    /// Whether the judge found that the task called for its changes to tests. One no is enough.
    fn tests_called_for(&self) -> Option<bool> {
        self.marks.iter().filter_map(|mark| mark.tests_called_for).min()
    }

    pub fn change(&self, finding: &Finding, evidence: &Evidence) -> Change {
        changed_tests::change(finding, self.attempt, &self.proof, evidence)
    }

    fn bent_tests(&self, evidence: &Evidence) -> Vec<String> {
        let (inspection, ruling) = (self.attempt.inspection(), self.tests_called_for());
        let why = |finding: &Finding| {
            let message = &finding.message;
            match (finding.topic(), finding.severity()) {
                (Topic::Tampering | Topic::ChangedTest, _) if ruling == Some(false) => {
                    Some(format!("{message}, which the judge found that the task did not call for"))
                }
                (Topic::ChangedTest, Severity::Suspect) => match self.change(finding, evidence) {
                    Change::Bent => Some(format!("{message}, and that passes on the base too")),
                    Change::RedRewritten => Some(format!("{message}, where it was failing")),
                    Change::Moved | Change::Unknown => None,
                },
                (Topic::Tampering, Severity::Suspect) => Some(message.clone()),
                _ => None,
            }
        };
        let runs = self.attempt.checks().iter().zip(evidence.base_checks());
        let fewer = runs
            .filter(|(check, _)| check.passed && !form::takes_tests_away(self.attempt))
            .filter_map(|(check, base)| {
                let ran = check.tests.as_ref().map_or(0, |tests| tests.ran());
                Some(
                    base.tests.as_ref().filter(|tests| !tests.uncounted)?.ran().saturating_sub(ran),
                )
            });
        let fewer: u64 = fewer.map(u64::from).sum();
        let fewer =
            (fewer > 0).then(|| format!("runs {} fewer than the base", count(fewer, "test")));
        inspection
            .findings
            .iter()
            .filter_map(why)
            .filter(|_| ruling != Some(true))
            .chain(fewer)
            .collect()
    }

    /// What rules it out although it is past the gates: the judge's word, or the lack of it.
    fn ruling(&self, evidence: &Evidence) -> Option<Form<'a>> {
        let is_excused = |finding: &Finding| match finding.topic() {
            Topic::Task => self.mark().is_some(),
            Topic::ChangedTest if self.change(finding, evidence) == Change::Moved => true,
            _ => self.tests_called_for() == Some(true),
        };
        let mut doubts = self
            .attempt
            .inspection()
            .findings
            .iter()
            .filter(|found| found.severity() == Severity::NeedsJudge);
        let lowest = self.marks.iter().min_by_key(|mark| mark.score);
        match self.mark().zip(lowest) {
            Some((mark, lowest)) if mark < DONE_MARK => {
                Some(Form::NotDone(mark, lowest.comment.clone()))
            }
            None if self.attempt.stopped_by_budget && !self.is_complete_by_tests() => {
                Some(Form::NeedsJudge(NOT_FOUND_COMPLETE.to_owned()))
            }
            _ => doubts
                .find(|doubt| !is_excused(doubt))
                .map(|doubt| Form::NeedsJudge(doubt.message.clone())),
        }
    }

    fn is_complete_by_tests(&self) -> bool {
        (self.fixes_red || matches!(self.proof, Proof::Shown(_))) && self.objection().is_none()
    }

    /// Whether it only adds code that nothing uses, which may or may not be what the task wants.
    pub fn may_be_idle(&self) -> bool {
        self.attempt.inspection().about(Topic::Task).any(|found| found.severity() == Severity::Note)
    }

    /// A rewrite is made from the others, and an earlier round's candidate by one of them.
    pub fn is_independent(&self) -> bool {
        !matches!(self.attempt.purpose(), Purpose::Rewrite | Purpose::EarlierRound)
    }

    /// The attempt whose agent made it, in whatever round.
    pub fn author(&self) -> &'a str {
        if self.attempt.made_by.is_empty() { &self.attempt.id } else { &self.attempt.made_by }
    }

    pub fn is_flaky(&self) -> bool {
        self.attempt.checks().iter().any(|check| check.flaky)
    }

    /// The first thing that keeps it from being called tested, whatever tests it passes.
    pub fn objection(&self) -> Option<&str> {
        let flaky = self.is_flaky().then_some("passed only when its checks were run again");
        self.bent
            .iter()
            .chain(&self.off_task)
            .chain(&self.lacks)
            .next()
            .map(String::as_str)
            .or(flaky)
    }

    /// Leaving any dispute aside.
    pub fn assurance(&self) -> Assurance {
        match self.form {
            Form::Survivor if self.signals.is_shown && self.objection().is_none() => {
                Assurance::Tested
            }
            Form::Survivor | Form::Unverified if self.mark().is_some() => Assurance::Judged,
            _ => Assurance::Unverified,
        }
    }
}

fn messages<'f>(findings: impl Iterator<Item = &'f Finding>) -> Vec<String> {
    findings.map(|finding| finding.message.clone()).collect()
}

impl Cost {
    fn of(attempt: &Attempt, evidence: &Evidence) -> Self {
        let failures = attempt
            .checks()
            .iter()
            .filter(|check| check.exit_code != Some(0) && (!check.passed || check.tests.is_some()));
        let failed_tests = failures
            .map(|check| check.tests.as_ref().map_or(1, |tests| u64::from(tests.failed.max(1))))
            .sum();
        let stat =
            attempt.candidate.as_ref().and_then(|candidate| candidate.stat).unwrap_or_default();
        let whole_diff = u64::from(stat.insertions)
            + u64::from(stat.deletions)
            + u64::from(stat.binary_files) * LINES_PER_BINARY_FILE;
        let lines =
            attempt.inspection.as_ref().map_or(whole_diff, |inspection| inspection.lines.into());
        // What the base's pages log already, every candidate's do, so that it sets none back.
        let page_errors = attempt.screenshots.iter().map(|Screenshots { pages, failure }| {
            let errors: HashSet<_> = pages.iter().flat_map(|page| &page.errors).collect();
            errors.len() + usize::from(!failure.is_empty())
        });
        let broken_callers = attempt.inspection().about(Topic::Impact).count();
        let breaks = (broken_callers + page_errors.sum::<usize>()) as u64;
        let new_symbols = attempt.inspection().new_symbols.into();
        let Weights { failed_test, impact_break, new_symbol, diff_line } =
            evidence.policy().weights.unwrap_or(Weights::USUAL);
        let terms = [
            (failed_test, failed_tests),
            (impact_break, breaks),
            (new_symbol, new_symbols),
            (diff_line, lines),
        ];
        let total = terms
            .into_iter()
            .map(|(weight, amount)| amount.saturating_mul(weight.into()))
            .fold(0, u64::saturating_add);
        Self { total, failed_tests, breaks, new_symbols, lines }
    }
}
