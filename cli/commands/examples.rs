//! The examples at the end of each command's help.

const EXAMPLES: &str = include_str!("examples.txt");

fn of(name: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| line.split(' ').next() == Some(name))
}

pub fn with_examples(command: clap::Command) -> clap::Command {
    command.mut_subcommands(|it| {
        let lines: String = of(it.get_name()).map(|line| format!("\n  regatta {line}")).collect();
        it.after_help(format!("Examples:{lines}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_has_one_and_each_is_accepted() {
        for command in crate::command().get_subcommands() {
            assert!(of(command.get_name()).next().is_some(), "{}", command.get_name());
        }
        for line in EXAMPLES.lines() {
            let parts = line.split('"').enumerate();
            let words = parts.flat_map(|(at, it)| {
                if at % 2 == 1 { vec![it] } else { it.split_whitespace().collect() }
            });
            if let Err(error) = crate::command().no_binary_name(true).try_get_matches_from(words) {
                panic!("{line}: {error}");
            }
        }
    }
}
