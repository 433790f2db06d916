//! A mission file. These types are its JSON Schema, and their comments are what an editor shows.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use regatta_engine::task::MAX_ATTEMPTS;
use regatta_money::{Dollars, Tokens};
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    Agent, AttemptSpec, Blob, Graph, InputFile, MissionSpec, Paths, TaskKind, TaskSpec,
};
use regatta_runtime::ids;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::attachment::MAX_ATTACHMENT_BYTES;
use crate::config::{Config, Kind, List, Pick, Timeout};
use crate::error::{Error, Result};
use crate::text_file;
use crate::toml_file::TomlFile;

const MAX_BYTES: usize = 8 << 20;

/// A graph of tasks for `regatta run`. What it leaves out comes from regatta.toml.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Regatta mission")]
pub struct Written {
    /// What the whole mission is for. Every agent is told.
    #[serde(default)]
    objective: String,
    /// Shell commands that every winner, and every merge of winners, must pass.
    checks: Option<List>,
    /// A shell command that readies a clean worktree.
    setup: Option<String>,
    /// The agents of each task that names none: `claude`, `codex:MODEL` or `cmd:SHELL`.
    agents: Option<List>,
    /// Attempts for each of a task's agents.
    attempts: Option<NonZeroU32>,
    /// Start this many of a task's attempts, and as many more only while there is no tested or judged winner.
    escalate: Option<NonZeroU32>,
    /// An agent that has to read the whole result against the objective and accept it.
    reviewer: Option<String>,
    /// Paths or globs that the final commit must have.
    artifacts: Option<List>,
    /// How many tasks may be under way at once. The default is 128.
    parallel: Option<NonZeroU32>,
    /// How many tasks the agents may add in all. The default is 20.
    max_follow_ups: Option<u32>,
    /// Whether an agent gets one more try when no attempt survives, and when its winner conflicts.
    repair: Option<bool>,
    /// Who chooses each task's winner.
    pick: Option<Pick>,
    /// The time limit for each agent, such as 20m.
    timeout: Option<Timeout>,
    /// The time limit for the setup and for each check.
    check_timeout: Option<Timeout>,
    /// The most that the mission may spend, in US dollars.
    #[schemars(with = "Option<Figure>")]
    budget: Option<Dollars>,
    /// The same in tokens, such as 20M.
    #[schemars(with = "Option<Figure>")]
    token_budget: Option<Tokens>,
    /// Each agent is stopped once it has spent this many US dollars.
    #[schemars(with = "Option<Figure>")]
    attempt_budget: Option<Dollars>,
    /// The same in tokens.
    #[schemars(with = "Option<Figure>")]
    attempt_tokens: Option<Tokens>,
    /// Roles by their names.
    #[serde(default)]
    roles: BTreeMap<String, Role>,
    tasks: Vec<Task>,
}

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
#[expect(dead_code, reason = "it only describes how sums and counts are written")]
enum Figure {
    Number(f64),
    Text(String),
}

/// How the agents of some tasks are to work.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Role {
    /// What they are told after the task.
    #[serde(default)]
    prompt: String,
    /// For tasks that name none.
    agents: Option<List>,
    /// For agents that name none.
    #[serde(default)]
    model: String,
    /// For agents that name none: the reasoning effort, in the agent's own terms, such as `high`.
    #[serde(default)]
    effort: String,
}

/// One piece of work.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Task {
    /// Up to 40 letters, digits, `-` and `_`.
    id: String,
    /// What to do. Its first line is the subject of its commit.
    prompt: String,
    /// Sets its stages and the evidence that it needs.
    kind: Option<Kind>,
    /// From -1000 to 1000. Higher goes first.
    #[serde(default)]
    priority: i32,
    /// The name of one of `roles`.
    role: Option<String>,
    /// More than one attempt makes it a race.
    agents: Option<List>,
    /// Attempts for each agent.
    attempts: Option<NonZeroU32>,
    /// Approaches to hand out to its agents, in place of the built-in ones.
    approaches: Option<List>,
    /// The ids of the tasks whose winners it starts from.
    needs: Option<List>,
    /// Files, folders or globs that no other task may be writing while it runs.
    reads: Option<List>,
    /// All that it may change. Left out: anything, with no lease. Empty: nothing.
    writes: Option<List>,
    /// Its own checks, which run after the mission's.
    checks: Option<List>,
    /// Files or images for its agents, from the mission file's folder.
    inputs: Option<List>,
    /// The host to run on, for as long as that takes jobs.
    #[serde(default)]
    host: String,
}

