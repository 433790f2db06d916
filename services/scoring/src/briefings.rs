//! What the agents that scoring calls on are told, after the task.

use regatta_proto::{Addition, Agent, Exhibit, Hearing, Judge, Purpose, hash};

use crate::assessment::Assessment;
use crate::field::Field;
use crate::form::Form;
use crate::remarks;

pub const REWRITE_ID: &str = "judge-rewrite";

const TESTS: &str = "Do not carry out the task. Others are doing so, and your tests will be run on their work. Write \
    tests, beside the project's own and in their style, that fail now and will pass once the task is done. Test only \
    what the task itself says, through interfaces that exist or that it names, so that every right solution passes.";
const EARLIER_ATTEMPTS: &str =
    "Earlier attempts at this task fell short. You start afresh, without their changes.";

const REWRITE: &str = "Several candidates for this task follow, and each passed the checks. Write the best solution that \
    you can: take the best parts of each, correct what they get wrong, and leave out what is not needed.";
const READING: &str = "Do not carry out the task. You are judging the candidates for it that follow. None failed a check, \
    but doing nothing passes checks too, and it may be that none of them does the task. Their authors are hidden and \
    their order means nothing. The current directory has the code without any of them. You may apply one, run it, and \
    try cases of your own.\n\n\
    Give each a score from 0 to 100: the chance that it does all that the task asks, and breaks nothing else. Under 50 \
    rules it out. If the task can fairly be read in two ways, a candidate that follows either reading does it. In \
    `comment`, say why in a sentence, and what is missing. If it changes, skips or deletes an existing test, set \
    `tests_called_for` to whether the task called for that, and otherwise to null. Set `differ` to whether the best \
    candidates behave differently in a way that their user would notice.\n\n\
    End your reply with one JSON object that has every candidate's letter:\n\n    \
    {\"A\": {\"score\": NUMBER, \"comment\": \"WHY\", \"tests_called_for\": null}, \"B\": ..., \"differ\": false}";
const TELL_APART: &str = "Do not carry out the task. The candidates for it that follow seem to behave differently. Write \
    one test that tells them apart, beside the project's own and in their style, through interfaces that all of them \
    have. It will be run on each, with the other tests as you leave them, so update any that the task outdates. The \
    current directory has the code without any candidate. You may apply one to try it, but take it out again.\n\n\
    If the task says which behaviour is wanted, test for that, and give null as `question`. Do the same if they turn out \
    to behave alike. If the task leaves it open, test for what candidate A does, and ask the user one short question that \
    they can answer without reading any code, such as \"What should `name('a b')` give?\". Under each letter, put that \
    candidate's answer in a few words, and use the same words for the same behaviour.\n\n\
    End your reply with one JSON object that has every candidate's letter:\n\n    \
    {\"question\": TEXT or null, \"A\": \"WHAT IT DOES\", \"B\": ...}";

pub fn test_writer(agent: &Agent) -> Addition {
    addition("test-writer".to_owned(), Purpose::Tests, Some(agent), TESTS)
}

pub fn repair_id(attempt_id: &str) -> String {
    format!("{attempt_id}-repair")
}

/// Another try for an agent whose work can be put right. One that failed as a program gets none.
pub fn repair(entry: &Assessment, field: &Field) -> Option<Addition> {
    let (id, form) = (&entry.attempt.id, &entry.form);
    let is_mendable = matches!(
        form,
        Form::FailedCheck(_)
            | Form::Ineligible(_)
            | Form::NeedsJudge(_)
            | Form::NotDone(..)
            | Form::Unscorable(_)
            | Form::Unchanged
    );
    let agent = field.evidence.agents.get(id).filter(|_| is_mendable)?;
    let found: String =
        lines(entry, field, &["points", "cost"]).iter().map(|line| format!("\n- {line}")).collect();
    let briefing = format!(
        "Your earlier try at this is in the current directory. It {}.{found}",
        form.describe()
    );
    Some(Addition {
        repairs: id.clone(),
        ..addition(repair_id(id), Purpose::Repair, Some(agent), &briefing)
    })
}

/// Why the attempts so far fell short. It shows none of their code, so that a later attempt which
/// agrees with one has come to that by itself.
pub fn escalation(field: &Field) -> String {
    let shortfall = |entry: &Assessment| {
        let what = match &entry.form {
            Form::Examiner | Form::Unfinished => return None,
            Form::Survivor | Form::Unverified if entry.assurance().vouches() => {
                "behaved differently from another, and no test showed which is right".to_owned()
            }
            Form::Survivor | Form::Unverified => match entry.objection() {
                Some(objection) => objection.to_owned(),
                None => "failed no check, but no test showed that it does the task".to_owned(),
            },
            Form::FailedCheck(check) => match check.tests.as_ref().map(|tests| &tests.failures[..])
            {
                None | Some([]) => entry.form.describe(),
                Some(names) => format!("{}, in {}", entry.form.describe(), names.join(", ")),
            },
            // Its program's last words may quote its code.
            Form::Failed(_) => "did not finish its work".to_owned(),
            form => form.describe(),
        };
        Some(format!("\n- One {what}."))
    };
    let shortfalls: String = field.ranked.iter().filter_map(shortfall).collect();
    format!("{EARLIER_ATTEMPTS}{shortfalls}")
}

pub fn rewrite(judge: &Judge, best: &[&Assessment], field: &Field) -> Addition {
    let addition = addition(REWRITE_ID.to_owned(), Purpose::Rewrite, judge.agent.as_ref(), REWRITE);
    Addition { exhibits: exhibits(0, best, field), ..addition }
}

pub fn test_to_tell_apart(
    id: String,
    judge: &Agent,
    leaders: &[&Assessment],
    field: &Field,
) -> Addition {
    Addition {
        exhibits: exhibits(0, leaders, field),
        ..addition(id, Purpose::Tests, Some(judge), TELL_APART)
    }
}

/// `earlier` counts the readings that these candidates have had.
pub fn hearing(vote: u32, earlier: usize, shown: &[&Assessment], field: &Field) -> Hearing {
    Hearing {
        vote,
        briefing: READING.to_owned(),
        exhibits: exhibits(earlier, shown, field),
        judge: None,
    }
}

/// Shuffled by their content. Every other reading has them backwards, and each pair starts with another.
fn exhibits(earlier: usize, shown: &[&Assessment], field: &Field) -> Vec<Exhibit> {
    let mut shown = shown.to_vec();
    shown.sort_by_key(|entry| hash::long(entry.attempt.tree()));
    let start = earlier / 2 % shown.len().max(1);
    shown.rotate_left(start);
    if earlier % 2 == 1 {
        shown.reverse();
    }
    // The judge is a second opinion, so it is told neither who leads nor what an earlier reading found.
    let exhibit = |entry: &&Assessment| Exhibit {
        attempt_id: entry.attempt.id.clone(),
        evidence: lines(entry, field, &["judge", "agreement", "points", "cost"]),
    };
    shown.iter().map(exhibit).collect()
}

fn lines(entry: &Assessment, field: &Field, left_out: &[&str]) -> Vec<String> {
    let remarks =
        remarks::on(entry, field).into_iter().filter(|remark| !left_out.contains(&&*remark.topic));
    remarks.map(|remark| format!("{}: {}", remark.topic, remark.text)).collect()
}

fn addition(id: String, purpose: Purpose, agent: Option<&Agent>, briefing: &str) -> Addition {
    Addition {
        id,
        purpose: purpose.into(),
        agent: agent.cloned(),
        briefing: briefing.to_owned(),
        ..Addition::default()
    }
}
