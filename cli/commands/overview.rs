//! What `regatta --help` shows: the commands that a race needs, and then the others by their job.

use clap::builder::styling::Style;

const GROUPS: [(&str, &str); 9] = [
    ("Race agents on a task", "demo race show diff land open"),
    ("Set up a project", "init doctor trust"),
    ("Look at the work", "list watch logs preview report"),
    (
        "Steer and decide",
        "steer answer continue finish pick take shell adopt resume cancel abandon",
    ),
    ("Run many tasks", "plan run fanout rows apply retry revert gate"),
    ("Pull requests", "tend intake"),
    ("Money, records and measuring", "spend prices approve replay stats verify proof"),
    ("Servers and clusters", "up mcp serve hosts tokens health sql grants"),
    ("Housekeeping", "gc schema completions man"),
];

/// Clap has only one list of commands, so the groups are written into the template.
pub fn with_overview(command: clap::Command) -> clap::Command {
    let (heading, name) = (Style::new().bold().underline(), Style::new().bold());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        groups += &format!("{heading}{title}:{heading:#}\n");
        for listed in names.split(' ').filter_map(|listed| command.find_subcommand(listed)) {
            let about = listed.get_about().map(ToString::to_string).unwrap_or_default();
            // What follows a semicolon is left to the command's own help.
            let about = about.split("; ").next().unwrap_or_default();
            groups += &format!("  {name}{:13}{name:#}{about}\n", listed.get_name());
        }
        groups += "\n";
    }
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Global options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let command = crate::command();
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        let mut all = Vec::from_iter(command.get_subcommands().map(clap::Command::get_name));
        grouped.sort();
        all.sort();
        assert_eq!(grouped, all);
    }
}
