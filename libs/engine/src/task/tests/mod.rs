//! Drives one task by hand: a test plays the hosts, parent-host and scoring.

mod escalation;
mod money;
mod scenarios;
mod simulation;

use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::event::Detail;
use regatta_proto::source::Location;
use regatta_proto::{
    Addition, Agent, AttemptSpec, AttemptState, Budget, Candidate, CheckResult, Event, Exam,
    Hearing, JobKind, JobResult, JobState, MissionSpec, MissionState, Outcome as VerdictOutcome,
    Plan, Source, TaskSpec, TestResults, Ticket, Verdict,
};

use super::*;

const HOST: &str = "host";
const DEFAULT_SEEDS: u32 = 300;

/// Runs as many cases as `SIMULATION_SEEDS` says, and the same ones each time.
pub fn seeded() -> TestRunner {
    seeded_with(seeds())
}

pub fn seeds() -> u32 {
    std::env::var("SIMULATION_SEEDS").map_or(DEFAULT_SEEDS, |seeds| seeds.parse().unwrap())
}

pub fn seeded_with(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        // Unoptimised, the default would take a quarter of the time.
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// A race of `cmd` agents with one check, as admission leaves it.
pub fn spec(attempts: usize) -> MissionSpec {
    let agent = Agent { name: "cmd".into(), command: "true".into(), ..Agent::default() };
    let attempt = |number| AttemptSpec {
        id: format!("cmd-{number}"),
        entrant: Some(Entrant::Agent(agent.clone())),
        ..AttemptSpec::default()
    };
    MissionSpec {
        source: Some(Source { location: Some(Location::Path("/repo".into())) }),
        base: "b".repeat(40),
        checks: vec!["test".into()],
        pick: regatta_proto::PickMode::Auto.into(),
        tasks: vec![TaskSpec {
            id: "race".into(),
            prompt: "Fix it".into(),
            attempts: (1..=attempts).map(attempt).collect(),
            ..TaskSpec::default()
        }],
        ..MissionSpec::default()
    }
}

pub fn dollars(whole: u64) -> Amount {
    Amount { micro_usd: Some(whole * 1_000_000), tokens: None }
}

/// Gives a spec a budget of $300, shared among its `purses`.
pub fn fund(spec: &mut MissionSpec, purses: impl Fn(&MissionSpec) -> Purses) {
    let budget = Budget { total: Some(dollars(300)), ..Budget::default() };
    spec.budget = Some(budget.clone());
    spec.budget = Some(purses(spec).split(&budget, dollars(300)).unwrap());
}

pub fn url_spec(attempts: usize) -> MissionSpec {
    let source = Some(Source { location: Some(Location::Url("https://example.com/repo".into())) });
    MissionSpec { source, target: "main".into(), ..spec(attempts) }
}

fn produced(name: &str) -> JobResult {
    let candidate = Candidate { commit: name.into(), tree: name.into(), ..Candidate::default() };
    JobResult { candidate: Some(candidate), ..JobResult::default() }
}

fn checked(tree: &str, passed: bool) -> JobResult {
    let checks = vec![CheckResult { command: "test".into(), passed, ..CheckResult::default() }];
    JobResult { checks, checked_tree: tree.into(), ..JobResult::default() }
}

/// The plainest scoring that keeps the contract: the first attempt that passed leads.
pub fn advice(facts: TaskFacts) -> Input {
    let evidence = facts.evidence();
    let ids = |states: &[AttemptState]| -> Vec<String> {
        evidence
            .attempts
            .iter()
            .filter(|a| states.contains(&a.state()))
            .map(|a| a.id.clone())
            .collect()
    };
    let check_attempts = ids(&[AttemptState::Checking]);
    let (mut exams, mut hearings, mut additions) = (Vec::new(), Vec::new(), Vec::new());
    // With a judge it asks for one of everything.
    if let Some(judge) = &evidence.policy().judge {
        let passed = ids(&[AttemptState::Passed]);
        exams.extend(
            passed.iter().flat_map(|id| [Exam::tests(id, None), Exam::tests(&passed[0], Some(id))]),
        );
        exams.retain(|exam| evidence.exams.iter().all(|done| done.exam.as_ref() != Some(exam)));
        let unheard =
            (1..=2).filter(|vote| evidence.ballots.iter().all(|ballot| ballot.vote != *vote));
        hearings.extend(unheard.map(|vote| Hearing { vote, ..Hearing::default() }));
        let rewrite =
            Addition { id: "extra".into(), agent: judge.agent.clone(), ..Addition::default() };
        additions.extend(facts.addition("extra").is_none().then_some(rewrite));
    }
    // A red candidate may yet be excused by the base.
    let check_base = evidence.base_scorecard.is_none();
    let settled = check_attempts.is_empty()
        && !(check_base && facts.spec.checks == ["red"])
        && exams.len() + hearings.len() + additions.len() == 0
        && ids(&[AttemptState::Waiting, AttemptState::Parked, AttemptState::Working]).is_empty();
    let leader = ids(&[AttemptState::Passed]).into_iter().next().unwrap_or_default();
    let escalates = settled && leader.is_empty() && evidence.can_escalate;
    let (settled, escalation) =
        (settled && !escalates, if escalates { "None passed." } else { "" }.to_owned());
    let outcome =
        if leader.is_empty() { VerdictOutcome::NoSurvivor } else { VerdictOutcome::OnlySurvivor };
    Input::Advice {
        revision: facts.revision(),
        plan: Box::new(Plan {
            check_attempts,
            check_base,
            settled,
            exams,
            hearings,
            additions,
            escalation,
        }),
        verdict: settled.then(|| Verdict { outcome: outcome.into(), leader, ..Verdict::default() }),
    }
}

/// A check of tests that are numbered up to 4, of which these fail.
pub fn suite(command: &str, failing: &[u32]) -> CheckResult {
    let (failed_ids, passed_ids): (Vec<u32>, Vec<u32>) =
        (0..5).partition(|id| failing.contains(id));
    let (passed, failed) = (passed_ids.len() as u32, failed_ids.len() as u32);
    let tests = TestResults {
        passed,
        failed,
        passed_ids,
        failed_ids,
        names_all: true,
        ..TestResults::default()
    };
    CheckResult {
        command: command.into(),
        passed: failed == 0,
        exit_code: Some((failed > 0).into()),
        tests: Some(tests),
        ..CheckResult::default()
    }
}

struct World {
    spec: MissionSpec,
    state: TaskState,
    /// Effects not yet carried out, other than events.
    outbox: Vec<Action>,
    events: Vec<Event>,
    /// Where the next job is placed.
    next_host: &'static str,
}

impl World {
    fn new(spec: MissionSpec) -> Self {
        let first = start("m", &spec, Admitted::default(), "", Timestamp::default());
        let mut world = Self {
            spec,
            state: TaskState::default(),
            outbox: Vec::new(),
            events: Vec::new(),
            next_host: HOST,
        };
        world.store(first);
        world
    }

    fn facts(&self) -> TaskFacts<'_> {
        TaskFacts { mission_id: "m", spec: &self.spec, state: &self.state }
    }

    fn status(&self) -> MissionState {
        self.facts().status().0
    }

    fn store(&mut self, outcome: Outcome) {
        self.state = outcome.state;
        for action in outcome.effects.into_iter().filter_map(|effect| effect.action) {
            match action {
                Action::Record(event) => self.events.push(*event),
                action => self.outbox.push(action),
            }
        }
    }

    fn apply(&mut self, input: Input) -> Result<(), Refusal> {
        step(self.facts(), &input, Timestamp::default()).map(|outcome| self.store(outcome))
    }

    /// A person's decision on what there is now.
    fn decided(&self) -> Decided {
        Decided { by: "root".into(), digest: digest_of([&self.facts().view()]) }
    }

    fn pick(&self, attempt_id: &str) -> Input {
        Input::Pick { attempt_id: attempt_id.to_owned(), decided: self.decided() }
    }

    fn count(&self, is: impl Fn(&Detail) -> bool) -> usize {
        self.events.iter().filter(|event| event.detail.as_ref().is_some_and(&is)).count()
    }

    /// What carrying out an effect leads to, if anything.
    fn reply_to(&self, action: Action) -> Input {
        match action {
            Action::Place(place) => Input::Placed {
                ticket: place.ticket,
                host: self.next_host.into(),
                ranking: Vec::new(),
                reassigned: String::new(),
            },
            Action::Enqueue(offer) => Input::Claim { ticket: offer.ticket, host: offer.host },
            Action::Consult(_) => advice(self.facts()),
            Action::Record(_) | Action::Review(_) => {
                unreachable!("events are kept apart, and a race has no graph")
            }
        }
    }

    /// Carries out every effect, so that every job issued is running.
    fn flush(&mut self) {
        while !self.outbox.is_empty() {
            let action = self.outbox.remove(0);
            let _ = self.apply(self.reply_to(action));
        }
    }

    fn running(&self) -> Vec<(JobKind, &str)> {
        let jobs = self.state.jobs.iter().filter(|job| job.state() == JobState::Running);
        jobs.map(|job| (job.kind(), job.attempt_id.as_str())).collect()
    }

    fn ticket(&self, kind: JobKind, attempt_id: &str) -> Ticket {
        self.facts()
            .ticket(self.facts().jobs(kind, attempt_id).next_back().expect("the job was issued"))
    }

    fn finish(&mut self, kind: JobKind, attempt_id: &str, result: JobResult) {
        self.flush();
        let ticket = self.ticket(kind, attempt_id);
        self.apply(Input::Finish { ticket, host: HOST.into(), result: Box::new(result) }).unwrap();
        self.flush();
    }
}

pub fn landing_on(onto: &str) -> crate::delivery::Request {
    crate::delivery::Request { target: "main".into(), onto: onto.into(), ..Default::default() }
}
