//! All the evidence on each candidate.

use console::style;
use regatta_proto::{Attempt, Standing, Task};

use super::{Table, text};

/// Best first. There are none until the attempts are ranked.
pub fn scorecards(task: &Task, only: Option<&Attempt>) -> String {
    let standings = task.verdict.iter().flat_map(|verdict| &verdict.standings);
    let wanted = standings.filter(|standing| {
        !standing.remarks.is_empty() && only.is_none_or(|only| only.id == standing.attempt_id)
    });
    let card = |standing: &Standing| {
        let attempt = task.attempts.iter().find(|attempt| attempt.id == standing.attempt_id);
        let hypothesis = attempt
            .and_then(|attempt| attempt.report.as_ref())
            .map(|report| ("hypothesis", &report.hypothesis));
        let remarks = standing.remarks.iter().map(|remark| (remark.topic.as_str(), &remark.text));
        let (mut table, mut last) = (Table::default(), "");
        for (topic, words) in
            hypothesis.into_iter().filter(|(_, said)| !said.is_empty()).chain(remarks)
        {
            let heading = if std::mem::replace(&mut last, topic) == topic {
                String::new()
            } else {
                text::safe(topic)
            };
            table.row([style(heading).dim().to_string(), text::safe(words)]);
        }
        format!(
            "{} {}\n{}",
            style(&standing.attempt_id).bold(),
            text::safe(&standing.reason),
            table.render("  ")
        )
    };
    wanted.map(card).collect::<Vec<_>>().join("\n\n")
}
