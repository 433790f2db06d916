//! Finds out, before anything is spent, whether any patch could pass the checks here.
//!
//! A check that fails on the base is fine: that may be the task. One that cannot start is not, nor
//! is one that runs no test for want of something in its environment.

use std::time::{Duration, Instant};

use regatta_agents::one_line;
use regatta_inspect::environment::{self, Lack};
use regatta_launcher::Ending;
use regatta_proto::{Failure, FailureKind, time};

use super::checks::log_name;
use super::hooks::Staged;
use super::process::{Finished, Patience};
use super::{Error, Run};
use crate::files;
use crate::mirror::Mirror;
use crate::worktree::Worktree;

/// How long the checks are waited for in all, and how long one may print nothing meanwhile.
const WAIT: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(5);
/// Each command gets at least this long, which is enough to see that it starts.
const MOMENT: Duration = Duration::from_secs(2);
const MANIFESTS: [&str; 7] = [
    "*package.json",
    "*pyproject.toml",
    "*requirements*.txt",
    "*setup.py",
    "*setup.cfg",
    "*Pipfile",
    "*tox.ini",
];
const INSTALL: &str = "checks run in a clean worktree, without ignored files; \
    correct the check, install what it needs, or have the setup do so";

impl Run<'_> {
    /// Leaves the checks' results on the job if every one ran to its end.
    pub(super) async fn probe(
        &mut self,
        worktree: &Worktree<'_>,
        checks: &[String],
    ) -> Result<(), Error> {
        let (start, mut results, mut all_passed) = (Instant::now(), Vec::new(), true);
        for (index, command) in checks.iter().enumerate() {
            let patience = self.brief(WAIT.saturating_sub(start.elapsed()).max(MOMENT));
            let (result, finished) =
                self.run_check(worktree, &log_name(index), command, patience).await?;
            require_started("the check", command, &finished, all_passed, INSTALL)?;
            let has_run_tests = result.tests.as_ref().is_some_and(|tests| tests.passed > 0);
            if all_passed && result.exit_code.is_some_and(|code| code != 0) && !has_run_tests {
                self.require_environment(worktree.mirror, command, &finished.tail).await?;
            }
            all_passed &= finished.succeeded();
            results.push(result);
        }
        if !results.iter().any(|result| result.timed_out) {
            self.result.checks = results;
        }
        Ok(())
    }

    /// The same for the formatter and the hooks, which may change the worktree's files.
    pub(super) async fn probe_commit(&mut self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let (job, patience) = (self.job, self.brief(MOMENT));
        if !job.format.is_empty() {
            let finished = self.shell(worktree, "format", &job.format, patience).await?;
            let hint = "correct `format`, or have the setup install its program";
            require_started("the formatter", &job.format, &finished, true, hint)?;
        }
        let settings = self.hooks(worktree.mirror).await?;
        if let Some(settings) = settings.filter(|settings| settings.has_hook("pre-commit")) {
            let finished = self
                .run_hook(
                    worktree,
                    &settings,
                    "pre-commit",
                    Staged { parent: &job.base, ..Staged::default() },
                    patience,
                )
                .await?;
            let lacks_program = environment::lacks(&finished.tail)
                .any(|(_, lack)| matches!(lack, Lack::Program(_)));
            if let Ending::Exited(code @ 1..) = finished.exit.ending
                && (lacks_program
                    || code == 127
                    || finished.tail.contains("`pre-commit` not found"))
            {
                let hint = "install what it needs, or skip the hooks with --no-verify";
                return Err(refusal(
                    format!("the pre-commit hook cannot start: it {}", finished.describe()),
                    hint,
                ));
            }
        }
        Ok(())
    }

    fn brief(&self, timeout: Duration) -> Patience {
        Patience {
            timeout: timeout.min(time::to_std(self.job.check_timeout)),
            silence: Some(SILENCE),
        }
    }

    /// Refuses the mission if `output` says that the check lacks what no patch can give it.
    async fn require_environment(
        &self,
        mirror: &Mirror,
        command: &str,
        output: &str,
    ) -> Result<(), Error> {
        let task = self.job.standards.as_ref().map_or("", |standards| &standards.task);
        for (line, lack) in environment::lacks(output) {
            let hint = match lack {
                // The task may be to do without it.
                Lack::Package(name) | Lack::Variable(name) | Lack::VariableFile(name)
                    if task.contains(name) =>
                {
                    continue;
                }
                Lack::Package(name) if self.is_declared(mirror, name).await? => {
                    format!(
                        "the project needs `{name}`, and a clean worktree lacks it; give a --setup that installs it"
                    )
                }
                Lack::Variable(name) if self.is_withheld(name) => {
                    format!("pass yours on with --env {name}")
                }
                Lack::Variable(name) if is_in_variable_file(mirror, name) => {
                    format!("your checkout's .env sets {name}; name that file in .worktreeinclude")
                }
                Lack::VariableFile(name)
                    if mirror.untracked_in_source().iter().any(|path| path.ends_with(name)) =>
                {
                    format!(
                        "a worktree lacks your untracked files; name {name} in .worktreeinclude"
                    )
                }
                Lack::File if self.names_empty_submodule(mirror, line).await? => {
                    "that submodule is empty; run `git submodule update --init --recursive`"
                        .to_owned()
                }
                Lack::Package(_) | Lack::Variable(_) | Lack::VariableFile(_) | Lack::File => {
                    continue;
                }
                Lack::Program(name) => format!("install {name}, or give a --setup that does"),
                Lack::Toolchain => "put the version that the project needs on the PATH".to_owned(),
                Lack::Registry => {
                    "check the network, and the registry in the tool's own settings".to_owned()
                }
                Lack::Server => {
                    "start that server; if it listens on a socket, give that to --readable"
                        .to_owned()
                }
            };
            let message = format!(
                "no patch could pass the check `{command}`, which fails on the base with: {}",
                one_line(line)
            );
            return Err(refusal(message, &hint));
        }
        Ok(())
    }

    /// Whether the base depends on a package, or is that package and has to be installed.
    async fn is_declared(&self, mirror: &Mirror, package: &str) -> Result<bool, Error> {
        let (base, stem) = (&self.job.base, package.split('_').next().unwrap_or(package));
        let search = mirror.git().command(["grep", "-hiF", "-e", stem, base, "--"]).args(MANIFESTS);
        let lines = search.answer().await?.unwrap_or_default();
        Ok(lines.lines().any(|line| environment::declares(line, package))
            || mirror
                .git()
                .command([
                    "rev-parse",
                    "--verify",
                    "-q",
                    &format!("{base}:src/{package}/__init__.py"),
                ])
                .answer()
                .await?
                .is_some())
    }

    async fn names_empty_submodule(&self, mirror: &Mirror, line: &str) -> Result<bool, Error> {
        let base = &self.job.base;
        let (all, filled) =
            (mirror.git().submodules(base).await?, mirror.direct_submodules(base).await?);
        let mut empty =
            all.iter().filter(|listed| filled.iter().all(|known| known.path != listed.path));
        Ok(empty.any(|submodule| line.contains(&format!("{}/", submodule.path))))
    }

    /// Whether the user has a variable that checks do not get.
    fn is_withheld(&self, name: &str) -> bool {
        let asked = self.job.access.iter().flat_map(|access| &access.env);
        let host = &self.host.settings.environment;
        self.serves_owner()
            && host.contains_key(name)
            && !crate::surroundings::variables(host, asked).contains_key(name)
    }
}

fn is_in_variable_file(mirror: &Mirror, name: &str) -> bool {
    let mut texts = mirror
        .untracked_in_source()
        .iter()
        .filter(|path| path.ends_with(".env"))
        .filter_map(|path| files::small_text(path));
    texts.any(|text| text.contains(&format!("{name}=")))
}

fn require_started(
    what: &str,
    command: &str,
    finished: &Finished,
    earlier_passed: bool,
    hint: &str,
) -> Result<(), Error> {
    let Ending::Exited(code) = finished.exit.ending else { return Ok(()) };
    match environment::why_not_started(command, code, &finished.tail, earlier_passed) {
        Some(line) => {
            Err(refusal(format!("{what} `{command}` cannot start: {}", one_line(line)), hint))
        }
        None => Ok(()),
    }
}

fn refusal(message: String, hint: &str) -> Error {
    Failure::new(FailureKind::CheckCannotStart, message).with_hint(hint).into()
}
