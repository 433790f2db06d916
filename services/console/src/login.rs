//! Logins. A link has a code that works once, so a browser's history and a process list hold nothing
//! of use. The page trades it for a secret that it sends as a header: a cookie would also go to every
//! other server on this host, such as one that an agent started.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{Caller, GetCallerRequest};
use regatta_runtime::{Connection, Problem, auth, ids, seal};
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

/// They end with the process, but for those by token if there is a folder to keep them in.
pub struct Logins {
    /// Each stands for a token.
    codes: Secrets<String>,
    /// Each is the API as its holder may call it.
    sessions: Secrets<Connection>,
    folder: Option<PathBuf>,
}

impl Logins {
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        let files =
            folder.iter().flat_map(fs_err::read_dir).flatten().flatten().map(|entry| entry.path());
        files.filter(|file| !is_recent(file)).for_each(|file| drop(fs_err::remove_file(file)));
        Self { codes: Secrets(Mutex::default()), sessions: Secrets(Mutex::default()), folder }
    }

    /// The file holds the token sealed with the session's secret, which only the browser has.
    fn begin(&self, api: Connection, token: &str) -> String {
        let (sealed, secret) = seal::seal(format!("{} {token}", ids::random(SECRET_LENGTH)).into());
        // Where that cannot be written, the login lasts as long as the process.
        let _ = self.folder.as_ref().map(fs_err::create_dir_all);
        let _ = self.file(&secret).map(|file| fs_err::write(file, sealed));
        self.sessions.keep(secret, api, SESSION_LASTS)
    }

    /// The token of a session from before this process.
    fn kept(&self, secret: &str) -> Option<String> {
        let sealed = fs_err::read(self.file(secret).filter(|file| is_recent(file))?).ok()?;
        Some(String::from_utf8(seal::open(sealed, secret)?).ok()?.split_once(' ')?.1.to_owned())
    }

    fn file(&self, secret: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(ids::sha256(secret)))
    }
}

fn is_recent(file: &Path) -> bool {
    fs_err::metadata(file)
        .and_then(|found| found.modified())
        .is_ok_and(|time| time.elapsed().unwrap_or_default() < SESSION_LASTS)
}

/// By each secret's digest: what its holder gets, and until when.
struct Secrets<T>(Mutex<HashMap<String, (T, SystemTime)>>);

impl<T> Secrets<T> {
    fn in_force(&self) -> MutexGuard<'_, HashMap<String, (T, SystemTime)>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = SystemTime::now();
        all.retain(|_, (_, end)| *end > now);
        all
    }

    fn keep(&self, secret: String, value: T, lasts: Duration) -> String {
        let mut all = self.in_force();
        let oldest = all.values().map(|session| session.1).min().filter(|_| all.len() >= MOST);
        all.retain(|_, (_, end)| Some(*end) != oldest);
        all.insert(ids::sha256(&secret), (value, SystemTime::now() + lasts));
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
        let secret = bearer(&parts.headers);
        let session = console
            .logins
            .sessions
            .in_force()
            .get(&ids::sha256(secret))
            .map(|session| session.0.clone());
        let kept = || console.api.with_token(&console.logins.kept(secret)?).ok();
        session.or_else(kept).map(Self).ok_or_else(|| logged_out("you are not logged in"))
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
    Api::of_token(&console, bearer(&headers)).await?;
    Ok(Json(
        json!({"code": console.logins.codes.keep(ids::random(SECRET_LENGTH), bearer(&headers).to_owned(), CODE_LASTS)}),
    ))
}

pub async fn enter(State(console): State<Arc<Console>>, Json(given): Json<Credential>) -> Answer {
    let token = match given {
        Credential::Token(token) => token,
        Credential::Code(code) => {
            let found = console.logins.codes.in_force().remove(&ids::sha256(code));
            found.ok_or_else(|| logged_out("that link has been used, or is too old"))?.0
        }
        Credential::Provider { code, verifier } => {
            let api = sign_in(&console)?.finish(&code, &verifier).await?;
            return Ok(Json(
                json!({"session": console.logins.sessions.keep(ids::random(SECRET_LENGTH), api, SIGN_IN_LASTS)}),
            ));
        }
    };
    let Api(api) = Api::of_token(&console, &token).await?;
    Ok(Json(json!({"session": console.logins.begin(api, token.trim())})))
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
    let _ = console.logins.file(bearer(&headers)).map(fs_err::remove_file);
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
