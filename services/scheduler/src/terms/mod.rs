//! A mission's terms: its spec with the prices pinned, the budget shared out, and one digest over all.

mod judge;

use prost::Message;
use regatta_agents::{Kind, can_be_capped};
use regatta_money::Tariff;
use regatta_proto::source::Location;
use regatta_proto::{Amount, Budget, MissionSpec, PriceTable, Upload};
use regatta_runtime::{Problem, ids};

use crate::rules::Rules;
use regatta_admission::{Checked, refused, require};
use regatta_engine::mission::{final_review, items};
use regatta_engine::task::{Purses, TaskFacts, TaskState, spec_of};

const MAX_TASK_KEY_BYTES: usize = 256;

/// Completes an admitted spec that `holder` has submitted.
pub fn settle(mut spec: MissionSpec, holder: &str, rules: &Rules) -> Result<MissionSpec, Problem> {
    let is_plain =
        spec.task_key.len() <= MAX_TASK_KEY_BYTES && !spec.task_key.contains(char::is_control);
    require(
        is_plain,
        "spec.task_key",
        format!("a task's key is up to {MAX_TASK_KEY_BYTES} bytes of plain text"),
    )?;
    let is_priced = spec
        .agents()
        .filter_map(|agent| Kind::named(&agent.name))
        .any(|kind| kind != Kind::Command);
    spec.price_version = if is_priced { rules.prices.version.clone() } else { String::new() };
    holder.clone_into(&mut spec.holder);
    let mut spec = judge::appoint(spec, |mut spec| {
        spec.budget
            .take()
            .iter()
            .try_for_each(|given| share_out(&mut spec, given, &rules.prices))?;
        Ok(spec)
    })?;
    require_budget(&spec, rules)?;
    spec.digest = digest(&spec);
    Ok(spec)
}

/// Protobuf's encoding has fields in order, maps sorted and defaults left out, so it is canonical
/// here, and stays so when fields are added.
fn digest(spec: &MissionSpec) -> String {
    let mut terms = MissionSpec { digest: String::new(), ..spec.clone() };
    // Having no judge is the same terms, whether or not that was asked for.
    terms.policy.iter_mut().for_each(|policy| policy.no_judge = false);
    // The base binds the content, however it was packed and wherever it was checked out.
    if let Some(Location::Upload(upload)) =
        terms.source.as_mut().and_then(|source| source.location.as_mut())
    {
        *upload = Upload {
            bundles: Vec::new(),
            lfs_objects: Vec::new(),
            branches: Default::default(),
            checkout: String::new(),
            ..upload.clone()
        };
    }
    // The same items are the same terms, whenever they were read.
    terms
        .fanout
        .iter_mut()
        .flat_map(|fanout| &mut fanout.inventory)
        .for_each(|inventory| inventory.read_time = None);
    ids::sha256(terms.encode_to_vec())
}

/// Stands for a race's task in its repository.
pub fn task_identity(spec: &MissionSpec) -> String {
    let repository = spec.source().repository();
    let entrants: Vec<_> =
        spec.tasks[0].attempts.iter().map(|attempt| attempt.encode_to_vec()).collect();
    ids::sha256(match spec.task_key.as_str() {
        "" => {
            format!("{:?}", (repository, &spec.base, &spec.tasks[0].prompt, &spec.checks, entrants))
        }
        key => format!("{:?}", (repository, key)),
    })
}

pub fn check_amount(field: &str, amount: Amount) -> Checked {
    let is_sound = !amount.is_used_up() && amount.map(|figure| figure.min(Amount::MAX)) == amount;
    require(is_sound, field, "a budget must be more than zero, and at most a billion dollars")
}

