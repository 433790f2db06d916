//! Signing in with OpenID Connect, by the authorization code flow with PKCE.
//!
//! The console keeps nothing between the two halves. The page keeps the PKCE verifier, from which the
//! state and the nonce are derived, so a code is of use only in the browser that began the sign-in.
//! The ID token comes straight from the provider over TLS, which stands in for its signature (OpenID
//! Connect Core 1.0, section 3.1.3.7).

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use regatta_proto::{Caller, Role};
use regatta_runtime::transport::causes;
use regatta_runtime::{Connection, Problem, ids, scope};
use reqwest::{RequestBuilder, Url};
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tonic::Code;

const TIMEOUT: Duration = Duration::from_secs(15);
const VERIFIER_LENGTH: usize = 64;

/// A provider, the console as its client, and who may come in.
pub struct SignIn {
    /// The provider's URL, under which it has `.well-known/openid-configuration`.
    pub issuer: String,
    /// What the provider knows the console as.
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<String>,
    /// What to ask the provider for, separated by spaces.
    pub scopes: String,
    /// Where browsers reach the console, to which the provider sends them back.
    pub console_url: Url,
    /// The first that a person matches holds. Anyone else is turned away.
    pub allowed: Vec<Allow>,
    /// The API, with the cluster's secret.
    pub api: Connection,
}

/// Some people, and what they may do. It is written `WHO=ROLE+ROLE`, and perhaps `=REPOSITORY+REPOSITORY`.
#[derive(Clone)]
pub struct Allow {
    /// An email address, `*@DOMAIN` or `group:NAME`.
    who: String,
    roles: Vec<Role>,
    repositories: Vec<String>,
}

impl FromStr for Allow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.trim().splitn(3, '=').map(str::trim);
        let who = parts.next().filter(|who| who.contains('@') || who.starts_with("group:"));
        let Some((who, roles)) = who.zip(parts.next()) else {
            return Err("write it as *@example.com=submit+approve, or with an email address or group:NAME in front".to_owned());
        };
        let role = |name: &str| {
            let role = Role::from_str_name(&format!("ROLE_{}", name.trim().to_uppercase()));
            role.filter(|role| matches!(role, Role::Read | Role::Submit | Role::Approve))
                .ok_or(format!("`{name}` is none of the roles read, submit and approve"))
        };
        let repositories = parts
            .flat_map(|list| list.split('+'))
            .map(|given| scope::pattern(given).map_err(|problem| problem.message));
        Ok(Self {
            who: who.to_owned(),
            roles: roles.split('+').map(role).collect::<Result<_, _>>()?,
            repositories: repositories.collect::<Result<_, _>>()?,
        })
    }
}

impl Allow {
    fn matches(&self, email: Option<&str>, groups: &[Value]) -> bool {
        let who = self.who.to_lowercase();
        match (self.who.strip_prefix("group:"), who.strip_prefix("*@")) {
            (Some(group), _) => groups.iter().any(|has| has == group),
            (_, Some(domain)) => {
                email.and_then(|email| email.rsplit_once('@')).is_some_and(|(_, has)| has == domain)
            }
            _ => email == Some(&who),
        }
    }
}

#[derive(Deserialize)]
struct Provider {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

/// Where a page is to send its browser, and what it has to keep until that is back.
#[derive(Serialize)]
pub struct Departure {
    url: String,
    state: String,
    verifier: String,
}

impl SignIn {
    pub(crate) fn provider_name(&self) -> String {
        Url::parse(&self.issuer)
            .ok()
            .and_then(|url| Some(url.host_str()?.to_owned()))
            .unwrap_or_default()
    }

    /// Fails unless the provider answers as one.
    pub async fn check(&self) -> Result<(), Problem> {
        self.discover().await.map(drop)
    }

