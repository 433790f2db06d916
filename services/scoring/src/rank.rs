//! The verdict: the attempts in order, why the first is first, and how sure that is.

use regatta_proto::{Assurance, Evidence, Outcome, Policy, Standing, Usage, Verdict};

use crate::assessment::Assessment;
use crate::exams::{self, Proof};
use crate::field::Field;
use crate::form::Form;
use crate::weights::{self, CLEAR_LEAD, Factor, Fitted};
use crate::{agreement, count, dispute, failures, judge, remarks};

/// Ranks the attempts. One whose evidence is missing or void loses.
pub fn rank(evidence: &Evidence) -> Verdict {
    rank_with(evidence, Fitted::default())
}

/// The same with other weights, in order to fit them.
pub fn rank_with(evidence: &Evidence, fitted: Fitted) -> Verdict {
    let field = Field::of(evidence, fitted);
    let survivors: Vec<&Assessment> =
        field.eligible().filter(|entry| entry.form.is_survivor()).collect();
    let (outcome, reason) = match (survivors.as_slice(), field.ranked.first()) {
        ([first, ..], _) if evidence.read_only => {
            (Outcome::OnlySurvivor, format!("{} reported, and changed nothing", first.attempt.id))
        }
        ([best, rest @ ..], _) if !rest.is_empty() => {
            // Why it beat another change says more than why it beat its twin.
            let next = rest
                .iter()
                .find(|other| !agreement::are_equal(best.attempt, other.attempt))
                .unwrap_or(&rest[0]);
            let why = margin(&field, best, next);
            (
                Outcome::BestOfSeveral,
                format!("{} is the best of {} survivors: {why}", best.attempt.id, survivors.len()),
            )
        }
        ([only], _) => (
            Outcome::OnlySurvivor,
            format!(
                "{} is the only survivor: it changed something and passed every check",
                only.attempt.id
            ),
        ),
        (_, Some(Assessment { form: Form::Unverified, .. })) => {
            (Outcome::Unverified, "there is no check, so nothing counts as verified".to_owned())
        }
        _ => (Outcome::NoSurvivor, failures::of_all(&field)),
    };
    let (dispute, question) = dispute::of(&field).unwrap_or_default();
    let policy = evidence.policy();
    let was_due = (policy.judge.is_some() || policy.judge_unfunded)
        && field.is_weighed()
        && !evidence.read_only;
    Verdict {
        outcome: outcome.into(),
        leader: survivors.first().map(|best| best.attempt.id.clone()).unwrap_or_default(),
        reason,
        standings: field.ranked.iter().map(|entry| standing(&field, entry)).collect(),
        close: is_close(&survivors) || !dispute.is_empty(),
        notes: [
            failures::outdated_tests(&field),
            failures::idle_checks(evidence),
            of_the_judge(&field),
        ]
        .concat(),
        judge_usage: evidence.ballots.iter().filter_map(|ballot| ballot.usage).reduce(Usage::plus),
        dispute,
        question,
        lacks_judge: was_due
            && survivors.first().is_some_and(|best| best.assurance() == Assurance::Unverified),
    }
}

fn standing(field: &Field, entry: &Assessment) -> Standing {
    let (examined_passed, examined) = field.examined(entry.attempt);
    Standing {
        attempt_id: entry.attempt.id.clone(),
        survivor: entry.form.is_survivor(),
        reason: entry.form.describe(),
        remarks: remarks::on(entry, field),
        cost: entry.cost.total,
        agreement: entry.agreement,
        examined,
        examined_passed,
        judge_score: entry.mark(),
        assurance: entry.assurance().name().to_owned(),
        grounds: grounds(field, entry),
        points: entry.points,
        too_risky: too_risky(field.evidence.policy(), entry.assurance()).unwrap_or_default(),
    }
}

/// Why a winner of this assurance may not land unattended, if the policy's limit on risk forbids that.
fn too_risky(policy: &Policy, assurance: Assurance) -> Option<String> {
    let known = policy.record.as_ref().and_then(|record| record.verdicts.get(assurance.name()));
    let (score, limit) = (known.copied().unwrap_or_default(), policy.max_risk);
    let lacking = score.lacking_for(Some(limit).filter(|limit| *limit > 0.0 && *limit < 1.0)?);
    let remedy = match lacking {
        Some(0) => return None,
        Some(cases) => format!(
            "that lacks at least {}, which `regatta replay` can give",
            count(cases, "more right case")
        ),
        None => "no number of cases within reach would show that".to_owned(),
    };
    Some(format!(
        "{} winners were right in {} of {} here, so up to {:.1} % may be wrong, and --max-risk wants under {} %: {remedy}",
        assurance.name(),
        score.right,
        count(score.cases, "case"),
        100.0 * score.risk(),
        (limit * 1e4).round() / 100.0
    ))
}

/// What an attempt's assurance rests on.
fn grounds(field: &Field, entry: &Assessment) -> String {
    let (id, evidence) = (&entry.attempt.id, field.evidence);
    let judged = entry.mark().map(|mark| format!("the judge gives it {mark} in 100"));
    match entry.assurance() {
        Assurance::Tested => {
            let what = match (exams::fixes(evidence, entry.attempt.checks()).first(), &entry.proof)
            {
                (Some((check, None)), _) if entry.fixes_red => {
                    format!("`{}`, which fails", evidence.checks[*check])
                }
                (Some(_), _) if entry.fixes_red => "tests that fail".to_owned(),
                (_, Proof::Shown(Some(1))) => "its own test, which fails".to_owned(),
                (_, Proof::Shown(_)) => "its own tests, which fail".to_owned(),
                _ => "another attempt's tests, which fail".to_owned(),
            };
            format!(
                "{id} passes {what} on the base{}",
                judged.map(|judged| format!(", and {judged}")).unwrap_or_default()
            )
        }
        Assurance::Judged => {
            format!("no test shows that {id} does the task, but {}", judged.unwrap_or_default())
        }
        _ if evidence.read_only => "nothing checks a report".to_owned(),
        _ if !entry.form.is_eligible() => format!("{id} {}", entry.form.describe()),
        _ => match entry.objection() {
            Some(objection) => format!("{id} {objection}, and no judge has read it"),
            None => format!("no test shows that {id} does the task, and no judge has read it"),
        },
    }
}

