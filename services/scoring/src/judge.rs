//! What to ask of the judge next. Each reading costs money, so there are as few as will do.

use regatta_proto::{Addition, Agent, Assurance, Ballot, Hearing, Judge, Purpose};

use crate::assessment::Assessment;
use crate::field::Field;
use crate::form::Form;
use crate::weights::{CLEAR_LEAD, DONE_MARK};
use crate::{agreement, briefings, dispute};

/// Marks nearer than this, to each other or to [`DONE_MARK`], might come out the other way round.
const CLOSE_MARKS: u32 = 10;
/// How many candidates a rewrite draws on, and a test has to tell apart.
const MAX_COMPARED: usize = 3;

pub enum Request {
    Reading(Hearing),
    Attempt(Addition),
}

/// `field` has the marks so far, and `unjudged` leaves them out.
pub fn next(judge: &Judge, field: &Field, unjudged: &Field) -> Option<Request> {
    let evidence = field.evidence;
    let has = |id: &str| evidence.attempts.iter().any(|attempt| attempt.id == id);
    let shown = to_be_read(unjudged);
    let best = distinct(unjudged.eligible());
    if judge.rewrite && best.len() > 1 && !evidence.is_closed && !has(briefings::REWRITE_ID) {
        let best = &best[..best.len().min(MAX_COMPARED)];
        return Some(Request::Attempt(briefings::rewrite(judge, best, unjudged)));
    } else if shown.is_empty() || !field.is_weighed() || is_beyond_doubt(unjudged) {
        return None;
    }

    let has_all = |ballot: &&Ballot| {
        let is_marked = |entry: &&Assessment| {
            let mut marked = evidence
                .attempts
                .iter()
                .filter(|other| ballot.marks.iter().any(|mark| mark.attempt_id == other.id));
            marked.any(|other| agreement::is_the_same_work(entry.attempt, other))
        };
        shown.iter().all(is_marked)
    };
    let heard = evidence.ballots.iter().filter(has_all).count();
    let failed = evidence.ballots.iter().filter(|ballot| ballot.failure.is_some()).count();
    let reader = reader(judge, unjudged);
    let is_due = match judge.votes as usize {
        0 => reader.is_some() && (heard == 0 || (heard == 1 && is_in_doubt(field, unjudged))),
        votes => heard + failed < votes,
    };
    if is_due {
        let vote = (1..).find(|vote| evidence.ballots.iter().all(|ballot| ballot.vote != *vote))?;
        let hearing = briefings::hearing(vote, heard, &shown, unjudged);
        return Some(Request::Reading(Hearing { judge: reader.cloned(), ..hearing }));
    }

    let leaders = dispute::leaders(field);
    let differ = evidence.ballots.iter().any(|ballot| ballot.leaders_differ)
        || dispute::conflict(field, &leaders).is_some();
    let id = Judge::test_id(evidence.round);
    let writer = reader
        .filter(|_| heard > 0 && leaders.len() > 1 && differ && !evidence.is_closed && !has(&id))?;
    let leaders = &leaders[..leaders.len().min(MAX_COMPARED)];
    Some(Request::Attempt(briefings::test_to_tell_apart(id, writer, leaders, unjudged)))
}

/// Every distinct survivor. One that only a judge can let in is not worth a reading beside one that is tested.
fn to_be_read<'f, 'a>(unjudged: &'f Field<'a>) -> Vec<&'f Assessment<'a>> {
    let has_tested = unjudged.eligible().any(|entry| entry.assurance() == Assurance::Tested);
    let is_repaired = |entry: &Assessment| {
        let repair = briefings::repair_id(&entry.attempt.id);
        unjudged
            .evidence
            .attempts
            .iter()
            .any(|other| other.id == repair && other.purpose() == Purpose::Repair)
    };
    let is_due = |entry: &&Assessment| match entry.form {
        _ if entry.attempt.candidate.is_none()
            || is_repaired(entry) && has_mark(entry, unjudged) =>
        {
            false
        }
        Form::NeedsJudge(_) => !has_tested,
        _ => entry.form.is_eligible(),
    };
    distinct(unjudged.ranked.iter().filter(is_due))
}

