use regatta_runtime::transport::{Security, causes};
use serde_json::json;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::context::Context;
use regatta_client::error::{Error, Exit, Result};

/// Ask a service whether it is ready, for a container's health check
#[derive(clap::Args)]
pub struct Args {
    /// Its --ops-listen address, or its URL
    address: String,
}

pub async fn run(context: &mut Context, Args { address }: Args) -> Result<Exit> {
    // No token is sent, so plain text gives nothing away.
    let endpoint = Security { plaintext: true, ..context.security() }.endpoint(&address)?;
    let channel = endpoint.connect().await.map_err(|error| {
        Error::new(Exit::NoResult, format!("nothing answers at {address}: {}", causes(&error)))
    })?;
    let ready =
        HealthClient::new(channel).check(HealthCheckRequest::default()).await?.get_ref().status()
            == ServingStatus::Serving;
    context.printer.result(&json!({ "ready": ready }), if ready { "ready" } else { "not ready" });
    Ok(if ready { Exit::Success } else { Exit::NoResult })
}
