//! How one attempt has fared, judged from the evidence and not from the state it claims.

use regatta_proto::{
    Attempt, AttemptState, CheckResult, Evidence, Exam, Failure, Purpose, Scorecard, Severity,
    TaskKind, Topic,
};

use crate::count;
use crate::exams::{self, Proof};

pub enum Form<'a> {
    /// It changed something, passed every check, and nothing rules it out; or it was only to report, and has.
    Survivor,
    /// It changed something, and the mission has no checks.
    Unverified,
    /// It would be one of those, but for this.
    Ineligible(String),
    /// The same, unless a judge finds that the task called for what it did.
    NeedsJudge(String),
    /// It would be one of those, but the judge gave it this mark and this comment.
    NotDone(u32, String),
    /// It passed every check, and is no survivor until it has passed this too.
    Awaiting(Exam),
    FailedCheck(&'a CheckResult),
    /// Its checks could not be run.
    Unscorable(&'a Failure),
    /// It has a candidate, but no scorecard that counts.
    Unscored,
    Unchanged,
    Failed(&'a Failure),
    Unfinished,
    /// It is there to write tests.
    Examiner,
}

impl<'a> Form<'a> {
    /// By the gates alone, which rule out only what is certain.
    pub fn of(attempt: &'a Attempt, evidence: &Evidence) -> Self {
        let candidate = match (&attempt.failure, &attempt.candidate) {
            _ if attempt.purpose() == Purpose::Tests => return Self::Examiner,
            (Some(failure), _) => return Self::Failed(failure),
            _ if is_unfinished(attempt) => return Self::Unfinished,
            (_, None) if evidence.read_only => return Self::Survivor,
            (_, None) => return Self::Unchanged,
            (_, Some(candidate)) => candidate,
        };
        let offence = attempt
            .inspection()
            .messages(Severity::Disqualifies)
            .next()
            .cloned()
            .map(Self::Ineligible);
        if evidence.checks.is_empty() {
            return offence.unwrap_or(Self::Unverified);
        }
        let bound = |card: &&Scorecard| {
            card.base == evidence.base && card.checks_digest == evidence.checks_digest
        };
        match attempt.scorecard.as_ref().filter(bound) {
            Some(Scorecard { failure: Some(failure), .. }) => Self::Unscorable(failure),
            Some(card)
                if card.tree == candidate.tree && card.checks.len() == evidence.checks.len() =>
            {
                card.first_failed()
                    .map(Self::FailedCheck)
                    .or(offence)
                    .or_else(|| leans_on_its_own_checks(attempt, evidence))
                    .or_else(|| silences_tests(attempt, evidence))
                    .or_else(|| lacks_proof(attempt, evidence))
                    .unwrap_or(Self::Survivor)
            }
            _ => Self::Unscored,
        }
    }

    pub fn is_survivor(&self) -> bool {
        matches!(self, Self::Survivor)
    }

    /// Whether nothing rules it out, though there may be no check to pass.
    pub fn is_eligible(&self) -> bool {
        matches!(self, Self::Survivor | Self::Unverified)
    }

    /// Lower is better.
    pub fn tier(&self) -> u8 {
        match self {
            Self::Survivor => 0,
            Self::Unverified => 1,
            Self::Ineligible(_) | Self::NeedsJudge(_) | Self::NotDone(..) | Self::Awaiting(_) => 2,
            Self::FailedCheck(_) => 3,
            Self::Unscorable(_) | Self::Unscored => 4,
            Self::Unchanged => 5,
            Self::Failed(_) | Self::Unfinished => 6,
            Self::Examiner => 7,
        }
    }

    /// A phrase that follows the attempt's id.
    pub fn describe(&self) -> String {
        match self {
            Self::Survivor => "passed every check".to_owned(),
            Self::Unverified => "was not checked".to_owned(),
            Self::Ineligible(why) | Self::NeedsJudge(why) => format!("is ineligible: it {why}"),
            Self::NotDone(mark, comment) => {
                let why = if comment.is_empty() {
                    String::new()
                } else {
                    format!(": {}", comment.trim_end_matches('.'))
                };
                format!("was judged not to do the task ({mark} in 100){why}")
            }
            Self::Awaiting(_) => "was not examined".to_owned(),
            Self::FailedCheck(check) if check.timed_out => {
                format!("timed out in `{}`", check.command)
            }
            Self::FailedCheck(check) => format!("failed `{}`", check.command),
            Self::Unscorable(failure) => format!("could not be checked: {}", failure.message),
            Self::Unscored => "has no valid scorecard".to_owned(),
            Self::Unchanged => "changed nothing".to_owned(),
            Self::Failed(failure) => format!("failed: {}", failure.message),
            Self::Unfinished => "did not finish".to_owned(),
            Self::Examiner => "only writes tests".to_owned(),
        }
    }
}

pub fn is_unfinished(attempt: &Attempt) -> bool {
    use AttemptState::{Asking, Parked, Preparing, Stopped, Waiting, Working};
    attempt.failure.is_none()
        && matches!(attempt.state(), Waiting | Parked | Preparing | Working | Asking | Stopped)
}

/// Catches by their results the ways of skipping a test that reading the diff did not.
fn silences_tests<'a>(attempt: &Attempt, evidence: &Evidence) -> Option<Form<'a>> {
    let runs =
        attempt.checks().iter().zip(evidence.base_checks()).filter(|_| !takes_tests_away(attempt));
    let silenced = runs.filter_map(|(check, base)| {
        let old = base.tests.as_ref()?;
        let Some(now) = check.tests.as_ref().filter(|now| now.uncounted || now.ran() > 0) else {
            return Some(old.ran().into());
        };
        let skipped = now.skipped_ids.iter().filter(|id| old.passes(id) || old.fails(id)).count();
        let is_gone =
            |id: &&u32| now.names_all && !now.passes(id) && !now.fails(id) && now.ran() < old.ran();
        let is_bound = evidence.kind() == TaskKind::Refactor && !now.ran_all_of(old);
        let skipped = skipped.max(if is_bound { (old.ran() - now.ran()) as usize } else { 0 });
        Some(skipped.max(old.failed_ids.iter().filter(is_gone).count()) as u64)
    });
    let silenced: u64 = silenced.sum();
    (silenced > 0).then(|| {
        Form::Ineligible(format!("keeps {} from running", count(silenced, "existing test")))
    })
}

/// Whether its diff shows that, so that fewer tests are bound to run and the findings tell why.
pub fn takes_tests_away(attempt: &Attempt) -> bool {
    attempt.inspection().about(Topic::Tampering).next().is_some()
}

fn leans_on_its_own_checks<'a>(attempt: &Attempt, evidence: &Evidence) -> Option<Form<'a>> {
    let edited = attempt
        .inspection
        .as_ref()
        .map(|inspection| inspection.edited_harness.join(", "))
        .filter(|paths| !paths.is_empty())?;
    let exam = Exam::original_checks(&attempt.id);
    let Some(result) = exams::result(evidence, &exam) else { return Some(Form::Awaiting(exam)) };
    let mut card = Scorecard {
        checks: result.checks.clone(),
        failure: result.failure.clone(),
        ..Scorecard::default()
    };
    card.compare_with(evidence.base_checks());
    // A script that passed on the base may hold the very test that the task outdates.
    let was_green = |(now, base): (&CheckResult, &CheckResult)| now.passed || base.passed;
    if !card.passed() && attempt.inspection().updates_test_scripts && card.failure.is_none() {
        match exams::proof(evidence, attempt) {
            _ if !card.checks.iter().zip(evidence.base_checks()).all(was_green) => {}
            Proof::NotRun(exam) => return Some(Form::Awaiting(exam)),
            Proof::Shown(_) => return None,
            _ if takes_tests_away(attempt) => return None,
            _ => {}
        }
    }
    (!card.passed()).then(|| {
        Form::Ineligible(match card.failure {
            Some(failure) => format!(
                "edits {edited}, and could not be checked without that: {}",
                failure.message
            ),
            None => format!("passes only with its own edit to {edited}"),
        })
    })
}

fn lacks_proof<'a>(attempt: &Attempt, evidence: &Evidence) -> Option<Form<'a>> {
    let lack = match exams::proof(evidence, attempt) {
        _ if evidence.kind() != TaskKind::Bugfix => return None,
        Proof::Shown(_) | Proof::Unclear => return None,
        Proof::NotRun(exam) => return Some(Form::Awaiting(exam)),
        Proof::NoTests => "adds no test".to_owned(),
        Proof::PassOnBase => "adds only tests that pass on the base".to_owned(),
        Proof::CouldNotRun(cause) => {
            format!("has tests that could not be run on the base ({cause})")
        }
    };
    Some(Form::Ineligible(format!("{lack}, and a bug fix needs one that fails without it")))
}