    pub(crate) async fn begin(&self) -> Result<Departure, Problem> {
        let (mut url, verifier) =
            (secure(&self.discover().await?.authorization_endpoint)?, ids::random(VERIFIER_LENGTH));
        let state = derived("state", &verifier);
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", self.console_url.as_str()),
            ("scope", &self.scopes),
            ("state", &state),
            ("nonce", &derived("nonce", &verifier)),
            ("code_challenge", &BASE64.encode(digest(&SHA256, verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(Departure { url: url.into(), state, verifier })
    }

    /// The API, as the person whom the code is for may call it.
    pub(crate) async fn finish(&self, code: &str, verifier: &str) -> Result<Connection, Problem> {
        let provider = self.discover().await?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", self.console_url.as_str()),
            ("code_verifier", verifier),
            ("client_id", &self.client_id),
        ];
        let mut exchange = web()?.post(secure(&provider.token_endpoint)?).form(&form);
        if let Some(secret) = &self.client_secret {
            let encoded = |text: &str| {
                String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes()))
            };
            exchange = exchange.basic_auth(encoded(&self.client_id), Some(encoded(secret)));
        }
        let tokens: Tokens = call(exchange).await?;
        let mut claims = claims_in(
            &tokens.id_token,
            &provider.issuer,
            &self.client_id,
            &derived("nonce", verifier),
        )?;
        // Some providers keep all but the subject out of the ID token.
        if let Some(url) = provider.userinfo_endpoint.filter(|_| claims["email"].is_null()) {
            let more: Value =
                call(web()?.get(secure(&url)?).bearer_auth(tokens.access_token)).await?;
            for name in ["email", "email_verified", "groups"] {
                if claims[name].is_null() && more["sub"] == claims["sub"] {
                    claims[name] = more[name].clone();
                }
            }
        }
        Ok(self.api.on_behalf_of(&person(&claims, &self.allowed, &self.provider_name())?))
    }

