use regatta_proto::{
    dispatch_service_server, ledger_service_server, parent_host_service_server,
    scheduler_service_server, scoring_service_server, token_service_server,
    worker_host_service_server,
};
use regatta_runtime::server::Server;
use regatta_runtime::{Connection, auth};
use regatta_scheduler::Gatekeeper;
use serde_json::json;

use crate::context::Context;
use crate::interrupts::Interrupts;
use crate::services::Services;
use crate::serving::{self, ListenArgs, PORT, StorageArgs};
use regatta_client::error::{Exit, Result};
use regatta_client::home::Home;
use regatta_console::{Owner, Settings};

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

/// Serve all five services and the web console at one address, until Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: ListenArgs,
    #[command(flatten)]
    storage: StorageArgs,
    /// A host name that browsers may reach the console by, besides addresses and localhost
    #[arg(long, value_name = "NAME")]
    console_host: Vec<String>,
}

impl Args {
    /// For the missions in the home, on any free port.
    pub fn on_any_port() -> Self {
        let (listen, storage) = (ListenArgs::on_any_port(), StorageArgs::default());
        Self { listen, storage, console_host: Vec::new() }
    }
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    serve(context, args, async |context, url, token_file| {
        let greeting = format!("Serving on {url}\nCalls need the token in {token_file}\n`regatta open` opens the console");
        context.printer.result(&json!({"url": url, "tokenFile": token_file}), &greeting);
        Ok(())
    })
    .await
}

/// `announce` gets the server's URL and its token's file, once it is ready.
pub async fn serve(
    context: &Context,
    args: Args,
    announce: impl AsyncFnOnce(&Context, &str, &str) -> Result<()>,
) -> Result<Exit> {
    let mut options = args.listen.options(PORT, context.security())?;
    let mut interrupts = Interrupts::catch()?;
    let home = Home::open()?;
    let Services { routes, scheduler, worker_host } =
        Services::start(&home, context.config(None)?, &args.storage, None).await?;
    let host = Connection::in_process(routes.clone());
    let owner = Owner { name: auth::root(true).name, options: context.options(), host };
    let settings = Settings {
        owner: Some(owner),
        names: args.console_host,
        sign_in: None,
        logins: Some(home.logins_path()),
    };
    options.pages = Some(Box::new(|api| regatta_console::router(api, settings)));
    let gatekeeper = Gatekeeper {
        scheduler: scheduler.clone(),
        root_token: home.token()?,
        local: options.listen.ip().is_loopback(),
    };
    let server = Server::start(options, routes, &SERVICES, gatekeeper).await?;
    server.set_ready(true).await;
    scheduler.start_notifying();
    fs_err::write(home.address_path(), &server.url)?;
    announce(context, &server.url, &home.token_path().display().to_string()).await?;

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
    if fs_err::read_to_string(home.address_path()).is_ok_and(|url| url == server.url) {
        fs_err::remove_file(home.address_path())?;
    }
    server.stop().await;
    Ok(Exit::Success)
}
