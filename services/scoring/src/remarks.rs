//! An assessment in words. None names another attempt, since a judge reads them too.

use regatta_proto::{
    CheckResult, Finding, Inspection, Purpose, Remark, Screenshot, Screenshots, Topic,
};

use crate::assessment::{Assessment, Cost};
use crate::changed_tests::Change;
use crate::count;
use crate::exams::Proof;
use crate::field::Field;
use crate::weights::{self, Factor};

const MAX_NAMED: usize = 3;

pub fn on(entry: &Assessment, field: &Field) -> Vec<Remark> {
    let (Some(inspection), evidence) = (&entry.attempt.inspection, field.evidence) else {
        return Vec::new();
    };
    let about = |topic| inspection.about(topic).map(|finding| finding.message.clone());
    let or_else = |lines: Vec<String>, none: &str| {
        if lines.is_empty() { vec![none.to_owned()] } else { lines }
    };
    let checks = entry.attempt.checks().iter().enumerate();
    let (passed, examined) = field.examined(entry.attempt);
    let cross = format!("passes {passed} of {} that the base fails", count(examined, "new test"));
    let agreement = entry.agreement.map(|agreement| match entry.equals {
        0 => format!("{agreement}% like the others"),
        equals => format!("{agreement}% like the others, and the same as {equals} of them"),
    });
    let topics = [
        (
            "task",
            about(Topic::Task).filter(|_| entry.attempt.purpose() != Purpose::Tests).collect(),
        ),
        (
            "tests",
            checks.map(|(index, check)| tests(check, evidence.base_checks().get(index))).collect(),
        ),
        ("tampering", or_else(tampering(entry, inspection), "none found")),
        ("proof", proof(entry).into_iter().chain(moved_tests(entry, field)).collect()),
        ("cross", Vec::from_iter((examined > 0).then_some(cross))),
        ("agreement", Vec::from_iter(agreement)),
        ("impact", impact(inspection, about(Topic::Impact).collect())),
        (
            "quality",
            or_else(
                about(Topic::Quality).chain(about(Topic::Rule)).collect(),
                "nothing to take out",
            ),
        ),
        ("hooks", about(Topic::Hook).collect()),
        ("pages", entry.attempt.screenshots.iter().flat_map(pages).collect()),
        (
            "judge",
            entry.marks.iter().map(|mark| format!("{}: {}", mark.score, mark.comment)).collect(),
        ),
        ("points", Vec::from_iter(points(entry, field))),
        ("cost", vec![cost(entry.cost)]),
    ];
    let remarks = |(topic, lines): (&'static str, Vec<String>)| {
        lines.into_iter().map(|text| Remark { topic: topic.to_owned(), text })
    };
    topics.into_iter().flat_map(remarks).collect()
}

fn pages(Screenshots { pages, failure }: &Screenshots) -> Vec<String> {
    let line = |Screenshot { page, viewport, changed, errors, .. }: &Screenshot| {
        let look = match changed {
            None => "has no screenshot of the base to be compared with".to_owned(),
            Some(0.0) => "looks as it does on the base".to_owned(),
            Some(share) => {
                format!("differs from the base in {:.1}% of its pixels", (100.0 * share).max(0.1))
            }
        };
        let errors = errors
            .first()
            .map(|first| format!(", and logs {}: {first}", count(errors.len() as u64, "error")));
        format!("{page} on a {viewport} {look}{}", errors.unwrap_or_default())
    };
    let missing = (!failure.is_empty()).then(|| format!("screenshots are missing: {failure}"));
    pages.iter().map(line).chain(missing).collect()
}

fn is_bent(finding: &Finding, entry: &Assessment) -> bool {
    entry.bent.iter().any(|why| why.starts_with(&finding.message))
}

fn tampering(entry: &Assessment, inspection: &Inspection) -> Vec<String> {
    let removed = inspection.about(Topic::Tampering).filter(|finding| !is_bent(finding, entry));
    let harness =
        inspection.edited_harness.iter().map(|path| format!("edits the checks' own {path}"));
    removed
        .map(|finding| finding.message.clone())
        .chain(harness)
        .chain(entry.bent.clone())
        .collect()
}

fn moved_tests(entry: &Assessment, field: &Field) -> Vec<String> {
    let changed = entry.attempt.inspection().about(Topic::ChangedTest);
    let sound = changed.filter(|finding| !is_bent(finding, entry));
    let told = |finding: &Finding| match entry.change(finding, field.evidence) {
        Change::Moved => format!("{}, and that now fails on the base", finding.message),
        _ => finding.message.clone(),
    };
    sound.map(told).collect()
}

