//! Checks a spec and fills in its defaults, so that nothing later has to doubt it.

pub mod fanout;
mod graph;
pub mod terms;

use std::collections::HashSet;
use std::time::Duration;

use regatta_agents::Kind;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    Access, Agent, AttemptSpec, MissionSpec, Permissions, PickMode, Policy, Ranking, Session,
    TaskKind, TaskSpec, Weights, time,
};
use regatta_runtime::{Problem, ids};

use crate::approaches;
pub use graph::follow_up;

/// The most attempts that a task may have.
pub const MAX_ATTEMPTS: usize = 16;
/// The longest prompt that a task may have.
pub const MAX_PROMPT_BYTES: usize = 2 << 20;
const MAX_CHECKS: usize = 32;
const MAX_LABELS: usize = 32;
/// For a command or an approach. Linux passes no argument of more than 128 KiB.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_ID_BYTES: usize = 40;
const MAX_DIRECTION_BYTES: usize = 64 << 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DEFAULT_CANDIDATE_BYTES: u64 = 100 << 20;
/// A binary file grows by a quarter in a diff, and a blob may have 1 GiB.
const MAX_CANDIDATE_BYTES: u64 = 512 << 20;
const DEFAULT_JUDGE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const DEFAULT_VOTES: u32 = 3;
const MAX_VOTES: u32 = 9;
const MAX_RULES: usize = 100;
const MAX_PRIORITY: i32 = 1000;
const MAX_PATHS: usize = 64;
const MAX_HOSTS: usize = 256;
const MAX_VARIABLES: usize = 256;
const MAX_IMAGE_BYTES: usize = 512;
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

type Checked = Result<(), Problem>;

/// The spec with its defaults filled in, or the first thing that is wrong with it.
pub fn admit(mut spec: MissionSpec) -> Result<MissionSpec, Problem> {
    commit_id("spec.base", &spec.base)?;
    require(
        spec.checks.len() <= MAX_CHECKS,
        "spec.checks",
        format!("a mission may have at most {MAX_CHECKS} checks"),
    )?;
    for (index, check) in spec.checks.iter().enumerate() {
        text(&format!("spec.checks[{index}]"), "a check", check)?;
    }
    if !spec.setup.is_empty() {
        text("spec.setup", "the setup", &spec.setup)?;
    }
    require(!spec.land || !spec.target.is_empty(), "spec.target", "landing needs a target branch")?;
    if !spec.target.is_empty() {
        branch_name("spec.target", &spec.target)?;
    }
    require(
        spec.labels.len() <= MAX_LABELS,
        "spec.labels",
        format!("a mission may ask for at most {MAX_LABELS} labels"),
    )?;
    spec.labels.iter().try_for_each(|label| text("spec.labels", "a label", label))?;
    require(PickMode::try_from(spec.pick).is_ok(), "spec.pick", "the pick mode is unknown")?;
    if spec.pick() == PickMode::Unspecified {
        spec.set_pick(PickMode::Auto);
    }
    timeout("spec.agent_timeout", &mut spec.agent_timeout, DEFAULT_TIMEOUT)?;
    timeout("spec.check_timeout", &mut spec.check_timeout, DEFAULT_TIMEOUT)?;
    timeout("spec.idle_timeout", &mut spec.idle_timeout, DEFAULT_IDLE_TIMEOUT)?;
    if spec.max_candidate_size == 0 {
        spec.max_candidate_size = DEFAULT_CANDIDATE_BYTES;
    }
    let too_large = format!("a candidate can be allowed at most {} MiB", MAX_CANDIDATE_BYTES >> 20);
    require(spec.max_candidate_size <= MAX_CANDIDATE_BYTES, "spec.max_candidate_size", too_large)?;
    paths("spec.setup_inputs", &mut spec.setup_inputs)?;
    paths("spec.build_folders", &mut spec.build_folders)?;
    if !spec.snapshot_of.is_empty() {
        commit_id("spec.snapshot_of", &spec.snapshot_of)?;
    }
    spec.access.iter_mut().try_for_each(access)?;
    policy(spec.policy.get_or_insert_default())?;
    spec.session.iter().try_for_each(session)?;
    spec.grant.iter().try_for_each(|grant| branch_name("spec.grant.base", &grant.base))?;
    require(
        !spec.land || spec.grant.is_none(),
        "spec.grant",
        "a result either lands or is published",
    )?;
    fanout::admit(&mut spec)?;
    let may_be_empty = spec.fanout.is_some() || spec.graph.as_ref().is_some_and(|it| it.draft);
    match spec.tasks.as_mut_slice() {
        [] if !may_be_empty => {
            return Err(Problem::invalid("spec.tasks", "a mission must have a task"));
        }
        [only] if spec.graph.is_none() && !graph::needs_one(only) => task("spec.tasks[0]", only)?,
        _ => graph::admit(&mut spec)?,
    }
    Ok(spec)
}

