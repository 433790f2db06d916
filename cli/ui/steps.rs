//! What to type next.

use console::style;
use regatta_proto::Mission;

use super::Table;
use crate::selection;

/// A command, its argument after the mission's id, and what it is for.
pub type Step<'a> = (&'a str, &'a str, String);

/// As an option, since most steps are offered only on some condition.
pub fn step<'a>(command: &'a str, argument: &'a str, purpose: &str) -> Option<Step<'a>> {
    Some((command, argument, purpose.to_owned()))
}

/// Those of `regatta answer` after the mission's id, if an agent is asking.
pub fn answer_arguments(mission: &Mission) -> Option<String> {
    let (task, attempt) = selection::asking(mission).next()?;
    Some(format!("--to {} TEXT", selection::name(mission, task, attempt)))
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