/// One that has been read, with its text for the sake of line numbers.
pub struct MissionFile {
    path: PathBuf,
    text: String,
    written: Written,
}

/// A file's tasks, whose inputs have yet to be stored.
pub struct Tasks {
    /// What holds for all of them.
    pub graph: Graph,
    /// As the scheduler would admit them.
    pub tasks: Vec<TaskSpec>,
    /// Each input's file, by the digest that it has for now.
    pub inputs: BTreeMap<String, PathBuf>,
}

impl MissionFile {
    /// Reads one, and gives any fault with its line.
    pub fn read(path: &Path) -> Result<Self> {
        let text = text_file::read_text(path, MAX_BYTES)?;
        let written = TomlFile { path, text: &text }
            .parse("docs/guides/missions.md", "[[tasks]] and [roles.NAME]")?;
        Ok(Self { path: path.to_owned(), text, written })
    }

    /// The settings that it has.
    pub fn layer(&self) -> Config {
        let written = &self.written;
        Config {
            checks: written.checks.clone(),
            setup: written.setup.clone(),
            agents: written.agents.clone(),
            attempts: written.attempts,
            escalate: written.escalate,
            repair: written.repair,
            pick: written.pick,
            timeout: written.timeout,
            check_timeout: written.check_timeout,
            budget: written.budget,
            token_budget: written.token_budget,
            attempt_budget: written.attempt_budget,
            attempt_tokens: written.attempt_tokens,
            ..Config::default()
        }
    }

    /// Whether it names files to be read and sent to agents.
    pub fn has_inputs(&self) -> bool {
        self.written.tasks.iter().any(|task| task.inputs.is_some())
    }

    /// Whether some task has no agents but the mission's.
    pub fn needs_default_agents(&self) -> bool {
        let role = |task: &Task| self.written.roles.get(task.role.as_ref()?)?.agents.as_ref();
        self.written.tasks.iter().any(|task| task.agents.as_ref().or(role(task)).is_none())
    }

    /// The tasks, checked as the scheduler will check them, on the terms of `spec`. `checkout` is where else inputs may be.
    pub fn tasks(
        &self,
        config: &Config,
        spec: MissionSpec,
        checkout: Option<&Path>,
    ) -> Result<Tasks> {
        let written = &self.written;
        let graph = Graph {
            objective: written.objective.clone(),
            reviewer: written
                .reviewer
                .as_deref()
                .map(|name| self.agent("reviewer", name, config))
                .transpose()?,
            artifacts: List::values(written.artifacts.clone()),
            parallel: written.parallel.map_or(0, Into::into),
            max_follow_ups: written.max_follow_ups,
            draft: false,
        };
        let (mut tasks, mut inputs) = (Vec::new(), BTreeMap::new());
        for (index, task) in written.tasks.iter().enumerate() {
            let mut spec = self.task(&format!("tasks[{index}]"), task, config)?;
            for (at, given) in List::values(task.inputs.clone()).iter().enumerate() {
                let file = self
                    .input(given, checkout)
                    .map_err(|cause| self.fault(&format!("tasks[{index}].inputs[{at}]"), &cause))?;
                let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let digest = ids::sha256(file.as_os_str().as_encoded_bytes());
                spec.inputs.push(InputFile {
                    name,
                    content: Some(Blob { digest: digest.clone(), size: 0 }),
                });
                inputs.insert(digest, file);
            }
            tasks.push(spec);
        }
        let admitted = regatta_admission::admit(MissionSpec { tasks, graph: Some(graph), ..spec })
            .map_err(|problem| {
                let place =
                    problem.field().unwrap_or_default().replace("spec.", "").replace("graph.", "");
                let place = place.replace("role_prompt", "role").replace(".attempts", ".agents");
                let hint = Some(problem.hint).filter(|hint| !hint.is_empty());
                self.fault(&place, &problem.message).with_hint(hint.unwrap_or(
                    "correct that line; docs/guides/missions.md has the rules".to_owned(),
                ))
            })?;
        Ok(Tasks { graph: admitted.graph.unwrap_or_default(), tasks: admitted.tasks, inputs })
    }

