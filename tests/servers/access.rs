//! Tokens, roles and TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{
    AppendEventsRequest, FinishJobRequest, JobResult, ListMissionsRequest, ReadQueueRequest,
    RenewClaimRequest, Ticket,
};
use regatta_testkit::{Cluster, World, wait_for};
use tonic::Code;

use crate::common::*;
use crate::servers::api::{connect, submission, up};
use crate::servers::cluster::{cluster, detach, explained, slow_agent};

fn token(world: &World, name: &str, roles: &str) -> String {
    world.regatta(&["tokens", "create", name, "--role", roles]).expect(0).stdout.trim().to_owned()
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_token_does_what_its_roles_allow_until_it_is_revoked() {
    let (mut world, cluster) = cluster(&["a"], &[]);
    let [reader, submitter, approver] =
        ["read", "submit", "approve"].map(|role| token(&world, role, role));
    world
        .regatta(&["tokens", "create", "read", "--role", "admin"])
        .expect(2)
        .says("already a token");

    world.set("REGATTA_TOKEN", &submitter);
    race(&world, &[FIX], &["--land"]).expect(2).says("the role `approve`");
    race(&world, &[FIX], &["--env", "REGATTA_TOKEN"])
        .expect(2)
        .says("cannot ask for REGATTA_TOKEN");
    race(&world, &[FIX], &["--env", "AWS_SECRET_ACCESS_KEY"])
        .expect(2)
        .says("does not pass the variable");
    let id = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission().id().to_owned();
    world
        .regatta(&["pick", &id, "1"])
        .expect(2)
        .says("the token `submit` may not call ViewDecision");
    world.set("REGATTA_TOKEN", &approver).regatta(&["pick", &id, "1"]).expect(0);
    world.set("REGATTA_TOKEN", &reader).regatta(&["diff", &id]).expect(0).says("+right");
    race(&world, &[FIX], &[]).expect(2).says("the role `submit`");
    world.regatta(&["tokens"]).expect(2).says("the role `admin`");
    world.regatta(&["hosts", "drain", "workers.a"]).expect(2).says("the role `admin`");

    world
        .set("REGATTA_TOKEN", Cluster::ROOT_TOKEN)
        .regatta(&["tokens", "revoke", "read"])
        .expect(0);
    world
        .set("REGATTA_TOKEN", &reader)
        .regatta(&["list"])
        .expect(2)
        .says("the token is missing or wrong");
    let direct = ["hosts", "--server", &cluster.url("parent-host")];
    wait_for("the parent-host to hear of it", || {
        (world.regatta(&direct).status == Some(2)).then_some(())
    });
    world.set("REGATTA_TOKEN", &submitter).regatta(&direct).expect(0);
}

#[test]
fn only_a_tokens_hash_is_stored() {
    let world = laptop();
    let secret = token(&world, "team", "read,submit");
    world.regatta(&["tokens"]).says("team   read, submit");
    let files = fs_err::read_dir(world.path("state/scheduler"))
        .unwrap()
        .filter_map(|file| fs_err::read(file.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&files.flatten().collect::<Vec<u8>>()).into_owned();
    assert!(stored.contains(&regatta_runtime::ids::sha256(&secret)) && !stored.contains(&secret));
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_host_touches_only_its_own_jobs_and_nobody_names_a_hosts_path() {
    let (world, cluster) = cluster(&["a"], &[]);
    let other = token(&world, "other", "host");
    let id = detach(&world, &slow_agent(), &[]);
    world.await_mark("started");
    let job_id = text(&explained(&world, &id)[1]["job"]["id"]).to_owned();
    let ticket =
        Some(Ticket { mission_id: id.clone(), job_id, generation: 1, ..Ticket::default() });

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let connection = connect(&cluster.url("scheduler"), &other).await;
        let mut dispatch = DispatchServiceClient::new(connection.clone());
        let finish = |host: &str| FinishJobRequest {
            ticket: ticket.clone(),
            result: Some(JobResult::default()),
            host: host.into(),
        };
        let codes = [
            dispatch
                .read_queue(ReadQueueRequest { host: "workers.a".into() })
                .await
                .unwrap_err()
                .code(),
            dispatch
                .renew_claim(RenewClaimRequest { ticket: ticket.clone(), ..Default::default() })
                .await
                .unwrap_err()
                .code(),
            dispatch.finish_job(finish("workers.a")).await.unwrap_err().code(),
            SchedulerServiceClient::new(connection.clone())
                .list_missions(ListMissionsRequest::default())
                .await
                .unwrap_err()
                .code(),
            LedgerServiceClient::new(connect(&cluster.url("ledger"), &other).await)
                .append_events(AppendEventsRequest::default())
                .await
                .unwrap_err()
                .code(),
        ];
        assert_eq!(codes, [Code::PermissionDenied; 5]);
        assert_eq!(dispatch.finish_job(finish("other.a")).await.unwrap_err().code(), Code::Aborted);

        let mut scheduler = SchedulerServiceClient::new(
            connect(&cluster.url("scheduler"), Cluster::ROOT_TOKEN).await,
        );
        assert_eq!(
            scheduler.submit_mission(submission(&world, "", "true")).await.unwrap_err().code(),
            Code::PermissionDenied
        );
    });
    race(&world, &[FIX], &["--repo", &format!("file://{}", world.path("repo").display())])
        .expect(2)
        .says("cannot name a path on a host");
    world.mark("go");
    world.regatta(&["resume", &id]).expect(0);
}

#[test]
fn tls_and_mutual_tls_keep_out_whoever_lacks_the_certificates() {
    let mut world = laptop();
    for side in ["ours", "theirs"] {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        for (name, pem) in
            [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        {
            world.write(&format!("../{side}.{name}"), pem);
        }
    }
    let list = |world: &World, url: &str, flags: &str| {
        let mut command = world.command(
            world.program(),
            &[&["list", "--server", url][..], &flags.split_whitespace().collect::<Vec<_>>()]
                .concat(),
        );
        command
            .env_remove("REGATTA_TLS_CA")
            .env_remove("REGATTA_TLS_CERT")
            .env_remove("REGATTA_TLS_KEY");
        command.output().unwrap().status.success()
    };
    world
        .set("REGATTA_TLS_CA", "../ours.ca")
        .set("REGATTA_TLS_CERT", "../ours.cert")
        .set("REGATTA_TLS_KEY", "../ours.key");
    let server = up(&world);
    let one_way = server.url.clone();
    let tries = ["--tls-ca ../ours.ca", "--tls-ca ../theirs.ca"];
    assert_eq!(tries.map(|flags| list(&world, &one_way, flags)), [true, false]);
    assert!(!list(&world, &one_way.replace("https", "http"), ""));

    world.set("REGATTA_MUTUAL_TLS", "true");
    let server = up(&world);
    let mutual = server.url.clone();
    let tries = [
        "",
        "--tls-cert ../theirs.cert --tls-key ../theirs.key",
        "--tls-cert ../ours.cert --tls-key ../ours.key",
    ];
    assert_eq!(
        tries.map(|flags| list(&world, &mutual, &format!("--tls-ca ../ours.ca {flags}"))),
        [false, false, true]
    );
    race(&world, &[FIX], &["--server", &mutual]).expect(0);
}

#[test]
fn plain_text_beyond_loopback_has_to_be_asked_for() {
    let world = laptop();
    world
        .regatta(&["up", "--listen", "0.0.0.0:0"])
        .expect(2)
        .says("is not loopback")
        .says("--plaintext");
    world.regatta(&["list", "--server", "http://regatta.invalid"]).expect(2).says("in plain text");
}
