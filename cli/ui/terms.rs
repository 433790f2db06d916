//! A mission's terms: in brief as it starts, and in full for whoever has to approve them.

use bytesize::ByteSize;
use regatta_proto::{
    Access, Agent, Fanout, Host, Mission, MissionSpec, Permissions, PickMode, Policy, PullGrant,
    TaskKind, TaskSpec, Terms, time,
};

use super::sheet::{LABEL_WIDTH, Sheet};
use super::{Printer, Table, budget, text};
use regatta_client::detect::Detected;

/// The columns before a section's lines.
const INDENT: usize = 11;
const APPROACH_WIDTH: usize = 48;

pub fn announce(printer: Printer, mission: &Mission, hosts: &[Host], detected: &Detected) {
    let Some(spec) = &mission.spec else { return };
    let mut sheet = Sheet::default();
    sheet.add("base", [base(spec)]);
    let mut lineup = Table::default();
    for attempt in
        spec.tasks.iter().filter(|_| spec.graph.is_none()).flat_map(|task| &task.attempts)
    {
        lineup.row([
            attempt.id.clone(),
            text::clipped(&attempt.label(), LABEL_WIDTH),
            text::clipped(&attempt.approach, APPROACH_WIDTH),
        ]);
    }
    let width = console::Term::stderr()
        .size_checked()
        .map_or(usize::MAX, |(_, columns)| usize::from(columns).saturating_sub(INDENT));
    sheet.add("lineup", lineup.render("").lines().map(|line| text::clipped(line, width)));
    conditions(&mut sheet, spec, hosts, detected, LABEL_WIDTH);
    sheet.add("cost", budget::price(spec, mission.estimate));
    sheet.add("landing", spec.land.then(|| format!("on {}", spec.target)).or(publication(spec)));
    printer.notes(&format!(
        "Mission {}: {}\n{}\n",
        mission.id,
        text::safe(&mission.title),
        sheet.render()
    ));
}

/// With nothing cut short.
pub fn terms(terms: &Terms, hosts: &[Host]) -> String {
    let (spec, mut sheet) = (&terms.spec.clone().unwrap_or_default(), Sheet::default());
    sheet.add("for", [&spec.holder]);
    sheet.add("base", [base(spec)]);
    sheet.add("goal", spec.graph.iter().map(|graph| &graph.objective));
    spec.tasks.iter().for_each(|each| task(&mut sheet, each, spec.graph.is_some()));
    conditions(&mut sheet, spec, hosts, &Detected::default(), usize::MAX);
    sheet.add("cost", budget::price(spec, terms.estimate));
    let access = spec.access.clone().unwrap_or_default();
    let env = access.env.iter().map(|name| format!("the variable {name}"));
    let writes = access.writable.iter().map(|path| format!("writing to {path}"));
    let fixtures =
        access.allow_secrets.iter().map(|path| format!("adding credentials' shapes in {path}"));
    sheet.add(
        "access",
        env.chain(writes)
            .chain(access.readable.iter().map(|path| format!("reading {path}")))
            .chain(fixtures),
    );
    let memory = (spec.memory > 0).then(|| format!("{} of memory", ByteSize(spec.memory)));
    sheet.add("hosts", spec.labels.iter().map(|label| format!("the label {label}")).chain(memory));
    let picker = if spec.pick() == PickMode::Manual { "by a person" } else { "automatically" };
    let landing =
        if spec.land { format!(", and landed on {}", spec.target) } else { String::new() };
    sheet.add("result", [format!("picked {picker}, left as a branch{landing}")]);
    sheet.add("publish", publication(spec));
    summary(&mut sheet, terms);
    format!("Terms {:.16}\n{}", spec.digest, sheet.render())
}

/// What binds terms, and whether they can start.
pub fn summary(sheet: &mut Sheet, terms: &Terms) {
    sheet.add("prices", terms.spec.iter().map(|spec| &spec.price_version));
    sheet.add("digest", [terms.digest()]);
    let given = format!("given by {}", terms.approver);
    sheet.add("approval", [if terms.approver.is_empty() { &terms.needs_approval } else { &given }]);
}

