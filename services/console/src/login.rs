//! Logins. A link has a code that works once, so a browser's history and a process list hold nothing
//! of use. The page trades it for a secret that it sends as a header: a cookie would also go to every
//! other server on this host, such as one that an agent started.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{Caller, GetCallerRequest};
use regatta_runtime::{Connection, Problem, auth, ids};
use serde::Deserialize;
use serde_json::json;
use tonic::Code;

use crate::{Answer, Console, Refusal, SignIn};

const SECRET_LENGTH: usize = 40;
const CODE_LASTS: Duration = Duration::from_secs(10 * 60);
const SESSION_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);
/// A token is checked at each call, but the provider is not asked again.
const SIGN_IN_LASTS: Duration = Duration::from_secs(12 * 3600);
/// Of each kind. The oldest makes room.
const MOST: usize = 1000;

/// They end with the process.
#[derive(Default)]
pub struct Logins {
    codes: Secrets,
    sessions: Secrets,
}

/// By each secret's digest: the API as its holder may call it, and until when.
#[derive(Default)]
struct Secrets(Mutex<HashMap<String, (Connection, SystemTime)>>);

impl Secrets {
    fn in_force(&self) -> MutexGuard<'_, HashMap<String, (Connection, SystemTime)>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = SystemTime::now();
        all.retain(|_, (_, end)| *end > now);
        all
    }

    fn mint(&self, api: Connection, lasts: Duration) -> String {
        let (secret, mut all) = (ids::random(SECRET_LENGTH), self.in_force());
        let oldest = all.values().map(|session| session.1).min().filter(|_| all.len() >= MOST);
        all.retain(|_, (_, end)| Some(*end) != oldest);
        all.insert(ids::sha256(&secret), (api, SystemTime::now() + lasts));
        secret
    }
}

/// The API, as the one who is logged in may call it.
pub struct Api(pub Connection);

impl Api {
    pub async fn caller(&self) -> Result<Caller, Refusal> {
        Ok(TokenServiceClient::new(self.0.clone())
            .get_caller(GetCallerRequest {})
            .await?
            .into_inner())
    }

    async fn of_token(console: &Console, token: &str) -> Result<Self, Refusal> {
        let api = Self(console.api.with_token(token.trim()).map_err(|_| auth::bad_token())?);
        api.caller().await.map(|_| api)
    }
}

impl FromRequestParts<Arc<Console>> for Api {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Refusal> {
        let session =
            console.logins.sessions.in_force().get(&ids::sha256(bearer(&parts.headers))).cloned();
        session.map(|session| Self(session.0)).ok_or_else(|| logged_out("you are not logged in"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Credential {
    Code(String),
    Token(String),
    /// What the provider has sent the browser back with, and the secret that the page kept meanwhile.
    Provider {
        code: String,
        verifier: String,
    },
}

/// Gives the holder of a token the code for a link.
pub async fn invite(State(console): State<Arc<Console>>, headers: HeaderMap) -> Answer {
    let Api(api) = Api::of_token(&console, bearer(&headers)).await?;
    Ok(Json(json!({"code": console.logins.codes.mint(api, CODE_LASTS)})))
}

pub async fn enter(State(console): State<Arc<Console>>, Json(given): Json<Credential>) -> Answer {
    let is_by_provider = matches!(given, Credential::Provider { .. });
    let lasts = if is_by_provider { SIGN_IN_LASTS } else { SESSION_LASTS };
    let api = match given {
        Credential::Token(token) => Api::of_token(&console, &token).await?.0,
        Credential::Provider { code, verifier } => {
            sign_in(&console)?.finish(&code, &verifier).await?
        }
        Credential::Code(code) => {
            let found = console.logins.codes.in_force().remove(&ids::sha256(code));
            found.ok_or_else(|| logged_out("that link has been used, or is too old"))?.0
        }
    };
    Ok(Json(json!({"session": console.logins.sessions.mint(api, lasts)})))
}

/// Says whether people can sign in with a provider.
pub async fn provider(State(console): State<Arc<Console>>) -> Answer {
    Ok(Json(json!({"name": console.sign_in.as_ref().map(SignIn::provider_name)})))
}

pub async fn go_to_provider(State(console): State<Arc<Console>>) -> Answer {
    Ok(Json(json!(sign_in(&console)?.begin().await?)))
}

fn sign_in(console: &Console) -> Result<&SignIn, Refusal> {
    console.sign_in.as_ref().ok_or_else(crate::calls::unknown)
}

pub async fn leave(State(console): State<Arc<Console>>, headers: HeaderMap) -> Answer {
    console.logins.sessions.in_force().remove(&ids::sha256(bearer(&headers)));
    Ok(Json(json!({})))
}

fn bearer(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
}

fn logged_out(message: &str) -> Refusal {
    Problem::new(Code::Unauthenticated, "LOGGED_OUT", message)
        .with_hint("`regatta open` gives a new link")
        .into()
}
