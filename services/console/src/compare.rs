//! All that the compare page shows of a task.

use std::collections::BTreeMap;

use regatta_client::client::Client;
use regatta_inspect::display::{self, Extent, File};
use regatta_proto::{
    Ballot, Blob, GetEvidenceRequest, GetFileRequest, Mission, ViewDecisionRequest,
};
use regatta_runtime::Problem;
use serde::{Deserialize, Serialize, Serializer};
use tonic::{Code, Result};

use crate::calls::Subject;
use crate::grid::{self, Section};
use crate::present;

const MAX_BYTES: usize = 32 << 20;

/// A task's candidates, and the evidence on them.
#[derive(Serialize)]
pub struct Comparison {
    /// With only that task.
    #[serde(serialize_with = "presented")]
    pub mission: Mission,
    grid: Vec<Section>,
    ballots: Vec<Ballot>,
    /// As in a `Decision`, for a viewer who may make one.
    digest: String,
    unpickable: BTreeMap<String, String>,
}

fn presented<S: Serializer>(mission: &Mission, serializer: S) -> Result<S::Ok, S::Error> {
    present::mission(mission).serialize(serializer)
}

/// The difference that a page asks for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DiffRequest {
    /// Two diffs, and whose they are. An absent one stands for the base.
    sides: [Option<Blob>; 2],
    attempt_ids: Vec<String>,
    /// Only this file, which may be folded.
    path: Option<String>,
    /// Every line of it. The base has it at `base_path`, if at all.
    whole: bool,
    base_path: Option<String>,
}

impl Comparison {
    /// A race's task needs no id.
    pub async fn of(client: &Client, mut mission: Mission, task_id: &str) -> Result<Self> {
        let request =
            GetEvidenceRequest { mission_id: mission.id.clone(), task_id: task_id.to_owned() };
        let evidence = client.scheduler().get_evidence(request).await?.into_inner();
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
    client: &Client,
    mission_id: &str,
    task_id: &str,
) -> Result<Comparison> {
    let comparison =
        Comparison::of(client, client.mission_by_id(mission_id).await?, task_id).await?;
    if comparison.mission.tasks.iter().all(|task| task.verdict.is_none()) {
        return Ok(comparison);
    }
    let request =
        ViewDecisionRequest { mission_id: mission_id.to_owned(), task_id: task_id.to_owned() };
    let decision = match client.scheduler().view_decision(request).await {
        Err(status) if status.code() == Code::PermissionDenied => return Ok(comparison),
        decision => decision?.into_inner(),
    };
    let mission = Mission { rows: comparison.mission.rows, ..decision.mission.unwrap_or_default() };
    let shown = Comparison::of(client, mission, task_id).await?;
    Ok(Comparison { digest: decision.digest, unpickable: decision.unpickable, ..shown })
}

pub(crate) async fn requested(
    client: &Client,
    subject: &Subject,
    request: DiffRequest,
) -> Result<Vec<File>> {
    let mut base = Ok(Vec::new());
    // Only a candidate that changes a file lets it be read.
    for attempt_id in request.attempt_ids.iter().rev().filter(|_| request.whole) {
        let (Subject { mission_id, task_id }, Some(path)) =
            (subject.clone(), request.base_path.clone())
        else {
            break;
        };
        let file = GetFileRequest {
            mission_id,
            task_id,
            attempt_id: attempt_id.clone(),
            path,
            before: true,
        };
        base = client.scheduler().get_file(file).await.map(|file| file.into_inner().content);
        if base.is_ok() {
            break;
        }
    }
    let (base, [left, right]) = (String::from_utf8_lossy(&base?).into_owned(), &request.sides);
    let (left, right) =
        tokio::try_join!(text(client, left.as_ref()), text(client, right.as_ref()))?;
    let lay_out = move || {
        let extent = match &request.path {
            Some(path) if request.whole => Extent::Whole { path, base: &base },
            Some(path) => Extent::File(path),
            None => Extent::Unfolded,
        };
        display::between(&left, &right, extent)
    };
    Ok(tokio::task::spawn_blocking(lay_out).await.map_err(Problem::storage)?)
}

/// The difference between the results of two diffs, with its folded files. An absent one stands for the base.
pub async fn diff(client: &Client, [left, right]: [Option<&Blob>; 2]) -> Result<Vec<File>> {
    let (left, right) = tokio::try_join!(text(client, left), text(client, right))?;
    let shown = tokio::task::spawn_blocking(move || display::between(&left, &right, Extent::All));
    Ok(shown.await.map_err(Problem::storage)?)
}

/// A candidate's diff, if it is not too large to look at.
pub async fn text(client: &Client, diff: Option<&Blob>) -> Result<String> {
    let Some(diff) = diff else { return Ok(String::new()) };
    Ok(String::from_utf8_lossy(
        &bytes(client, diff, "the diff, which `regatta diff` prints,").await?,
    )
    .into_owned())
}

/// A page could give any size for a blob, so its bytes are counted. `what` names it in an error.
pub(crate) async fn bytes(client: &Client, blob: &Blob, what: &str) -> Result<Vec<u8>> {
    let (mut chunks, mut bytes) = (client.blobs().read(blob).await?, Vec::new());
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.data);
        if bytes.len() > MAX_BYTES {
            let message =
                format!("{what} has more than the {} MiB that can be shown", MAX_BYTES >> 20);
            return Err(Problem::new(Code::OutOfRange, "TOO_LARGE", message).into());
        }
    }
    Ok(bytes)
}
