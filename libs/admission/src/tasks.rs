//! Admitting one task, of a race or of a graph: its inputs, its attempts and their agents.

use std::collections::HashSet;

use regatta_agents::Kind;
use regatta_engine::task::MAX_ATTEMPTS;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{Agent, AttemptSpec, InputFile, TaskKind, TaskSpec};
use regatta_runtime::Problem;

use super::MAX_VARIABLES;
use super::approaches;
use super::fields::{Checked, MAX_ID_BYTES, commit_id, id, is_stored, require, text};

/// The longest prompt that a task may have.
pub const MAX_PROMPT_BYTES: usize = 2 << 20;
const MAX_INPUTS: usize = 16;
const MAX_PRIORITY: i32 = 1000;

pub fn admit(place: &str, task: &mut TaskSpec) -> Checked {
    let field = |name: &str| format!("{place}.{name}");
    id(&field("id"), &mut task.id, "race")?;
    require(task.item.is_none(), field("item"), "only a fan-out gives a task an item")?;
    require(TaskKind::try_from(task.kind).is_ok(), field("kind"), "the kind of task is unknown")?;
    let count = task.attempts.len();
    let counted = format!("a race has 1 to {MAX_ATTEMPTS} attempts, not {count}");
    require((1..=MAX_ATTEMPTS).contains(&count), field("attempts"), counted)?;
    let has_agent = task.attempts.iter().any(|attempt| attempt.agent().is_some());
    require(!has_agent || !task.prompt.trim().is_empty(), field("prompt"), "the task is empty")?;
    let too_long = format!("the task is longer than {} MiB", MAX_PROMPT_BYTES >> 20);
    require(task.prompt.len() <= MAX_PROMPT_BYTES, field("prompt"), too_long)?;
    inputs(&field("inputs"), &task.inputs)?;
    require(
        (-MAX_PRIORITY..=MAX_PRIORITY).contains(&task.priority),
        field("priority"),
        format!("a priority is from -{MAX_PRIORITY} to {MAX_PRIORITY}"),
    )?;
    require(
        task.host.bytes().all(|byte| byte.is_ascii_graphic()),
        field("host"),
        "a host's name is ASCII, without spaces",
    )?;
    for approach in &task.approaches {
        text(&field("approaches"), "an approach", approach)?;
    }

    let mut seen = HashSet::new();
    for (index, attempt) in task.attempts.iter_mut().enumerate() {
        let field = |name: &str| field(&format!("attempts[{index}].{name}"));
        self::attempt(field, attempt, index + 1)?;
        require(
            seen.insert(attempt.id.clone()),
            field("id"),
            format!("two attempts have the id `{}`", attempt.id),
        )?;
    }
    approaches::assign(task);
    Ok(())
}

fn inputs(field: &str, inputs: &[InputFile]) -> Checked {
    require(
        inputs.len() <= MAX_INPUTS,
        field,
        format!("a task may have at most {MAX_INPUTS} inputs"),
    )?;
    for (index, InputFile { name, content }) in inputs.iter().enumerate() {
        let field = format!("{field}[{index}]");
        let is_plain = !matches!(&**name, "" | "." | "..")
            && name.len() < 256
            && !name.contains(|c: char| c == '/' || c.is_control());
        require(is_plain, &field, format!("`{name}` is not the name of a file"))?;
        require(
            inputs[..index].iter().all(|earlier| earlier.name != *name),
            &field,
            format!("two inputs have the name `{name}`"),
        )?;
        require(
            content.as_ref().is_some_and(is_stored),
            &field,
            "an input must be a blob from LedgerService.PutBlob",
        )?;
    }
    Ok(())
}

fn attempt(field: impl Fn(&str) -> String, attempt: &mut AttemptSpec, number: usize) -> Checked {
    let entrant = match &attempt.entrant {
        Some(Entrant::Agent(given)) => {
            agent(&field("agent"), given).map(|()| given.known_as().to_owned())?
        }
        Some(Entrant::Patch(patch)) => {
            require(
                patch.diff.as_ref().is_some_and(is_stored),
                field("patch.diff"),
                "a patch must be a blob from LedgerService.PutBlob",
            )?;
            "patch".to_owned()
        }
        Some(Entrant::Branch(branch)) => {
            commit_id(&field("branch.commit"), &branch.commit).map(|()| "branch".to_owned())?
        }
        None => {
            return Err(Problem::invalid(
                field("agent"),
                "an attempt needs an agent, a patch or a branch",
            ));
        }
    };
    id(&field("id"), &mut attempt.id, &format!("{entrant}-{}", number))?;
    let is_reserved = attempt.id == "test-writer"
        || attempt.id.starts_with("judge-")
        || attempt.id.rsplit_once("-round-").is_some_and(|(_, round)| round.parse::<u32>().is_ok())
        || attempt.id.ends_with("-repair");
    require(
        !is_reserved,
        field("id"),
        format!(
            "the id `{}` is of a kind that is kept for attempts which a policy adds",
            attempt.id
        ),
    )?;
    Ok(())
}

/// A candidate that is to join a race, in a round with feedback for `others`.
pub fn entry(entry: &AttemptSpec, others: &[String]) -> Checked {
    let is_ready_made = entry.agent().is_none() && !entry.id.is_empty() && others.is_empty();
    require(
        is_ready_made,
        "entry",
        "an entry is a patch or a branch with an id, and has a round to itself",
    )?;
    attempt(|name| format!("entry.{name}"), &mut entry.clone(), 0)
}

pub fn agent(field: &str, agent: &Agent) -> Checked {
    let kind = Kind::named(&agent.name).ok_or_else(|| {
        Problem::invalid(field, format!("there is no agent called `{}`", agent.name))
            .with_hint(format!("use one of {}", Kind::ALL.map(Kind::name).join(", ")))
    })?;
    if kind.takes_command() {
        let whose = if kind == Kind::Acp { "an `acp:`" } else { "a `cmd:`" };
        text(field, &format!("the command of {whose} agent"), &agent.command)?;
        if !agent.interactive_command.is_empty() {
            text(field, "an interactive command", &agent.interactive_command)?;
        }
        id(field, &mut agent.alias.clone(), "cmd")?;
        let too_many = format!("at most {MAX_VARIABLES} variables can be passed on");
        require(agent.env.len() <= MAX_VARIABLES, field, too_many)?;
    } else {
        let is_plain = [&agent.command, &agent.interactive_command, &agent.alias]
            .iter()
            .all(|command| command.is_empty());
        require(
            is_plain && agent.env.is_empty(),
            field,
            "only a `cmd` or `acp` agent takes a command, an alias or variables",
        )?;
    }
    require(
        !kind.is_built_in() || !agent.model.is_empty(),
        field,
        format!("`{}` has no model of its own", agent.name),
    )
    .map_err(|error| error.with_hint(format!("name one, as in {}:MODEL", agent.name)))?;
    for model in [&agent.model, &agent.repair_model] {
        let is_odd = model.starts_with('-') || model.contains(char::is_control);
        require(!is_odd, field, format!("`{model}` is not the name of a model"))?;
    }
    let is_word = agent.effort.len() <= MAX_ID_BYTES
        && agent.effort.bytes().all(|byte| byte.is_ascii_alphanumeric());
    require(
        is_word,
        field,
        format!("`{}` is not a reasoning effort, such as low or high", agent.effort),
    )
}
