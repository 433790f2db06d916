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

mod diff;
pub mod display;
mod fingerprint;
#[cfg(test)]
mod fixtures;
mod harness;
mod highlight;
mod impact;
mod lexer;
mod overlay;
mod paths;
mod quality;
pub mod reports;
mod rules;
mod suite;
mod tampering;

use regatta_proto::{Finding, Inspection, Rule, Severity, Topic};

pub use diff::{Change, FileChange};
pub use impact::names_at_risk;
pub use overlay::{Overlay, original_checks, with_tests_of};
pub use rules::check_rule;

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
    /// What the attempt said of its work.
    pub remarks: &'a str,
    /// The candidate's files that mention one of the [`names_at_risk`], as paths and texts.
    pub mentions: &'a [(String, String)],
}

/// Everything that can be told of a change without running it.
pub fn inspect(change: &Change, context: Context) -> Inspection {
    let impact = impact::inspect(change, context);
    let mut findings = [
        tampering::findings(change, context),
        impact.findings,
        quality::findings(change),
        rules::findings(change, context.rules),
    ]
    .concat();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings.truncate(MAX_FINDINGS);
    let edited = change.files.iter().filter(|file| harness::original(file, context).is_some());
    Inspection {
        findings,
        lines: quality::lines(change),
        new_symbols: impact.new_symbols,
        languages: impact.languages,
        not_inspected: impact.not_inspected,
        tests_digest: overlay::tests_digest(change, context),
        edited_harness: edited.map(|file| file.path.clone()).take(MAX_FINDINGS).collect(),
        fingerprint: Some(fingerprint::of(change, context)),
    }
}

fn finding(topic: Topic, severity: Severity, message: String) -> Finding {
    const MAX_CHARS: usize = 300;
    Finding {
        topic: topic.into(),
        severity: severity.into(),
        message: message.chars().take(MAX_CHARS).collect(),
    }
}
