//! Admitting a fan-out: its recipe, and each item of its inventory.

use std::io::BufRead;

use regatta_engine::mission::items::template;
use regatta_graph::item::{self, Fields};
use regatta_graph::rows;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::probe::Test;
use regatta_proto::{
    Agent, AttemptSpec, Caller, Item, MissionSpec, Recipe, Row, RowAction, TaskSpec,
};
use regatta_runtime::{Problem, ids};

use super::fields::{Checked, commit_id, is_stored, require, text};
use super::graph;

const MAX_ITEMS: u32 = 1_000_000;
const MAX_INVENTORY_BYTES: u64 = 512 << 20;
const DEFAULT_CONCURRENCY: u32 = 2;
const MAX_CONCURRENCY: u32 = 256;
const MAX_NAMED: usize = 16;

/// Checks a spec's fan-out, if it has one, and fills in its defaults.
pub fn admit(spec: &mut MissionSpec) -> Checked {
    let Some(fanout) = &mut spec.fanout else { return Ok(()) };
    let field = |name: &str| format!("spec.fanout.{name}");
    require(spec.tasks.is_empty(), "spec.tasks", "a fan-out's tasks come from its inventory")?;
    let (plan, inventory) = (fanout.recipe().clone(), fanout.inventory().clone());
    recipe(&plan)?;
    // A change has to be captured and checked, which is what an attempt is for.
    if plan.keeps_changes() && fanout.attempts.is_empty() && !plan.command.is_empty() {
        let agent =
            Agent { name: "cmd".to_owned(), command: plan.command.clone(), ..Agent::default() };
        fanout
            .attempts
            .push(AttemptSpec { entrant: Some(Entrant::Agent(agent)), ..AttemptSpec::default() });
    }
    let has_tasks = !fanout.attempts.is_empty();
    require(
        has_tasks || !plan.command.is_empty(),
        field("recipe.command"),
        "a fan-out needs a command or an agent",
    )?;
    let most = if has_tasks { graph::MAX_TASKS as u32 } else { MAX_ITEMS };
    require(
        inventory.count <= most,
        field("inventory.count"),
        format!("this fan-out may have at most {most} items"),
    )
    .map_err(|problem| problem.with_hint("split the inventory, or take some of it with --limit"))?;
    let is_blob = inventory
        .items
        .as_ref()
        .is_some_and(|blob| is_stored(blob) && blob.size <= MAX_INVENTORY_BYTES);
    require(
        is_blob,
        field("inventory.items"),
        "an inventory must be a blob of at most 512 MiB from LedgerService.PutBlob",
    )?;
    let too_many = format!("at most {MAX_CONCURRENCY} items can be under way at once");
    require(fanout.concurrency <= MAX_CONCURRENCY, field("concurrency"), &too_many)?;
    require(fanout.hosts.len() <= MAX_CONCURRENCY as usize, field("hosts"), too_many)?;
    fanout.concurrency =
        if fanout.concurrency == 0 { DEFAULT_CONCURRENCY } else { fanout.concurrency };
    if !plan.keeps_changes() {
        require(
            !spec.land,
            "spec.land",
            "the recipe keeps no changes, so there is nothing to land",
        )?;
        spec.checks.clear();
    }
    if has_tasks {
        let mut sample =
            TaskSpec { prompt: plan.prompt.clone() + &plan.command, ..template(fanout, 1) };
        sample.writes.take_if(|_| plan.keeps_changes());
        graph::task("spec.fanout", &mut sample, &spec.checks)?;
        fanout.attempts = sample.attempts;
    }
    if fanout.replay.is_some() {
        let is_sound = has_tasks && !spec.checks.is_empty() && !spec.land && spec.grant.is_none();
        require(
            is_sound,
            field("replay"),
            "a replay needs attempts and checks, and lands nothing",
        )?;
    }
    let graph = spec.graph.get_or_insert_default();
    require(graph.reviewer.is_none(), "spec.graph.reviewer", "a fan-out has no final review")?;
    (graph.parallel, graph.max_follow_ups) = (fanout.concurrency, Some(0));
    Ok(())
}