fn share_out(spec: &mut MissionSpec, given: &Budget, prices: &PriceTable) -> Checked {
    let (total, attempt) = (given.total.unwrap_or_default(), given.attempt.unwrap_or_default());
    check_amount("spec.budget.total", total)?;
    check_amount("spec.budget.attempt", attempt)?;
    let measures = total.plus(attempt);
    require(
        !measures.is_empty(),
        "spec.budget",
        "a budget needs a total, or an amount for each attempt",
    )?;
    if let Some(agent) = spec.agents().find(|agent| !can_be_capped(agent)) {
        let message = format!(
            "`{}` does not tell what it spends, so it cannot be held to a budget",
            agent.label()
        );
        return Err(refused("CANNOT_CAP", message).with_hint(
            "leave that agent out, or leave the budget out and limit the race with --timeout",
        ));
    }

    let mut budget = Budget { total: given.total, attempt: given.attempt, ..Budget::default() };
    // A total is kept call by call. Without one, an agent's last call comes on top of its own budget.
    let untotalled = attempt.zip(total, |each, total| each.filter(|_| total.is_none()));
    for agent in spec.agents().flat_map(|agent| [agent.clone(), agent.repairer()]) {
        let tariff = Tariff::of(prices, agent.priced_as());
        if measures.micro_usd.is_some() && !tariff.has_rates() {
            let model = &agent.model;
            let message = format!(
                "the model `{model}` has no price, so it cannot be given a budget in dollars"
            );
            return Err(refused("NO_PRICE", message).with_hint(format!(
                "add [prices.\"{model}\"] to your own config, or cap its tokens with --token-budget"
            )));
        } else if !untotalled.is_empty() {
            let reserve = tariff.reserve().in_measures_of(untotalled);
            budget.reserves.insert(agent.priced_as().to_owned(), reserve);
        }
    }
    spec.budget = Some(budget.clone());
    let purses = purses(spec);
    let too_small = |why: String| {
        refused("BUDGET_TOO_SMALL", format!("the budget is too small: {why}"))
            .with_hint("raise it, or enter fewer attempts or cheaper models")
    };
    let asked = purses.shares(attempt).beyond(total);
    if !asked.is_empty() {
        let has = total.in_measures_of(asked);
        return Err(too_small(format!(
            "the attempts' budgets come to {asked}, with {has} to spend"
        )));
    }
    let shared = purses.split(&Budget::default(), total);
    let each = shared.and_then(|shared| shared.share).unwrap_or(Amount::ZERO.in_measures_of(total));
    for agent in spec.agents() {
        let lacking = Tariff::of(prices, agent.priced_as()).smallest_call().beyond(each);
        if !lacking.is_empty() {
            let (label, has) = (agent.label(), each.in_measures_of(lacking));
            return Err(too_small(format!(
                "each attempt would have {has}, and one call of `{label}` needs at least {lacking}"
            )));
        }
    }
    budget = purses
        .split(&budget, total)
        .ok_or_else(|| too_small("a share would be nothing".to_owned()))?;
    let total = total.zip(budget.worst_case.unwrap_or_default(), Option::or);
    require(
        total.map(|figure| figure.min(Amount::MAX)) == total,
        "spec.budget.attempt",
        "the attempts' budgets come to more than a billion dollars",
    )?;
    spec.budget = Some(Budget { total: Some(total), ..budget });
    Ok(())
}

/// Of all its tasks together.
fn purses(spec: &mut MissionSpec) -> Purses {
    let state = &TaskState::default();
    let of = |spec: &MissionSpec| TaskFacts { mission_id: "", spec, state }.purses();
    if spec.graph.is_none() {
        return of(spec);
    } else if let Some(fanout) = &spec.fanout {
        let each = of(&spec_of(spec, &items::template(fanout, 1), state));
        return each.for_items(fanout.inventory().count.into(), fanout.concurrency.into());
    }
    let tasks = std::mem::take(&mut spec.tasks);
    let all = tasks.iter().cloned().chain(final_review(spec));
    let purses =
        all.map(|task| of(&spec_of(spec, &task, state))).fold(Purses::default(), Purses::plus);
    spec.tasks = tasks;
    purses
}