fn publication(spec: &MissionSpec) -> Option<String> {
    let PullGrant { repository, base, branch_prefix, draft } = spec.grant.as_ref()?;
    let kind = if *draft { "a draft pull request" } else { "a pull request" };
    Some(format!("as {kind} from {branch_prefix}… into {base} of {repository}"))
}

fn base(spec: &MissionSpec) -> String {
    let base = match spec.snapshot_of.as_str() {
        "" => text::short(&spec.base).to_owned(),
        head => format!("{} with your uncommitted changes,", text::short(head)),
    };
    format!("{base} in {}", spec.source().place())
}

fn task(sheet: &mut Sheet, task: &TaskSpec, is_named: bool) {
    let listed = |name: &str, values: &[String]| {
        (!values.is_empty()).then(|| format!("{name}: {}", values.join(", ")))
    };
    let inputs: Vec<String> = task.inputs.iter().map(|input| input.name.clone()).collect();
    let lines = [
        is_named.then(|| format!("[{}]", task.id)),
        Some(task.prompt.clone()),
        Some(task.role_prompt.clone()),
        (task.kind() != TaskKind::Unspecified)
            .then(|| format!("kind: {}", text::words(task.kind().as_str_name()))),
        listed("needs", &task.needs),
        task.writes
            .as_ref()
            .map(|paths| listed("writes", &paths.patterns).unwrap_or("read-only".to_owned())),
        listed("inputs", &inputs),
        listed("checks", &task.checks),
    ];
    sheet.add("task", lines.into_iter().flatten());
    sheet.add(
        "lineup",
        task.attempts.iter().map(|attempt| {
            let repairer =
                attempt.agent().map(|agent| &agent.repair_model).filter(|model| !model.is_empty());
            let repairs =
                repairer.map(|model| format!(", repairing with {model}")).unwrap_or_default();
            format!("{}  {}{repairs}  {}", attempt.id, attempt.label(), attempt.approach)
        }),
    );
}

/// What holds for all of a mission's tasks. Agents are named in at most `width` columns.
fn conditions(
    sheet: &mut Sheet,
    spec: &MissionSpec,
    hosts: &[Host],
    detected: &Detected,
    width: usize,
) {
    let label = |agent: &Agent| text::clipped(&agent.label(), width);
    let found = || detected.checks.iter().chain(&detected.setup).chain(&detected.setup_elsewhere);
    let chosen = |command: &String| match found().find(|found| found.command == *command) {
        Some(found) => format!("{command}  (chosen from {})", found.from),
        None => command.clone(),
    };
    if let Some(fanout) = &spec.fanout {
        items(sheet, fanout, label);
    } else if let Some(graph) = &spec.graph {
        let attempts =
            text::count(spec.tasks.iter().map(|task| task.attempts.len()).sum(), "attempt");
        let (tasks, more) = (spec.tasks.len(), graph.max_follow_ups());
        sheet.add(
            "tasks",
            [format!("{tasks}, with {attempts} in all; agents may add up to {more} more tasks")],
        );
        sheet.add("reviewer", graph.reviewer.iter().map(label));
    }
    sheet.add(
        "session",
        spec.session.iter().map(|session| {
            let has_others = spec
                .tasks
                .iter()
                .flat_map(|task| &task.attempts)
                .filter_map(|attempt| attempt.agent())
                .any(|agent| agent.name != session.agent);
            format!(
                "{} forks {}{}",
                session.agent,
                session.id,
                if has_others { "; other agents are told how it ended" } else { "" }
            )
        }),
    );
    sheet.add("setup", [chosen(&spec.setup)]);
    sheet.add("reads", [spec.siblings.join(", ")]);
    sheet.add("format", [&spec.format]);
    sheet.add("hooks", spec.no_verify.then_some("are skipped"));
    sheet.add(
        "checks",
        match spec.checks.as_slice() {
            [] if spec.fanout.is_some() => Vec::new(),
            [] if spec.graph.is_some() => vec!["only each task's own".to_owned()],
            [] => {
                vec!["none: nothing will count as verified, and the pick will be yours".to_owned()]
            }
            checks => checks.iter().map(chosen).collect(),
        },
    );
    let [agent, check] = [spec.agent_timeout, spec.check_timeout]
        .map(|timeout| humantime::format_duration(time::to_std(timeout)));
    sheet.add(
        "timeout",
        [match &spec.fanout {
            Some(fanout) if fanout.attempts.is_empty() => format!("{agent} for each item"),
            _ => format!("{agent} for each agent, {check} for each check"),
        }],
    );
    sheet.add("sandbox", spec.access.iter().flat_map(sandbox));
    sheet.add("budget", budget::limits(spec, hosts));
    sheet.add("policy", policy(spec.policy(), label));
}