    async fn discover(&self) -> Result<Provider, Problem> {
        let issuer = self.issuer.trim_end_matches('/');
        let provider: Provider =
            call(web()?.get(secure(&format!("{issuer}/.well-known/openid-configuration"))?))
                .await?;
        match provider.issuer.trim_end_matches('/') == issuer {
            true => Ok(provider),
            false => Err(failed(&format!("it calls itself {}, and not {issuer}", provider.issuer))),
        }
    }
}

fn derived(purpose: &str, verifier: &str) -> String {
    ids::sha256(format!("{purpose} {verifier}"))
}

/// The claims of an ID token that is for this very sign-in.
fn claims_in(id_token: &str, issuer: &str, client_id: &str, nonce: &str) -> Result<Value, Problem> {
    let payload = id_token.split('.').nth(1).and_then(|payload| BASE64.decode(payload).ok());
    let claims: Value =
        payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let is_for_us = match &claims["aud"] {
        Value::Array(audiences) => {
            audiences.contains(&client_id.into())
                && (audiences.len() == 1 || claims["azp"] == client_id)
        }
        audience => audience == client_id,
    };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let holds = is_for_us
        && claims["iss"] == issuer
        && claims["nonce"] == nonce
        && claims["exp"].as_f64() > Some(now);
    (holds && claims["sub"].is_string())
        .then_some(claims)
        .ok_or_else(|| failed("its ID token is not for this sign-in"))
}

/// Anyone can put any address in their profile, so one counts only if the provider has verified it.
fn person(claims: &Value, allowed: &[Allow], provider: &str) -> Result<Caller, Problem> {
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    let email = claims["email"]
        .as_str()
        .filter(|email| is_verified && email.contains('@'))
        .map(str::to_lowercase);
    let groups = claims["groups"].as_array().map_or(&[][..], Vec::as_slice);
    // No token's name has an `@`, so a person is never taken for a token's holder.
    let name = email
        .clone()
        .unwrap_or(format!("{}@{provider}", claims["sub"].as_str().unwrap_or_default()));
    let allow =
        allowed.iter().find(|allow| allow.matches(email.as_deref(), groups)).ok_or_else(|| {
            let unverified =
                if email.is_none() { ", whose email address is not verified," } else { "" };
            Problem::new(
                Code::PermissionDenied,
                "NOT_ALLOWED",
                format!("{name}{unverified} may not use this console"),
            )
            .with_hint("ask its operator to add you with --oidc-allow")
        })?;
    let roles = allow.roles.iter().map(|role| (*role).into()).collect();
    Ok(Caller {
        name,
        roles,
        repositories: allow.repositories.clone(),
        signed_in: true,
        ..Caller::default()
    })
}

/// Only loopback is spoken to in plain text.
fn secure(text: &str) -> Result<Url, Problem> {
    let is_secure = |url: &Url| {
        url.scheme() == "https"
            || (url.scheme() == "http"
                && matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
    };
    Url::parse(text)
        .ok()
        .filter(is_secure)
        .ok_or_else(|| failed(&format!("`{text}` is not an https URL")))
}

fn web() -> Result<reqwest::Client, Problem> {
    let client =
        reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    client.build().map_err(|error| failed(&causes(&error)))
}

async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Problem> {
    let answer = async { request.send().await?.bytes().await }
        .await
        .map_err(|error| failed(&causes(&error)))?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    match answer["error_description"].as_str().or(answer["error"].as_str()) {
        Some(refusal) => Err(failed(refusal)),
        None => serde_json::from_value(answer)
            .map_err(|_| failed("its answer is not as OpenID Connect has it")),
    }
}

fn failed(cause: &str) -> Problem {
    Problem::new(
        Code::Unavailable,
        "SIGN_IN",
        format!("signing in with the provider failed: {cause}"),
    )
    .with_hint(
        "try again; if that fails too, check the console's --oidc-issuer and its client there",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_token_holds_only_for_its_own_sign_in() {
        let token = |field: &str, value: Value| {
            let mut claims =
                json!({"iss": "https://id", "aud": "us", "nonce": "n", "exp": 99e9, "sub": "7"});
            claims[field] = value;
            claims_in(
                &format!("h.{}.s", BASE64.encode(claims.to_string())),
                "https://id",
                "us",
                "n",
            )
        };
        assert!(token("aud", json!(["us"])).is_ok());
        let wrong = [
            ("iss", json!("https://other")),
            ("aud", json!("them")),
            ("aud", json!(["us", "them"])),
            ("nonce", json!("m")),
            ("exp", json!(1)),
            ("exp", Value::Null),
            ("sub", Value::Null),
        ];
        for (field, value) in wrong {
            assert!(token(field, value).is_err(), "{field}");
        }
    }

    #[test]
    fn a_person_gets_the_roles_of_the_first_rule_that_they_match() {
        let rules = ["Lead@example.com=approve", "group:ops=submit=acme/app", "*@example.com=read"]
            .map(|rule| rule.parse().unwrap());
        let sign_in = |email: &str, is_verified: bool, groups: &[&str]| {
            let claims = json!({"sub": "7", "email": email, "email_verified": is_verified, "groups": groups});
            let caller = person(&claims, &rules, "id").ok()?;
            Some(format!(
                "{} {:?} {:?}",
                caller.name,
                Vec::from_iter(caller.roles()),
                caller.repositories
            ))
        };
        assert_eq!(
            sign_in("lead@Example.com", true, &["ops"]).unwrap(),
            "lead@example.com [Approve] []"
        );
        assert_eq!(sign_in("dev@example.com", true, &[]).unwrap(), "dev@example.com [Read] []");
        assert_eq!(
            sign_in("lead@example.com", false, &["ops"]).unwrap(),
            r#"7@id [Submit] ["github.com/acme/app"]"#
        );
        assert_eq!(sign_in("lead@example.com", false, &[]), None);
        assert_eq!(sign_in("dev@other-example.com", true, &[]), None);
        assert!(
            ["*=read", "a@b.c", "a@b.c=admin", "a@b.c=read=app"]
                .iter()
                .all(|rule| rule.parse::<Allow>().is_err())
        );
    }
}
