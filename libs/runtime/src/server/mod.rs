//! Serving gRPC on a socket, with all that every service needs around it.

mod layers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::{any_service, get};
use regatta_proto::{Caller, DESCRIPTORS};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

use crate::auth::Authenticator;
use crate::transport::{KEEP_ALIVE, Security, causes, unusable_tls};
use crate::{Connection, Problem, metrics};

/// The health service's name for "the process is alive". The empty name means "it is ready".
const LIVENESS: &str = "liveness";
/// How long calls in progress get to end once the server stops.
const LINGER: Duration = Duration::from_secs(2);

/// Where and how to serve.
pub struct Options {
    /// For the API.
    pub listen: SocketAddr,
    /// For metrics and health alone, always in plain text, since probes speak no TLS.
    pub ops_listen: Option<SocketAddr>,
    /// How the API is protected.
    pub security: Security,
    /// What answers all requests but gRPC's. It is given the API, behind its tokens and limits.
    pub pages: Option<Box<dyn FnOnce(Connection) -> axum::Router + Send>>,
}

/// A server that is running.
pub struct Server {
    /// Where it can be reached.
    pub url: String,
    health: HealthReporter,
    services: Vec<&'static str>,
    closing: CancellationToken,
    listeners: TaskTracker,
}

impl Server {
    /// Serves `routes`, which hold the named `services`. It is live at once, and not yet ready.
    pub async fn start(
        options: Options,
        routes: Routes,
        services: &[&'static str],
        authenticator: impl Authenticator,
    ) -> Result<Self, Problem> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_service_status(LIVENESS, ServingStatus::Serving).await;
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            services
                .iter()
                .chain(&["grpc.health.v1.Health"])
                .fold(builder, |builder, name| builder.with_service_name(*name))
        };
        // Added after the layers, so that they need no token and answer however busy the server is.
        let api = layers::around(routes, Arc::new(authenticator))
            .add_service(health_service.clone())
            .add_service(reflection().build_v1().expect("the descriptors are valid"))
            .add_service(reflection().build_v1alpha().expect("the descriptors are valid"));

        let tls = options.security.server_tls(options.listen.ip())?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut builder = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(KEEP_ALIVE * 3))
            .accept_http1(options.pages.is_some());
        let api = match options.pages {
            Some(pages) => beside(api.clone(), pages(Connection::in_process(api))),
            None => api,
        };
        if let Some(tls) = tls {
            builder = builder.tls_config(tls).map_err(unusable_tls)?;
        }
        let services = services.iter().copied().chain([""]).collect();
        let mut server = Self {
            url: String::new(),
            health,
            services,
            closing: CancellationToken::new(),
            listeners: TaskTracker::new(),
        };
        server.set_ready(false).await;
        server.url = format!("{scheme}://{}", server.listen(options.listen, builder, api)?);
        if let Some(address) = options.ops_listen {
            let content_type = [(
                http::header::CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )];
            let ops = Routes::new(health_service)
                .into_axum_router()
                .route("/metrics", get(async || (content_type, metrics::render())));
            server.listen(
                address,
                tonic::transport::Server::builder().accept_http1(true),
                ops.into(),
            )?;
        }
        Ok(server)
    }

    fn listen(
        &self,
        address: SocketAddr,
        mut builder: tonic::transport::Server,
        routes: Routes,
    ) -> Result<SocketAddr, Problem> {
        let taken = |error| {
            Problem::new(
                Code::Unavailable,
                "LISTEN",
                format!("failed to listen on {address}: {error}"),
            )
            .with_hint("choose another port")
        };
        let incoming = TcpIncoming::bind(address).map_err(taken)?.with_nodelay(Some(true));
        let bound = incoming.local_addr().map_err(taken)?;
        let serving = builder
            .add_routes(routes)
            .serve_with_incoming_shutdown(incoming, self.closing.clone().cancelled_owned());
        self.listeners.spawn(async move {
            serving.await.inspect_err(|error| tracing::error!(%error, "the server failed"))
        });
        Ok(bound)
    }

    /// Tells health checks whether to send calls here.
    pub async fn set_ready(&self, ready: bool) {
        for service in &self.services {
            self.health
                .set_service_status(
                    service,
                    if ready { ServingStatus::Serving } else { ServingStatus::NotServing },
                )
                .await;
        }
    }

    /// Takes no more connections, and gives the calls in progress a moment to end.
    pub async fn stop(self) {
        self.closing.cancel();
        self.listeners.close();
        let _ = tokio::time::timeout(LINGER, self.listeners.wait()).await;
    }
}

fn beside(api: Routes, pages: axum::Router) -> Routes {
    let api = api.prepare().into_axum_router();
    let choose = tower::service_fn(move |request: axum::extract::Request| {
        let content_type = request.headers().get(http::header::CONTENT_TYPE);
        let is_call =
            content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
        if is_call { api.clone() } else { pages.clone() }.oneshot(request)
    });
    axum::Router::new().fallback_service(choose).into()
}

/// Passes every call for `service` on to `peer`, on its caller's behalf, so that clients and hosts
/// need only one address.
pub fn forward(routes: Routes, service: &str, peer: Connection) -> Routes {
    let pass_on = tower::service_fn(move |request: axum::extract::Request| {
        let mut request = request.map(tonic::body::Body::new);
        let caller =
            std::mem::take(request.extensions_mut()).remove::<Caller>().unwrap_or_default();
        request.headers_mut().remove(http::header::AUTHORIZATION);
        let peer = peer.on_behalf_of(&caller);
        async move {
            let unreachable = |error| {
                Status::unavailable(format!(
                    "a service behind the scheduler is out of reach: {error}"
                ))
            };
            Ok(peer
                .oneshot(request)
                .await
                .unwrap_or_else(|error| unreachable(causes(&*error)).into_http()))
        }
    });
    routes.into_axum_router().route(&format!("/{service}/{{method}}"), any_service(pass_on)).into()
}
