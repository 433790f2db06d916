use std::io::Write;
use std::path::PathBuf;

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{AttemptSpec, Graph, Paths, TaskKind, TaskSpec};
use serde::Serialize;
use serde_json::json;

use super::run;
use crate::context::Context;
use crate::flags::{MissionArgs, TermsArgs};
use crate::follow::Follower;
use crate::ui::text;
use regatta_client::config::{Config, List};
use regatta_client::draft::{Start, tasks_of};
use regatta_client::error::{Error, Exit, Result};
use regatta_client::lineup;
use regatta_client::mission_file::MissionFile;
use regatta_client::submission::Submission;

const TASK_ID: &str = "plan";
const PROMPT: &str = "Plan the work for this mission's objective. Do not carry it out.\n\nRead the code, and split the work \
    into tasks that separate agents can do, as many at once as makes sense. Each must leave the project's tests passing. \
    An agent sees only its own prompt, the objective and the summaries of the tasks that it needs, so say all that matters, \
    after a first line that can be a commit's subject. Give each task `writes`: every file, folder or glob that it may have \
    to change, its tests included. Tasks whose writes overlap take turns. Return the tasks as the `follow_ups` of a \
    structured result.";

/// Have an agent draft a mission file for you to edit
#[derive(clap::Args)]
pub struct Args {
    /// What the mission is to achieve
    objective: String,
    /// The agent that plans [default: the first that is configured or installed]
    #[arg(long, value_name = "NAME[:MODEL]")]
    agent: Option<String>,
    /// The file to make
    #[arg(long, value_name = "FILE", default_value = "mission.toml")]
    out: PathBuf,
    /// Go straight on to run it, on what the planning has left of a budget
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    mission: MissionArgs,
}

#[derive(Serialize)]
struct Draft<'a> {
    objective: &'a str,
    checks: Vec<String>,
    agents: Option<[&'a str; 1]>,
    tasks: Vec<DraftTask>,
}

#[derive(Serialize)]
struct DraftTask {
    id: String,
    prompt: String,
    kind: Option<String>,
    needs: Option<Vec<String>>,
    reads: Option<Vec<String>>,
    writes: Option<Vec<String>>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let out = args.out.display().to_string();
    if args.objective.trim().is_empty() {
        return Err(Error::bad_input("the objective is empty")
            .with_hint("say what the mission is to achieve"));
    } else if args.mission.land.is_some() && !args.run {
        return Err(Error::bad_input("a plan alone has nothing to land").with_hint("add --run"));
    } else if args.mission.detach && !args.run {
        return Err(Error::bad_input("a plan has to be waited for, to write its file")
            .with_hint("add --run, or leave out --detach"));
    } else if !std::path::absolute(&args.out)?.parent().is_some_and(|folder| folder.is_dir()) {
        return Err(Error::bad_input(format!("there is no folder for {out}"))
            .with_hint("name another file with --out"));
    } else if args.out.exists() {
        return Err(Error::bad_input(format!("{out} exists already"))
            .with_hint("name another file with --out"));
    }
    let asked = args.mission.request(context, Config::default())?;
    let Start { origin, base, config, .. } = asked.start(Config::default()).await?;
    let mut submission = Submission::new(origin, base, config).await?;
    let client = context.connect().await?;
    let configured = List::values(submission.config.agents.clone());
    let planner = match args.agent.or(configured.first().cloned()) {
        Some(agent) => agent,
        None => lineup::installed(&client).await?.swap_remove(0),
    };
    let task = TaskSpec {
        id: TASK_ID.to_owned(),
        prompt: PROMPT.to_owned(),
        attempts: vec![AttemptSpec {
            entrant: Some(Entrant::Agent(submission.config.agent(&planner)?)),
            ..AttemptSpec::default()
        }],
        writes: Some(Paths::default()),
        ..TaskSpec::default()
    };
    let mut request =
        submission.request(&client, vec![task], &asked.settings, asked.options.is_remote).await?;
    let spec = request.spec.get_or_insert_default();
    spec.graph = Some(Graph { objective: args.objective.clone(), draft: true, ..Graph::default() });
    let checks = std::mem::take(&mut spec.checks);

    let mut follower = Follower::new(context, client.clone())?;
    let mission =
        follower.wait(client.scheduler().submit_mission(request).await?.into_inner()).await?;
    if Exit::from(&mission) != Exit::Success {
        return Ok(follower.conclude(&mission));
    }
    let result =
        mission.tasks.first().and_then(|task| task.winning_attempt()?.report.clone()?.result);
    let tasks: Vec<DraftTask> =
        result.unwrap_or_default().follow_ups.into_iter().map(Into::into).collect();
    if tasks.is_empty() {
        return Err(Error::new(Exit::NoResult, "the agent drafted no tasks")
            .with_hint(format!("`regatta logs {}` shows what it said", mission.id)));
    }
    let (count, agents) = (tasks.len(), configured.is_empty().then_some([planner.as_str()]));
    let draft = toml::to_string(&Draft { objective: &args.objective, checks, agents, tasks })
        .map_err(Error::failed)?;
    fs_err::File::create_new(&args.out)?.write_all(draft.as_bytes())?;
    context.printer.note(&format!("Wrote {} to {out}.", text::count(count, "task")));

    let file = MissionFile::read(&args.out)?;
    if args.run {
        let spent = mission.spending.unwrap_or_default().charged();
        return run::run_file(context, client, &file, args.mission, TermsArgs::default(), spent)
            .await;
    }
    submission.config = file.layer().over(submission.config);
    let next = match tasks_of(&client, &file, &mut submission).await {
        Ok(_) => "Read it, edit it, and then:".to_owned(),
        Err(error) => format!("It needs mending: {}\nThen:", text::safe(&error.message)),
    };
    let steps =
        format!("{next}\n\n  regatta run {0} --dry-run\n  regatta run {0}", text::safe(&out));
    context.printer.result(&json!({"file": out, "tasks": count, "missionId": mission.id}), &steps);
    Ok(Exit::Success)
}

impl From<TaskSpec> for DraftTask {
    fn from(task: TaskSpec) -> Self {
        let some = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        Self {
            kind: (task.kind() != TaskKind::Unspecified)
                .then(|| text::words(task.kind().as_str_name())),
            id: task.id,
            prompt: task.prompt,
            needs: some(task.needs.into_iter().filter(|id| id != TASK_ID).collect()),
            reads: some(task.reads),
            writes: task.writes.map(|writes| writes.patterns),
        }
    }
}
