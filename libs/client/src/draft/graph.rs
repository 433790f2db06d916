//! Drafting a graph from its mission file.

use prost::Message;
use regatta_proto::{Amount, MissionSpec};

use super::{Draft, MissionRequest, Start, warnings};
use crate::client::Client;
use crate::config::List;
use crate::error::{Error, Result};
use crate::lineup;
use crate::mission_file::{MissionFile, Tasks};
use crate::submission::Submission;

/// What a server takes in one message, less room for the rest of the request.
const MAX_REQUEST_BYTES: usize = (4 << 20) - (64 << 10);

impl MissionRequest {
    /// The graph in a mission file. `spent` comes out of its budget first.
    pub async fn draft_graph(
        &self,
        client: Client,
        file: &MissionFile,
        spent: Amount,
    ) -> Result<Draft> {
        let Start { origin, base, destination, config, checkout } =
            self.start(file.layer()).await?;
        let mut submission = Submission::new(origin, base, config).await?;
        let Tasks { graph, mut tasks, mut inputs } =
            tasks_of(&client, file, &mut submission).await?;
        let mut stored = std::collections::BTreeMap::new();
        while let Some((digest, file)) = inputs.pop_first() {
            stored.insert(digest, client.blobs().upload(&file).await?);
        }
        for blob in
            tasks.iter_mut().flat_map(|task| &mut task.inputs).flat_map(|input| &mut input.content)
        {
            *blob = stored[&blob.digest].clone();
        }
        let mut request =
            submission.request(&client, tasks, &self.settings, self.options.is_remote).await?;
        let spec = request.spec.get_or_insert_default();
        destination.set(spec);
        spec.graph = Some(graph);
        spec.budget
            .iter_mut()
            .flat_map(|budget| &mut budget.total)
            .for_each(|total| *total = total.minus(spent));
        if request.encoded_len() > MAX_REQUEST_BYTES {
            return Err(Error::bad_input(
                "the mission's tasks have more than the 4 MiB that can be submitted",
            )
            .with_hint("put what they share in the objective or an input, or split the mission"));
        }
        let warnings = warnings(&submission, checkout.as_ref(), "").await?;
        Ok(Draft { client, request, detected: submission.detected, warnings })
    }
}

/// The file's tasks. One that names no agent gets the configured ones, or else the first that is installed.
pub async fn tasks_of(
    client: &Client,
    file: &MissionFile,
    submission: &mut Submission,
) -> Result<Tasks> {
    if submission.config.agents.is_none() && file.needs_default_agents() {
        submission.config.agents = Some(List::One(lineup::installed(client).await?.swap_remove(0)));
    }
    let terms = MissionSpec {
        base: submission.base.clone(),
        checks: submission.checks(),
        ..MissionSpec::default()
    };
    file.tasks(
        &submission.config,
        terms,
        submission.origin.checkout().map(|repository| repository.root.as_path()),
    )
}
