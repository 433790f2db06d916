//! One trace follows a mission through every service, as an OTLP receiver sees it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use regatta_testkit::wait_for;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Result};

use crate::common::*;
use crate::servers::cluster::cluster;

/// Keeps each span with the name of the service that sent it.
#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>> {
        for batch in request.into_inner().resource_spans {
            let name = batch
                .resource
                .unwrap()
                .attributes
                .into_iter()
                .find(|attribute| attribute.key == "service.name");
            let Some(Value::StringValue(service)) = name.unwrap().value.unwrap().value else {
                panic!("a service has no name")
            };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().unwrap().extend(spans.map(|span| (service.clone(), span)));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn one_trace_crosses_all_five_services_and_the_queue() {
    let (runtime, receiver) = (tokio::runtime::Runtime::new().unwrap(), Receiver::default());
    let incoming =
        runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
    let url = format!("http://{}", incoming.local_addr().unwrap());
    runtime.spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(TraceServiceServer::new(receiver.clone()), incoming),
    );
    let (world, _cluster) = cluster(
        &["a"],
        &[("OTEL_EXPORTER_OTLP_ENDPOINT", &url), ("OTEL_BSP_SCHEDULE_DELAY", "100")],
    );
    race(&world, &[FIX], &[]).expect(0);

    wait_for("spans from every service, and a job whose parent is the scheduler's", || {
        let spans = receiver.0.lock().unwrap();
        let (_, root) = spans.iter().find(|(_, span)| span.name == "SubmitMission")?;
        let trace: Vec<_> =
            spans.iter().filter(|(_, span)| span.trace_id == root.trace_id).collect();
        let services: BTreeSet<&str> = trace.iter().map(|(service, _)| service.as_str()).collect();
        let (_, job) = trace
            .iter()
            .find(|(service, span)| service == "regatta-worker-host" && span.name == "job")?;
        let (sender, _) = trace.iter().find(|(_, span)| span.span_id == job.parent_span_id)?;
        (services.len() == 5 && sender == "regatta-scheduler").then_some(())
    });
}
