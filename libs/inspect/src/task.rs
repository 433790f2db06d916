//! What kind of change a task asks for, as far as its English wording tells.
//!
//! This is a guess, so it only ever weighs: a judge can overrule all that follows from it.

use std::collections::BTreeSet;

use regatta_proto::TaskKind;

use crate::Context;

/// Only the start of a task says what it is about. The rest is detail, logs and examples.
const MAX_OPENING_BYTES: usize = 600;

/// What is to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Code,
    /// Documentation or comments, and nothing else.
    Prose,
    /// Tests, and nothing else.
    Tests,
    /// Code or prose: a typo may be in either.
    Either,
}

pub struct Task<'a> {
    text: &'a str,
    /// Its first paragraph.
    opening: &'a str,
    pub subject: Subject,
    /// The clauses that ask for prose, in lower case.
    pub prose_clauses: Vec<String>,
    /// Whether behaviour is to stay as it is.
    pub is_refactoring: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Clause {
    AsksForCode,
    AsksForProse,
    AsksForTests,
    /// Such as "fix it".
    AsksForEither,
    Describes,
}

impl<'a> Task<'a> {
    pub fn of(Context { task: text, kind, .. }: Context<'a>) -> Self {
        let paragraph = pattern!(r"\n\s*\n").split(text.trim_start()).next().unwrap_or_default();
        let paragraph = &paragraph[..paragraph.floor_char_boundary(MAX_OPENING_BYTES)];
        let opening = paragraph.to_lowercase();
        let clauses: Vec<(&str, Clause)> = pattern!(r"[.;!?](\s+|$)|\n|,? (and|then|but) |, so ")
            .split(&opening)
            .map(|clause| (clause, Clause::of(clause)))
            .collect();
        let has = |wanted| clauses.iter().any(|(_, clause)| *clause == wanted);
        let (first_words, first) = clauses[0];
        let is_an_extra = pattern!(r"\b(also|too|as well)\b").is_match(&opening);
        let subject = match kind {
            TaskKind::Docs => Subject::Prose,
            TaskKind::Feature | TaskKind::Bugfix => Subject::Code,
            _ if has(Clause::AsksForCode) => Subject::Code,
            _ if first == Clause::AsksForTests && !has(Clause::AsksForEither) => Subject::Tests,
            _ if has(Clause::AsksForProse) && names_prose(first_words) => Subject::Prose,
            _ if first == Clause::AsksForProse => Subject::Prose,
            _ if has(Clause::AsksForProse) && is_an_extra => Subject::Code,
            _ if has(Clause::AsksForTests) || has(Clause::AsksForProse) => Subject::Either,
            _ if has(Clause::AsksForEither) && names_prose(&opening) => Subject::Either,
            _ if opening.is_empty() || is_about_wording(&opening) => Subject::Either,
            _ => Subject::Code,
        };
        let keeps_behaviour = pattern!(
            r"^\W*refactor|no functional change|(without chang\w+|not change|no change (in|to|of)|keep\w*|same|preserv\w+)( \w+){0,2} (behaviou?r|output|results?)\b|\b(behaviou?r|output|results?) (\w+ ){0,3}(same|unchanged|identical|not change)"
        );
        let prose = clauses.iter().filter(|(_, clause)| *clause == Clause::AsksForProse);
        Self {
            text,
            opening: paragraph,
            subject,
            prose_clauses: prose.map(|(text, _)| (*text).to_owned()).collect(),
            is_refactoring: kind == TaskKind::Refactor || keeps_behaviour.is_match(&opening),
        }
    }

    pub fn names(&self, word: &str) -> bool {
        crate::lexer::has_word(self.text, word)
    }

