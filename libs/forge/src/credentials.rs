//! What a forge is called with: a token, or a GitHub App's key, which is traded for one token after another.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use reqwest::Method;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::http::{self, Http};
use crate::{Address, Error, Result, github};

/// An installation's token lasts an hour, and git may be given one for a long transfer.
const RENEW_AFTER: Duration = Duration::from_secs(30 * 60);

/// Who calls a forge.
pub enum Credentials {
    /// Someone who can only read what is public.
    Anonymous,
    /// The holder of this token.
    Token(String),
    /// A GitHub App, where it is installed.
    App(Box<App>),
}

/// A GitHub App at work on one repository.
pub struct App {
    id: String,
    key: RsaKeyPair,
    repository: Address,
    /// The latest token, and when it was made.
    token: Mutex<Option<(String, SystemTime)>>,
}

impl Credentials {
    pub(crate) async fn token(&self) -> Result<Option<String>> {
        match self {
            Self::Anonymous => Ok(None),
            Self::Token(token) => Ok(Some(token.clone())),
            Self::App(app) => Box::pin(app.token()).await.map(Some),
        }
    }
}

impl App {
    /// `id` is the App's id or its client id. Gives nothing if `pem` has no RSA private key.
    pub fn new(id: String, pem: &str, repository: Address) -> Option<Self> {
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            key => RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        Some(Self { id, key: key.ok()?, repository, token: Mutex::default() })
    }

    /// One that works on this repository alone, however many the App is installed on.
    async fn token(&self) -> Result<String> {
        let mut latest = self.token.lock().await;
        if let Some((token, made)) = &*latest
            && made.elapsed().is_ok_and(|age| age < RENEW_AFTER)
        {
            return Ok(token.clone());
        }
        let ([api, _], Address { owner, name, .. }) = (self.repository.apis(), &self.repository);
        let as_app = Http::new(Credentials::Token(self.jwt()?), &github::HEADERS)?;
        let url = http::url(&format!("{api}/repos/{owner}/{name}/installation"), &[])?;
        let installation: Value = as_app.call(Method::GET, url, None).await?;
        let url = http::url(
            &format!("{api}/app/installations/{}/access_tokens", installation["id"]),
            &[],
        )?;
        let made: Value =
            as_app.call(Method::POST, url, Some(json!({"repositories": [name]}))).await?;
        let token = made["token"]
            .as_str()
            .ok_or(Error::Failed("GitHub gave the App no token".to_owned()))?;
        Ok(latest.insert((token.to_owned(), SystemTime::now())).0.clone())
    }

    /// Dated a minute back, for GitHub's clock may be behind. It takes one that lasts ten minutes at most.
    fn jwt(&self) -> Result<String> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let parts = [
            json!({"alg": "RS256", "typ": "JWT"}),
            json!({"iss": self.id, "iat": now - 60, "exp": now + 300}),
        ];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Error::Failed("the App's key cannot sign".to_owned()))?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}
