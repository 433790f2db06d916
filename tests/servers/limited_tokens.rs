//! Tokens that are limited to repositories, and hosts' own tokens.

use prost::Message;
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{Host, JoinHostRequest, ReadQueueRequest, ReportHostRequest};
use regatta_testkit::{Cluster, Running, World};
use serde_json::json;
use tonic::Code;

use crate::common::*;
use crate::delivery::pulls::with_forge;
use crate::servers::api::connect;
use crate::servers::cluster::cluster;

/// Every call that a person may make and that names a mission or a job, with the field that does.
fn calls_about_a_mission() -> Vec<(String, String)> {
    let files = prost_types::FileDescriptorSet::decode(regatta_proto::DESCRIPTORS).unwrap().file;
    let mut calls = Vec::new();
    for service in files
        .iter()
        .flat_map(|file| &file.service)
        .filter(|service| matches!(service.name(), "SchedulerService" | "LedgerService"))
    {
        for method in &service.method {
            let mut messages = files.iter().flat_map(|file| &file.message_type);
            let input = messages
                .find(|message| method.input_type().ends_with(&format!(".{}", message.name())))
                .unwrap();
            let field =
                input.field.iter().find(|field| matches!(field.name(), "mission_id" | "job_id"));
            calls.extend(field.map(|field| {
                (
                    format!("regatta.v1.{}/{}", service.name(), method.name()),
                    field.name().to_owned(),
                )
            }));
        }
    }
    calls
}

fn race_on(world: &World, url: &str, agent: &str) -> regatta_testkit::Ran {
    race(world, &[agent], &["--repo", url])
}

#[test]
#[ignore = "needs PostgreSQL, Redis and grpcurl"]
fn a_limited_token_reads_and_spends_nothing_of_other_repositories() {
    // One host, since each hides only its own folder, and here they would share a disk.
    let (world, _cluster) = cluster(&["a"], &[]);
    world.install(&which::which("grpcurl").unwrap());
    let (mut world, forge) = with_forge(world);
    let (ours, theirs) =
        (world.git(&["remote", "get-url", "origin"]), forge.host(&world, "acme/vault"));
    let other = race_on(
        &world,
        &theirs,
        "cmd:echo right > answer; pwd > \"$MARKS/theirs\"; touch left.ignored",
    )
    .expect(0)
    .mission();
    world
        .regatta(&["tokens", "create", "ops", "--role", "admin", "--repo", &ours])
        .expect(2)
        .says("cannot be limited");
    let token = world
        .regatta(&["tokens", "create", "team", "--role", "submit,approve", "--repo", &ours])
        .expect(0)
        .stdout;
    world.regatta(&["tokens"]).says("submit, approve; only 127.0.0.1");
    world.set("REGATTA_TOKEN", token.trim());

    let looks_around = r#"cmd:test ! -e left.ignored && ! cat "$(cat "$MARKS/theirs")/answer" && echo right > answer"#;
    let own = race_on(&world, &ours, looks_around).expect(0).mission();
    world.regatta(&["verify"]).expect(0);
    world.regatta(&["logs", own.id()]).expect(0);
    assert_eq!(world.regatta(&["list", "--json"]).json()["missions"].as_array().unwrap().len(), 1);
    race_on(&world, &theirs, FIX).expect(2).says("is limited to");
    race(&world, &[FIX], &[]).expect(2).says("--repo URL");

    let calls = calls_about_a_mission();
    assert!(calls.len() > 30, "{calls:?}");
    for (method, field) in calls {
        let id = if field == "job_id" {
            format!("{}-race-1", other.id())
        } else {
            other.id().to_owned()
        };
        let call = format!(
            r#"grpcurl -plaintext -H "authorization: Bearer $REGATTA_TOKEN" -d '{}' "${{REGATTA_SERVER#http://}}" {method}"#,
            json!({field: id})
        );
        let ran = Running::start(world.command("sh", &["-c", &call])).finish();
        let is_kept_out =
            ran.stderr.contains("there is no mission") || ran.stderr.contains("PermissionDenied");
        assert!(
            is_kept_out || (method.ends_with("ListPulls") && ran.stdout.trim() == "{}"),
            "{method}: {ran:?}"
        );
    }

    world.sh(&format!("git -c protocol.file.allow=always submodule add -q {theirs} vault; git commit -qm Link; git push -q origin main"));
    race_on(&world, &ours, FIX)
        .says("outside the repositories that the mission's token is limited to");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis"]
async fn no_host_can_act_as_another() {
    let (world, mut cluster) = cluster(&["a", "b"], &[]);
    let own_token = |cluster: &Cluster, name| {
        fs_err::read_to_string(cluster.home(name).join("state/host-token")).unwrap()
    };
    let first = own_token(&cluster, "a");
    for token in [Cluster::HOST_TOKEN, &own_token(&cluster, "b")] {
        let (connection, host) =
            (connect(&cluster.url("scheduler"), token).await, "workers.a".to_owned());
        let report = ReportHostRequest {
            host: Some(Host { name: host.clone(), ..Host::default() }),
            ..Default::default()
        };
        let read = DispatchServiceClient::new(connection.clone())
            .read_queue(ReadQueueRequest { host: host.clone() })
            .await;
        let reported = ParentHostServiceClient::new(connection.clone()).report_host(report).await;
        assert_eq!(
            [read.unwrap_err().code(), reported.unwrap_err().code()],
            [Code::PermissionDenied; 2]
        );
        assert!(
            TokenServiceClient::new(connection).join_host(JoinHostRequest { host }).await.is_err()
        );
    }

    let is_back = |cluster: &Cluster| {
        regatta_testkit::wait_for("the host", || {
            cluster.process("a").stderr().contains("serving").then_some(())
        })
    };
    cluster.restart("a");
    is_back(&cluster);
    assert_eq!(own_token(&cluster, "a"), first);
    fs_err::remove_file(cluster.home("a").join("state/host-token")).unwrap();
    cluster.restart("a");
    is_back(&cluster);
    assert_ne!(own_token(&cluster, "a"), first);

    let mut world = world;
    world.regatta(&["tokens", "revoke", "workers"]).expect(0);
    world
        .set("REGATTA_TOKEN", own_token(&cluster, "b"))
        .regatta(&["hosts"])
        .expect(2)
        .says("missing or wrong");
}
