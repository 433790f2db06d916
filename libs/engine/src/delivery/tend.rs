//! The next step of a pull request that is tended, from what the forge and git say of it now.
//!
//! A client looks, asks for the [`Step`], stores the pull request's record and then takes the step.
//! It does that again until the pull request is at rest.

use std::time::Duration;

use regatta_graph::name_some;
use regatta_proto::Pull;
use regatta_proto::time::Timestamp;

use super::checks::{self, Reports};
use super::forge::{Checks, PullRequest, Request};
use super::limits::Limits;

/// How many repairs in a row one pull request gets, until it passes or someone else pushes to it.
const MAX_REPAIRS_IN_A_ROW: u32 = 3;
/// How long to wait for the forge to work out whether it can merge, between looks.
const MERGEABILITY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// How much a pass over all the pull requests may still do.
#[derive(Clone, Copy)]
pub struct Caps {
    /// Heads to check and review.
    pub max_reviews: u32,
    /// Repairs to run.
    pub max_repairs: u32,
    /// Pull requests to merge.
    pub max_landings: u32,
}

/// What has been seen of an open pull request's head.
#[derive(Default)]
pub struct Head {
    /// The head lacks a commit that is on its way there.
    pub lacks: Option<Lacking>,
    /// Whether it is in the forge's merge queue, from which a push would take it.
    pub is_queued: bool,
    /// Whether its base has commits that it does not.
    pub is_behind: bool,
    /// The forge's checks on it.
    pub checks: Checks,
    /// Whether the forge has checks on its base. That matters only until a head has had one.
    pub base_has_checks: bool,
    /// What the repository's own people have asked for.
    pub requests: Vec<Request>,
}

/// A commit that a head does not hold yet.
pub enum Lacking {
    /// The branch has it, and the forge lags behind.
    Push,
    /// The user has not pushed it.
    Local {
        /// Their branch.
        branch: String,
        /// Its tip.
        commit: String,
    },
}

/// What a pull request needs.
pub enum Step {
    /// Nothing until a later pass, for this reason.
    Wait(String),
    /// A person, for this reason.
    Hold(String),
    /// Another look after this long.
    Pause(Duration),
    /// Its base merged into its head. Report that to [`caught_up`].
    CatchUp,
    /// A verdict on its head.
    Review,
    /// A repair of these faults. Report that to [`repaired`].
    Repair(Vec<String>),
    /// A merge.
    Merge(ClearedHead),
}

/// A head that holds its base and has passed every check. Only this module can make one.
pub struct ClearedHead(String);

impl ClearedHead {
    /// The commit to merge.
    pub fn commit(&self) -> &str {
        &self.0
    }
}

/// One pull request's turn in a pass.
pub struct Turn<'a> {
    limits: Limits,
    has_repairer: bool,
    caps: &'a mut Caps,
    /// A base or a head that keeps moving must not keep the others from their turn.
    has_caught_up: bool,
    has_reviewed: bool,
    pauses: usize,
}

/// Uses up one of a cap, if there is one left.
fn take(cap: &mut u32) -> bool {
    std::mem::replace(cap, cap.saturating_sub(1)) > 0
}

fn wait(why: &str) -> Step {
    Step::Wait(why.to_owned())
}

impl<'a> Turn<'a> {
    /// `has_repairer` says whether there is an agent that repairs.
    pub fn new(limits: Limits, has_repairer: bool, caps: &'a mut Caps) -> Self {
        Self { limits, has_repairer, caps, has_caught_up: false, has_reviewed: false, pauses: 0 }
    }

