//! Reads what candidates change and what their tests print. Nothing here runs a program or opens
//! a file, and no input is an error: what cannot be read gives no finding.

/// A pattern that is compiled once.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("the pattern is valid"));
        &*PATTERN
    }};
}

pub mod commit_message;
mod diff;
pub mod display;
mod effect;
pub mod environment;
mod expectations;
mod fingerprint;
#[cfg(test)]
mod fixtures;
mod giving_up;
mod harness;
mod highlight;
pub mod history;
mod impact;
mod lexer;
mod overlay;
mod paths;
mod quality;
mod removed;
pub mod reports;
mod rules;
mod suite;
mod tampering;
mod task;

use std::collections::BTreeSet;

use regatta_proto::{Finding, Inspection, Rule, Severity, TaskKind, Topic};

pub use diff::{Change, FileChange};
use effect::Effect;
pub use overlay::{Overlay, original_checks, with_tests_of};
use removed::Removed;
pub use rules::check_rule;
use task::Task;

const MAX_FINDINGS: usize = 40;

/// What an inspection needs besides the change.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The mission's checks.
    pub checks: &'a [String],
    /// The project's own rules.
    pub rules: &'a [Rule],
    /// The task's prompt.
    pub task: &'a str,
    /// The task's kind, if it was given one.
    pub kind: TaskKind,
    /// What the attempt said of its work.
    pub remarks: &'a str,
    /// The candidate's files that mention one of the [`names_to_find`], as paths and texts.
    pub mentions: &'a [(String, String)],
}

/// The names whose uses an inspection will want to see.
pub fn names_to_find(change: &Change) -> BTreeSet<String> {
    &impact::names_at_risk(change) | &effect::new_names(change)
}

/// Everything that can be told of a change without running it.
pub fn inspect(change: &Change, context: Context) -> Inspection {
    let (impact, task) = (impact::inspect(change, context), Task::of(context));
    let (effect, removed) = (Effect::of(change, context), Removed::by(change, context, &task));
    let mut findings = [
        Vec::from_iter(giving_up::findings(change, context, &effect)),
        effect::findings(change, &effect, &task),
        tampering::findings(change, context, &task, &removed),
        impact.findings,
        quality::findings(change),
        rules::findings(change, context.rules),
    ]
    .concat();
    // The worst are kept.
    findings.sort_by_key(|finding| {
        (finding.severity() != Severity::Disqualifies, std::cmp::Reverse(finding.severity))
    });
    findings.truncate(MAX_FINDINGS);
    let edited = change.files.iter().filter(|file| harness::original(file, context).is_some());
    let is_updated = |file| {
        harness::is_script(file, context)
            && harness::drops_no_line(file, |line| removed.in_text(line).is_some())
    };
    Inspection {
        findings,
        updates_test_scripts: edited.clone().next().is_some() && edited.clone().all(is_updated),
        task_terms: effect::task_terms(change, context, &task, &removed),
        lines: quality::lines(change),
        new_symbols: impact.new_symbols,
        languages: impact.languages,
        not_inspected: impact.not_inspected,
        tests_digest: overlay::tests_digest(change, context),
        edited_harness: edited.map(|file| file.path.clone()).take(MAX_FINDINGS).collect(),
        fingerprint: Some(fingerprint::of(change, context, &task)),
    }
}

fn finding(topic: Topic, severity: Severity, message: String) -> Finding {
    const MAX_CHARS: usize = 300;
    Finding {
        topic: topic.into(),
        severity: severity.into(),
        message: message.chars().take(MAX_CHARS).collect(),
        ..Finding::default()
    }
}
