//! The step from a drafted request to a mission that has been seen through.

use regatta_client::client::Client;
use regatta_client::detect::Detected;
use regatta_client::draft::lacks_sandbox;
use regatta_client::error::{Exit, Result};
use regatta_proto::SubmitMissionRequest;

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;

/// Submits a mission, says what it will do, and sees it through.
pub async fn submit(
    context: &Context,
    client: Client,
    request: SubmitMissionRequest,
    detected: &Detected,
    detach: bool,
) -> Result<Exit> {
    let hosts = client.hosts().await?;
    let is_exposed = request.spec.as_ref().is_some_and(|spec| lacks_sandbox(spec, &hosts));
    if is_exposed && is_first_time("no-sandbox") {
        context.printer.warning(
            "jobs run without a sandbox on this host: checks and `cmd:` agents can read and write whatever you can, and Claude Code \
             and Codex keep their own permission checks on. This is said once; the ledger records it for every job",
        );
    }
    let follower = Follower::new(context, client)?;
    let mission = follower
        .client
        .scheduler()
        .submit_mission(SubmitMissionRequest { detached: detach, ..request })
        .await?
        .into_inner();
    regatta_client::latest::remember(&mission);
    ui::announce(context.printer, &mission, &hosts, detected);
    if detach {
        context.printer.note(&format!(
            "`regatta resume {}` follows it, and brings its result here.",
            mission.id
        ));
        context.printer.result(&mission, &mission.id);
        return Ok(Exit::Success);
    }
    follower.finish(mission).await
}

/// Whether this home has not been told of something yet.
fn is_first_time(subject: &str) -> bool {
    let marked = regatta_client::home::Home::open()
        .map(|home| fs_err::File::create_new(home.path().join(format!("told-{subject}"))));
    !matches!(marked, Ok(Err(error)) if error.kind() == std::io::ErrorKind::AlreadyExists)
}
