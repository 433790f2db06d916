//! A cluster's console in Chromium, with a real OpenID provider. `sign_in.py` does the looking.

use regatta_testkit::{Running, wait_for};
use serde_json::json;

use crate::common::*;
use crate::servers::cluster::cluster;

#[test]
#[ignore = "needs PostgreSQL, Redis, Node and Chromium"]
fn people_sign_in_race_on_a_url_pick_and_land_and_the_ledger_names_them() {
    let (mut world, mut cluster) = cluster(&["a"], &[]);
    let agent = format!(
        "cmd:echo at work; MARKS={}; {WAIT}; echo right > answer",
        world.path("marks").display()
    );
    world.write("regatta.toml", format!("agents = [{agent:?}]\nchecks = [{CHECK:?}]\n"));
    world.commit("Configure");
    let repository = cluster.serve_repository(&world);
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let (address, modules) =
        (format!("{}:7430", cluster.ip), std::env::var("REGATTA_TEST_NODE_MODULES").unwrap());
    let (url, script) = (
        format!("http://{address}/"),
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/provider.mjs"),
    );
    let provider = Running::start(
        world.command(which::which("node").unwrap(), &[script, &modules, &port, &url]),
    );
    wait_for("the provider", || provider.stdout().contains("listening").then_some(()));

    let issuer = format!("http://127.0.0.1:{port}");
    let flags = [
        "serve",
        "console",
        "--listen",
        &address,
        "--console-url",
        &url,
        "--oidc-issuer",
        &issuer,
        "--oidc-client-id",
        "regatta",
    ];
    world.regatta(&flags).expect(2).says("--oidc-allow");
    world.set("REGATTA_OIDC_CLIENT_SECRET", "a secret: with & signs");
    let console = world
        .set("REGATTA_OIDC_ALLOW", "lead@example.com=submit+approve,*@example.com=read")
        .start(&flags);
    wait_for("the console", || console.stderr().contains("serving").then_some(()));
    let token = world.regatta(&["tokens", "create", "reader", "--role", "read"]).expect(0).stdout;

    let given = json!({
        "url": url, "repository": repository, "token": token.trim(), "chromium": which::which("chromium").unwrap(),
        "screenshots": std::env::var("SCREENSHOTS").ok(),
    });
    python(
        world.set("PATH", std::env::var("PATH").unwrap()),
        "tests/servers/sign_in.py",
        &[&given.to_string()],
    )
    .finish()
    .expect(0);

    assert_eq!(world.git(&["-C", "../served.git", "show", "main:answer"]), "right");
    let mission = show(&world, &latest(&world));
    assert_eq!(
        (&mission.0["spec"]["holder"], &mission.task()["pickedByPerson"]),
        (&json!("lead@example.com"), &json!(true))
    );
}
