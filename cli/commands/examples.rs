//! The examples at the end of each command's help.

const EXAMPLES: &str = include_str!("examples.txt");

fn of(name: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| line.split(' ').next() == Some(name))
}

pub fn with_examples(command: clap::Command) -> clap::Command {
    command.mut_subcommands(|subcommand| {
        let lines: String =
            of(subcommand.get_name()).map(|line| format!("\n  regatta {line}")).collect();
        subcommand.after_help(format!("Examples:{lines}"))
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
        EXAMPLES.lines().for_each(accept);
    }

    #[test]
    fn so_is_each_command_in_the_docs() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = ["guides", "reference", "operating", "internals"]
            .map(|name| fs_err::read_dir(root.join("docs").join(name)).unwrap());
        let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut count = 0;
        for page in pages
            .chain([root.join("README.md")])
            .filter(|page| page.extension() == Some("md".as_ref()))
        {
            let text = fs_err::read_to_string(page).unwrap().replace("\\\n", "");
            let blocks =
                text.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
            for line in blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("regatta "))
            {
                accept(line);
                count += 1;
            }
        }
        assert!(count > 50);
    }

    fn accept(line: &str) {
        let words = shlex::Shlex::new(line)
            .take_while(|word| !["|", "||", ">", "&", "&&"].contains(&word.as_str()));
        let words = crate::flags::join_land(words.map(Into::into).collect());
        if let Err(error) = crate::command().no_binary_name(true).try_get_matches_from(words) {
            panic!("{line}: {error}");
        }
    }
}
