//! Requests that leave out what a host can find in the repository.

use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{MissionSpec, SubmitMissionRequest};
use regatta_runtime::Problem;
use serde_json::{Value, json};

use crate::common::*;
use crate::delivery::pulls::with_forge;
use crate::servers::api::{connect, up};

#[tokio::test]
async fn a_url_and_a_prompt_are_a_whole_request() {
    let mut world = laptop_with(&["make"]);
    world.write("Makefile", format!("test:\n\t{CHECK}\n"));
    let agent = "cmd:echo right$PRIVATE > answer";
    world.write(
        "regatta.toml",
        format!(
            "\u{feff}agents = [{agent:?}]\r\nenv = ['PRIVATE']\r\nsetup = 'true'\r\nlabels = []\r\n"
        ),
    );
    let head = world.commit("Configure");
    world.set("PRIVATE", "-and-private").git(&["tag", "first", "HEAD^"]);
    let (world, forge) = with_forge(world);
    let (url, up) = (world.git(&["remote", "get-url", "origin"]), up(&world));
    let scheduler = SchedulerServiceClient::new(connect(&up.url, &up.token).await);
    let request = |more: Value| {
        let mut spec = json!({"source": {"url": url}, "tasks": [{"prompt": "Fix it"}]});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        serde_json::from_value::<SubmitMissionRequest>(json!({"requestId": "one", "spec": spec}))
            .unwrap()
    };
    let preview = async |request| {
        scheduler
            .clone()
            .preview_mission(request)
            .await
            .map(tonic::Response::into_inner)
            .map_err(Problem::from)
    };
    let spec = async |request| -> MissionSpec { preview(request).await.unwrap().spec.unwrap() };

    let terms = preview(request(json!({}))).await.unwrap();
    assert!(terms.warnings[0].starts_with("`env`"), "{:?}", terms.warnings);
    let whole = terms.spec.unwrap();
    assert_eq!(
        (&*whole.base, &*whole.target, &*whole.setup, &whole.checks[..]),
        (&*head, "main", "true", &["make test".to_owned()][..])
    );
    assert_eq!(spec(request(json!({"base": "main"}))).await, whole);
    let drafted = world
        .regatta(&["race", "Fix it", "--repo", &url, "--dry-run", "--json"])
        .expect(0)
        .says("`env` in the repository's");
    assert_eq!(drafted.json()["spec"]["checks"], json!(whole.checks));

    let own =
        spec(request(json!({"checks": ["true"], "setup": "false", "pick": "PICK_MODE_MANUAL"})))
            .await;
    assert_eq!(
        (&own.checks[..], &*own.setup, own.pick()),
        (&["true".to_owned()][..], "false", regatta_proto::PickMode::Manual)
    );
    assert_eq!(
        spec(SubmitMissionRequest { attempts_per_agent: 3, ..request(json!({})) }).await.tasks[0]
            .attempts
            .len(),
        3
    );
    let exact = MissionSpec { checks: Vec::new(), ..whole };
    assert_eq!(
        spec(SubmitMissionRequest { spec: Some(exact), exact: true, ..Default::default() })
            .await
            .checks,
        [""; 0]
    );
    for (more, cause) in [
        (json!({"base": "mian"}), "the base `mian` is not a commit"),
        (json!({"base": "first"}), "no agent was given"),
        (json!({"base": "f".repeat(40)}), "cannot be fetched"),
        (json!({"source": {"url": url.replace("app", "other")}}), "cannot be read"),
    ] {
        let problem = preview(request(more)).await.unwrap_err();
        assert!(
            problem.code == tonic::Code::InvalidArgument && problem.message.contains(cause),
            "{problem:?}"
        );
    }

    let submit = async || {
        scheduler
            .clone()
            .submit_mission(request(json!({"land": true})))
            .await
            .unwrap()
            .into_inner()
            .id
    };
    let id = submit().await;
    world.regatta(&["resume", &id, "--server", &up.url]).expect(0);
    assert_eq!(forge.git(&["show", "main:answer"]), "right");
    assert_eq!(submit().await, id, "a repeat is not filled in anew from the branch that has moved");
}
