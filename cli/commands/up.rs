use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use regatta_proto::{
    DESCRIPTORS, dispatch_service_server, ledger_service_server, parent_host_service_server,
    scheduler_service_server, scoring_service_server, worker_host_service_server,
};
use regatta_runtime::auth;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::follow::Interrupts;
use crate::home::Home;
use crate::services::Services;

/// The empty name stands for the server as a whole.
const SERVICES: [&str; 7] = [
    "",
    scheduler_service_server::SERVICE_NAME,
    dispatch_service_server::SERVICE_NAME,
    parent_host_service_server::SERVICE_NAME,
    worker_host_service_server::SERVICE_NAME,
    scoring_service_server::SERVICE_NAME,
    ledger_service_server::SERVICE_NAME,
];
/// How long open streams get to end after the missions have stopped.
const LINGER: Duration = Duration::from_secs(1);

/// Serve the gRPC API on this machine, until Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// A loopback address; port 0 picks a free one
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:7420",
        env = "REGATTA_LISTEN",
        hide_env_values = true
    )]
    listen: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let address = loopback(&args.listen)?;
    let mut interrupts = Interrupts::catch()?;
    let home = Home::open()?;
    let services = Services::start(&home, &context.config(None)?).await?;
    let (health, health_service) = tonic_health::server::health_reporter();
    set_health(&health, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = services
        .routes
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(Error::failed)?)
        .add_service(reflection().build_v1alpha().map_err(Error::failed)?);
    let routes = auth::require_token(routes, &home.token()?);

    let incoming = TcpIncoming::bind(address).map_err(|error| {
        Error::failed(format!("failed to listen on {address}: {error}"))
            .with_hint("choose another port with --listen")
    })?;
    let (url, token_file) =
        (format!("http://{}", incoming.local_addr()?), home.token_path().display().to_string());
    let greeting = format!("Serving on {url}\nCalls need the token in {token_file}");
    context.printer.result(&json!({"url": url, "tokenFile": token_file}), &greeting);

    let closing = CancellationToken::new();
    let server = Server::builder()
        .add_routes(routes)
        .serve_with_incoming_shutdown(incoming.with_nodelay(Some(true)), closing.cancelled());
    let wind_down = async {
        interrupts.next().await;
        set_health(&health, ServingStatus::NotServing).await;
        context.printer.note("Stopping. `regatta resume` continues any mission that was running.");
        tokio::select! {
            () = services.scheduler.shut_down() => services.worker_host.drain().await,
            () = interrupts.next() => {}
        }
        closing.cancel();
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        served = server => served.map_err(Error::failed)?,
        () = wind_down => {}
    }
    Ok(Exit::Success)
}

fn loopback(listen: &str) -> Result<SocketAddr> {
    let hint = "give --listen a loopback address and a port, such as 127.0.0.1:7420";
    match listen.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()) {
        Some(address) if address.ip().is_loopback() => Ok(address),
        Some(_) => Err(Error::bad_input(format!(
            "{listen} is not loopback, and the token would cross the network in plain text"
        ))
        .with_hint(hint)),
        None => Err(Error::bad_input(format!("`{listen}` is not an address")).with_hint(hint)),
    }
}

async fn set_health(health: &HealthReporter, status: ServingStatus) {
    for service in SERVICES {
        health.set_service_status(service, status).await;
    }
}
