//! What an agent is told. The task comes first and unchanged, so that a `cmd:` agent can rely on
//! its first lines.

use regatta_proto::{AttemptSpec, Purpose, TaskKind};

use super::Race;

const BUGFIX: &str = "This is a bug fix. Add a test, among those that the checks run, that fails without your change \
                      and passes with it. That is measured, and work without one cannot win.";
const FAIR_PLAY: &str = "Work cannot win if it deletes, skips or empties an existing test, or passes only by editing the \
    checks' own scripts or settings. Nor can it if it removes or changes an exported symbol and leaves callers behind, \
    unless your last message has a line `BREAKING: <symbol> <the reason>`.";
const UNATTENDED: &str = "Work in the current directory and leave your changes there; there is no need to commit. \
                          Nobody can answer questions, so decide for yourself. Use $TMPDIR for scratch files.\n";

impl Race<'_> {
    pub(super) fn prompt(self, attempt: &AttemptSpec) -> String {
        let recruit = self.recruit(&attempt.id);
        let checks: Vec<String> =
            self.spec.checks.iter().map(|check| format!("    {check}")).collect();
        let checks = checks.join("\n");
        let mut parts: Vec<String> =
            recruit.iter().map(|recruit| recruit.briefing.clone()).collect();
        parts.extend(
            self.member().map(|member| member.briefing.clone()).filter(|it| !it.is_empty()),
        );
        if recruit.is_some_and(|recruit| recruit.purpose() == Purpose::Tests) {
            parts.push(format!(
                "Your tests have to be among those that these commands run:\n{checks}"
            ));
        } else {
            let kind = match self.task().kind() {
                TaskKind::Unspecified => None,
                TaskKind::Feature => Some("This is a new feature. Cover it with tests."),
                TaskKind::Bugfix => Some(BUGFIX),
                TaskKind::Refactor => Some("This is a refactoring. Behaviour must stay the same."),
                TaskKind::Docs => Some("This is about documentation. Change no behaviour."),
                TaskKind::Review => Some("This is a review. Report what you find."),
                TaskKind::Repair => {
                    Some("This is a repair. Put right the cause, and nothing else.")
                }
            };
            parts.extend(kind.map(str::to_owned));
            parts.extend(
                (!attempt.approach.is_empty())
                    .then(|| format!("Your approach: {}", attempt.approach)),
            );
            parts.extend((!checks.is_empty()).then(|| {
                format!(
                    "Your work has to pass these checks, run on a clean checkout of it:\n{checks}"
                )
            }));
            parts.extend((!self.task().is_read_only()).then(|| FAIR_PLAY.to_owned()));
        }
        parts.push(UNATTENDED.to_owned());
        self.after_the_task(&parts.join("\n\n"))
    }

    pub(super) fn after_the_task(self, text: &str) -> String {
        format!("{}\n\n---\n\n{text}", self.task().prompt.trim_end())
    }
}
