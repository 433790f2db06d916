//! Checks a spec and fills in its defaults, so that nothing later has to doubt it.

mod approaches;
pub mod fanout;
mod fields;
mod graph;
pub mod source;
mod tasks;

use std::time::Duration;

use regatta_agents::Kind;
use regatta_proto::{
    Access, MissionSpec, Permissions, PickMode, Policy, Preview, Ranking, Session, Weights, time,
};
use regatta_runtime::Problem;

pub use fields::{Checked, branch_name, commit_id, require};
use fields::{MAX_PATHS, is_stored, paths, patterns, text, timeout};
pub use graph::added_task;
use tasks::agent;
pub use tasks::{MAX_PROMPT_BYTES, entry};

const MAX_CHECKS: usize = 32;
const MAX_LABELS: usize = 32;
const MAX_PAGES: usize = 8;
const MAX_DIRECTION_BYTES: usize = 64 << 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DEFAULT_CANDIDATE_BYTES: u64 = 100 << 20;
/// A binary file grows by a quarter in a diff, and a blob may have 1 GiB.
const MAX_CANDIDATE_BYTES: u64 = 512 << 20;
const DEFAULT_JUDGE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const MAX_VOTES: u32 = 9;
const MAX_RULES: usize = 100;
const MAX_HOSTS: usize = 256;
const MAX_VARIABLES: usize = 256;
const MAX_IMAGE_BYTES: usize = 512;
const MAX_WITHHELD: usize = 1024;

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
    if !spec.format.is_empty() {
        text("spec.format", "the formatter", &spec.format)?;
    }
    if !spec.folder.is_empty() {
        paths("spec.folder", std::slice::from_mut(&mut spec.folder))?;
    }
    require(
        spec.siblings.len() <= MAX_PATHS && spec.siblings.iter().all(|path| is_sibling(path)),
        "spec.siblings",
        format!("there may be up to {MAX_PATHS} siblings, each as ../NAME or ../../NAME"),
    )?;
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
    spec.preview.iter_mut().try_for_each(preview)?;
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
    let may_be_empty =
        spec.fanout.is_some() || spec.graph.as_ref().is_some_and(|graph| graph.draft);
    match spec.tasks.as_mut_slice() {
        [] if !may_be_empty => {
            return Err(Problem::invalid("spec.tasks", "a mission must have a task"));
        }
        [only] if spec.graph.is_none() && !graph::needs_one(only) => {
            tasks::admit("spec.tasks[0]", only)?
        }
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

/// Whether a path may be one of a mission's siblings.
pub fn is_sibling(path: &str) -> bool {
    let name = path.strip_prefix("../../").or(path.strip_prefix("../")).unwrap_or_default();
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0'])
}

fn access(access: &mut Access) -> Checked {
    let field = |name: &str| format!("spec.access.{name}");
    if let Some(withheld) = &access.withheld {
        let is_sound = withheld.paths.iter().all(|path| path.starts_with('/'))
            && withheld.paths.len() + withheld.packages.len() <= MAX_WITHHELD;
        let message = format!("at most {MAX_WITHHELD} absolute paths and packages can be withheld");
        require(is_sound, field("withheld"), message)?;
    }
    for (name, paths) in [("writable", &access.writable), ("readable", &access.readable)] {
        require(
            paths.len() <= MAX_PATHS,
            field(name),
            format!("at most {MAX_PATHS} paths can be {name}"),
        )?;
        paths.iter().try_for_each(|path| {
            require(path.starts_with('/'), field(name), format!("`{path}` is not an absolute path"))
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
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
            require(is_name, field("network"), format!("`{host}` is not a host")).map_err(
                |error| {
                    error.with_hint(
                        "write it as `name`, `*.domain` or `name:port`, without https://",
                    )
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
            && access.image.bytes().all(|byte| byte.is_ascii_graphic()),
        field("image"),
        format!("an image's name has at most {MAX_IMAGE_BYTES} ASCII characters, and no spaces"),
    )?;
    require(
        access.env.len() <= MAX_VARIABLES,
        field("env"),
        format!("at most {MAX_VARIABLES} variables can be passed on"),
    )?;
    patterns(&field("allow_secrets"), &mut access.allow_secrets)
}

fn preview(Preview { command, screenshots }: &mut Preview) -> Checked {
    let field = "spec.preview.screenshots";
    require(
        screenshots.is_empty() || !command.trim().is_empty(),
        field,
        "screenshots need a `preview` command that serves the pages",
    )
    .map_err(|problem| {
        problem.with_hint(
            r#"set one in regatta.toml, such as preview = "npm run dev -- --port $PORT""#,
        )
    })?;
    text("spec.preview.command", "the preview command", command)?;
    let mut seen = std::collections::HashSet::new();
    for page in &mut *screenshots {
        *page = format!("/{}", page.trim().trim_start_matches('/'));
        let is_path = page.len() <= 256
            && !page.split('?').take(1).any(|path| path.contains("://"))
            && !page.contains(char::is_control);
        require(is_path, field, format!("`{}` is not the path of a page", &page[1..]))
            .map_err(|problem| problem.with_hint("write it without a host, as in /settings"))?;
    }
    screenshots.retain(|page| seen.insert(page.clone()));
    require(
        screenshots.len() <= MAX_PAGES,
        field,
        format!("screenshots can be taken of at most {MAX_PAGES} pages"),
    )
}

fn session(session: &Session) -> Checked {
    require(
        session.sealed.as_ref().is_some_and(is_stored),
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
    require((0.0..=1.0).contains(&policy.max_risk), field("max_risk"), "a risk is from 0 to 1")?;
    if let Some(writer) = &policy.test_writer {
        agent(&field("test_writer"), writer)?;
    }
    require(
        !policy.no_judge || policy.judge.is_none(),
        field("no_judge"),
        "there cannot be both a judge and none",
    )?;
    if !policy.no_judge && policy.ranking() == Ranking::Evidence {
        // The terms will give it an agent, or drop it.
        policy.judge.get_or_insert_default();
    }
    if let Some(judge) = &mut policy.judge {
        require(
            judge.alternates.len() < Kind::ALL.len(),
            field("judge.alternates"),
            "the judge has too many alternates",
        )?;
        require(
            judge.agent.is_some() || judge.alternates.is_empty(),
            field("judge.agent"),
            "a judge with alternates needs an agent",
        )?;
        judge.agents().try_for_each(|each| agent(&field("judge.agent"), each))?;
        timeout(&field("judge.timeout"), &mut judge.timeout, DEFAULT_JUDGE_TIMEOUT)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use regatta_testkit::specs::spec;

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
        refuses("need a `preview` command", |spec| {
            spec.preview.get_or_insert_default().screenshots.push("/".into())
        });
        refuses("not the path of a page", |spec| {
            spec.preview =
                Some(Preview { command: "serve".into(), screenshots: vec!["http://a/b".into()] })
        });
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
        refuses("not 17", |spec| *spec = regatta_testkit::specs::spec(17));
        refuses("letters, digits", |spec| spec.tasks[0].attempts[0].id = "../x".into());
        refuses("two attempts", |spec| spec.tasks[0].attempts[0].id = "cmd-2".into());
        refuses("needs an agent", |spec| spec.tasks[0].attempts[0].entrant = None);
    }
}