/// An agent that cannot be capped can run only without a budget, but that does not free the others from a required one.
pub fn require_budget(spec: &MissionSpec, rules: &Rules) -> Checked {
    let periods = rules.periods_of(&spec.holder);
    let (total, limited) = (
        spec.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default(),
        periods.day.plus(periods.month),
    );
    let lacking = limited.zip(total, |limit, has| limit.filter(|_| has.is_none()));
    let could_be_capped = spec.agents().next().is_some() && spec.agents().all(can_be_capped);
    let (what, flag) = match lacking {
        _ if !could_be_capped => return Ok(()),
        Amount { micro_usd: Some(_), .. } => ("a budget in dollars", "--budget"),
        Amount { tokens: Some(_), .. } => ("a budget in tokens", "--token-budget"),
        _ if rules.requires_budget && total.is_empty() => {
            ("a budget", "--budget or --token-budget")
        }
        _ => return Ok(()),
    };
    Err(refused(
        "BUDGET_REQUIRED",
        format!("policy requires {what}, and every agent here can be held to one"),
    )
    .with_hint(format!("give {flag}")))
}

/// Why terms with this total need an approval, if they do.
pub fn needs_approval(spec: &MissionSpec, total: Amount, rules: &Rules) -> Option<String> {
    let above = Amount { micro_usd: Some(rules.approve_above?), tokens: None };
    spec.agents().next()?;
    let could_cost = match total.in_measures_of(above) {
        money if money.is_empty() => "has no budget in dollars".to_owned(),
        money if money.fits(above) => return None,
        money => format!("may spend {money}"),
    };
    Some(format!("the mission {could_cost}, and policy wants an approval above {above}"))
}

#[cfg(test)]
mod tests {
    use regatta_proto::attempt_spec::Entrant;
    use regatta_proto::{Agent, Bundle, Judge, Source};

    use super::*;
    use regatta_testkit::specs::{budgeted, dollars, spec};

    fn settled(spec: MissionSpec) -> Result<MissionSpec, Problem> {
        settle(regatta_admission::admit(spec)?, "root", &Rules::default())
    }

    fn agents_mut(spec: &mut MissionSpec) -> impl Iterator<Item = &mut Agent> {
        spec.tasks[0].attempts.iter_mut().filter_map(|attempt| match &mut attempt.entrant {
            Some(Entrant::Agent(agent)) => Some(agent),
            _ => None,
        })
    }

    fn unjudged(mut spec: MissionSpec) -> MissionSpec {
        spec.policy.get_or_insert_default().no_judge = true;
        spec
    }

    #[test]
    fn the_model_agents_that_race_are_the_judges_that_the_budget_has_room_for() {
        let judges = |names: &[&str], total: u64| {
            let mut spec = budgeted(&vec![""; names.len()], total);
            agents_mut(&mut spec).zip(names).for_each(|(agent, name)| agent.name = (*name).into());
            let policy = settled(spec).unwrap().policy.unwrap();
            let judges: Vec<&str> =
                policy.judge.iter().flat_map(Judge::agents).map(|agent| &*agent.name).collect();
            (judges.join(" "), policy.judge_unfunded)
        };
        assert_eq!(judges(&["codex", "claude", "claude"], 5), ("claude codex".into(), false));
        assert_eq!(judges(&["codex"; 7], 5), (String::new(), true));
        for without in [spec(2), unjudged(budgeted(&["opus"], 500))] {
            let policy = settled(without).unwrap().policy.unwrap();
            assert_eq!((policy.judge, policy.judge_unfunded), (None, false));
        }
    }

    fn share(spec: MissionSpec) -> String {
        settled(spec).map_or_else(
            |problem| problem.message,
            |terms| terms.budget.unwrap().share.unwrap().to_string(),
        )
    }

    #[test]
    fn all_of_the_total_is_shared_out_and_the_judge_has_a_ninth() {
        assert_eq!(share(unjudged(budgeted(&["opus"; 2], 5))), "$2.50");
        assert_eq!(share(budgeted(&["opus"; 2], 9)), "$4.00");
        assert_eq!(share(budgeted(&["opus"], 9)), "$8.00");

        let mut each = unjudged(budgeted(&["opus"; 2], 9));
        each.budget.as_mut().unwrap().attempt = Some(dollars(5));
        assert!(share(each).ends_with("come to $10.00, with $9.00 to spend"));
        assert!(share(budgeted(&["opus"; 10], 1)).ends_with("`claude:opus` needs at least $0.35"));
    }