/// Where it differs from the usual one.
fn items(sheet: &mut Sheet, fanout: &Fanout, label: impl Fn(&Agent) -> String) {
    let (inventory, recipe) = (fanout.inventory(), fanout.recipe());
    let of = if inventory.total > inventory.count {
        format!(" of {}", inventory.total)
    } else {
        String::new()
    };
    sheet.add(
        "items",
        [format!(
            "{}{of} from {}, {} at once",
            inventory.count, inventory.source, fanout.concurrency
        )],
    );
    sheet.add(
        "recipe",
        Some(format!("{} ({:.10})", recipe.name, recipe.digest))
            .filter(|_| !recipe.digest.is_empty()),
    );
    sheet.add("each", [&recipe.command]);
    let agents = fanout
        .attempts
        .iter()
        .filter_map(|attempt| attempt.agent())
        .filter(|_| recipe.command.is_empty());
    sheet.add("lineup", agents.map(label));
    sheet.add(
        "changes",
        [match (recipe.keeps_changes(), recipe.scratch) {
            (true, _) => "are checked, and merged",
            (false, true) => "are thrown away; `--recipe migrate` keeps them",
            (false, false) => "are not allowed",
        }],
    );
    sheet.add("hosts", [fanout.hosts.join(", ")]);
}

fn sandbox(access: &Access) -> Vec<String> {
    let networks = [
        ("agents", &access.agent_network),
        ("the setup", &access.setup_network),
        ("checks", &access.check_network),
    ];
    let closed = networks.into_iter().filter_map(|(whose, network)| {
        match network.as_ref()?.hosts.as_slice() {
            [] => Some(format!("no network for {whose}")),
            hosts => Some(format!("only {} for {whose}", hosts.join(", "))),
        }
    });
    let is_unusual =
        matches!(access.permissions(), Permissions::ReadOnly | Permissions::Unrestricted);
    let others = [
        is_unusual.then(|| {
            format!(
                "agents are {}",
                access
                    .permissions()
                    .as_str_name()
                    .trim_start_matches("PERMISSIONS_")
                    .to_lowercase()
                    .replace('_', "-")
            )
        }),
        (!access.image.is_empty()).then(|| format!("in the image {}", access.image)),
        access.sql.then(|| "agents can read the project's database; an MCP tool that you have allowed them is outside its guard".to_owned()),
    ];
    closed.chain(others.into_iter().flatten()).collect()
}

/// What the policy may spend beyond the lineup, or leave undone.
fn policy(policy: &Policy, label: impl Fn(&Agent) -> String) -> Vec<String> {
    let judge = policy.judge.as_ref().map(|judge| {
        let names = judge.agents().map(&label).collect::<Vec<_>>().join(" or ");
        let readings = match judge.votes {
            0 => "one reading, and more only if that is in doubt".to_owned(),
            votes => text::count(votes as usize, "reading"),
        };
        format!(
            "{names} judges, with {readings}{}",
            if judge.rewrite { ", after a rewrite" } else { "" }
        )
    });
    let judge = judge
        .or(policy.judge_unfunded.then(|| "no judge: the budget has no room for one".to_owned()));
    let lines = [
        (policy.escalate > 0).then(|| {
            format!("attempts start {} at a time, until one is tested or judged", policy.escalate)
        }),
        policy.test_writer.as_ref().map(|writer| format!("{} writes tests", label(writer))),
        judge,
        policy.repair.then(|| "if none survives, each agent gets one more try".to_owned()),
        policy.first.then(|| "the first survivor ends the race".to_owned()),
    ];
    lines.into_iter().flatten().collect()
}
