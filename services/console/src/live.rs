//! All that the Live page shows, cut down to what it draws.

use std::collections::{BTreeMap, HashSet};

use regatta_agents::Kind;
use regatta_client::client::Client;
use regatta_client::status::{self, Status};
use regatta_proto::{JobRecord, ListJobsRequest, Mission};
use regatta_runtime::Problem;
use serde_json::{Value, json};
use tonic::Result;

use crate::{layout, present};

const MAX_JOBS: usize = 1000;
const MAX_TASKS: usize = 150;

pub async fn view(client: &Client, mission_id: &str) -> Result<Value> {
    let mut mission = client.mission_by_id(mission_id).await?;
    let mut request = ListJobsRequest {
        mission_id: mission_id.to_owned(),
        page_size: i32::MAX,
        page_token: String::new(),
    };
    let mut jobs = Vec::new();
    loop {
        let page = client.scheduler().list_jobs(request.clone()).await?.into_inner();
        jobs.extend(page.jobs.iter().map(|one| job(&mission, one)));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() || jobs.len() >= MAX_JOBS {
            break;
        }
    }
    let statuses: Vec<Status> = match mission.graph {
        Some(_) => mission.tasks.iter().map(|task| status::of_task(&mission, task)).collect(),
        None => mission.attempts().map(status::of_attempt).collect(),
    };
    let mut counts = BTreeMap::new();
    statuses
        .iter()
        .for_each(|status| counts.entry((status.tone, &status.text)).or_insert((status, 0)).1 += 1);
    let counts = Value::from_iter(
        counts.values().rev().map(|(status, count)| json!({"status": status, "count": count})),
    );

    // Of a large graph, the tasks that most need attention are drawn.
    let mut by_urgency = Vec::from_iter(mission.tasks.iter().zip(&statuses));
    by_urgency.sort_by_key(|(_, status)| status.tone);
    let drawn: HashSet<String> =
        by_urgency.iter().take(MAX_TASKS).map(|(task, _)| task.id.clone()).collect();
    let undrawn = mission.tasks.len() - drawn.len();
    mission.tasks.retain(|task| drawn.contains(&task.id));
    let specs = mission.spec.iter_mut().flat_map(|spec| std::mem::take(&mut spec.tasks));
    let needs = Vec::from_iter(
        specs.filter(|task| drawn.contains(&task.id)).map(|task| (task.id, task.needs)),
    );
    let drawing =
        tokio::task::spawn_blocking(move || layout::of(needs)).await.map_err(Problem::storage)?;
    let has_more_jobs = !request.page_token.is_empty();
    Ok(
        json!({"mission": present::mission(&mission), "counts": counts, "drawing": drawing, "undrawn": undrawn, "jobs": jobs, "hasMoreJobs": has_more_jobs}),
    )
}

fn job(mission: &Mission, job: &JobRecord) -> Value {
    let JobRecord { id, task_id, attempt_id, host, start_time, finish_time, result, .. } = job;
    json!({
        "id": id, "taskId": task_id, "attemptId": attempt_id, "kind": job.kind(), "host": host, "startTime": start_time, "finishTime": finish_time,
        "status": status::of_job(mission, job),
        "failure": result.as_ref().and_then(|result| result.failure.as_ref()),
        "agent": Kind::of_job(mission, job).map(Kind::name),
    })
}
