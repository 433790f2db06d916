//! All that the compare page shows of a task.

use std::collections::BTreeMap;

use regatta_inspect::display::{self, File};
use regatta_proto::{
    Ballot, Blob, GetEvidenceRequest, GetMissionRequest, Mission, ViewDecisionRequest,
};
use regatta_runtime::blobs::Blobs;
use regatta_runtime::{Connection, Problem};
use serde::Serialize;
use tonic::{Code, Result};

use crate::calls::scheduler;
use crate::grid::{self, Section};

const MAX_DIFF_BYTES: u64 = 8 << 20;

/// A task's candidates, and the evidence on them.
#[derive(Serialize)]
pub struct Comparison {
    /// With only that task.
    pub mission: Mission,
    grid: Vec<Section>,
    ballots: Vec<Ballot>,
    /// As in a `Decision`, for a viewer who may make one.
    digest: String,
    unpickable: BTreeMap<String, String>,
}

impl Comparison {
    /// A race's task needs no id.
    pub async fn of(api: &Connection, mut mission: Mission, task_id: &str) -> Result<Self> {
        let request =
            GetEvidenceRequest { mission_id: mission.id.clone(), task_id: task_id.to_owned() };
        let evidence = scheduler(api).get_evidence(request).await?.into_inner();
        if mission.graph.is_some() {
            mission.tasks.retain(|task| task.id == task_id);
            mission.spec.iter_mut().for_each(|spec| spec.tasks.retain(|task| task.id == task_id));
        }
        let grid = grid::sections(&evidence);
        Ok(Self {
            mission,
            grid,
            ballots: evidence.ballots,
            digest: String::new(),
            unpickable: BTreeMap::new(),
        })
    }
}

/// The same, with the digest of exactly what is shown, which a pick is then held to.
pub(crate) async fn to_decide_on(
    api: &Connection,
    mission_id: &str,
    task_id: &str,
) -> Result<Comparison> {
    let request = GetMissionRequest { mission_id: mission_id.to_owned() };
    let comparison =
        Comparison::of(api, scheduler(api).get_mission(request).await?.into_inner(), task_id)
            .await?;
    if comparison.mission.tasks.iter().all(|task| task.verdict.is_none()) {
        return Ok(comparison);
    }
    let request =
        ViewDecisionRequest { mission_id: mission_id.to_owned(), task_id: task_id.to_owned() };
    let decision = match scheduler(api).view_decision(request).await {
        Err(status) if status.code() == Code::PermissionDenied => return Ok(comparison),
        decision => decision?.into_inner(),
    };
    let shown = Comparison::of(api, decision.mission.unwrap_or_default(), task_id).await?;
    Ok(Comparison { digest: decision.digest, unpickable: decision.unpickable, ..shown })
}

/// The difference between the results of two diffs. An absent one stands for the base.
pub async fn diff(api: &Connection, [left, right]: [Option<&Blob>; 2]) -> Result<Vec<File>> {
    let (left, right) = tokio::try_join!(text(api, left), text(api, right))?;
    let shown = tokio::task::spawn_blocking(move || display::between(&left, &right));
    Ok(shown.await.map_err(Problem::storage)?)
}

/// A candidate's diff, if it is not too large to look at.
pub async fn text(api: &Connection, diff: Option<&Blob>) -> Result<String> {
    let Some(diff) = diff else { return Ok(String::new()) };
    let (mut chunks, mut bytes) = (Blobs::new(api.clone()).read(diff).await?, Vec::new());
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.data);
        if bytes.len() as u64 > MAX_DIFF_BYTES {
            let message = format!(
                "the diff has more than the {} MiB that can be shown",
                MAX_DIFF_BYTES >> 20
            );
            return Err(Problem::new(Code::OutOfRange, "TOO_LARGE", message)
                .with_hint("`regatta diff` prints it")
                .into());
        }
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
