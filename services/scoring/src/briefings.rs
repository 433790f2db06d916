//! What the agents that scoring calls on are told, after the task.

use regatta_proto::{Agent, Evidence, Exhibit, Hearing, Judge, Purpose, Recruit, hash};

use crate::dossier::Dossier;
use crate::form::Form;
use crate::remarks;

const TESTS: &str = "Do not carry out the task. Others are doing so, and your tests will be run on their work. Write \
    tests, beside the project's own and in their style, that fail now and will pass once the task is done. Test only \
    what the task itself says, through interfaces that exist or that it names, so that every right solution passes.";
const REWRITE: &str = "Several candidates for this task follow, and each passed the checks. Write the best solution that \
    you can: take the best parts of each, correct what they get wrong, and leave out what is not needed.";
const VOTE: &str = "Do not carry out the task. You are judging candidates for it, which follow, and each passed the \
    checks. Their authors are hidden and their order means nothing. Decide which really do what the task asks, for all \
    inputs and without breaking anything else; among those, prefer the one that a maintainer would rather keep. The \
    current directory has the code without any of them. You may apply one, run it, and try cases of your own.\n\n\
    End your reply with one JSON object that has every candidate's letter, a score from 0 to 100, and a sentence:\n\n    \
    {\"A\": {\"score\": NUMBER, \"comment\": \"WHY\"}, \"B\": ...}";

pub fn test_writer(agent: &Agent) -> Recruit {
    recruit("test-writer".to_owned(), Purpose::Tests, Some(agent), TESTS.to_owned())
}

/// Another try for an agent whose work can be put right. One that failed as a program gets none.
pub fn repair(dossier: &Dossier, evidence: &Evidence) -> Option<Recruit> {
    let (id, form) = (&dossier.attempt.id, &dossier.form);
    let is_mendable = matches!(
        form,
        Form::FailedCheck(_) | Form::Ineligible(_) | Form::Unscorable(_) | Form::Unchanged
    );
    let agent = evidence.agents.get(id).filter(|_| is_mendable)?;
    let found: String = lines(dossier, evidence).iter().map(|line| format!("\n- {line}")).collect();
    let briefing = format!(
        "Your earlier try at this is in the current directory. It {}.{found}",
        form.describe()
    );
    Some(Recruit {
        repairs: id.clone(),
        ..recruit(format!("{id}-repair"), Purpose::Repair, Some(agent), briefing)
    })
}

pub fn rewrite(judge: &Judge, best: &[&Dossier], evidence: &Evidence) -> Recruit {
    let recruit = recruit(
        "judge-rewrite".to_owned(),
        Purpose::Rewrite,
        judge.agent.as_ref(),
        REWRITE.to_owned(),
    );
    Recruit { exhibits: exhibits(0, best, evidence), ..recruit }
}

pub fn hearing(vote: u32, level: &[&Dossier], evidence: &Evidence) -> Hearing {
    Hearing { vote, briefing: VOTE.to_owned(), exhibits: exhibits(vote, level, evidence) }
}

/// Shuffled by their content, and turned with each vote, so that each comes first as often as any.
fn exhibits(vote: u32, shown: &[&Dossier], evidence: &Evidence) -> Vec<Exhibit> {
    let mut shown = shown.to_vec();
    shown.sort_by_key(|it| hash::long(it.attempt.tree()));
    let turn = vote as usize % shown.len().max(1);
    shown.rotate_left(turn);
    shown
        .iter()
        .map(|it| Exhibit { attempt_id: it.attempt.id.clone(), evidence: lines(it, evidence) })
        .collect()
}

/// One vote must not see another's.
fn lines(dossier: &Dossier, evidence: &Evidence) -> Vec<String> {
    let remarks =
        remarks::on(dossier, evidence).into_iter().filter(|remark| remark.topic != "judge");
    remarks.map(|remark| format!("{}: {}", remark.topic, remark.text)).collect()
}

fn recruit(id: String, purpose: Purpose, agent: Option<&Agent>, briefing: String) -> Recruit {
    Recruit { id, purpose: purpose.into(), agent: agent.cloned(), briefing, ..Recruit::default() }
}
