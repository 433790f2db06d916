//! Calling a forge as its documentation asks: one call at a time, with a pause between those that
//! change something, never while a rate limit holds, and page by page along its own links.

use std::time::{Duration, SystemTime};

use regatta_runtime::transport::causes;
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::{Credentials, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(60);
const BETWEEN_CHANGES: Duration = Duration::from_secs(1);
/// For a secondary limit that names no time. It doubles with each try.
const SECONDARY_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const TRIES: u32 = 4;
const RETRY: Duration = Duration::from_millis(250);
const MAX_PAGES: usize = 10_000;

pub struct Http {
    client: reqwest::Client,
    pub credentials: Credentials,
    /// Sent with each call.
    headers: &'static [(&'static str, &'static str)],
    /// When the next call may be made, and the next that changes something.
    earliest: Mutex<[Instant; 2]>,
}

impl Http {
    pub fn new(credentials: Credentials, headers: &'static [(&str, &str)]) -> Result<Self> {
        let client = reqwest::Client::builder().user_agent("regatta").timeout(TIMEOUT).build();
        Ok(Self {
            client: client.map_err(failed)?,
            credentials,
            headers,
            earliest: [Instant::now(); 2].into(),
        })
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<Value>,
    ) -> Result<T> {
        let changes = method != Method::GET;
        parse(self.send(method, url, body, changes).await?.1)
    }

    /// A GraphQL query or mutation, which fails with a status of success.
    pub async fn graphql(&self, url: Url, query: &str, variables: Value) -> Result<Value> {
        let body = serde_json::json!({"query": query, "variables": variables});
        let changes = query.starts_with("mutation");
        let (_, mut answer) = self.send(Method::POST, url, Some(body), changes).await?;
        match answer["errors"][0]["message"].as_str() {
            Some(message) => Err(Error::Refused { status: 200, message: message.to_owned() }),
            None => Ok(answer.get_mut("data").map(Value::take).unwrap_or_default()),
        }
    }

    /// Every page of a list, or an error. `field` has the list, if the answer is an object.
    pub async fn all<T: DeserializeOwned>(
        &self,
        mut url: Url,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut all = Vec::new();
        for number in 1..=MAX_PAGES {
            let (headers, mut page) = self
                .send(Method::GET, url.clone(), None, false)
                .await
                .map_err(|error| match error {
                    error if number > 1 => Error::Failed(format!("page {number} failed: {error}")),
                    error => error,
                })?;
            all.extend(parse::<Vec<T>>(match field.and_then(|name| page.get_mut(name)) {
                Some(list) => list.take(),
                None => page,
            })?);
            match next_page(&headers) {
                None => return Ok(all),
                // The token goes wherever the link leads.
                Some(next) if next.origin() == url.origin() => url = next,
                Some(next) => {
                    return Err(Error::Failed(format!(
                        "the next page is on another host, at {next}"
                    )));
                }
            }
        }
        Err(Error::Failed(format!("the list has more than {MAX_PAGES} pages")))
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<Value>,
        changes: bool,
    ) -> Result<(HeaderMap, Value)> {
        let mut earliest = self.earliest.lock().await;
        let mut tries = 0;
        loop {
            let wait = earliest[0].saturating_duration_since(Instant::now());
            if wait > LONGEST_WAIT {
                return Err(Error::Limited(wait.as_secs()));
            } else if wait > BETWEEN_CHANGES * 5 {
                tracing::warn!("waiting {}s for the forge's rate limit", wait.as_secs());
            }
            sleep_until(earliest[0].max(earliest[usize::from(changes)])).await;
            let answer =
                self.once(&method, &url, body.as_ref(), self.credentials.token().await?).await;
            if changes {
                earliest[1] = Instant::now() + BETWEEN_CHANGES;
            }
            let (error, wait) = match answer {
                Ok((status, headers, body)) => {
                    let message = message_in(&body);
                    let limit = limit(status, &headers, &message, tries, SystemTime::now());
                    earliest[0] = Instant::now() + limit.unwrap_or_default();
                    match (status, limit) {
                        (200..300, _) => return Ok((headers, body)),
                        (403 | 429, Some(wait)) => (Error::Limited(wait.as_secs()), Some(wait)),
                        (500.., _) => {
                            (Error::Failed(format!("the forge answered {status}: {message}")), None)
                        }
                        _ => return Err(Error::Refused { status, message }),
                    }
                }
                Err(error) => (error, None),
            };
            tries += 1;
            // A change that failed may have been made all the same.
            if tries == TRIES || (changes && wait.is_none()) {
                return Err(error);
            }
            earliest[0] = Instant::now() + wait.unwrap_or(RETRY * tries);
        }
    }

    async fn once(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        token: Option<String>,
    ) -> Result<(u16, HeaderMap, Value)> {
        let mut request = self.client.request(method.clone(), url.clone());
        for (name, value) in self.headers {
            request = request.header(*name, *value);
        }
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let response = request.send().await.map_err(failed)?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok((
            status,
            headers,
            serde_json::from_slice(&response.bytes().await.map_err(failed)?).unwrap_or_default(),
        ))
    }
}

/// How long no call may be made after this answer.
fn limit(
    status: u16,
    headers: &HeaderMap,
    message: &str,
    tries: u32,
    now: SystemTime,
) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u32>().ok().map(u64::from);
    let until_reset = || {
        let reset = SystemTime::UNIX_EPOCH + Duration::from_secs(number("x-ratelimit-reset")?);
        Some(reset.duration_since(now).unwrap_or_default() + RETRY)
    };
    let is_secondary =
        status == 429 || (status == 403 && message.to_lowercase().contains("rate limit"));
    number("retry-after")
        .map(Duration::from_secs)
        .or_else(|| until_reset().filter(|_| number("x-ratelimit-remaining") == Some(0)))
        .or(is_secondary.then(|| SECONDARY_WAIT * (1 << tries)))
}