/// A refusal that is about the mission's circumstances, and no fault in a field.
pub fn refused(reason: &str, message: impl std::fmt::Display) -> Problem {
    Problem::new(tonic::Code::FailedPrecondition, reason, message)
}

/// What a person has to say to agents.
pub fn direction(field: &str, text: &str) -> Checked {
    require(!text.trim().is_empty(), field, format!("the {field} is empty"))?;
    let too_long = format!("the {field} is longer than {} KiB", MAX_DIRECTION_BYTES >> 10);
    require(text.len() <= MAX_DIRECTION_BYTES, field, too_long)
}

fn access(access: &mut Access) -> Checked {
    let field = |name: &str| format!("spec.access.{name}");
    for (name, paths) in [("writable", &access.writable), ("readable", &access.readable)] {
        require(
            paths.len() <= MAX_PATHS,
            field(name),
            format!("at most {MAX_PATHS} paths can be {name}"),
        )?;
        paths.iter().try_for_each(|it| {
            require(it.starts_with('/'), field(name), format!("`{it}` is not an absolute path"))
        })?;
    }
    for network in [&mut access.agent_network, &mut access.setup_network, &mut access.check_network]
        .into_iter()
        .flatten()
    {
        require(
            network.hosts.len() <= MAX_HOSTS,
            field("network"),
            format!("a network may list at most {MAX_HOSTS} hosts"),
        )?;
        for host in &mut network.hosts {
            *host = host.trim().to_lowercase();
            let name = host.strip_prefix("*.").unwrap_or(host);
            let is_name = (1..=260).contains(&name.len())
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it));
            require(is_name, field("network"), format!("`{host}` is not a host")).map_err(
                |it| {
                    it.with_hint("write it as `name`, `*.domain` or `name:port`, without https://")
                },
            )?;
        }
    }
    require(
        Permissions::try_from(access.permissions).is_ok(),
        field("permissions"),
        "the permissions are unknown",
    )?;
    require(
        access.image.len() <= MAX_IMAGE_BYTES
            && access.image.bytes().all(|it| it.is_ascii_graphic()),
        field("image"),
        format!("an image's name has at most {MAX_IMAGE_BYTES} ASCII characters, and no spaces"),
    )?;
    require(
        access.env.len() <= MAX_VARIABLES,
        field("env"),
        format!("at most {MAX_VARIABLES} variables can be passed on"),
    )?;
    graph::patterns(&field("allow_secrets"), &mut access.allow_secrets)
}

fn session(session: &Session) -> Checked {
    let sealed = session.sealed.as_ref().filter(|it| ids::is_hex(&it.digest, &[64]));
    require(
        sealed.is_some(),
        "spec.session.sealed",
        "a session must be a blob from LedgerService.PutBlob",
    )?;
    require(
        session.key.is_empty(),
        "spec.session.key",
        "a spec is public, so a session's key goes in `session_key`",
    )
}

