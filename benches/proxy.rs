//! What the metering proxy adds to a call: the same calls to the scripted model, directly and
//! through the proxy in turns.

use std::time::Instant;

use regatta_meter::{Proxy, Upstream};
use regatta_proto::{Amount, Limit};
use regatta_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::Result;
use crate::measure::Figures;

const ROUNDS: usize = 500;
/// A first call, an ordinary one, and a context of about 250,000 tokens.
const KILOBYTES: [usize; 3] = [2, 100, 1000];
const MESSAGE_BYTES: usize = 2000;

#[tokio::main]
pub async fn run(_: &[String]) -> Result {
    let client = reqwest::Client::builder().no_proxy().build()?;
    println!("protocol       request   direct  proxied  ratio    added  99th percentile");
    for (path, list) in [("messages", "messages"), ("responses", "input")] {
        for kilobytes in KILOBYTES {
            let said = vec![Turn::Say("Hello.".into())];
            let model = ScriptedModel::start(said.clone(), said);
            let plenty = Some(Amount { micro_usd: Some(Amount::MAX), tokens: None });
            let upstream = Upstream {
                base_url: model.url().into(),
                key: Some(ScriptedModel::KEY.into()),
                helper: None,
            };
            let limit = Limit { share: plenty, reservation: plenty };
            let proxy = Proxy::start(
                upstream,
                regatta_money::built_in(),
                Some(
                    regatta_meter::Allowance::new(limit, Box::new(|_| Box::pin(async { None })))
                        .into(),
                ),
            )
            .await?;

            let message =
                json!({"role": "user", "content": "let x = \"y\";\n".repeat(MESSAGE_BYTES / 16)});
            let messages = vec![message; kilobytes * 1000 / MESSAGE_BYTES];
            let body = json!({"model": "opus", "stream": true, list: messages}).to_string();
            let call = async |url: &str, key: &str| -> Result<f64> {
                let request = client.post(format!("{url}/v1/{path}")).bearer_auth(key);
                let request = request.header("content-type", "application/json").body(body.clone());
                let start = Instant::now();
                request.send().await?.error_for_status()?.bytes().await?;
                Ok(start.elapsed().as_secs_f64() * 1000.0)
            };
            let mut times: [Vec<f64>; 3] = Default::default();
            for _ in 0..ROUNDS {
                let direct = call(model.url(), ScriptedModel::KEY).await?;
                let proxied = call(&proxy.urls()[0], proxy.key()).await?;
                times
                    .iter_mut()
                    .zip([direct, proxied, proxied - direct])
                    .for_each(|(all, one)| all.push(one));
            }
            let times = times.map(Figures::new);
            let [direct, proxied, added] = times.each_ref().map(Figures::median);
            println!(
                "{path:12} {kilobytes:6} kB {direct:5.2} ms {proxied:5.2} ms {:6.2} {added:5.2} ms {:5.2} ms",
                proxied / direct,
                times[2].percentile(99)
            );
        }
    }
    Ok(())
}
