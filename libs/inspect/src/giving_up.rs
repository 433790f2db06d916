//! An author's own word that the task is not done, where it gave no structured result to say so.

use regatta_proto::{Finding, Severity, Topic};

use crate::effect::Effect;
use crate::{Change, Context, finding, lexer};

/// A program's output may quote anything, so only its end is taken for its own words.
const CLOSING_LINES: usize = 6;

pub fn findings(change: &Change, context: Context, effect: &Effect) -> Option<Finding> {
    let is_idle = !effect.changes_code();
    let admits = |line: &&str| gives_up(line, is_idle) && !context.task.contains(line.trim());
    let mut closing =
        context.remarks.lines().rev().filter(|line| !line.trim().is_empty()).take(CLOSING_LINES);
    if let Some(line) = closing.find(admits) {
        let message = format!("says that it did not do the task: {}", quoted(line));
        return Some(finding(Topic::Task, Severity::Disqualifies, message));
    }
    // A manual may have such a sentence too, so this is not certain.
    change.files.iter().filter(|_| is_idle).find_map(|file| {
        let line = file.added().map(|(_, line)| line).find(admits)?;
        let message =
            format!("writes in {} that it did not do the task: {}", file.path, quoted(line));
        Some(finding(Topic::Task, Severity::NeedsJudge, message))
    })
}

fn quoted(line: &str) -> &str {
    line.trim().trim_end_matches('.')
}

/// Beside real work, only a statement about the whole task counts, and not "I could not run the tests".
fn gives_up(line: &str, is_idle: bool) -> bool {
    let unable = pattern!(
        r"(?i)(?:\b(?:I|we)|^\W*(?:sorry\W*)?)\s*(?:could ?n[o'’]t|can ?not|can['’]t|(?:(?:was|were|am|are|['’]m) )?(?:unable|not able) to|(?:was|were)n['’]t able to|failed to|did ?n[o'’]t manage to)\s+(?<what>[^.!]*)"
    );
    let whole_task = pattern!(
        r"(?i)^(do|complete|finish|solve|implement|fix|make|carry out|get) (it|this|that|(the|this|your) (requested )?(task|change|request|bug|issue|problem))( (done|work|working|to work))?\s*($|[:;,]|because|since|as |here|in time)"
    );
    let gives_up_outright = pattern!(
        r"(?i)(\bI(['’]m| am| have)? (give|gave|giving|given)|^\W*giving) up\s*([.!:;,]|$|on (it|this|the task))|\b(the|this) task (could ?n[o'’]t|can ?not) be (done|completed|finished)\b"
    );
    let recovers = pattern!(
        r"(?i)\b(at first|initially|until|but (then|now)|instead|so I (?:changed|added|used))\b"
    );
    let is_an_aside =
        pattern!(r"(?i)^\W*done\b|\b(unrelated|pre-?existing|separate|another|out of scope)\b");
    let about_checking = pattern!(r"(?i)^(run|test|verify|check|confirm|install|build|commit)\b");
    let is_undone = pattern!(
        r"(?i)\b(this|it|the task) (is|was|remains) (not (done|implemented|finished)|undone)\b|\bI (did|have) ?n[o'’]t (do|done|implement|finish|complete)"
    );
    let admits = gives_up_outright.is_match(line)
        || (is_idle && is_undone.is_match(line))
        || unable.captures(line).is_some_and(|found| {
            whole_task.is_match(&found["what"])
                || (is_idle
                    && lexer::has_word(line, "I")
                    && !about_checking.is_match(&found["what"]))
        });
    admits && !recovers.is_match(line) && (is_idle || !is_an_aside.is_match(line))
}

#[cfg(test)]
mod tests {
    use super::gives_up;

    #[test]
    fn giving_up_is_told_from_a_caveat() {
        for (line, beside_work, alone) in [
            ("I could not do it", true, true),
            ("Sorry, I was unable to complete the task: the API is missing.", true, true),
            ("Could not fix the bug.", true, true),
            ("I give up.", true, true),
            ("Giving up.", true, true),
            ("Unable to complete the task.", true, true),
            ("The task could not be completed.", true, true),
            ("I wasn't able to get this working.", true, true),
            ("We could not implement this.", true, true),
            ("I did not implement the capitalisation.", false, true),
            ("Done. The logger has an unrelated bug; I couldn't fix it here.", false, true),
            ("I couldn't find where names are stored.", false, true),
            ("No parser is installed, so this is not done.", false, true),
            ("I could not run the tests here.", false, false),
            ("I can't make it faster without a cache.", false, true),
            ("At first I could not fix it, and then I saw the typo.", false, false),
            ("The server could not do it before.", false, false),
        ] {
            assert_eq!(
                [gives_up(line, false), gives_up(line, true)],
                [beside_work, alone],
                "{line}"
            );
        }
    }
}