    #[test]
    fn without_a_total_each_agents_last_call_comes_on_top_of_its_own_budget() {
        // The costliest call to this model is $0.72.
        let mut spec = unjudged(budgeted(&["claude-haiku-4-5"; 2], 0));
        spec.budget = Some(Budget { attempt: Some(dollars(1)), ..Budget::default() });
        assert_eq!(settled(spec).unwrap().budget.unwrap().total.unwrap().to_string(), "$3.44");
    }

    #[test]
    fn a_budget_changes_no_model() {
        let spec = settled(budgeted(&["", "sonnet"], 5)).unwrap();
        assert_eq!(Vec::from_iter(spec.agents().map(|agent| &*agent.model)), ["", "sonnet", ""]);
    }

    #[test]
    fn prices_are_pinned_for_every_agent_that_reports_tokens() {
        let is_pinned = |name: &str| {
            let mut spec = MissionSpec { budget: None, ..budgeted(&[""], 10) };
            agents_mut(&mut spec).for_each(|agent| agent.name = name.into());
            !settle(spec, "root", &Rules::default()).unwrap().price_version.is_empty()
        };
        assert_eq!(["claude", "gemini", "cmd"].map(is_pinned), [true, true, false]);
    }

    #[test]
    fn any_edit_changes_the_digest_and_packing_does_not() {
        let digest = |edit: fn(&mut MissionSpec)| {
            let upload = Upload { repository: "r".into(), ..Upload::default() };
            let mut spec = MissionSpec {
                source: Some(Source { location: Some(Location::Upload(upload)) }),
                ..budgeted(&["opus", "sonnet"], 50)
            };
            edit(&mut spec);
            settled(spec).unwrap().digest
        };
        let edits: [fn(&mut MissionSpec); 11] = [
            |_| {},
            |spec| spec.tasks[0].prompt.push('!'),
            |spec| spec.base = "c".repeat(40),
            |spec| spec.setup = "make".into(),
            |spec| spec.checks.push("lint".into()),
            |spec| spec.tasks[0].attempts.reverse(),
            |spec| agents_mut(spec).for_each(|agent| agent.repair_model = "fable".into()),
            |spec| spec.access.get_or_insert_default().env.push("SECRET".into()),
            |spec| spec.agent_timeout = Some(std::time::Duration::from_secs(9).into()),
            |spec| spec.budget.as_mut().unwrap().total = Some(dollars(51)),
            |spec| (spec.land, spec.target) = (true, "main".into()),
        ];
        assert_eq!(std::collections::BTreeSet::from(edits.map(digest)).len(), edits.len());
        let repacked = digest(|spec| {
            if let Some(Location::Upload(upload)) = &mut spec.source.as_mut().unwrap().location {
                upload.bundles.push(Bundle::default());
            }
        });
        assert_eq!(repacked, digest(|_| {}));
    }

    #[test]
    fn an_agent_without_a_cap_is_no_way_round_a_required_budget() {
        let rules = Rules { requires_budget: true, ..Rules::default() };
        let reason = |spec| {
            settle(regatta_admission::admit(spec).unwrap(), "root", &rules)
                .err()
                .map(|problem| problem.reason)
        };
        let mut lineup = MissionSpec { budget: None, ..budgeted(&["opus"], 50) };
        assert_eq!(reason(lineup.clone()).unwrap(), "BUDGET_REQUIRED");
        lineup.tasks[0].attempts.extend(spec(1).tasks.remove(0).attempts);
        assert_eq!(reason(lineup.clone()), None);
        assert_eq!(
            reason(MissionSpec { budget: budgeted(&[], 50).budget, ..lineup }).unwrap(),
            "CANNOT_CAP"
        );
    }
}
