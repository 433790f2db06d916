//! Drafting a race.

use regatta_forge::{Address, Comment, Issue};
use regatta_proto::{TaskKind, TaskSpec};

use super::{Draft, MissionRequest, Start, warnings};
use crate::attachment::Attachment;
use crate::client::Client;
use crate::config::{Config, Kind, List};
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::lineup::{self, Entry};
use crate::origin;
use crate::submission::Submission;

/// What the agents are to do.
pub enum Prompt {
    /// This.
    Text(String),
    /// What the issue at this URL says.
    Issue(String),
}

/// What a race is asked for with.
#[derive(Default)]
pub struct RaceRequest {
    /// What any mission has.
    pub mission: MissionRequest,
    /// A race of ready-made candidates needs none.
    pub prompt: Option<Prompt>,
    /// The default is the agents in the settings, or else those that are installed.
    pub entries: Vec<Entry>,
    /// The files that come with the task.
    pub attachments: Vec<Attachment>,
    /// Whether to start from the checkout's uncommitted changes too.
    pub include_dirty: bool,
    /// The conversation that every agent is forked from, as [`Conversation::find`] takes it.
    pub from_session: Option<String>,
    /// A name for the task, on which only one race at a time may work.
    pub task_key: Option<String>,
}

impl RaceRequest {
    /// `connect` is awaited only once the request is known to make sense.
    pub async fn draft(self, connect: impl Future<Output = Result<Client>>) -> Result<Draft> {
        let Start { origin, base: given_base, destination, config, checkout } =
            self.mission.start(Config::default()).await?;
        if config.kind == Some(Kind::Review) {
            return Err(Error::bad_input(
                "a review changes nothing, so there is no patch to race for",
            )
            .with_hint("make it a task of a mission for `regatta run`"));
        }
        let has_agent = self.entries.is_empty()
            || self.entries.iter().any(|entry| matches!(entry, Entry::Agent(_)));
        let (prompt, issue_url) = match self.prompt {
            Some(Prompt::Issue(url)) => {
                let (task, url) = issue(&url).await?;
                (task, Some(url))
            }
            Some(Prompt::Text(text)) if !text.trim().is_empty() => (text, None),
            None if !has_agent => Default::default(),
            _ => {
                let hint = "say what to do, as in `regatta race \"Fix the date parser\"`, or use --task-file";
                return Err(Error::bad_input("the task is empty").with_hint(hint).in_field("task"));
            }
        };
        let conversation = self
            .from_session
            .as_deref()
            .map(|which| Conversation::find(which, origin.checkout()))
            .transpose()?;
        let snapshot = match (self.include_dirty, &checkout) {
            (false, _) => None,
            (true, Some(repository)) => origin::snapshot(repository).await.map_err(|error| {
                Error::bad_input(format!("the uncommitted changes cannot be taken: {error}"))
                    .with_hint("ignore what git cannot add, or commit the rest")
                    .in_field("include_dirty")
            })?,
            (true, None) => {
                return Err(Error::bad_input(
                    "uncommitted changes can be included only from a checkout, with HEAD as the base",
                )
                .with_hint("leave out --base, and give --repo a folder").in_field("include_dirty"));
            }
        };
        let base = snapshot.clone().unwrap_or(given_base.clone());
        let submission = Submission::here(origin, base, config).await?;
        let config = &submission.config;

        let checkout = checkout.filter(|_| !self.include_dirty);
        let warnings =
            warnings(&submission, checkout.as_ref(), "; --include-dirty takes them along");
        let (client, warnings) = tokio::join!(connect, warnings);
        let client = client?;
        let entries = match (self.entries, List::values(config.agents.clone())) {
            (given, _) if !given.is_empty() => given,
            (_, configured) if !configured.is_empty() => {
                configured.into_iter().map(Entry::Agent).collect()
            }
            _ => lineup::installed(&client).await?.into_iter().map(Entry::Agent).collect(),
        };
        let per_agent = config.attempts.map_or(1, |attempts| attempts.get() as usize);
        let mut inputs = Vec::new();
        for attachment in self.attachments {
            inputs.push(attachment.store(&client).await?);
        }
        let task = TaskSpec {
            prompt,
            inputs,
            kind: config.kind.map_or(TaskKind::Unspecified, Into::into).into(),
            attempts: lineup::attempts(&entries, per_agent, &submission, &client).await?,
            approaches: List::values(config.approaches.clone()),
            ..TaskSpec::default()
        };
        let mut request = submission
            .request(&client, vec![task], &self.mission.settings, self.mission.options.is_remote)
            .await?;
        let spec = request.spec.get_or_insert_default();
        destination.set(spec);
        spec.snapshot_of = snapshot.map(|_| given_base).unwrap_or_default();
        spec.task_key = self.task_key.or(issue_url).unwrap_or_default();
        if let Some(conversation) = conversation {
            let mut session = conversation.store(&client).await?;
            request.session_key = std::mem::take(&mut session.key);
            spec.session = Some(session);
        }
        Ok(Draft { client, request, warnings: warnings?, detected: submission.detected })
    }
}

/// An issue with its comments as a task, and the address of its page.
async fn issue(url: &str) -> Result<(String, String)> {
    let found = Address::of(url).filter(|(_, rest)| rest.len() == 2 && rest[0] == "issues");
    let (address, number) = found
        .and_then(|(address, rest)| Some((address, rest[1].parse().ok()?)))
        .ok_or_else(|| {
            Error::bad_input(format!("`{url}` is not the address of an issue"))
                .with_hint("one looks like https://github.com/OWNER/NAME/issues/7; name a GitLab of your own in GITLAB_HOST")
        })?;
    let forge = crate::pulls::forge(&address).await?;
    let issue = forge.issue(number).await?;
    let mut comments = forge.comments(regatta_forge::Conversation::Issue(number)).await?;
    comments.retain(|comment| comment.by_writer || comment.author == issue.author);
    Ok((task_of(&issue, &comments), issue.url))
}

/// An issue and some of its comments as a task. Regatta's own reports are left out.
pub(crate) fn task_of<'a>(
    issue: &Issue,
    comments: impl IntoIterator<Item = &'a Comment>,
) -> String {
    let mut task = format!("{}\n\n{}", issue.title, issue.body);
    for comment in
        comments.into_iter().filter(|comment| !comment.body.starts_with(crate::pulls::REPORT_START))
    {
        task += &format!("\n\nA comment by {}:\n\n{}", comment.author, comment.body);
    }
    task.replace("\r\n", "\n")
}
