use regatta_proto::{
    dispatch_service_server, ledger_service_server, parent_host_service_server,
    scheduler_service_server, scoring_service_server, token_service_server,
    worker_host_service_server,
};
use regatta_runtime::server::Server;
use regatta_scheduler::Gatekeeper;
use serde_json::json;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Interrupts;
use crate::home::Home;
use crate::services::Services;
use crate::serving::{self, ListenArgs, StorageArgs};

pub const PORT: u16 = 7420;
/// What a scheduler's address serves comes first.
pub const SERVICES: [&str; 7] = [
    scheduler_service_server::SERVICE_NAME,
    dispatch_service_server::SERVICE_NAME,
    token_service_server::SERVICE_NAME,
    parent_host_service_server::SERVICE_NAME,
    ledger_service_server::SERVICE_NAME,
    scoring_service_server::SERVICE_NAME,
    worker_host_service_server::SERVICE_NAME,
];

/// Serve all five services at one address, until Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: ListenArgs,
    #[command(flatten)]
    storage: StorageArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let options = args.listen.options(PORT, context.security())?;
    let mut interrupts = Interrupts::catch()?;
    let home = Home::open()?;
    let Services { routes, scheduler, worker_host } =
        Services::start(&home, context.config(None)?, &args.storage).await?;
    let gatekeeper = Gatekeeper {
        scheduler: scheduler.clone(),
        root_token: home.token()?,
        local: options.listen.ip().is_loopback(),
    };
    let server = Server::start(options, routes, &SERVICES, gatekeeper).await?;
    server.set_ready(true).await;
    scheduler.start_notifying();
    let token_file = home.token_path().display().to_string();
    let greeting = format!("Serving on {}\nCalls need the token in {token_file}", server.url);
    context.printer.result(&json!({"url": server.url, "tokenFile": token_file}), &greeting);

    serving::until_signal(&server, &mut interrupts, async || scheduler.is_ready().await).await;
    context.printer.note("Stopping, and keeping the work of any mission that is running.");
    let wind_down = async {
        scheduler.shut_down().await;
        tokio::join!(worker_host.drain(), async { worker_host.stop_jobs() });
        scheduler.finish_notifying().await;
    };
    tokio::select! {
        () = wind_down => {}
        () = interrupts.next() => {}
    }
    server.stop().await;
    Ok(Exit::Success)
}
