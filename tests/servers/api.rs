//! `regatta up`, called with generated clients, with the command, and with grpcurl.

use regatta_proto::event::Detail;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::watch_mission_response::Update;
use regatta_proto::{
    GetMissionRequest, ListEntriesRequest, ListMissionsRequest, SubmitMissionRequest,
    WatchMissionRequest,
};
use regatta_runtime::{Connection, Problem, ids};
use regatta_testkit::{Running, World, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::Code;
use tonic::transport::Endpoint;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::common::*;

pub struct Up {
    pub running: Running,
    pub url: String,
    pub token: String,
}

pub fn up(world: &World) -> Up {
    let running = world.start(&["up", "--listen", "127.0.0.1:0", "--json"]);
    let serving: Value = wait_for("the server", || serde_json::from_str(&running.stdout()).ok());
    let token = fs_err::read_to_string(text(&serving["tokenFile"])).unwrap().trim().to_owned();
    Up { running, url: text(&serving["url"]).to_owned(), token }
}

pub async fn connect(url: &str, token: &str) -> Connection {
    Connection::remote(
        Endpoint::from_shared(url.to_owned()).unwrap().connect().await.unwrap(),
        token,
    )
    .unwrap()
}

pub fn submission(world: &World, request_id: &str, command: &str) -> SubmitMissionRequest {
    let task =
        json!({"prompt": "Fix it", "attempts": [{"agent": {"name": "cmd", "command": command}}]});
    let spec = json!({"source": {"path": world.path("repo")}, "base": world.git(&["rev-parse", "HEAD"]), "checks": [CHECK], "tasks": [task]});
    serde_json::from_value(json!({"requestId": request_id, "spec": spec})).unwrap()
}

#[tokio::test]
async fn only_health_is_open_without_the_token() {
    let world = laptop();
    let up = up(&world);
    let stranger = connect(&up.url, "guess").await;
    let refusal = SchedulerServiceClient::new(stranger.clone())
        .submit_mission(submission(&world, "", "true"))
        .await;
    assert_eq!(refusal.unwrap_err().code(), Code::Unauthenticated);
    let refusal = LedgerServiceClient::new(stranger.clone())
        .list_entries(ListEntriesRequest::default())
        .await;
    assert_eq!(refusal.unwrap_err().code(), Code::Unauthenticated);
    for service in ["Scheduler", "ParentHost", "WorkerHost", "Scoring", "Ledger"] {
        let request = HealthCheckRequest { service: format!("regatta.v1.{service}Service") };
        assert_eq!(
            HealthClient::new(stranger.clone()).check(request).await.unwrap().get_ref().status(),
            ServingStatus::Serving
        );
    }
    let mode =
        std::os::unix::fs::MetadataExt::mode(&fs_err::metadata(world.path("state/token")).unwrap());
    assert_eq!(mode & 0o077, 0);
}

#[tokio::test]
async fn every_step_is_streamed_and_is_in_the_chain() {
    let world = laptop();
    let up = up(&world);
    let connection = connect(&up.url, &up.token).await;
    let mut scheduler = SchedulerServiceClient::new(connection.clone());
    let mission_id = scheduler
        .submit_mission(submission(&world, "", "echo right > answer"))
        .await
        .unwrap()
        .into_inner()
        .id;
    let request = WatchMissionRequest { mission_id: mission_id.clone(), ..Default::default() };
    let mut stream = scheduler.watch_mission(request).await.unwrap().into_inner();
    let (mut events, mut last) = (Vec::new(), None);
    while let Some(response) = stream.message().await.unwrap() {
        match response.update.unwrap() {
            Update::Event(event) => events.push(event),
            Update::Mission(mission) => last = Some(mission),
        }
    }
    assert_eq!(world.git(&["show", &format!("{}:answer", last.unwrap().branch)]), "right");

    let step = |event: &regatta_proto::Event| match event.detail.as_ref().unwrap() {
        Detail::JobPlaced(placed) => format!("placed on {}", placed.ranking[0].name),
        Detail::JobStarted(claim) => format!("{:?}", claim.kind()),
        other => format!("{other:?}").split('(').next().unwrap().to_lowercase(),
    };
    assert_eq!(
        events.iter().map(step).collect::<Vec<_>>().join(", "),
        "submitted, admitted, placed on local, Prepare, jobfinished, Attempt, jobfinished, Check, jobfinished, ranked, picked, \
         Deliver, jobfinished, Cleanup, jobfinished, statechanged"
    );

    let (mut stored, mut previous, mut page_token) = (Vec::new(), String::new(), String::new());
    loop {
        let request = ListEntriesRequest {
            mission_id: mission_id.clone(),
            page_size: 4,
            page_token,
            after_sequence: 0,
        };
        let page = LedgerServiceClient::new(connection.clone())
            .list_entries(request)
            .await
            .unwrap()
            .into_inner();
        for entry in page.entries {
            previous = ids::sha256(format!("{previous}\n{}", entry.body));
            assert_eq!(entry.hash, previous);
            stored.extend(entry.event);
        }
        page_token = page.next_page_token;
        if page_token.is_empty() {
            break;
        }
    }
    assert_eq!(stored, events);
}

#[tokio::test]
async fn a_submit_can_be_repeated_lists_are_paged_and_errors_have_details() {
    let world = laptop();
    let up = up(&world);
    let scheduler = SchedulerServiceClient::new(connect(&up.url, &up.token).await);
    let submit = async |request| {
        scheduler
            .clone()
            .submit_mission(request)
            .await
            .map(|reply| reply.into_inner().id)
            .map_err(Problem::from)
    };
    let (first, again) = tokio::join!(
        submit(submission(&world, "a", "true")),
        submit(submission(&world, "a", "true"))
    );
    assert_eq!(first, again);
    assert_eq!(
        submit(submission(&world, "a", "false")).await.unwrap_err().reason,
        "REQUEST_ID_REUSED"
    );
    let second = submit(submission(&world, "b", "echo other")).await;

    let list = async |page_token| {
        scheduler
            .clone()
            .list_missions(ListMissionsRequest { page_size: 1, page_token, ..Default::default() })
            .await
    };
    let newest = list(String::new()).await.unwrap().into_inner();
    let oldest = list(newest.next_page_token).await.unwrap().into_inner();
    assert_eq!(
        [&newest.missions[0].id, &oldest.missions[0].id, &oldest.next_page_token],
        [&second.unwrap(), &first.unwrap(), ""]
    );
    assert_eq!(list("nonsense".into()).await.unwrap_err().code(), Code::InvalidArgument);

    let mut taskless = submission(&world, "", "true");
    taskless.spec.as_mut().unwrap().tasks[0].prompt.clear();
    let problem = submit(taskless).await.unwrap_err();
    assert!(format!("{problem:?}").contains("spec.tasks[0].prompt"), "{problem:?}");
    let unknown =
        scheduler.clone().get_mission(GetMissionRequest { mission_id: "nope".into() }).await;
    assert_eq!(unknown.unwrap_err().code(), Code::NotFound);
}

#[test]
fn the_command_works_through_a_server_and_finds_its_token() {
    let mut world = laptop();
    let up = up(&world);
    race(&world, &[FIX, WRONG], &["--server", &up.url, "--land"]).expect(0);
    assert_eq!(world.read("answer"), "right\n");
    world
        .regatta(&["up", "--listen", up.url.trim_start_matches("http://")])
        .expect(4)
        .says("choose another port");
    world.set("REGATTA_TOKEN", "guess");
    world.regatta(&["list", "--server", &up.url]).expect(2).says("the token is missing or wrong");
    drop(up.running);
    world.regatta(&["list", "--server", &up.url]).expect(4).says("start `regatta up`");
}

#[test]
fn stopping_the_server_keeps_the_work_of_its_missions() {
    let world = laptop();
    let up = up(&world);
    let agent = format!(r#"{FIX}; echo $$ > "$MARKS/started"; {WAIT}"#);
    let client = world.start(&race_args(&[&agent], &["--server", &up.url]));
    world.await_mark("started");
    up.running.signal(Signal::TERM);
    up.running.finish().expect(0);
    let mission = client.finish().expect(130).mission();
    world.regatta(&["diff", mission.id()]).says("+right");
    world.mark("go");
    world.regatta(&["resume", mission.id()]).expect(0);
}