fn policy(policy: &mut Policy) -> Checked {
    let field = |name: &str| format!("spec.policy.{name}");
    require(Ranking::try_from(policy.ranking).is_ok(), field("ranking"), "the ranking is unknown")?;
    if policy.ranking() == Ranking::Unspecified {
        policy.set_ranking(Ranking::Evidence);
    }
    policy.weights.get_or_insert(Weights::USUAL);
    require(
        policy.rules.len() <= MAX_RULES,
        field("rules"),
        format!("a mission may have at most {MAX_RULES} rules"),
    )?;
    for rule in &policy.rules {
        text(&field("rules"), "a rule's pattern", &rule.pattern)?;
        text(&field("rules"), "a rule's message", &rule.message)?;
        regatta_inspect::check_rule(rule)
            .map_err(|cause| Problem::invalid(field("rules"), cause))?;
    }
    if let Some(writer) = &policy.test_writer {
        agent(&field("test_writer"), writer)?;
    }
    if let Some(judge) = &mut policy.judge {
        agent(&field("judge.agent"), &judge.agent.clone().unwrap_or_default())?;
        timeout(&field("judge.timeout"), &mut judge.timeout, DEFAULT_JUDGE_TIMEOUT)?;
        judge.votes = if judge.votes == 0 { DEFAULT_VOTES } else { judge.votes };
        require(
            judge.votes <= MAX_VOTES,
            field("judge.votes"),
            format!("a judge votes at most {MAX_VOTES} times"),
        )?;
    }
    let is_negative = policy.reuse_results.is_some_and(|age| time::to_std(Some(age)).is_zero());
    require(
        !is_negative,
        field("reuse_results"),
        "the time for which results are reused must be more than zero",
    )
}

