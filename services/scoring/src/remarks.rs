//! A dossier in words. None names another attempt, since a judge reads them too.

use regatta_proto::{CheckResult, Evidence, Inspection, Remark, Topic};

use crate::count;
use crate::dossier::Dossier;
use crate::exams::Proof;
use crate::form::Form;

const MAX_NAMED: usize = 3;

pub fn on(dossier: &Dossier, evidence: &Evidence) -> Vec<Remark> {
    let Some(inspection) = &dossier.attempt.inspection else { return Vec::new() };
    let about = |topics: &[Topic]| -> Vec<String> {
        inspection
            .findings
            .iter()
            .filter(|it| topics.contains(&it.topic()))
            .map(|it| it.message.clone())
            .collect()
    };
    let checks = dossier.attempt.scorecard.iter().flat_map(|card| &card.checks).enumerate();
    let mut tampering = about(&[Topic::Tampering]);
    tampering.extend(
        inspection.edited_harness.iter().map(|path| format!("edits the checks' own {path}")),
    );
    tampering.extend(
        dossier.suspicions.iter().filter(|it| !tampering.contains(it)).cloned().collect::<Vec<_>>(),
    );
    let mut quality = about(&[Topic::Quality, Topic::Rule]);
    quality.extend(
        dossier.warnings.iter().filter(|it| !quality.contains(it)).cloned().collect::<Vec<_>>(),
    );
    let or_else = |lines: Vec<String>, none: &str| {
        if lines.is_empty() { vec![none.to_owned()] } else { lines }
    };
    let examined = dossier.examined;
    let cross = format!(
        "passes {} of {} that the base fails",
        examined.passed,
        count(examined.tests, "new test")
    );
    let agreement = dossier.agreement.map(|agreement| match dossier.equals as u64 {
        0 => format!("{}% like the others", agreement / 10),
        equals => format!("{}% like the others, and the same as {equals} of them", agreement / 10),
    });
    let cost = format!(
        "{}, from {}, {}, {} and {}",
        dossier.cost,
        count(dossier.failed_tests, "failed test"),
        count(dossier.breaks, "break"),
        count(dossier.new_symbols, "new symbol"),
        count(dossier.lines, "line")
    );
    let topics = [
        (
            "tests",
            checks.map(|(index, check)| tests(check, evidence.base_checks().get(index))).collect(),
        ),
        ("tampering", or_else(tampering, "none found")),
        ("proof", Vec::from_iter(proof(dossier))),
        ("cross", Vec::from_iter((examined.tests > 0).then_some(cross))),
        ("agreement", Vec::from_iter(agreement)),
        ("impact", impact(inspection, about(&[Topic::Impact]))),
        ("quality", or_else(quality, "nothing to take out")),
        (
            "judge",
            dossier.marks.iter().map(|mark| format!("{}: {}", mark.score, mark.comment)).collect(),
        ),
        ("cost", vec![cost]),
    ];
    topics
        .into_iter()
        .flat_map(|(topic, lines)| {
            lines.into_iter().map(|text| Remark { topic: topic.to_owned(), text })
        })
        .collect()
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

fn proof(dossier: &Dossier) -> Option<String> {
    Some(match &dossier.proof {
        _ if !matches!(dossier.form, Form::Survivor | Form::Ineligible(_)) => return None,
        Proof::NoTests => "adds no test".to_owned(),
        Proof::NotRun(_) => {
            "its tests were not run on the base, since that could not change the winner".to_owned()
        }
        Proof::CouldNotRun(cause) => format!("its tests could not be run on the base: {cause}"),
        Proof::PassOnBase => "its new tests pass on the base, and so show nothing".to_owned(),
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

fn some_of(names: &[String]) -> String {
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    names[..names.len().min(MAX_NAMED)].join(", ") + more
}