fn recipe(recipe: &Recipe) -> Checked {
    let field = |name: &str| format!("spec.fanout.recipe.{name}");
    if !recipe.command.is_empty() {
        text(&field("command"), "the command", &recipe.command)?;
    }
    let counted = format!("a recipe has 1 to {MAX_NAMED} kinds of row, and at most as many probes");
    require(
        (1..=MAX_NAMED).contains(&recipe.kinds.len()) && recipe.probes.len() <= MAX_NAMED,
        field("kinds"),
        counted,
    )?;
    let mut known = rows::BUILT_IN.to_vec();
    for probe in &recipe.probes {
        let (name, field) = (&probe.name, field(&format!("evidence.{}", probe.name)));
        require(
            ids::is_name(name) && !known.contains(&&**name),
            &field,
            format!("`{name}` cannot name a probe"),
        )?;
        let (Test::Command(given) | Test::Ancestor(given) | Test::Commit(given)) =
            probe.test.as_ref().ok_or_else(|| {
                Problem::invalid(&field, "a probe needs one of `command`, `ancestor` and `commit`")
            })?;
        text(&field, "a probe", given)?;
        known.push(name);
    }
    for kind in &recipe.kinds {
        let (name, field) = (&kind.name, field(&format!("kinds.{}", kind.name)));
        let is_free = ids::is_name(name) && !name.eq_ignore_ascii_case(Row::HOLD);
        require(is_free, &field, format!("`{name}` cannot name a kind of row"))?;
        require(RowAction::try_from(kind.action).is_ok(), &field, "the action is unknown")?;
        require(
            !kind.needs.is_empty(),
            &field,
            format!("`{name}` needs no evidence, and only a hold may do without"),
        )?;
        if let Some(unknown) = kind.needs.iter().find(|need| !known.contains(&need.as_str())) {
            return Err(Problem::invalid(
                field,
                format!("there is no evidence called `{unknown}`"),
            )
            .with_hint(format!("use one of {}", known.join(", "))));
        }
    }
    Ok(())
}

/// The items in the lines of an inventory that is said to have `count`, and then any fault in it.
pub fn items(
    lines: impl BufRead,
    count: u32,
    caller: &Caller,
) -> impl Iterator<Item = Result<Item, Problem>> {
    let invalid = |message: String| Problem::invalid("spec.fanout.inventory.items", message);
    let lines = lines.lines().map(|line| Some(line.unwrap_or_default())).chain([None]);
    (1..=count + 1).zip(lines).filter_map(move |(number, line)| match (line, number > count) {
        (None, true) => None,
        (Some(line), false) => Some(match serde_json::from_str(&line) {
            Ok(read) => item(&read, caller).map(|()| read),
            Err(error) => Err(invalid(format!("line {number} is no item: {error}"))),
        }),
        _ => Some(Err(invalid(format!(
            "the inventory does not have the {count} items that it is said to"
        )))),
    })
}

fn item(item: &Item, caller: &Caller) -> Checked {
    let field = "spec.fanout.inventory.items";
    let is_id = !item.id.trim().is_empty()
        && item.id.len() <= item::MAX_ID_BYTES
        && !item.id.contains('\0');
    require(is_id, field, format!("an item's id is 1 to {} bytes of text", item::MAX_ID_BYTES))?;
    let is_object = item.json.len() <= item::MAX_BYTES && Fields::of(item).is_some();
    require(
        is_object,
        field,
        format!("the item `{}` is no JSON object of at most 64 KiB", item.id),
    )?;
    if let Some(case) = &item.case {
        commit_id(field, &case.commit)?;
        require(item.source.is_some(), field, "a case needs a source and a base of its own")?;
        let mut diffs = case.kept.values().map(|work| &work.diff);
        require(
            diffs.all(|diff| diff.as_ref().is_some_and(is_stored)),
            field,
            "kept work needs a diff",
        )?;
    }
    if item.source.is_some() {
        super::source::check(
            &MissionSpec { source: item.source.clone(), ..MissionSpec::default() },
            caller,
        )?;
        commit_id(field, &item.base)?;
    }
    Ok(())
}
