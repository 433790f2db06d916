//! One client transport, whether the service is in this process or across a network.

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{HeaderValue, Request, Response};
use prost::Message;
use regatta_proto::Caller;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::Channel;
use tower::{BoxError, Service, ServiceExt};

use crate::trace;

/// Believed only from the holder of the cluster's secret.
pub(crate) const ON_BEHALF_OF: &str = "regatta-on-behalf-of";

/// What a generated gRPC client sends its calls through.
#[derive(Clone)]
pub struct Connection {
    transport: Transport,
    authorization: Option<HeaderValue>,
    principal: Option<HeaderValue>,
}

#[derive(Clone)]
enum Transport {
    InProcess(Routes),
    Remote(Channel),
}

impl Connection {
    /// Calls services in this process. Messages are still encoded, so it is the same code path.
    pub fn in_process(routes: Routes) -> Self {
        Self {
            transport: Transport::InProcess(routes.prepare()),
            authorization: None,
            principal: None,
        }
    }

    /// Calls a server with a bearer token.
    pub fn remote(channel: Channel, token: &str) -> Result<Self, http::header::InvalidHeaderValue> {
        Self { transport: Transport::Remote(channel), authorization: None, principal: None }
            .with_token(token)
    }

    /// The same services, called with another token.
    pub fn with_token(&self, token: &str) -> Result<Self, http::header::InvalidHeaderValue> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))?;
        authorization.set_sensitive(true);
        Ok(Self {
            transport: self.transport.clone(),
            authorization: Some(authorization),
            principal: None,
        })
    }

    /// The same services, which take each call for this caller's. The token must be the cluster's secret.
    pub fn on_behalf_of(&self, caller: &Caller) -> Self {
        let principal = HeaderValue::try_from(hex::encode(caller.encode_to_vec()));
        Self { principal: Some(principal.expect("hexadecimal is a valid header")), ..self.clone() }
    }
}

/// The caller that [`Connection::on_behalf_of`] named; one without any role if it cannot be read.
pub(crate) fn principal(header: &HeaderValue) -> Caller {
    hex::decode(header)
        .ok()
        .and_then(|bytes| Caller::decode(bytes.as_slice()).ok())
        .unwrap_or_default()
}

impl Service<Request<Body>> for Connection {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(authorization) = self.authorization.clone() {
            // A call that asks whose token this is keeps that token.
            request.headers_mut().entry(http::header::AUTHORIZATION).or_insert(authorization);
        }
        if let Some(principal) = self.principal.clone() {
            request.headers_mut().insert(ON_BEHALF_OF, principal);
        }
        match self.transport.clone() {
            Transport::InProcess(routes) => {
                Box::pin(async move { Ok(routes.oneshot(request).await?) })
            }
            Transport::Remote(channel) => {
                if let Ok(traceparent) = HeaderValue::try_from(trace::current()) {
                    request.headers_mut().insert(trace::HEADER, traceparent);
                }
                Box::pin(async move { Ok(channel.oneshot(request).await?) })
            }
        }
    }
}
