//! Regatta's own logs and traces, with no secret in them.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry::{KeyValue, Value};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData};
use regatta_secrets::Secrets;
use tonic::transport::ClientTlsConfig;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use regatta_client::error::{Error, Result};

const FLUSH: Duration = Duration::from_secs(2);

static SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let variables = regatta_client::home::environment();
    Secrets::new(regatta_secrets::among(
        variables.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str()?))),
    ))
});

/// Standard error, to which each line of the log comes in one write.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr()
            .write_all(SECRETS.redact(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}

#[derive(Debug)]
struct Scrubbing(SpanExporter);

impl opentelemetry_sdk::trace::SpanExporter for Scrubbing {
    async fn export(&self, mut spans: Vec<SpanData>) -> OTelSdkResult {
        let scrub = |attributes: &mut Vec<KeyValue>| {
            for attribute in attributes
                .iter_mut()
                .filter(|attribute| matches!(attribute.value, Value::String(_)))
            {
                attribute.value = SECRETS.redact(&attribute.value.as_str()).into();
            }
        };
        for span in &mut spans {
            scrub(&mut span.attributes);
            for event in &mut span.events.events {
                event.name = SECRETS.redact(&event.name).into();
                scrub(&mut event.attributes);
            }
            if let Status::Error { description } = &mut span.status {
                *description = SECRETS.redact(description).into();
            }
        }
        self.0.export(spans).await
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Holds the exporter of traces, if there is one.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// `service` names a server in its traces. Other commands log less and export nothing.
    pub fn start(service: Option<&str>) -> Result<Self> {
        let default = if service.is_some() { "warn,regatta=info" } else { "error,regatta=warn" };
        let filter =
            EnvFilter::try_from_env("REGATTA_LOG").unwrap_or_else(|_| EnvFilter::new(default));
        let logs = tracing_subscriber::fmt::layer().with_writer(|| Redacting);
        let logs = match std::env::var("REGATTA_LOG_FORMAT")
            .is_ok_and(|format| format.eq_ignore_ascii_case("json"))
        {
            true => logs.json().boxed(),
            false => logs.with_ansi(console::colors_enabled_stderr()).boxed(),
        };
        let provider = service
            .filter(|_| {
                std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT").is_ok_and(|url| !url.is_empty())
            })
            .map(exporter)
            .transpose()?;
        let traces = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("regatta"))
                .with_filter(Targets::new().with_target("regatta", Level::INFO))
        });
        tracing_subscriber::registry().with(logs.with_filter(filter)).with(traces).init();
        Ok(Self(provider))
    }

    /// Sends the last spans.
    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            let _ =
                tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH)).await;
        }
    }
}

fn exporter(service: &str) -> Result<SdkTracerProvider> {
    let mut exporter = SpanExporter::builder().with_tonic();
    if std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT").is_ok_and(|url| url.starts_with("https:")) {
        exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
    }
    let exporter = exporter
        .build()
        .map_err(|error| Error::bad_input(format!("OTEL_EXPORTER_OTLP_ENDPOINT: {error}")))?;
    let resource = Resource::builder().with_service_name(service.to_owned()).build();
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(Scrubbing(exporter))
        .with_resource(resource)
        .build())
}
