//! The proxy over real sockets, before the scripted model.

use futures_util::future::join_all;
use regatta_proto::Limit;
use regatta_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use super::*;

/// At a dollar for a million tokens of any kind, a scripted call costs this many millionths.
const CALL: u64 = 4050;
const RESERVE: u64 = 10_000;
const PATHS: [&str; 3] = ["/v1/messages", "/v1/responses", "/v1/chat/completions"];

fn model(turn: Turn) -> ScriptedModel {
    ScriptedModel::start(vec![turn.clone()], vec![turn])
}

fn money(micro_usd: u64) -> Option<Amount> {
    Some(Amount { micro_usd: Some(micro_usd), tokens: None })
}

async fn proxy_with(upstream: Upstream, row: Value, allowance: Option<Allowance>) -> Proxy {
    let prices = regatta_money::extended(&serde_json::from_value(json!({"m": row})).unwrap());
    Proxy::start(upstream, prices, allowance.map(Arc::new)).await.unwrap()
}

fn keyed(url: &str) -> Upstream {
    Upstream { base_url: url.to_owned(), key: Some(ScriptedModel::KEY.to_owned()), helper: None }
}

/// One whose reservation can be raised up to `most`.
fn allowance(limit: Limit, most: u64) -> Allowance {
    Allowance::new(
        limit,
        Box::new(move |wanted| Box::pin(async move { Some(wanted.least(money(most)?)) })),
    )
}

async fn proxy(url: &str, share: Option<u64>) -> Proxy {
    let row = json!({"input": 1, "output": 1, "context": RESERVE - 100, "max_output": 100});
    let limit =
        share.map(|share| Limit { share: money(share), reservation: money(share + RESERVE) });
    proxy_with(keyed(url), row, limit.map(|limit| allowance(limit, 0))).await
}

async fn send(proxy: &Proxy, path: &str, key: &str, body: Value) -> (u16, String) {
    let request = client().unwrap().post(format!("{}{path}", proxy.urls()[0])).bearer_auth(key);
    let reply = request
        .header("content-type", "application/json")
        .body(body.to_string())
        .send()
        .await
        .unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap_or_default())
}

async fn call(proxy: &Proxy, path: &str) -> u16 {
    send(proxy, path, proxy.key(), json!({"model": "m", "stream": true})).await.0
}

fn cost(bill: &Bill) -> Vec<(Option<u64>, bool)> {
    bill.charges.iter().map(|charge| (charge.amount().micro_usd, charge.unknown)).collect()
}

#[tokio::test]
async fn each_protocol_is_counted_and_stopped_at_its_share() {
    for path in PATHS {
        let model = model(Turn::Say("Hello.".into()));
        let proxy = proxy(model.url(), Some(2 * CALL + 1)).await;
        let mut statuses = Vec::new();
        for _ in 0..4 {
            statuses.push(call(&proxy, path).await);
        }
        assert_eq!((statuses, proxy.has_refused()), (vec![200, 200, 200, 402], true), "{path}");
        assert_eq!(
            (cost(&proxy.close()), model.tokens("m")),
            (vec![(Some(3 * CALL), false)], 3 * CALL)
        );
    }
}

#[tokio::test]
async fn calls_at_once_go_together_and_stay_within_the_reservation() {
    let model = model(Turn::Together(4));
    let proxy = proxy(model.url(), Some(3 * CALL)).await;
    let statuses = join_all((0..40).map(|_| call(&proxy, PATHS[0]))).await;
    let served = statuses.iter().filter(|status| **status == 200).count() as u64;
    assert!(served >= 4 && served * CALL <= 3 * CALL + RESERVE, "{statuses:?}");
    assert_eq!(
        (cost(&proxy.close()), model.tokens("m")),
        (vec![(Some(served * CALL), false)], served * CALL)
    );
}

#[tokio::test]
async fn a_cut_reply_is_charged_its_worst_case_and_a_refused_call_nothing() {
    let (cut, failing) = (model(Turn::Cut), model(Turn::Fail(500)));
    for (url, status, charged) in
        [(cut.url(), 200, true), (failing.url(), 500, false), ("no url", 502, false)]
    {
        let proxy = proxy(url, Some(CALL)).await;
        assert_eq!(call(&proxy, PATHS[0]).await, status);
        let charges = cost(&proxy.close());
        assert_eq!(charges.len(), usize::from(charged));
        assert!(
            charges.iter().all(|(cost, unknown)| *unknown && cost.unwrap() >= CALL),
            "{charges:?}"
        );
    }
}

#[tokio::test]
async fn what_cannot_be_counted_does_not_reach_the_provider() {
    let model = model(Turn::Say("Hello.".into()));
    let proxy = proxy(model.url(), Some(CALL)).await;
    let (key, plain) = (proxy.key(), json!({"model": "m"}));
    for (path, key, body, status, words) in [
        (PATHS[0], ScriptedModel::KEY, plain.clone(), 401, "not this job's key"),
        ("/v1/messages/batches", key, plain, 404, "is not metered"),
        (PATHS[0], key, json!([]), 400, "cannot be metered"),
        (PATHS[0], key, json!({"model": "other"}), 400, "no price for the model `other`"),
        (PATHS[0], key, json!({"model": "m", "speed": "fast"}), 400, "the `fast` service"),
        (
            PATHS[1],
            key,
            json!({"model": "m", "tools": [{"type": "web_search"}]}),
            400,
            "`web_search`",
        ),
    ] {
        let reply = send(&proxy, path, key, body).await;
        assert!(reply.0 == status && reply.1.contains(words), "{reply:?}");
    }
    assert_eq!((model.requests().len(), proxy.has_refused()), (0, false));
}

