//! Specs for tests, as a caller would submit them.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::source::Location;
use regatta_proto::{Agent, Amount, AttemptSpec, Budget, MissionSpec, Source, TaskSpec};

/// A race of `cmd` agents with one check.
pub fn spec(attempts: usize) -> MissionSpec {
    let agent = Agent { name: "cmd".into(), command: "true".into(), ..Agent::default() };
    let attempt = AttemptSpec { entrant: Some(Entrant::Agent(agent)), ..AttemptSpec::default() };
    MissionSpec {
        source: Some(Source { location: Some(Location::Path("/repo".into())) }),
        base: "b".repeat(40),
        checks: vec!["test".into()],
        tasks: vec![TaskSpec {
            prompt: "Fix it".into(),
            attempts: vec![attempt; attempts],
            ..TaskSpec::default()
        }],
        ..MissionSpec::default()
    }
}

/// So many whole ones.
pub fn dollars(whole: u64) -> Amount {
    Amount { micro_usd: Some(whole * 1_000_000), tokens: None }
}

/// A race of Claude Code with each of these models, for so many dollars.
pub fn budgeted(models: &[&str], total: u64) -> MissionSpec {
    let mut spec = spec(models.len());
    for (attempt, model) in spec.tasks[0].attempts.iter_mut().zip(models) {
        let agent = Agent { name: "claude".into(), model: (*model).into(), ..Agent::default() };
        attempt.entrant = Some(Entrant::Agent(agent));
    }
    MissionSpec {
        budget: Some(Budget { total: Some(dollars(total)), ..Budget::default() }),
        ..spec
    }
}