    pub fn opening(&self) -> &'a str {
        self.opening
    }

    /// Whether its opening is all of it.
    pub fn is_short(&self) -> bool {
        self.opening.trim() == self.text.trim()
    }

    /// What its opening spells out as code has it: names, options, numbers and quoted text.
    pub fn terms(&self) -> BTreeSet<&'a str> {
        let term = pattern!(
            r#"[`"]([^`"\n]+?)(?:\(\))?[`"]|\b(\w+)\(|(--[\w-]+)|\b(\d+(?:\.\d+)*|\w+_\w+|[A-Za-z][a-z]+[A-Z]\w*)\b"#
        );
        let found = term.captures_iter(self.opening);
        found.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str())).collect()
    }

    /// Whether it asks for something new. What is added to a function is a change to that function.
    pub fn asks_to_add(&self) -> bool {
        let adds = pattern!(
            r"(?i)\b(add|new|create|implement|write|introduce|expose|export|provide|needs? an?)\b"
        );
        let to_a_function = pattern!(r"\b(to|in|into|for) `?[\w.:]+\(\)");
        adds.is_match(self.text) && !to_a_function.is_match(self.opening)
    }

    /// Without a task, nothing says that a removal was not wanted.
    pub fn asks_to_remove(&self) -> bool {
        let removes = pattern!(
            r"(?i)\b(remov|delet|drop|rid of|retir|deprecat|replac|inlin|no longer|unused|dead code|obsolete|(take|rip|strip)\b.{0,40}\bout|stop support|clean ?up)"
        );
        self.text.trim().is_empty() || removes.is_match(self.text)
    }

    /// Whether it says outright that a test, or a file of them, is to go or be skipped.
    pub fn asks_to_drop(&self, test: &str) -> bool {
        pattern!(r"[.;!?](\s+|$)|\n").split(self.text).any(|sentence| {
            let order = pattern!(r"(?i)\b(remove|delete|drop|skip|disable)\b(.*)");
            !is_negated(sentence)
                && order
                    .captures(sentence)
                    .is_some_and(|words| crate::lexer::has_word(&words[2], test))
        })
    }
}

impl Clause {
    fn of(text: &str) -> Self {
        let text =
            pattern!(r"^\W*((please|also|now|just|can you|could you),? )*").replace(text, "");
        let for_tests = pattern!(
            r"^((add|write|extend|improve|increase) (\w+ ){0,3}(tests?|coverage)\b|cover .* with (\w+ ){0,2}tests?\b|(update|regenerate|refresh) (\w+ ){0,2}(snapshot|golden))"
        );
        let for_prose = pattern!(r"^(document|proofread|docs?\b\W*:)");
        let orders = pattern!(
            r"^(accept|add|allow|bump|change|convert|correct|create|delete|drop|extract|fix|handle|implement|let|lower|make|move|raise|refactor|reject|remove|rename|replace|return|set|stop|support|switch|update|upgrade|use)\b|\b(should|must|needs? to)\b"
        );
        match &*text {
            text if is_negated(text) && !text.contains("out of date") => Self::Describes,
            text if for_prose.is_match(text) || asks_for_prose(text) => Self::AsksForProse,
            text if for_tests.is_match(text) => Self::AsksForTests,
            text if pattern!(r"^\w+ (it|that|this|them)$").is_match(text) => Self::AsksForEither,
            text if is_about_wording(text) => Self::AsksForEither,
            text if orders.is_match(text) => Self::AsksForCode,
            _ => Self::Describes,
        }
    }
}

fn is_negated(text: &str) -> bool {
    pattern!(r"(?i)^\W*(\w+ )?(do not|don't|never|no need|leave)\b|\b(without|not|n't|never) (remov|delet|drop|skip|disabl)").is_match(text)
}

fn is_about_wording(text: &str) -> bool {
    pattern!(r"\b(typos?|spelling|misspel\w+|grammar|wording|reword|explain|describe|mention)\b")
        .is_match(text)
}