/// Between two that are the same change there is nothing to call.
fn is_close(survivors: &[&Assessment]) -> bool {
    survivors.first().is_some_and(|best| {
        let mut rivals =
            survivors.iter().filter(|other| !agreement::are_equal(best.attempt, other.attempt));
        rivals.any(|rival| best.points - rival.points < CLEAR_LEAD)
    })
}

/// The evidence that does most to put `best` before `next`.
fn margin(field: &Field, best: &Assessment, next: &Assessment) -> String {
    let [own, theirs] = [best, next].map(|entry| weights::weigh(&entry.signals, field.fitted));
    let leads = own.iter().zip(theirs).map(|((factor, own), (_, theirs))| (*factor, own - theirs));
    let weightiest =
        leads.rev().max_by_key(|(_, lead)| *lead).filter(|_| best.points > next.points);
    let id = &next.attempt.id;
    let ([(passed, examined), (other, _)], cost) =
        ([best, next].map(|entry| field.examined(entry.attempt)), best.cost);
    match weightiest.map(|(factor, _)| factor) {
        Some(Factor::Outclassed | Factor::OffTask | Factor::BentTests) => {
            let why = next.bent.iter().chain(&next.off_task).chain(&next.warnings).next();
            format!("{id} {}", why.map_or("", String::as_str))
        }
        Some(Factor::JudgesTest) => {
            format!("it passes the test that the judge wrote from the task, and {id} does not")
        }
        Some(Factor::Judge) => match (best.mark().unwrap_or(0), next.mark()) {
            (mark, Some(other)) => format!("the judge gave it {mark} to {id}'s {other}"),
            (mark, None) => format!("the judge gave it {mark}, and was not shown {id}"),
        },
        Some(Factor::MissedTests) if cost.failed_tests < next.cost.failed_tests => {
            format!(
                "it leaves {} failing to {id}'s {}",
                count(cost.failed_tests, "test"),
                next.cost.failed_tests
            )
        }
        Some(Factor::MissedTests | Factor::Shown) if passed > other => {
            format!(
                "it passes {passed} of {} from the race, to {id}'s {other}",
                count(examined, "new test")
            )
        }
        Some(Factor::MissedTests) => {
            format!("it passes the new tests of more attempts than {id} does")
        }
        Some(Factor::Shown) => {
            format!("it passes a test that fails on the base, and {id} does not")
        }
        Some(Factor::EarlierRound) => format!("{id} is from before the feedback"),
        Some(Factor::Incomplete) => format!("{id} {}", next.lacks.join(", ")),
        Some(Factor::Flaky) => format!("{id} passed only when its checks were run again"),
        Some(Factor::TaskTerms) => format!("it changes more of what the task names than {id} does"),
        Some(Factor::Agreement) if best.equals > next.equals => {
            format!(
                "{} attempts made this same change, and {} made {id}'s",
                best.equals + 1,
                next.equals + 1
            )
        }
        Some(Factor::Agreement) => {
            format!(
                "its change is the most like the others, {}% to {id}'s {}%",
                best.signals.agreement, next.signals.agreement
            )
        }
        Some(Factor::TrackRecord) => {
            format!("its agent has been right more often in this repository than {id}'s")
        }
        Some(Factor::Warnings) => format!("{id} {}", next.warnings.join(", ")),
        Some(Factor::OwnTest) => {
            format!("it adds a test that fails on the base, and {id} does not")
        }
        None if best.attempt.tree() == next.attempt.tree() => {
            format!("{id} made the very same change")
        }
        None if cost.total == next.cost.total => {
            format!("nothing sets it apart from {id}, so the choice is arbitrary")
        }
        None if cost.lines < next.cost.lines => {
            format!(
                "it has the smallest diff, {} to {id}'s {}",
                count(cost.lines, "line"),
                next.cost.lines
            )
        }
        None => format!(
            "it has the lower maintainer's cost, {} to {id}'s {}",
            cost.total, next.cost.total
        ),
    }
}

fn of_the_judge(field: &Field) -> Vec<String> {
    let (evidence, ballots) = (field.evidence, &field.evidence.ballots);
    let failures: Vec<_> = ballots.iter().filter_map(|ballot| ballot.failure.as_ref()).collect();
    Vec::from_iter(match failures.first() {
        Some(first) if failures.len() == ballots.len() => Some(format!("the judge failed, and so vouches for nothing: {}", first.message)),
        Some(first) => Some(format!("{} of the judge's {} readings failed: {}", failures.len(), ballots.len(), first.message)),
        None if evidence.policy().judge.is_some() && !field.is_weighed() => Some("the judge was not asked, since the ranking is by cost alone".to_owned()),
        None if evidence.policy().judge_unfunded => Some("no judge ran, since the budget has no room for one".to_owned()),
        None => (evidence.policy().judge.is_some() && ballots.is_empty() && judge::is_beyond_doubt(field))
            .then(|| "the judge was not asked, since independent attempts made the same change and it is tested".to_owned()),
    })
}
