//! Finds out, before anything is spent, whether the checks can start at all.
//!
//! A check that fails on the base is fine: that may be the task. One that is still running after
//! a moment has started, and is not waited for.

use std::time::Duration;

use regatta_launcher::Ending;
use regatta_proto::{Failure, FailureKind, time};

use super::checks::log_name;
use super::{Error, Run};
use crate::worktree::Worktree;

const MOMENT: Duration = Duration::from_secs(2);
/// The shell's statuses for a program that is not executable, and for one that is not there.
const NOT_RUN: [i32; 2] = [126, 127];
/// They only pass a script's command on, so what that command lacks, the check lacks.
const SCRIPT_RUNNERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

impl Run<'_> {
    /// Leaves the checks' results on the job if every one ran to its end.
    pub(super) async fn probe(
        &mut self,
        worktree: &Worktree<'_>,
        checks: &[String],
    ) -> Result<(), Error> {
        let timeout = MOMENT.min(time::to_std(self.job.check_timeout));
        let mut results = Vec::new();
        let mut all_passed = true;
        for (index, command) in checks.iter().enumerate() {
            let (result, finished) =
                self.run_check(worktree, &log_name(index), command, timeout).await?;
            let complaint = match finished.exit.ending {
                Ending::Exited(code) => why_not_started(command, code, &finished.tail, all_passed),
                _ => None,
            };
            if let Some(complaint) = complaint {
                let message = format!(
                    "the check `{command}` cannot start: {}",
                    regatta_agents::one_line(complaint)
                );
                let hint = "checks run in a clean worktree, without ignored files; \
                            correct the check, install what it needs, or have the setup do so";
                return Err(Failure::new(FailureKind::CheckCannotStart, message)
                    .with_hint(hint)
                    .into());
            }
            all_passed &= finished.succeeded();
            results.push(result);
        }
        if !results.iter().any(|result| result.timed_out) {
            self.result.checks = results;
        }
        Ok(())
    }
}

/// The line of `output` which shows that `command` never got going. Unless the checks before it
/// passed, a file that it lacks may be one that they would have built.
fn why_not_started<'a>(
    command: &str,
    code: i32,
    output: &'a str,
    earlier_passed: bool,
) -> Option<&'a str> {
    let words: Vec<&str> =
        command.split(|c: char| c.is_whitespace() || ";&|()'\"".contains(c)).collect();
    let runs_script = words.iter().any(|word| SCRIPT_RUNNERS.contains(word));
    let shows_it = |line: &&str| {
        if let Some(program) = missing_program(line).filter(|_| NOT_RUN.contains(&code)) {
            let named = words.contains(&program);
            return if earlier_passed {
                named || runs_script
            } else {
                named && !program.contains('/')
            };
        }
        let missing_module = line.split_once(": No module named ").map(|(_, module)| module.trim());
        let from_the_shell =
            line.starts_with("/bin/sh: ") && line.to_lowercase().contains("syntax error");
        missing_module.is_some_and(|module| words.windows(2).any(|pair| pair == ["-m", module]))
            || (runs_script && line.contains("Missing script"))
            || (code == 2 && from_the_shell && !words.contains(&"."))
    };
    let silent = NOT_RUN.contains(&code) && earlier_passed && output.trim().is_empty();
    output
        .lines()
        .filter(|_| code != 0)
        .find(shows_it)
        .or(silent.then_some("its program is missing or not executable"))
}

/// The program in a complaint such as `sh: 1: pytest: not found`.
fn missing_program(line: &str) -> Option<&str> {
    const COMPLAINTS: [&str; 4] =
        ["not found", "command not found", "Permission denied", "No such file or directory"];
    let mut parts = line.trim_end().rsplit(": ");
    parts.next().filter(|complaint| COMPLAINTS.contains(complaint))?;
    Some(parts.next()?.trim_matches(['\'', '‘', '’']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_that_never_got_going_is_told_from_one_that_failed() {
        for (command, code, output, earlier_passed, started) in [
            ("pytest -q", 127, "/bin/sh: 1: pytest: not found", true, false),
            ("cd app&&pytest", 127, "/bin/sh: line 1: pytest: command not found", false, false),
            (
                "pytest -q",
                127,
                "pyenv: pytest: command not found\n\nIt exists in: 3.9",
                true,
                false,
            ),
            ("./test.sh", 126, "/bin/sh: 1: ./test.sh: Permission denied", true, false),
            ("env A=1 tox", 127, "env: ‘tox’: No such file or directory", true, false),
            ("tox 2>/dev/null", 127, "", true, false),
            ("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest", true, false),
            ("npm test", 127, "> jest\nsh: 1: jest: not found", true, false),
            ("npm test", 1, "npm error Missing script: \"test\"", true, false),
            ("echo 'oops", 2, "/bin/sh: 1: Syntax error: Unterminated quoted string", true, false),
            ("pytest", 1, "ModuleNotFoundError: No module named 'new_feature'", true, true),
            ("sh test.sh", 127, "test.sh: 3: new_function: not found", true, true),
            ("./target/app", 127, "/bin/sh: 1: ./target/app: not found", false, true),
            ("npm test", 127, "sh: 1: jest: not found", false, true),
            ("tox || true", 0, "/bin/sh: 1: tox: not found", true, true),
            ("false", 1, "", true, true),
        ] {
            assert_eq!(
                why_not_started(command, code, output, earlier_passed).is_none(),
                started,
                "{command}: {output}"
            );
        }
    }
}
