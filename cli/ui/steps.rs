//! What to type next.

use console::style;
use regatta_proto::Mission;

use super::Table;
use regatta_client::selection;

/// A command, its argument after the mission's id, and what it is for.
pub type Step<'a> = (&'a str, &'a str, String);

/// As an option, since most steps are offered only on some condition.
pub fn step<'a>(command: &'a str, argument: &'a str, purpose: &str) -> Option<Step<'a>> {
    Some((command, argument, purpose.to_owned()))
}

/// The arguments of `regatta answer` after the mission's id, and what that does, if a question is open.
pub fn to_answer(mission: &Mission) -> Option<(String, &'static str)> {
    let (task, attempt) = selection::asking(mission).next()?;
    Some(match attempt {
        Some(attempt) => {
            (format!("--to {} TEXT", selection::name(mission, task, attempt)), "have it go on")
        }
        None if mission.graph.is_some() => (format!("--to {} ANSWER", task.id), "decide the task"),
        None => ("ANSWER".to_owned(), "decide the race"),
    })
}

/// What a command is for, as a comment after it.
pub fn remark(purpose: &str) -> String {
    style(format!("# {purpose}")).dim().to_string()
}

pub fn commands<'a>(mission: &Mission, steps: impl IntoIterator<Item = Step<'a>>) -> Table {
    let mut table = Table::default();
    for (command, argument, purpose) in steps {
        table.row([format!("regatta {command} {} {argument}", mission.id), remark(&purpose)]);
    }
    table
}
