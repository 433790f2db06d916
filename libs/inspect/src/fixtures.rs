//! Changes for tests, from each file's path and its texts before and after. An empty text is no file.

use regatta_proto::{Inspection, Topic};

use crate::{Change, Context, inspect};

pub fn change(files: &[(&str, &str, &str)]) -> Change {
    let changed = files.iter().filter(|(_, before, after)| before != after).flat_map(
        |(path, before, after)| {
            let name = |text: &str| {
                if text.is_empty() { "/dev/null".to_owned() } else { format!("x/{path}") }
            };
            let diff = similar::TextDiff::from_lines(*before, *after);
            let mut files =
                Change::parse(&diff.unified_diff().header(&name(before), &name(after)).to_string())
                    .files;
            (files[0].before, files[0].after) = (before.to_string(), after.to_string());
            files
        },
    );
    Change { files: changed.collect() }
}

pub fn inspected(files: &[(&str, &str, &str)]) -> Inspection {
    inspected_in(files, Context::default())
}

pub fn inspected_in(files: &[(&str, &str, &str)], context: Context) -> Inspection {
    let mentions: Vec<_> =
        files.iter().map(|(path, _, after)| (path.to_string(), after.to_string())).collect();
    inspect(&change(files), Context { mentions: &mentions, ..context })
}

/// Each finding as its severity and its message.
pub fn told(inspection: Inspection) -> Vec<String> {
    inspection
        .findings
        .iter()
        .map(|finding| format!("{:?}: {}", finding.severity(), finding.message))
        .collect()
}

/// The same for the findings on one or more topics.
pub fn told_of(topics: &[Topic], mut inspection: Inspection) -> Vec<String> {
    inspection.findings.retain(|finding| topics.contains(&finding.topic()));
    told(inspection)
}

pub fn on_tests(inspection: Inspection) -> Vec<String> {
    told_of(&[Topic::Tampering, Topic::ChangedTest], inspection)
}