    /// The step that is due. What has been learnt on the way is noted in `pull`.
    pub fn next(
        &mut self,
        pull: &mut Pull,
        found: &PullRequest,
        head: &Head,
        now: Timestamp,
    ) -> Step {
        checks::observe(pull, &found.head, &head.checks.reported, now);
        if head.is_queued {
            return wait("it is in the forge's merge queue");
        }
        // Its author is still at work, and each further head would be reviewed for nothing.
        if found.draft && self.limits.allow(pull, true).is_err() {
            return wait(&format!(
                "it is a draft, and has had its {} repairs",
                self.limits.repairs
            ));
        }
        match &head.lacks {
            Some(Lacking::Push) => {
                return wait("the forge has not caught up with a push to its branch");
            }
            Some(Lacking::Local { branch, commit }) => {
                return wait(&format!(
                    "your branch {branch} has the commit {commit:.10}, which its head does not hold yet"
                ));
            }
            None => {}
        }
        if pull.repaired_head != found.head {
            pull.repairs = 0;
        }
        let unanswered =
            head.requests.iter().filter(|request| !pull.answered.contains(&request.id));
        let asked = Vec::from_iter(unanswered.map(|request| request.text.clone()));
        if pull.repairs_only && asked.is_empty() {
            pull.repairs = 0;
            return wait("what was asked for is done, and the rest is up to its author");
        } else if pull.repairs_only {
            return self.repair(pull, found, asked);
        } else if head.is_behind {
            return self.catch_up(found);
        }
        let Some(verdict) = pull.verdict.as_ref().filter(|verdict| verdict.head == found.head)
        else {
            return self.review();
        };
        let faults = [&verdict.faults[..], &head.checks.failed, &asked].concat();
        if !faults.is_empty() {
            return self.repair(pull, found, faults);
        }
        pull.repairs = 0;
        obstacle(pull, head, now).unwrap_or_else(|| self.merge(found))
    }

    fn catch_up(&mut self, found: &PullRequest) -> Step {
        let base = &found.base;
        if found.is_from_fork {
            Step::Hold(format!("it is behind {base}, and its branch is in a fork"))
        } else if std::mem::replace(&mut self.has_caught_up, true) || self.has_reviewed {
            wait(&format!("{base} has moved since this pass looked at it"))
        } else {
            Step::CatchUp
        }
    }

    fn review(&mut self) -> Step {
        if std::mem::replace(&mut self.has_reviewed, true) {
            wait("its head has moved since it was judged")
        } else if take(&mut self.caps.max_reviews) {
            Step::Review
        } else {
            wait("this pass has had its reviews")
        }
    }

    fn repair(&mut self, pull: &Pull, found: &PullRequest, faults: Vec<String>) -> Step {
        if found.is_from_fork || !self.has_repairer || pull.repairs >= MAX_REPAIRS_IN_A_ROW {
            let first = faults[0].lines().next().unwrap_or_default();
            Step::Hold(format!("it needs a repair that Regatta cannot make: {first:.100}"))
        } else if take(&mut self.caps.max_repairs) {
            Step::Repair(faults)
        } else {
            wait("this pass has had its repairs")
        }
    }

    fn merge(&mut self, found: &PullRequest) -> Step {
        match found.mergeable {
            _ if found.draft => wait("it has passed, and is a draft"),
            None if self.pauses < MERGEABILITY.len() => {
                self.pauses += 1;
                Step::Pause(MERGEABILITY[self.pauses - 1])
            }
            None => wait("the forge does not know yet whether it can be merged"),
            Some(false) => Step::Hold("the forge says that it cannot be merged".to_owned()),
            Some(true) if take(&mut self.caps.max_landings) => {
                Step::Merge(ClearedHead(found.head.clone()))
            }
            Some(true) => wait("this pass has had its landings"),
        }
    }
}

/// What on the forge keeps a head that has no fault from being merged.
fn obstacle(pull: &Pull, head: &Head, now: Timestamp) -> Option<Step> {
    let Checks { reported, pending, stalled, .. } = &head.checks;
    let these = |what: &str, names: &[String]| format!("these checks {what}: {}", name_some(names));
    Some(match checks::reports(pull, reported, head.base_has_checks, now) {
        _ if head.requests.iter().any(|request| request.blocks) => {
            wait("a reviewer has asked for changes, and has not approved them")
        }
        _ if pull.queued_head == pull.head => {
            Step::Hold("the forge's merge queue has dropped it".to_owned())
        }
        _ if !pending.is_empty() => Step::Wait(these("have not ended", pending)),
        _ if !stalled.is_empty() => Step::Hold(these("have to be run again", stalled)),
        Reports::Awaited(names) if names.is_empty() => {
            wait("its base has checks, and none has begun on its head")
        }
        Reports::Awaited(names) => Step::Wait(these("have not begun", &names)),
        Reports::Overdue(names) => Step::Hold(these("have not begun in an hour", &names)),
        Reports::Complete => return None,
    })
}

/// Notes that `merge` was pushed on top of `head`, which does not end a run of repairs.
pub fn caught_up(pull: &mut Pull, head: &str, merge: String) {
    if pull.repaired_head == head {
        pull.repaired_head = merge;
    }
}