fn task(place: &str, task: &mut TaskSpec) -> Checked {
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
    graph::inputs(&field("inputs"), &task.inputs)?;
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

fn attempt(field: impl Fn(&str) -> String, attempt: &mut AttemptSpec, number: usize) -> Checked {
    let entrant = match &attempt.entrant {
        Some(Entrant::Agent(given)) => {
            agent(&field("agent"), given).map(|()| given.known_as().to_owned())?
        }
        Some(Entrant::Patch(patch)) => {
            let stored = patch.diff.as_ref().is_some_and(|blob| ids::is_hex(&blob.digest, &[64]));
            require(
                stored,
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

fn agent(field: &str, agent: &Agent) -> Checked {
    let kind = Kind::named(&agent.name).ok_or_else(|| {
        Problem::invalid(field, format!("there is no agent called `{}`", agent.name))
            .with_hint(format!("use one of {}", Kind::ALL.map(Kind::name).join(", ")))
    })?;
    if kind == Kind::Command {
        text(field, "the command of a `cmd:` agent", &agent.command)?;
        if !agent.interactive_command.is_empty() {
            text(field, "an interactive command", &agent.interactive_command)?;
        }
        id(field, &mut agent.alias.clone(), "cmd")?;
        let too_many = format!("at most {MAX_VARIABLES} variables can be passed on");
        require(agent.env.len() <= MAX_VARIABLES, field, too_many)?;
    } else {
        let is_plain = [&agent.command, &agent.interactive_command, &agent.alias]
            .iter()
            .all(|it| it.is_empty());
        require(
            is_plain && agent.env.is_empty(),
            field,
            "only a `cmd` agent takes a command, an alias or variables",
        )?;
    }
    require(
        !kind.is_built_in() || !agent.model.is_empty(),
        field,
        format!("`{}` has no model of its own", agent.name),
    )
    .map_err(|it| it.with_hint(format!("name one, as in {}:MODEL", agent.name)))?;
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

fn id(field: &str, id: &mut String, default: &str) -> Checked {
    if id.is_empty() {
        default.clone_into(id);
    }
    let rule = format!("the id `{id}` must be up to {MAX_ID_BYTES} letters, digits, `-` and `_`");
    require(ids::is_name(id) && id.len() <= MAX_ID_BYTES, field, rule)
}

/// Hosts put the name into refspecs, where these characters would mean something else.
pub fn branch_name(field: &str, name: &str) -> Checked {
    let plain =
        !name.is_empty() && !name.contains(|c: char| c.is_control() || " :*?[^~\\".contains(c));
    require(plain, field, format!("`{name}` is not the name of a branch"))
}

pub fn commit_id(field: &str, id: &str) -> Checked {
    require(ids::is_hex(id, &[40, 64]), field, format!("`{id}` is not the full id of a commit"))
        .map_err(|problem| problem.with_hint("`git rev-parse HEAD` prints one"))
}

fn text(field: &str, what: &str, text: &str) -> Checked {
    require(!text.trim().is_empty(), field, format!("{what} is empty"))?;
    require(!text.contains('\0'), field, format!("{what} holds a NUL character"))?;
    require(
        text.len() <= MAX_TEXT_BYTES,
        field,
        format!("{what} is longer than {} KiB", MAX_TEXT_BYTES >> 10),
    )
}

/// Makes each a plain path from the repository's root.
fn paths(field: &str, paths: &mut [String]) -> Checked {
    require(
        paths.len() <= MAX_PATHS,
        field,
        format!("`{field}` may have at most {MAX_PATHS} paths"),
    )?;
    for path in paths {
        text(field, "a path", path)?;
        let parts: Vec<&str> =
            path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        let inside = !parts.is_empty()
            && !path.starts_with(['/', ':'])
            && !parts.iter().any(|part| matches!(*part, ".." | ".git"));
        require(inside, field, format!("`{path}` is not a path inside the repository"))?;
        *path = parts.join("/");
    }
    Ok(())
}

fn timeout(field: &str, timeout: &mut Option<time::Duration>, default: Duration) -> Checked {
    let limit = time::to_std(Some(*timeout.get_or_insert(default.into())));
    require(
        !limit.is_zero() && limit <= MAX_TIMEOUT,
        field,
        "a timeout must be more than zero and at most 7 days",
    )
}

fn require(holds: bool, field: impl Into<String>, message: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(Problem::invalid(field, message)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::tests::spec;

    #[test]
    fn defaults_are_filled_in() {
        let admitted = admit(spec(2)).unwrap();
        let ids: Vec<_> =
            admitted.tasks[0].attempts.iter().map(|attempt| attempt.id.as_str()).collect();
        assert_eq!((admitted.tasks[0].id.as_str(), ids), ("race", vec!["cmd-1", "cmd-2"]));
        assert_eq!(
            (admitted.pick(), time::to_std(admitted.agent_timeout)),
            (PickMode::Auto, DEFAULT_TIMEOUT)
        );
    }

    #[test]
    fn each_fault_is_named() {
        let refuses = |expected: &str, spoil: fn(&mut MissionSpec)| {
            let mut spec = spec(2);
            spoil(&mut spec);
            let message = admit(spec).unwrap_err().message;
            assert!(message.contains(expected), "expected {expected:?} in {message:?}");
        };
        refuses("name of a branch", |spec| spec.target = "a:b".into());
        refuses("full id", |spec| spec.base = "HEAD".into());
        refuses("a check is empty", |spec| spec.checks.push(" ".into()));
        refuses("NUL", |spec| spec.setup = "a\0b".into());
        refuses("target branch", |spec| spec.land = true);
        refuses("more than zero", |spec| {
            spec.agent_timeout = Some(time::Duration { seconds: -1, nanos: 0 })
        });
        refuses("inside the repository", |spec| spec.build_folders.push("a/../../b".into()));
        refuses("at most 512 MiB", |spec| spec.max_candidate_size = 1 << 30);
        refuses("must have a task", |spec| spec.tasks.clear());
        refuses("the task is empty", |spec| spec.tasks[0].prompt = "\n".into());
        refuses("longer than 2 MiB", |spec| {
            spec.tasks[0].prompt = "x".repeat(MAX_PROMPT_BYTES + 1)
        });
        refuses("not 17", |spec| *spec = crate::core::tests::spec(17));
        refuses("letters, digits", |spec| spec.tasks[0].attempts[0].id = "../x".into());
        refuses("two attempts", |spec| spec.tasks[0].attempts[0].id = "cmd-2".into());
        refuses("needs an agent", |spec| spec.tasks[0].attempts[0].entrant = None);
    }
}
