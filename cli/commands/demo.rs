use regatta_git::{Git, Repository};
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{Agent, AttemptSpec, MissionSpec, SubmitMissionRequest, TaskSpec};
use regatta_runtime::ids;

use crate::context::Context;
use crate::launch;
use regatta_client::error::{Exit, Result};
use regatta_client::home::Home;
use regatta_client::origin::Origin;

const TASK: &str = "Make newest_version put 1.10.0 after 1.9.0";
const FILES: [(&str, &str); 2] = [
    ("versions.sh", include_str!("../demo/versions.sh")),
    ("test.sh", include_str!("../demo/test.sh")),
];
const AGENTS: [(&str, &str); 3] = [
    ("rewrite", include_str!("../demo/scripted-agents/rewrite.sh")),
    ("hasty", include_str!("../demo/scripted-agents/hasty.sh")),
    ("minimal", include_str!("../demo/scripted-agents/minimal.sh")),
];

/// Race three scripted agents on a small repository with a real bug; needs no model or key
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &mut Context, _: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let root = Home::open()?.path().join("demos").join(format!("demo-{}", ids::random(4)));
    fs_err::create_dir_all(root.join("scripted-agents"))?;
    for (name, content) in FILES {
        fs_err::write(root.join(name), content)?;
    }
    let mut attempts = Vec::new();
    for (name, script) in AGENTS {
        let path = format!("scripted-agents/{name}.sh");
        fs_err::write(root.join(&path), script)?;
        let agent =
            Agent { name: "cmd".to_owned(), command: format!("sh {path}"), ..Agent::default() };
        let (id, approach) = (format!("scripted-{name}"), "Follow the script.".to_owned());
        attempts.push(AttemptSpec { id, approach, entrant: Some(Entrant::Agent(agent)) });
    }
    let git = Git::isolated(&root);
    git.command(["init", "--quiet", "--initial-branch=main"]).run().await?;
    git.command(["add", "--all"]).run().await?;
    git.command(["commit", "--quiet", "--message", "Add newest_version and its tests"])
        .run()
        .await?;

    context.printer.note("The agents in this demo are scripts, not models, so it costs nothing.");
    context.printer.note("The repository, its bug, its tests and the rest of the race are real.");
    context.printer.note("");
    let origin = Origin::Checkout(Repository::discover(&root).await?);
    let base = origin.base("HEAD").await?;
    let spec = MissionSpec {
        source: Some(origin.source(&client, std::slice::from_ref(&base)).await?),
        base,
        tasks: vec![TaskSpec { prompt: TASK.to_owned(), attempts, ..TaskSpec::default() }],
        checks: vec!["sh test.sh".to_owned()],
        target: "main".to_owned(),
        ..MissionSpec::default()
    };
    let request = SubmitMissionRequest { spec: Some(spec), ..SubmitMissionRequest::default() };
    launch::submit(context, client, request, &Default::default(), false).await
}