/// Notes a repair of `head`, with the commit that was pushed if there is one.
pub fn repaired(pull: &mut Pull, head: &str, requests: &[Request], pushed: Option<&str>) {
    (pull.repairs, pull.repaired_head) = (pull.repairs + 1, pushed.unwrap_or(head).to_owned());
    if pushed.is_some() {
        pull.answered = requests.iter().map(|request| request.id.clone()).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use regatta_proto::HeadVerdict;

    use super::super::forge::State;
    use super::*;

    /// A pull request that is ready to be merged, until a case changes it.
    struct Case {
        pull: Pull,
        found: PullRequest,
        head: Head,
        caps: Caps,
        has_repairer: bool,
    }

    fn ready() -> Case {
        let verdict = HeadVerdict { head: "head".into(), ..HeadVerdict::default() };
        let found = PullRequest {
            number: 1,
            node: String::new(),
            url: String::new(),
            title: String::new(),
            body: String::new(),
            state: State::Open,
            draft: false,
            head: "head".into(),
            branch: "topic".into(),
            is_from_fork: false,
            base: "main".into(),
            mergeable: Some(true),
            merge_commit: None,
            created: SystemTime::UNIX_EPOCH,
            updated: SystemTime::UNIX_EPOCH,
        };
        Case {
            pull: Pull { verdict: Some(verdict), ..Pull::default() },
            found,
            head: Head::default(),
            caps: Caps { max_reviews: 1, max_repairs: 1, max_landings: 1 },
            has_repairer: true,
        }
    }

    fn next_step(mut case: Case) -> &'static str {
        let mut turn =
            Turn::new(Limits { reviews: 9, repairs: 9 }, case.has_repairer, &mut case.caps);
        match turn.next(&mut case.pull, &case.found, &case.head, Timestamp::default()) {
            Step::Wait(_) => "wait",
            Step::Hold(_) => "hold",
            Step::Pause(_) => "pause",
            Step::CatchUp => "catch up",
            Step::Review => "review",
            Step::Repair(_) => "repair",
            Step::Merge(_) => "merge",
        }
    }

    #[test]
    fn each_state_of_a_pull_request_has_its_step() {
        type Change = fn(&mut Case);
        let red: Change = |case| case.head.checks.failed.push("ci".into());
        let behind: Change = |case| case.head.is_behind = true;
        let moved: Change = |case| case.found.head = "newer".into();
        let fork: Change = |case| case.found.is_from_fork = true;
        let asked: Change = |case| {
            case.head.requests.push(Request { id: "1".into(), text: "No".into(), blocks: true })
        };
        let cases: [(&[Change], &str); 23] = [
            (&[], "merge"),
            (&[behind, |case| case.head.is_queued = true], "wait"),
            (&[|case| case.pull.queued_head = "head".into()], "hold"),
            (&[|case| case.pull.queued_head = "older".into()], "merge"),
            (&[|case| case.caps.max_landings = 0], "wait"),
            (&[|case| case.found.draft = true], "wait"),
            (&[|case| case.found.mergeable = None], "pause"),
            (&[|case| case.found.mergeable = Some(false)], "hold"),
            (&[|case| case.head.lacks = Some(Lacking::Push)], "wait"),
            (&[|case| case.head.checks.pending.push("ci".into())], "wait"),
            (&[|case| case.head.checks.stalled.push("ci".into())], "hold"),
            (&[|case| case.pull.known_checks.push("ci".into())], "wait"),
            (&[behind, red], "catch up"),
            (&[behind, fork], "hold"),
            (&[moved], "review"),
            (&[moved, |case| case.caps.max_reviews = 0], "wait"),
            (&[red], "repair"),
            (&[red, fork], "hold"),
            (&[red, |case| case.has_repairer = false], "hold"),
            (&[red, |case| case.caps.max_repairs = 0], "wait"),
            (
                &[red, |case| (case.pull.repairs, case.pull.repaired_head) = (3, "head".into())],
                "hold",
            ),
            (&[asked], "repair"),
            (&[asked, |case| case.pull.answered.push("1".into())], "wait"),
        ];
        for (row, (changes, expected)) in cases.into_iter().enumerate() {
            let mut case = ready();
            changes.iter().for_each(|change| change(&mut case));
            assert_eq!(next_step(case), expected, "row {row}");
        }
    }
}
