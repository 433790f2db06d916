//! Following a mission as a stream, or only hearing that something has changed.

use std::time::{Duration, Instant};

use regatta_proto::watch_mission_response::Update;
use regatta_proto::{
    ListEntriesRequest, Mission, MissionState, WatchChangesResponse, WatchMissionRequest,
    WatchMissionResponse, time,
};
use tokio::sync::mpsc::{self, Sender};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Result, Status};

use super::Extent;
use crate::Scheduler;
use crate::error::Error;

/// A graph's tasks change all the time, so its watchers hear of them in batches.
const GRAPH_PACE: Duration = Duration::from_millis(50);
/// A row is dated a little before its transaction commits, and perhaps by another replica's clock.
const SKEW_US: i64 = 100_000;

/// How soon a watcher hears of a change, and how often it hears that there is none.
const CHANGES_PACE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub type Changes = ReceiverStream<Result<WatchChangesResponse>>;
pub type Updates = ReceiverStream<Result<WatchMissionResponse>>;

impl Scheduler {
    pub(super) async fn watch(&self, request: WatchMissionRequest) -> Result<Updates> {
        self.store.journal(&request.mission_id).await?;
        let (sender, receiver) = mpsc::channel(1);
        let scheduler = self.clone();
        tokio::spawn(async move {
            if let Err(status) = scheduler.follow(request, &sender).await {
                let _ = sender.send(Err(status)).await;
            }
        });
        Ok(ReceiverStream::new(receiver))
    }

    /// Other processes and replicas change missions too, so this goes by the database.
    pub(super) async fn changes(&self, mission_id: String) -> Result<Changes> {
        let (scheduler, (sender, receiver)) = (self.clone(), mpsc::channel(1));
        let mut revision = self.revision(&mission_id).await?;
        tokio::spawn(async move {
            while sender.send(Ok(WatchChangesResponse {})).await.is_ok() {
                let (sent, since) = (revision, Instant::now());
                while revision == sent && since.elapsed() < HEARTBEAT && !sender.is_closed() {
                    tokio::time::sleep(CHANGES_PACE).await;
                    match scheduler.revision(&mission_id).await {
                        Ok(now) => revision = now,
                        Err(error) => return drop(sender.send(Err(error.into())).await),
                    }
                }
            }
        });
        Ok(ReceiverStream::new(receiver))
    }

    /// A mission whose process has died is interrupted, though nothing that is stored says so.
    async fn revision(&self, id: &str) -> Result<((i64, i64, i64), bool), Error> {
        Ok((self.store.revision(id).await?, !id.is_empty() && self.drivers.has_driver(id)?))
    }

    async fn follow(
        &self,
        request: WatchMissionRequest,
        sender: &Sender<Result<WatchMissionResponse>>,
    ) -> Result<()> {
        let WatchMissionRequest { mission_id, mut after_sequence, skip_events } = request;
        let send = async |update| {
            sender
                .send(Ok(WatchMissionResponse { update: Some(update) }))
                .await
                .map_err(|_| Status::cancelled(""))
        };
        let mut changes = self.drivers.subscribe(&mission_id);
        let (mut sent, mut looked) = (Mission::default(), None);
        while !sender.is_closed() {
            // Asked first, so that the last round sees everything that the driver did.
            let last_round = match self.drivers.is_shared() {
                true => self.is_at_rest(&mission_id).await?,
                false => !self.drivers.has_driver(&mission_id).map_err(Error::from)?,
            };
            let mut more = !skip_events;
            while more {
                let request = ListEntriesRequest {
                    mission_id: mission_id.clone(),
                    after_sequence,
                    ..Default::default()
                };
                let page = self.ledger.clone().list_entries(request).await?.into_inner();
                let before = after_sequence;
                for event in page.entries.into_iter().filter_map(|entry| entry.event) {
                    after_sequence = after_sequence.max(event.sequence);
                    send(Update::Event(event)).await?;
                }
                more = !page.next_page_token.is_empty() && after_sequence > before;
            }
            let now = time::now_micros();
            let mut mission = self
                .mission(&mission_id, looked.map_or(Extent::IfSmall, Extent::ChangedSince))
                .await?;
            // A graph that lands rests after many a batch, and its client then watches anew.
            let is_partial = mission.graph.as_ref().is_some_and(|graph| graph.partial);
            if last_round
                && (is_partial || (looked.is_some() && mission.graph.is_some()))
                && mission.state() != MissionState::AwaitingLanding
            {
                mission = self.mission(&mission_id, Extent::All).await?;
            }
            looked = Some(now - SKEW_US);
            if last_round || mission != sent {
                sent = mission.clone();
                send(Update::Mission(mission)).await?;
            }
            if last_round {
                break;
            }
            if sent.graph.is_some() {
                tokio::time::sleep(GRAPH_PACE).await;
            }
            changes.next().await;
        }
        changes.error().map_or(Ok(()), Err)
    }
}
