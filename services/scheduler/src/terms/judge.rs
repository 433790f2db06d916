//! The judge of a mission that names none: the model agents that race, if the budget has room.

use regatta_agents::Kind;
use regatta_proto::{Agent, Judge, MissionSpec, Ranking};
use regatta_runtime::Problem;

/// Gives the spec its judge, and has `share_out` split its budget.
pub fn appoint(
    mut spec: MissionSpec,
    share_out: impl Fn(MissionSpec) -> Result<MissionSpec, Problem>,
) -> Result<MissionSpec, Problem> {
    let policy = spec.policy.get_or_insert_default();
    policy.judge_unfunded = false;
    let is_weighed = policy.ranking() != Ranking::Cost;
    let unnamed = policy.judge.take_if(|judge| judge.agent.is_none());
    let Some(judge) = unnamed.filter(|judge| is_weighed || judge.rewrite) else {
        return share_out(spec);
    };
    let able = one_of_each_maker(&spec);
    if able.is_empty() && judge.rewrite {
        let problem = Problem::invalid("spec.policy.judge", "a rewrite needs a judge to write it");
        return Err(problem.with_hint("name one with --judge"));
    }
    let mut without = share_out(spec.clone())?;
    let share = |spec: &MissionSpec| {
        spec.budget.as_ref().and_then(|budget| budget.share).unwrap_or_default()
    };
    // A judge is no use if it leaves the attempts too little to finish with.
    let least = share(&without).map(|measure| measure / 2);
    // Where all together do not fit, the one with the cheapest model may.
    for agents in std::iter::once(&able[..]).chain(able.chunks(1)) {
        let Some((first, others)) = agents.split_first() else { continue };
        spec.policy.get_or_insert_default().judge = Some(Judge {
            agent: Some(first.clone()),
            alternates: others.to_vec(),
            ..judge.clone()
        });
        if let Some(with) = share_out(spec.clone()).ok().filter(|with| least.fits(share(with))) {
            return Ok(with);
        }
    }
    without.policy.get_or_insert_default().judge_unfunded = !able.is_empty();
    Ok(without)
}

/// Among the agents whose work there will be to judge, in an order that does not depend on the lineup's.
fn one_of_each_maker(spec: &MissionSpec) -> Vec<Agent> {
    let tasks =
        spec.tasks.iter().filter(|task| !task.is_read_only()).flat_map(|task| &task.attempts);
    let items = spec
        .fanout
        .iter()
        .filter(|fanout| fanout.recipe().keeps_changes())
        .flat_map(|fanout| &fanout.attempts);
    let mut agents: Vec<&Agent> =
        tasks.chain(items).filter_map(|attempt| attempt.agent()).collect();
    agents.retain(|agent| Kind::named(&agent.name) != Some(Kind::Command));
    agents.sort_by_key(|agent| {
        (Kind::ALL.iter().position(|kind| kind.name() == agent.name), &agent.model)
    });
    let mut judges: Vec<Agent> = Vec::new();
    for agent in agents {
        if judges.iter().all(|judge| judge.maker() != agent.maker()) {
            judges.push(Agent { repair_model: String::new(), ..agent.clone() });
        }
    }
    judges
}
