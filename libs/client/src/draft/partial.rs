//! Filling in what an API caller's spec leaves out, as a client would. A host does this, with no
//! settings but the repository's own.

use prost::Message;
use regatta_agents::Kind;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{AttemptSpec, DraftQuery, Drafted, MissionSpec, PullGrant, TaskKind, TaskSpec};

use crate::config::{Config, List};
use crate::error::{Error, Result};
use crate::lineup;
use crate::origin::{Login, Origin};
use crate::pulls::publish;
use crate::submission::Submission;

/// Whatever the spec has stays as it is.
pub async fn complete(
    DraftQuery { spec, agents, attempts_per_agent }: DraftQuery,
) -> Result<Drafted> {
    let mut given = spec.unwrap_or_default();
    let source = given.source().clone();
    let origin = Origin::open_as(Some(source.place()), &Login::Unattended).await?;
    let revision = Some(std::mem::take(&mut given.base))
        .filter(|base| !base.is_empty())
        .unwrap_or("HEAD".to_owned());
    let (base, target) = origin.starting_point(&revision, false).await?;
    if given.target.is_empty() {
        given.target = target.unwrap_or_default();
    }

    let (project, warnings) = Config::of_commit(&origin.with_commit(&base).await?, &base).await?;
    let (checks, setup) =
        (List::given(std::mem::take(&mut given.checks)), Some(given.setup.clone()));
    let attempts = std::num::NonZeroU32::new(attempts_per_agent);
    let config = Config {
        checks,
        setup: setup.filter(|setup| !setup.is_empty()),
        attempts,
        ..Config::default()
    }
    .over(project);
    if let Some(grant) = given.grant.as_mut().filter(|grant| grant.repository.is_empty()) {
        let usual = publish::grant(&origin, &config, &given.target).await?;
        *grant = PullGrant { draft: grant.draft || usual.draft, ..overlaid(usual, grant)? };
    }
    let mut tasks = std::mem::take(&mut given.tasks);
    let is_race = tasks.len() == 1 && given.graph.is_none();
    for task in &mut tasks {
        fill(task, is_race, &config, &agents)?;
    }

    let access = config.access(&config)?;
    let mut usual = Submission::new(origin, base, config).await?.spec(source, tasks, access)?;
    make_room(&mut usual, &given);
    Ok(Drafted { spec: Some(overlaid(usual, &given)?), warnings })
}

fn fill(task: &mut TaskSpec, is_race: bool, config: &Config, on_hosts: &[String]) -> Result<()> {
    if task.attempts.is_empty() {
        let names = match List::values(config.agents.clone()) {
            configured if !configured.is_empty() => configured,
            _ => lineup::names_among(&Vec::from_iter(
                Kind::PROGRAMS
                    .into_iter()
                    .filter(|kind| on_hosts.iter().any(|name| name == kind.name())),
            ))?,
        };
        // Admission refuses too many, and this keeps a wild number from being acted on before that.
        let each = config
            .attempts
            .map_or(1, |each| each.get() as usize)
            .min(regatta_engine::task::MAX_ATTEMPTS + 1);
        for name in names {
            let attempt = AttemptSpec {
                entrant: Some(Entrant::Agent(config.agent(&name)?)),
                ..AttemptSpec::default()
            };
            task.attempts.extend(std::iter::repeat_n(attempt, each));
        }
    }
    if is_race && task.kind() == TaskKind::Unspecified {
        task.set_kind(config.kind.map_or(TaskKind::Unspecified, Into::into));
    }
    if is_race && task.approaches.is_empty() {
        task.approaches = List::values(config.approaches.clone());
    }
    Ok(())
}

/// Protobuf merges field by field, and joins lists. This clears what the caller's own is to replace whole.
fn make_room(usual: &mut MissionSpec, given: &MissionSpec) {
    for (list, own) in [
        (&mut usual.labels, &given.labels),
        (&mut usual.setup_inputs, &given.setup_inputs),
        (&mut usual.build_folders, &given.build_folders),
        (&mut usual.siblings, &given.siblings),
    ] {
        list.retain(|_| own.is_empty());
    }
    usual.preview.take_if(|_| given.preview.is_some());
    if let Some((policy, own)) = usual.policy.as_mut().zip(given.policy.as_ref()) {
        if own.judge.is_some() || own.no_judge {
            (policy.judge, policy.no_judge) = (None, false);
        }
        policy.test_writer.take_if(|_| own.test_writer.is_some());
        policy.weights.take_if(|_| own.weights.is_some());
    }
}

fn overlaid<T: Message>(mut usual: T, given: &T) -> Result<T> {
    usual.merge(&*given.encode_to_vec()).map_err(Error::failed)?;
    Ok(usual)
}