#[tokio::test]
async fn usage_is_found_however_the_reply_is_cut_into_pieces() {
    let streamed = "event: message_start\r\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":7,\"output_tokens\":1}}}\r\n\r\n\
                    data: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"},\"usage\":{\"output_tokens\":5}}";
    let whole = "{\n\"usage\": {\"input_tokens\": 7, \"output_tokens\": 5}}";
    for (text, is_streamed) in [(streamed, true), (whole, false)] {
        for size in 1..text.len() {
            let account = Arc::new(Account::new(PriceTable::default(), None));
            let body = br#"{"model": "m"}"#;
            let hold = account.hold(&call::Call::read(body).unwrap(), body, true).await.ok();
            let mut reader = reply::Reader::new(hold, is_streamed);
            text.as_bytes().chunks(size).for_each(|piece| reader.read(piece));
            reader.end();
            assert_eq!(account.usage().map(|usage| usage.tokens()), Some(12), "{size}");
        }
    }
}

#[tokio::test]
async fn each_of_several_providers_gets_its_own_key_for_calls_of_a_model_only() {
    let models = [(); 2].map(|()| model(Turn::Say("Hello".into())));
    let upstream = |model: &ScriptedModel, key: &str| Upstream {
        base_url: format!("{}/v1beta", model.url()),
        key: Some(key.to_owned()),
        helper: None,
    };
    let upstreams = vec![upstream(&models[0], "another"), upstream(&models[1], ScriptedModel::KEY)];
    let proxy = Proxy::for_several(upstreams, PriceTable::default()).await.unwrap();
    let status = async |index: usize, path: &str| {
        let request = client().unwrap().post(format!("{}{path}", proxy.urls()[index]));
        let request = request
            .header("x-goog-api-key", proxy.key())
            .header("content-type", "application/json");
        request.body("{}").send().await.unwrap().status().as_u16()
    };
    let generate = "/models/m:streamGenerateContent?alt=sse";
    assert_eq!([status(0, generate).await, status(1, generate).await], [401, 200]);
    assert_eq!(status(1, "/models/m:delete").await, 404);
    assert_eq!(models.each_ref().map(|model| model.requests().len()), [1, 1]);
}

#[tokio::test]
async fn a_call_that_does_not_fit_asks_for_more_and_then_gets_a_lower_output_limit() {
    let thinking = json!({"type": "enabled", "budget_tokens": 31_999});
    for (path, field, body) in [
        (PATHS[0], "max_tokens", json!({"model": "m", "max_tokens": 64_000, "thinking": thinking})),
        (PATHS[1], "max_output_tokens", json!({"model": "m"})),
    ] {
        let model = model(Turn::Say("Hello.".into())).billing(u64::MAX);
        let limit = Limit { share: None, reservation: money(1000) };
        let row = json!({"input": 0, "output": 1});
        let proxy = proxy_with(keyed(model.url()), row, Some(allowance(limit, 50_000))).await;

        while send(&proxy, path, proxy.key(), body.clone()).await.0 == 200 {}

        let requests = model.requests();
        assert_eq!(
            Vec::from_iter(requests.iter().map(|request| &request[field])),
            [32_000, 18_000]
        );
        let thinking = requests[1]["thinking"]["budget_tokens"].as_u64();
        assert_eq!(thinking, body.get("thinking").map(|_| 9000));
        assert!(proxy.has_cut_short() && proxy.has_refused());
        assert_eq!(cost(&proxy.close()), [(Some(50_000), false)]);
    }
}

#[tokio::test]
async fn a_helpers_key_is_kept_until_it_is_refused() {
    let (model, folder) = (model(Turn::Say("Hello.".into())), tempfile::tempdir().unwrap());
    let mut command = tokio::process::Command::new("sh");
    let script =
        format!("if [ -e ran ]; then echo {}; else echo old; fi; echo >> ran", ScriptedModel::KEY);
    command.args(["-c", &script]).current_dir(folder.path());
    let helper = Some(Arc::new(KeyHelper::new(command, std::time::Duration::MAX)));
    let proxy =
        proxy_with(Upstream { key: None, helper, ..keyed(model.url()) }, json!({}), None).await;

    let statuses =
        [call(&proxy, PATHS[0]).await, call(&proxy, PATHS[0]).await, call(&proxy, PATHS[1]).await];

    assert_eq!(
        (statuses, folder.path().join("ran").metadata().unwrap().len()),
        ([401, 200, 200], 2)
    );
}

#[tokio::test]
async fn the_providers_searches_are_charged_for() {
    let searches =
        json!([{"type": "web_search_call"}, {"type": "message"}, {"type": "web_search_call"}]);
    for event in [
        json!({"type": "message_stop", "usage": {"output_tokens": 5, "server_tool_use": {"web_search_requests": 2}}}),
        json!({"type": "response.completed", "response": {"usage": {"output_tokens": 5}, "output": searches}}),
    ] {
        let account = Arc::new(Account::new(regatta_money::built_in(), None));
        let body = br#"{"model": "claude-haiku-4-5"}"#;
        let hold = account.hold(&call::Call::read(body).unwrap(), body, true).await.ok();
        reply::Reader::new(hold, true).read(format!("data: {event}\n").as_bytes());
        assert_eq!(account.usage().unwrap().cost_micro_usd, Some(20_025));
    }
}