    fn task(&self, place: &str, task: &Task, config: &Config) -> Result<TaskSpec> {
        let (none, roles) = (Role::default(), &self.written.roles);
        let role = task.role.as_ref().map_or(Ok(&none), |name| {
            roles.get(name).ok_or_else(|| {
                self.fault(&format!("{place}.role"), &format!("there is no role `{name}`"))
                    .with_hint(format!("add a table [roles.{name}]"))
            })
        })?;
        let (source, agents) = match (&task.agents, &role.agents, &task.role) {
            (None, Some(agents), Some(name)) => (format!("roles.{name}.agents"), Some(agents)),
            (None, ..) => ("agents".to_owned(), config.agents.as_ref()),
            (Some(agents), ..) => (format!("{place}.agents"), Some(agents)),
        };
        let (agents, copies) = (
            List::values(agents.cloned()),
            task.attempts.or(config.attempts).map_or(1, |count| count.get() as usize),
        );
        if !(1..=MAX_ATTEMPTS).contains(&(agents.len() * copies)) {
            let cause = format!(
                "`{}` has {} attempts, and a task has 1 to {MAX_ATTEMPTS}",
                task.id,
                agents.len() * copies
            );
            return Err(self.fault(place, &cause).with_hint("change its `agents` or `attempts`"));
        }
        let mut attempts = Vec::new();
        for (at, agent) in agents.iter().enumerate() {
            let mut agent = self.agent(&format!("{source}[{at}]"), agent, config)?;
            if agent.effort.is_empty() {
                agent.effort.clone_from(&role.effort);
            }
            if agent.model.is_empty() {
                agent.model.clone_from(&role.model);
            }
            let attempt =
                AttemptSpec { entrant: Some(Entrant::Agent(agent)), ..AttemptSpec::default() };
            attempts.extend(std::iter::repeat_n(attempt, copies));
        }
        Ok(TaskSpec {
            item: None,
            id: task.id.clone(),
            prompt: task.prompt.clone(),
            kind: task.kind.or(config.kind).map_or(TaskKind::Unspecified, Into::into).into(),
            attempts,
            approaches: List::values(task.approaches.clone().or(config.approaches.clone())),
            needs: List::values(task.needs.clone()),
            reads: List::values(task.reads.clone()),
            writes: task
                .writes
                .clone()
                .map(|writes| Paths { patterns: List::values(Some(writes)) }),
            checks: List::values(task.checks.clone()),
            priority: task.priority,
            role_prompt: role.prompt.clone(),
            host: task.host.clone(),
            inputs: Vec::new(),
        })
    }

    fn agent(&self, place: &str, written: &str, config: &Config) -> Result<Agent> {
        config
            .agent(written)
            .map_err(|error| self.fault(place, &error.message).with_hint(error.hint))
    }

    /// An input is sent to agents and kept in the ledger, so a file cannot name just anything of its reader's.
    fn input(&self, given: &str, checkout: Option<&Path>) -> Result<PathBuf, String> {
        let folder = self
            .path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let folder = fs_err::canonicalize(folder).map_err(|error| error.to_string())?;
        let unreadable =
            |error: std::io::Error| format!("the input `{given}` cannot be read: {}", error.kind());
        let file =
            fs_err::canonicalize(folder.join(given.replace('\\', "/"))).map_err(unreadable)?;
        match fs_err::metadata(&file).map_err(unreadable)? {
            _ if !file.starts_with(&folder)
                && !checkout.is_some_and(|root| file.starts_with(root)) =>
            {
                Err(format!(
                    "the input `{given}` leaves the repository and the mission file's folder"
                ))
            }
            it if !it.is_file() || it.len() > MAX_ATTACHMENT_BYTES => Err(format!(
                "the input `{given}` is not a file of up to {} MiB",
                MAX_ATTACHMENT_BYTES >> 20
            )),
            _ => Ok(file),
        }
    }

    fn fault(&self, place: &str, cause: &str) -> Error {
        TomlFile { path: &self.path, text: &self.text }
            .fault(place, cause)
            .with_hint("correct that line")
    }
}