fn next_page(headers: &HeaderMap) -> Option<Url> {
    let mut links =
        headers.get("link")?.to_str().ok()?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, relation)| relation.contains(r#"rel="next""#))?.0.parse().ok()
}

fn message_in(body: &Value) -> String {
    let details = body["errors"].as_array().into_iter().flatten().map(|detail| &detail["message"]);
    // GitLab gives several reasons as a list.
    [&body["message"], &body["error"]]
        .into_iter()
        .chain(body["message"].as_array().into_iter().flatten())
        .chain(details)
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(": ")
}

fn parse<T: DeserializeOwned>(body: Value) -> Result<T> {
    serde_json::from_value(body)
        .map_err(|error| Error::Failed(format!("the forge's answer is not as documented: {error}")))
}

pub fn url(text: &str, query: &[(&str, &str)]) -> Result<Url> {
    let mut url =
        Url::parse(text).map_err(|error| Error::Failed(format!("`{text}` is no URL: {error}")))?;
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    Ok(url)
}

fn failed(error: reqwest::Error) -> Error {
    Error::Failed(format!("the forge cannot be reached: {}", causes(&error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_limit_has_its_wait() {
        let wait = |status, headers: &[(&'static str, &str)], message, tries| {
            let headers =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
            limit(status, &headers.collect(), message, tries, now).map(|wait| wait.as_secs())
        };
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1030")];
        assert_eq!(wait(403, &[("retry-after", "7"), spent[0], spent[1]], "", 0), Some(7));
        assert_eq!([wait(403, &spent, "", 0), wait(200, &spent, "", 0)], [Some(30); 2]);
        assert_eq!(
            [0, 2].map(|tries| wait(403, &[spent[1]], "a secondary rate limit", tries)),
            [Some(60), Some(240)]
        );
        assert_eq!(wait(403, &[spent[1]], "Resource not accessible", 0), None);
    }
}