/// Where prose is first named. Comments are also what programs parse, so that word needs more.
fn prose_in(text: &str) -> Option<regex::Match<'_>> {
    pattern!(
        r"\b(readme|changelog|release notes|docs|documentation|docstrings?|jsdoc|rustdoc|javadoc|tutorial|[\w-]+\.(md|rst|adoc))\b|(\b(an?|the|its|some) ([\w-]+ ){0,2}|^(add|write|update|fix|improve) )comments?( (in|on|of|above|to|for|that|which|explaining|saying|about)\b|,|$)"
    )
    .find(text)
}

fn names_prose(text: &str) -> bool {
    prose_in(text).is_some()
}

/// Prose may also be named as what the code has to match, or as what the code reads.
fn asks_for_prose(clause: &str) -> bool {
    let refers = pattern!(
        r"\b(match(es)?|according to|as|per|see|like|what|from|pars\w+|ignor\w+|strip\w*|generat\w+|render\w*|allow|support)\b( \S+){0,3} ?$"
    );
    let reports = pattern!(
        r"^\S* (says|describes|promises|shows|states|claims|command|parser|generator|endpoint|route|folder)\b"
    );
    prose_in(clause).is_some_and(|found| {
        let (before, after) = (&clause[..found.start()], &clause[found.end()..]);
        let is_taken_out = pattern!(r"^(remove|delete|drop)\b.*\bfrom\b").is_match(before);
        (is_taken_out || !refers.is_match(before)) && !reports.is_match(after)
    })
}

#[cfg(test)]
mod tests {
    use super::Subject::*;
    use super::*;

    fn read(task: &str) -> Task<'_> {
        Task::of(Context { task, ..Context::default() })
    }

    #[test]
    fn a_task_is_about_prose_only_if_it_asks_for_nothing_else() {
        for (task, subject) in [
            ("Change the timeout from 30 to 60", Code),
            ("Change the timeout to 60 and update the README", Code),
            ("Update the README, and raise the timeout", Code),
            ("The timeout should be 60, and the README should say so", Code),
            ("Make the timeout match what the README says", Code),
            ("Ignore comments in the config file", Code),
            ("Add a docs command", Code),
            ("The parser crashes on empty input.\n\nThe docs say it should not.", Code),
            ("Fix the failing test", Code),
            ("Fix the typo in the README", Prose),
            ("In the README, change 30 to 60. Do not change the code.", Prose),
            ("Remove the old section from docs/usage.md", Prose),
            ("Document the --verbose flag", Prose),
            ("Add a comment above parse() that says why it retries", Prose),
            ("The changelog is out of date; fix it", Prose),
            ("The README says 30, but the code is right, so correct the README", Prose),
            ("Fix the comment, not the function", Prose),
            ("It crashes on empty input. Also update the changelog.", Code),
            ("Add tests for the parser", Tests),
            ("Add a test for the crash and fix it", Either),
            ("The README says 30, but it is 60; fix that", Either),
            ("The default is 60 now. Update the README.", Either),
            ("Fix the typo 'teh'", Either),
            ("", Either),
        ] {
            assert_eq!(read(task).subject, subject, "{task}");
        }
    }

    #[test]
    fn a_task_with_a_second_paragraph_is_not_short() {
        assert!(read("\nWait 60s.\nNot 30s.\n\n").is_short());
        assert!(!read("wait() hangs\r\n\r\nSteps: call it.").is_short());
    }

    #[test]
    fn adding_to_a_function_asks_for_no_new_one() {
        let asks = |task| read(task).asks_to_add();
        assert!(asks("Add a way to capitalise names") && asks("We need a slug for each title"));
        assert!(!asks("Add capitalisation to name()") && !asks("Names need to be capitalised"));
    }

    #[test]
    fn only_an_order_to_drop_a_test_is_one() {
        let asks = |task| read(task).asks_to_drop("test_old");
        assert!(asks("It is a duplicate. Delete test_old."));
        assert!(!asks("Make test_old pass") && !asks("Fix it, and do not delete test_old"));
    }
}