fn has_mark(entry: &Assessment, field: &Field) -> bool {
    field
        .evidence
        .ballots
        .iter()
        .flat_map(|ballot| &ballot.marks)
        .any(|mark| mark.attempt_id == entry.attempt.id)
}

fn distinct<'f, 'a>(entries: impl Iterator<Item = &'f Assessment<'a>>) -> Vec<&'f Assessment<'a>> {
    let mut kept: Vec<&Assessment> = Vec::new();
    for entry in entries {
        if !kept.iter().any(|known| agreement::is_the_same_work(known.attempt, entry.attempt)) {
            kept.push(entry);
        }
    }
    kept
}

/// Whether independent attempts made the same change, it is tested, and no other change is in the running.
pub fn is_beyond_doubt(unjudged: &Field) -> bool {
    let is_rival = |first: &Assessment, other: &Assessment| {
        !other.signals.is_outclassed
            && other.is_independent()
            && !agreement::are_equal(first.attempt, other.attempt)
    };
    unjudged.eligible().next().is_some_and(|first| {
        first.assurance() == Assurance::Tested
            && first.equals > 0
            && !unjudged.eligible().any(|other| is_rival(first, other))
    })
}

/// Whether the one reading so far is close, or contradicts the other evidence.
fn is_in_doubt(field: &Field, unjudged: &Field) -> bool {
    let mut marked: Vec<(u32, &Assessment)> =
        field.ranked.iter().filter_map(|entry| Some((entry.mark()?, entry))).collect();
    // No mark can make a winner of one that is outclassed.
    marked.retain(|(_, entry)| !entry.signals.is_outclassed);
    marked.sort_by_key(|(mark, _)| std::cmp::Reverse(*mark));
    let Some(&(top, favourite)) = marked.first() else { return false };
    let is_close = |(mark, other): &(u32, &Assessment)| {
        top - mark < CLOSE_MARKS && !agreement::are_equal(favourite.attempt, other.attempt)
    };
    let points = |id: &str| {
        unjudged.eligible().find(|entry| entry.attempt.id == id).map(|entry| entry.points)
    };
    let lead = unjudged.eligible().next().map(|first| first.points);
    let is_behind = lead
        .zip(points(&favourite.attempt.id))
        .is_some_and(|(lead, own)| lead - own >= CLEAR_LEAD / 2);
    match top {
        _ if top.abs_diff(DONE_MARK) < CLOSE_MARKS => true,
        DONE_MARK.. => is_behind || marked.iter().any(is_close),
        _ => unjudged.eligible().any(|entry| entry.assurance() == Assurance::Tested),
    }
}

/// A model favours its own kind's work, so another maker's than the leader's comes first. One that
/// could not even make its attempt comes last, and one that has failed as a judge not at all.
fn reader<'j>(judge: &'j Judge, unjudged: &Field) -> Option<&'j Agent> {
    let evidence = unjudged.evidence;
    let author = |entry: &Assessment| {
        [&entry.attempt.id, &entry.attempt.made_by]
            .into_iter()
            .find_map(|id| evidence.agents.get(id))
    };
    let leaders_maker = unjudged.eligible().next().and_then(author).map(Agent::maker);
    let has_failed_to_judge = |agent: &&Agent| {
        let mut failed = evidence.ballots.iter().filter(|ballot| ballot.failure.is_some());
        failed.any(|ballot| ballot.judge.as_ref().or(judge.agent.as_ref()) == Some(agent))
    };
    let has_failed_to_race = |agent: &Agent| {
        let mut own = unjudged
            .ranked
            .iter()
            .filter(|entry| author(entry).is_some_and(|writer| writer.name == agent.name))
            .peekable();
        own.peek().is_some() && own.all(|entry| matches!(entry.form, Form::Failed(_)))
    };
    let able = judge.agents().filter(|agent| !has_failed_to_judge(agent));
    able.min_by_key(|agent| (has_failed_to_race(agent), Some(agent.maker()) == leaders_maker))
}
