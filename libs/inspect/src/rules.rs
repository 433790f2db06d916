//! The project's own rules of known mistakes.

use globset::{GlobBuilder, GlobSet};
use regatta_proto::{Finding, Rule, Severity, Topic};
use regex::Regex;

use crate::{Change, finding};

/// Says what is wrong with a rule, if anything is.
pub fn check_rule(rule: &Rule) -> Result<(), String> {
    compile(rule).map(drop)
}

pub fn findings(change: &Change, rules: &[Rule]) -> Vec<Finding> {
    let mut found = Vec::new();
    for rule in rules {
        let Ok((pattern, paths)) = compile(rule) else { continue };
        let mut files =
            change.files.iter().filter(|file| paths.is_empty() || paths.is_match(&file.path));
        let first = files.find_map(|file| {
            Some((&file.path, file.added().find(|(_, line)| pattern.is_match(line))?.0))
        });
        let severity = if rule.disqualifies { Severity::Disqualifies } else { Severity::Warning };
        let message = |(path, at): (&String, usize)| {
            format!("breaks a rule at {path}:{}: {}", at + 1, rule.message)
        };
        found.extend(first.map(|place| finding(Topic::Rule, severity, message(place))));
    }
    found
}

/// Paths are read as in `.gitignore`: one without a slash matches at any depth, and a folder matches all in it.
fn compile(rule: &Rule) -> Result<(Regex, GlobSet), String> {
    let pattern = Regex::new(&rule.pattern).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        format!("`{}` is not a regular expression: {cause}", rule.pattern)
    })?;
    let mut paths = GlobSet::builder();
    for path in &rule.paths {
        let plain = path.trim_start_matches("./").trim_end_matches('/');
        let anchored = if plain.contains('/') {
            plain.trim_start_matches('/').to_owned()
        } else {
            format!("**/{plain}")
        };
        for glob in [format!("{anchored}/**"), anchored] {
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            paths.add(glob.map_err(|error| format!("`{path}` is not a glob: {}", error.kind()))?);
        }
    }
    Ok((pattern, paths.build().map_err(|error| error.to_string())?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::fixtures::{inspected_in, told};

    #[test]
    fn a_rule_applies_to_added_lines_in_its_paths() {
        for (paths, applies) in [
            (&[][..], true),
            (&["*.py"], true),
            (&["./src/"], true),
            (&["src/**/*.py"], true),
            (&["src/*.py"], false),
        ] {
            let paths = paths.iter().map(ToString::to_string).collect();
            let rules = &[Rule {
                pattern: r"\beval\(".into(),
                paths,
                message: "No eval.".into(),
                disqualifies: true,
            }];
            let files = [("src/a/b.py", "eval(old)\n", "eval(old)\neval(new)\n")];
            let found = told(inspected_in(&files, Context { rules, ..Context::default() }));
            assert_eq!(
                found,
                ["Disqualifies: breaks a rule at src/a/b.py:2: No eval."][..usize::from(applies)],
                "{rules:?}"
            );
        }
    }
}
