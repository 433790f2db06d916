//! Taking work in from a forge, with nobody attached: labelled issues become missions, their results
//! become pull requests, and those are tended until they are merged.
//!
//! Intake stores nothing of its own. Each pass compares the forge with the scheduler and does what is
//! lacking, so it may be killed at any point, and a webhook only makes the next pass come sooner.

mod commands;
mod issues;
mod pulls;
mod report;
mod seen;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use regatta_proto::{Amount, Mission};
use tokio::sync::watch;

use crate::allowance::Allowance;
use crate::client::Client;
use crate::draft::Options;
use crate::error::{Error, Result};
use crate::pulls::Upstream;
use crate::pulls::publish::Describe;
use crate::pulls::tend::TendRequest;
use seen::Seen;

/// The longest pause between two looks at the issues while one's mission is running.
const WHILE_RUNNING: Duration = Duration::from_secs(10);

/// What intake is to do, in each of its repositories.
pub struct IntakeRequest {
    /// The label that starts work on an issue.
    pub label: String,
    /// How pull requests are tended. Its settings are the races' too.
    pub tending: TendRequest,
    /// What each repository may spend in a month, if there is a limit.
    pub monthly_budget: Option<Amount>,
    /// The client's own.
    pub options: Options,
    /// Writes a pull request's description.
    pub describe: Describe,
    /// Writes how a mission stands, in Markdown.
    pub show: fn(&Mission) -> String,
}

/// Intake for one repository.
pub struct Intake<'a> {
    request: &'a IntakeRequest,
    client: Client,
    url: String,
    /// The repository.
    pub upstream: Upstream,
    /// The login under which it comments.
    login: String,
    allowance: Option<Allowance>,
    wake: watch::Sender<()>,
    issues: RefCell<Seen>,
    pulls: RefCell<Seen>,
    /// By an issue's number: its mission's id, and the digest of what was last reported of that.
    reported: RefCell<HashMap<u64, (String, String)>>,
    /// By a mission's id: why its pull request could not be opened, and when that was last tried.
    unpublished: RefCell<HashMap<String, (String, std::time::Instant)>>,
}

impl<'a> Intake<'a> {
    /// Fails unless the forge takes the credentials in this process's variables.
    pub async fn open(request: &'a IntakeRequest, client: Client, url: &str) -> Result<Self> {
        let unusable = || {
            Error::bad_input(format!("`{url}` is not a repository's URL"))
                .with_hint("give one such as https://github.com/OWNER/NAME")
        };
        let name = regatta_runtime::scope::name_of(url).ok_or_else(unusable)?;
        let upstream = Upstream::unattended(url).await?;
        Ok(Self {
            request,
            client,
            url: url.to_owned(),
            login: upstream.forge.own_login().await?,
            upstream,
            allowance: request.monthly_budget.map(|monthly| Allowance::new(name, monthly)),
            wake: watch::Sender::default(),
            issues: RefCell::default(),
            pulls: RefCell::default(),
            reported: RefCell::default(),
            unpublished: RefCell::default(),
        })
    }

    /// Sending on this makes the next pass come at once.
    pub fn waker(&self) -> watch::Sender<()> {
        self.wake.clone()
    }

    /// Makes a pass so often, for ever. A repair takes long, so the issues do not wait for the pull requests.
    pub async fn run(&self, every: Duration) {
        let issues = self.repeat(async || {
            Ok(if self.see_to_issues().await?.is_empty() {
                every
            } else {
                every.min(WHILE_RUNNING)
            })
        });
        let pulls = self.repeat(async || self.see_to_pulls().await.map(|()| every));
        futures_util::join!(issues, pulls);
    }

    /// Does what is due, waits for the missions that are running, and does what follows from those.
    pub async fn run_once(&self) -> Result<()> {
        while let running @ [_, ..] = &self.see_to_issues().await?[..] {
            for id in running {
                self.client.until_at_rest(id).await?;
            }
        }
        self.see_to_pulls().await?;
        self.see_to_issues().await.map(drop)
    }

    /// `pass` says how long to pause. A failure is logged once, however often it comes.
    async fn repeat(&self, pass: impl AsyncFn() -> Result<Duration>) {
        let (mut woken, mut last_failure) = (self.wake.subscribe(), String::new());
        loop {
            let outcome = pass().await.map_err(|error| error.in_one_line());
            let failure = outcome.clone().err().unwrap_or_default();
            if failure != std::mem::replace(&mut last_failure, failure.clone()) && outcome.is_err()
            {
                tracing::warn!("{}: {failure}", self.upstream.address);
            }
            let _ =
                tokio::time::timeout(outcome.unwrap_or(WHILE_RUNNING * 3), woken.changed()).await;
        }
    }

    /// The client's, with the token that git needs just now.
    async fn options(&self) -> Result<Options> {
        Ok(Options { login: self.upstream.login().await?, ..self.request.options.clone() })
    }
}
