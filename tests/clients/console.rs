//! The console's server, and the report. `agents/console.rs` has its pages in a browser.

use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};

use crate::common::*;
use crate::servers::api::up;

fn web() -> reqwest::Client {
    regatta_runtime::transport::install_crypto();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn post(url: &str, path: &str, secret: &str, body: Value) -> RequestBuilder {
    web()
        .post(format!("{url}/{path}"))
        .bearer_auth(secret)
        .header("content-type", "application/json")
        .body(body.to_string())
}

/// Whatever the answer is, it has the policy.
async fn send(request: RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.unwrap();
    assert!(
        response.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    (response.status(), serde_json::from_str(&response.text().await.unwrap()).unwrap_or_default())
}

async fn log_in(url: &str, credential: Value) -> String {
    text(&send(post(url, "login", "", credential)).await.1["session"]).to_owned()
}

#[tokio::test]
async fn it_takes_a_login_and_answers_only_its_own_pages() {
    let world = laptop();
    let up = up(&world);
    let link = text(&world.regatta(&["open", "--json"]).expect(0).json()["url"]).to_owned();
    assert!(link.starts_with(&up.url) && !link.contains(&up.token));
    let code = json!({"code": link.split("login=").nth(1)});
    let session = log_in(&up.url, code.clone()).await;
    let list = |secret: &str| post(&up.url, "api/list_missions", secret, json!({}));
    for (request, status) in [
        (list(&session), 200),
        (list(&session).header("origin", &up.url), 200),
        (list("guess"), 401),
        (post(&up.url, "login", "", code), 401),
        (post(&up.url, "login", "", json!({"token": "guess"})), 401),
        (post(&up.url, "login/code", &session, json!({})), 401),
        (list(&session).header("origin", "http://127.0.0.1:1"), 403),
        (list(&session).header("origin", "null"), 403),
        (list(&session).header("host", "rebound.example"), 403),
        (web().get(&up.url).header("host", "localhost.rebound.example"), 403),
        (web().get(format!("{}/%2e%2e/token", up.url)), 404),
        (post(&up.url, "api/create_grant", &session, json!({})), 404),
        (web().delete(format!("{}/login", up.url)).bearer_auth(&session), 200),
        (list(&session), 401),
    ] {
        let asked = format!("{request:?}");
        assert_eq!(send(request).await.0, status, "{asked}");
    }
}

#[tokio::test]
async fn a_login_can_do_only_what_its_token_can_and_only_while_that_is_in_force() {
    let mut world = laptop();
    let id = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission().id().to_owned();
    let up = up(&world);
    world.set("REGATTA_SERVER", &up.url);
    let token = world.regatta(&["tokens", "create", "guest", "--role", "submit", "--json"]).json()
        ["secret"]
        .clone();
    let session = log_in(&up.url, json!({"token": token})).await;
    let call = async |path: &str| {
        send(post(&up.url, path, &session, json!({"missionId": id, "task": "Go"}))).await
    };
    let (status, compared) = call("view/compare").await;
    assert_eq!((status, &compared["digest"]), (StatusCode::OK, &json!("")));
    for path in ["api/view_decision", "checkout/land"] {
        assert_eq!(call(path).await.0, 403, "{path}");
    }
    let (_, refused) = call("checkout/draft").await;
    assert!(refused.to_string().contains("by its URL"), "{refused}");
    world.regatta(&["tokens", "revoke", "guest"]).expect(0);
    assert_eq!(call("api/get_mission").await.0, 401);
}

#[tokio::test]
async fn open_serves_the_console_itself_if_nothing_else_does() {
    let world = world();
    let id = race(&world, &[FIX], &[]).expect(0).mission().id().to_owned();
    let running = world.start(&["open", "latest", "--json"]);
    let opened: Value =
        regatta_testkit::wait_for("a link", || serde_json::from_str(&running.stdout()).ok());
    let (url, code) = text(&opened["url"]).split_once(&format!("/#/missions/{id}?login=")).unwrap();
    let session = log_in(url, json!({"code": code})).await;
    let land = async |commit: &str| {
        send(post(url, "checkout/land", &session, json!({"missionId": id, "commit": commit}))).await
    };
    assert!(land(&world.git(&["rev-parse", "HEAD"])).await.1.to_string().contains("has changed"));
    let (status, landed) = land(&world.git(&["rev-parse", &format!("regatta/{id}")])).await;
    assert_eq!((status, world.read("answer")), (StatusCode::OK, "right\n".into()), "{landed}");
}

#[test]
fn a_report_is_one_file_in_which_a_diff_stays_text() {
    let world = world();
    race(&world, &["cmd:echo 'right</script></pre><img src=//x>' > answer"], &[]).expect(0);
    let file = world.regatta(&["report"]).expect(0).stdout;
    let page = world.read(file.trim());
    assert!(
        page.contains("+right&lt;/script>")
            && !page.contains("<img")
            && page.matches("</script>").count() == 3
    );
}