fn points(entry: &Assessment, field: &Field) -> Option<String> {
    let term = |(factor, points): (Factor, i32)| {
        let what = match factor {
            Factor::Outclassed => "a rival is shown to do the task",
            Factor::OffTask => "not what the task asks for",
            Factor::BentTests => "bent tests",
            Factor::JudgesTest => "the judge's test",
            Factor::Judge => "the judge",
            Factor::TrackRecord => "its agent's record here",
            Factor::MissedTests => "tests that a rival passes",
            Factor::Shown => "passes what the base fails",
            Factor::EarlierRound => "from before the feedback",
            Factor::Incomplete => "incomplete",
            Factor::Flaky => "flaky",
            Factor::TaskTerms => "changes what the task names",
            Factor::Agreement => "agreement",
            Factor::Warnings => "warnings",
            Factor::OwnTest => "its own test",
        };
        (points != 0).then(|| format!("{points:+} {what}"))
    };
    let terms: Vec<String> =
        weights::weigh(&entry.signals, field.fitted).into_iter().filter_map(term).collect();
    (field.is_weighed() && entry.form.is_eligible() && !terms.is_empty())
        .then(|| format!("{}: {}", entry.points, terms.join(", ")))
}

fn cost(Cost { total, failed_tests, breaks, new_symbols, lines }: Cost) -> String {
    format!(
        "{total}, from {}, {}, {} and {}",
        count(failed_tests, "failed test"),
        count(breaks, "break"),
        count(new_symbols, "new symbol"),
        count(lines, "line")
    )
}

fn tests(check: &CheckResult, base: Option<&CheckResult>) -> String {
    let mut parts = vec![match &check.tests {
        _ if check.timed_out => "timed out".to_owned(),
        Some(tests) if tests.failed > 0 => format!(
            "{} passed, {} failed ({})",
            tests.passed,
            tests.failed,
            some_of(&tests.failures)
        ),
        Some(tests) if check.passed => format!("{} passed", tests.passed),
        _ => if check.passed { "passed" } else { "failed" }.to_owned(),
    }];
    match (check.tests.as_ref().zip(base.and_then(|base| base.tests.as_ref())), base) {
        (Some((now, old)), _) => {
            let (fixed, old_failures) = (
                now.fixes(old) as u64,
                u64::from(now.failed).saturating_sub(now.regressions(old) as u64),
            );
            parts.extend((fixed > 0).then(|| format!("fixes {}", count(fixed, "test"))));
            parts.extend(
                (old_failures > 0)
                    .then(|| format!("the base has {old_failures} of those failures too")),
            );
        }
        (None, Some(base)) if !base.passed => {
            parts.push(format!("fails on the base{}", if check.passed { "" } else { " too" }))
        }
        _ => {}
    }
    if check.flaky {
        let names = check
            .tests
            .as_ref()
            .map(|tests| some_of(&tests.flaky))
            .filter(|names| !names.is_empty());
        parts
            .push(format!("flaky: {} failed in one of two runs", names.as_deref().unwrap_or("it")));
    }
    parts.extend(check.reused.then(|| "from an earlier run on the same tree".to_owned()));
    format!("`{}`: {}", check.command, parts.join("; "))
}

fn proof(entry: &Assessment) -> Option<String> {
    Some(match &entry.proof {
        _ if !entry.attempt.scorecard.as_ref()?.passed() => return None,
        Proof::NoTests => "adds no test".to_owned(),
        Proof::NotRun(_) => {
            "its tests were not run on the base, since that could not change the winner".to_owned()
        }
        Proof::CouldNotRun(cause) => format!("its tests could not be run on the base: {cause}"),
        Proof::PassOnBase => {
            "its tests show nothing: they pass on the base, or the checks do not run them"
                .to_owned()
        }
        Proof::Unclear => {
            "the checks fail on the base with its tests, but also without them".to_owned()
        }
        Proof::Shown(None) => "its new tests fail on the base and pass here".to_owned(),
        Proof::Shown(Some(tests)) => {
            format!("{} failing on the base and passing here", count(*tests, "new test"))
        }
    })
}

fn impact(inspection: &Inspection, mut breaks: Vec<String>) -> Vec<String> {
    if breaks.is_empty() && !inspection.languages.is_empty() {
        breaks.push(format!("no break in {}", inspection.languages.join(" or ")));
    }
    if !inspection.not_inspected.is_empty() {
        breaks.push(format!("not inspected: {}", some_of(&inspection.not_inspected)));
    }
    breaks
}

pub fn some_of(names: &[String]) -> String {
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    names[..names.len().min(MAX_NAMED)].join(", ") + more
}
