//! Following a mission as a stream.

use regatta_proto::watch_mission_response::Update;
use regatta_proto::{ListEntriesRequest, Mission, WatchMissionRequest, WatchMissionResponse};
use tokio::sync::mpsc::{self, Sender};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Result, Status};

use crate::Scheduler;
use crate::error::Error;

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
        let mut changes = self.attendance.subscribe(&mission_id);
        let mut sent = Mission::default();
        while !sender.is_closed() {
            // Asked first, so that the last round sees everything that the driver did.
            let last_round = match self.attendance.is_shared() {
                true => self.is_at_rest(&mission_id).await?,
                false => !self.attendance.is_attended(&mission_id).map_err(Error::from)?,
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
            let mission = self.mission(&mission_id).await?;
            if last_round || mission != sent {
                sent = mission.clone();
                send(Update::Mission(mission)).await?;
            }
            if last_round {
                break;
            }
            changes.next().await;
        }
        changes.error().map_or(Ok(()), Err)
    }
}
