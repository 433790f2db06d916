//! Answering what the scheduler asks outside any job.

use std::sync::Arc;
use std::time::Duration;

use regatta_client::error::{Error, Exit};
use regatta_client::forms::on_own_thread;
use regatta_proto::query::About;
use regatta_proto::reply::Content;
use regatta_proto::{
    AnswerQueryRequest, DraftQuery, Drafted, Failure, FailureKind, LogParts, LogQuery, Query, Reply,
};
use regatta_runtime::ids;
use tokio::sync::Semaphore;

use crate::jobs::on_request;
use crate::{Host, live_log};

const SIGN_OF_LIFE_EVERY: Duration = Duration::from_secs(1);
/// Each fetches a commit, without a slot.
static DRAFTS: Semaphore = Semaphore::const_new(4);

pub async fn answer(host: Arc<Host>, Query { id, about }: Query) {
    let send = async |content| {
        let (name, query_id) = (host.settings.name.clone(), id.clone());
        let request = AnswerQueryRequest { host: name, query_id, reply: Some(Reply { content }) };
        if let Err(status) = host.dispatch.clone().answer_query(request).await {
            tracing::info!("failed to answer a query: {}", status.message());
        }
    };
    let mut work = std::pin::pin!(async {
        match about {
            Some(About::Draft(query)) => draft(query).await.map(Content::Drafted).map_err(failure),
            Some(About::Log(query)) => logs(&host, query).await.map(Content::Log).map_err(failure),
            Some(About::File(query)) => {
                on_request::read_file(&host, query).await.map(Content::File)
            }
            None => {
                Err(Failure::new(FailureKind::Host, "the host does not know this kind of query"))
            }
        }
    });
    let outcome = loop {
        match tokio::time::timeout(SIGN_OF_LIFE_EVERY, &mut work).await {
            Ok(outcome) => break outcome,
            Err(_) => send(None).await,
        }
    };
    send(Some(outcome.unwrap_or_else(|failure| Content::Failure(host.secrets.scrub(failure)))))
        .await;
}

fn failure(Error { exit, message, hint, .. }: Error) -> Failure {
    let kind = if exit == Exit::BadInput { FailureKind::Source } else { FailureKind::Host };
    Failure::new(kind, message).with_hint(hint)
}

async fn draft(query: DraftQuery) -> Result<Drafted, Error> {
    let _turn = DRAFTS.acquire().await;
    on_own_thread(async move || regatta_client::draft::complete(query).await).await
}

pub async fn logs(host: &Host, query: LogQuery) -> Result<LogParts, Error> {
    if !ids::is_name(&query.job_id) {
        return Err(Error::bad_input(format!("`{}` is not a job's id", query.job_id)));
    }
    let folder = host.jobs_folder().join(&query.job_id);
    let known = host.job_secrets().get(&query.job_id).cloned();
    let Some(secrets) = known.or(query.for_owner.then(|| host.secrets.clone())) else {
        return Ok(LogParts::default());
    };
    let read = tokio::task::spawn_blocking(move || live_log::read(&folder, &query, &secrets));
    Ok(read.await.map_err(Error::failed)??)
}
