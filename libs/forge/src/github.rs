//! GitHub and GitHub Enterprise, through their REST API. Only drafts and merge queues need GraphQL.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{self, Http};
use crate::{
    Address, Checks, Comment, Conversation, Credentials, Error, Forge, Issue, Labelling, Merge,
    NewPull, PullRequest, Request, Result, State, Writers, time_of,
};

pub const HEADERS: [(&str, &str); 2] =
    [("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];
const OLDEST_FIRST: [(&str, &str); 2] = [("sort", "created"), ("direction", "asc")];

/// One repository there.
pub struct GitHub {
    address: Address,
    http: Http,
    /// Whether the token has been refused the check runs, as a fine-grained one is.
    lacks_check_runs: AtomicBool,
}

#[derive(Deserialize)]
struct Listed {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    #[serde(default)]
    user: Value,
    node_id: String,
    updated_at: String,
    /// Present if the issue is one.
    pull_request: Option<Value>,
}

#[derive(Deserialize)]
struct Pull {
    #[serde(flatten)]
    listed: Listed,
    state: String,
    #[serde(default)]
    draft: bool,
    head: Branch,
    base: Branch,
    mergeable: Option<bool>,
    merged_at: Option<String>,
    /// Before a merge, this is only a trial one.
    merge_commit_sha: Option<String>,
    created_at: String,
}

#[derive(Deserialize)]
struct Branch {
    r#ref: String,
    sha: String,
    /// Null once a fork is deleted.
    repo: Value,
}

/// A review, or a comment.
#[derive(Deserialize)]
struct Remark {
    id: u64,
    user: Value,
    author_association: String,
    body: Option<String>,
    state: Option<String>,
    path: Option<String>,
    /// Null once the line has changed.
    line: Option<u64>,
    subject_type: Option<String>,
    /// A review has none.
    #[serde(default)]
    updated_at: String,
    #[serde(skip)]
    by_writer: bool,
}

impl GitHub {
    /// It makes no call yet.
    pub fn new(address: Address, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            address,
            http: Http::new(credentials, &HEADERS)?,
            lacks_check_runs: false.into(),
        })
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let ([rest, _], Address { owner, name, .. }) = (self.address.apis(), &self.address);
        http::url(&format!("{rest}/repos/{owner}/{name}/{path}"), query)
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        self.http.graphql(http::url(&self.address.apis()[1], &[])?, query, variables).await
    }

    async fn merge_state(&self, pull: &PullRequest) -> Result<Value> {
        let query = "query($id: ID!) { node(id: $id) { ... on PullRequest { isMergeQueueEnabled isInMergeQueue mergeStateStatus } } }";
        Ok(self.graphql(query, json!({"id": pull.node})).await?["node"].clone())
    }

    async fn change(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.http.call(method, self.url(path, &[])?, Some(body)).await
    }

    async fn pulls(&self, query: &[(&str, &str)]) -> Result<Vec<PullRequest>> {
        let pulls: Vec<Pull> =
            self.http.all(self.url("pulls", &[query, &OLDEST_FIRST].concat())?, None).await?;
        Ok(pulls.into_iter().map(Into::into).collect())
    }

    async fn remarks(&self, path: &str) -> Result<Vec<Remark>> {
        let (mut remarks, mut writers) =
            (self.http.all::<Remark>(self.url(path, &[])?, None).await?, Writers::default());
        for remark in &mut remarks {
            let login = login_of(&remark.user);
            remark.by_writer =
                writers.has(&login, self.may_write(&login, &remark.author_association)).await?;
        }
        Ok(remarks)
    }

    /// An `association` hides an organisation's private members, and counts those who may only read. It
    /// serves only where the token may not ask for the permission.
    async fn may_write(&self, login: &str, association: &str) -> Result<bool> {
        let url = self.url(&format!("collaborators/{login}/permission"), &[])?;
        match self.http.call::<Value>(Method::GET, url, None).await {
            Ok(answer) => Ok(matches!(answer["permission"].as_str(), Some("admin" | "write"))),
            Err(Error::Refused { status: 404, .. }) => Ok(false),
            Err(Error::Refused { status: 401 | 403, .. }) => {
                Ok(matches!(association, "OWNER" | "MEMBER" | "COLLABORATOR"))
            }
            Err(error) => Err(error),
        }
    }

    /// For a token that may not read them, each workflow's latest run stands in for its check runs.
    async fn check_runs(&self, commit: &str) -> Result<Vec<Value>> {
        match self
            .http
            .all(self.url(&format!("commits/{commit}/check-runs"), &[])?, Some("check_runs"))
            .await
        {
            Err(Error::Refused { status: 403, .. }) => {
                self.lacks_check_runs.store(true, Ordering::Relaxed)
            }
            runs => return runs,
        }
        let url = self.url("actions/runs", &[("head_sha", commit)])?;
        let mut runs: Vec<Value> = self.http.all(url, Some("workflow_runs")).await?;
        runs.sort_by_key(|run| run["id"].as_u64());
        let latest =
            runs.into_iter().map(|run| (format!("{} {}", run["workflow_id"], run["event"]), run));
        Ok(BTreeMap::from_iter(latest).into_values().collect())
    }
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn pull(&self, number: u64) -> Result<PullRequest> {
        self.http
            .call::<Pull>(Method::GET, self.url(&format!("pulls/{number}"), &[])?, None)
            .await
            .map(Into::into)
    }

    async fn open_pulls(&self) -> Result<Vec<PullRequest>> {
        self.pulls(&[("state", "open")]).await
    }

    async fn pull_from(&self, branch: &str) -> Result<Option<PullRequest>> {
        let found = self
            .pulls(&[("state", "all"), ("head", &format!("{}:{branch}", self.address.owner))])
            .await?;
        Ok(found.into_iter().find(|pull| pull.branch == branch && !pull.is_from_fork))
    }

    async fn open(&self, new: &NewPull) -> Result<PullRequest> {
        self.http
            .call::<Pull>(Method::POST, self.url("pulls", &[])?, Some(json!(new)))
            .await
            .map(Into::into)
    }

    async fn merge(&self, pull: &PullRequest, head: &str, method: &str) -> Result<Merge> {
        let state = self.merge_state(pull).await?;
        if state["mergeStateStatus"] == "UNSTABLE" && self.lacks_check_runs.load(Ordering::Relaxed)
        {
            return Ok(Merge::Refused(
                "a check that this token may not read has not passed".to_owned(),
            ));
        }
        Merge::unless_refused(if state["isMergeQueueEnabled"] == true {
            let query = "mutation($id: ID!, $head: GitObjectID!) { enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }";
            self.graphql(query, json!({"id": pull.node, "head": head})).await.map(|_| Merge::Queued)
        } else {
            let body = json!({"sha": head, "merge_method": method});
            self.change(Method::PUT, &format!("pulls/{}/merge", pull.number), body)
                .await
                .map(|_| Merge::Done)
        })
    }

    async fn is_queued(&self, pull: &PullRequest) -> Result<bool> {
        Ok(self.merge_state(pull).await?["isInMergeQueue"] == true)
    }

    async fn close(&self, number: u64, comment: &str) -> Result<()> {
        self.change(Method::PATCH, &format!("pulls/{number}"), json!({"state": "closed"})).await?;
        self.comment(Conversation::Pull(number), None, comment).await
    }

    async fn mark_ready(&self, pull: &PullRequest) -> Result<()> {
        let query = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
        self.graphql(query, json!({"id": pull.node})).await.map(drop)
    }

    async fn requests(&self, number: u64) -> Result<Vec<Request>> {
        // Each reviewer's latest verdict stands, and a mere comment is none.
        let reviews = self.remarks(&format!("pulls/{number}/reviews")).await?;
        let verdicts = reviews.into_iter().filter(|review| {
            review.by_writer && !matches!(review.state.as_deref(), Some("COMMENTED" | "PENDING"))
        });
        let latest: BTreeMap<_, _> =
            verdicts.map(|review| (review.user["id"].as_u64(), review)).collect();
        let against = latest
            .into_values()
            .filter(|review| review.state.as_deref() == Some("CHANGES_REQUESTED"));
        let against = against.map(|review| Request {
            id: format!("review-{}", review.id),
            text: review.body.unwrap_or_default(),
            blocks: true,
        });

        let comments = self.remarks(&format!("pulls/{number}/comments")).await?;
        let current = comments.into_iter().filter(|comment| {
            comment.by_writer
                && (comment.line.is_some() || comment.subject_type.as_deref() == Some("file"))
        });
        let comment = |remark: Remark| {
            let line = remark.line.map(|line| format!(":{line}")).unwrap_or_default();
            let text = format!(
                "{}{line}: {}",
                remark.path.unwrap_or_default(),
                remark.body.unwrap_or_default()
            );
            Request { id: format!("comment-{}", remark.id), text, blocks: false }
        };
        Ok(against.chain(current.map(comment)).collect())
    }

    async fn checks(&self, commit: &str, _: Option<u64>) -> Result<Checks> {
        let runs = self.check_runs(commit).await?;
        let statuses: Vec<Value> = self
            .http
            .all(self.url(&format!("commits/{commit}/status"), &[])?, Some("statuses"))
            .await?;
        let runs =
            runs.iter().map(|run| [&run["name"], &run["conclusion"], &run["output"]["summary"]]);
        let statuses = statuses
            .iter()
            .map(|status| [&status["context"], &status["state"], &status["description"]]);
        let mut checks = Checks::default();
        for [name, outcome, words] in runs
            .chain(statuses)
            .map(|fields| fields.map(|field| field.as_str().unwrap_or_default()))
        {
            checks.reported.push(name.to_owned());
            match outcome {
                "success" | "neutral" | "skipped" => {}
                "" | "pending" => checks.pending.push(name.to_owned()),
                "action_required" | "cancelled" | "stale" => checks.stalled.push(name.to_owned()),
                _ => {
                    checks.failed.push(format!("{name}: {outcome}. {words}").trim_end().to_owned())
                }
            }
        }
        Ok(checks)
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        self.http
            .call::<Listed>(Method::GET, self.url(&format!("issues/{number}"), &[])?, None)
            .await
            .map(Into::into)
    }

    async fn open_issues(&self, label: Option<&str>) -> Result<Vec<Issue>> {
        let query =
            Vec::from_iter(OLDEST_FIRST.into_iter().chain(label.map(|label| ("labels", label))));
        let listed: Vec<Listed> = self.http.all(self.url("issues", &query)?, None).await?;
        Ok(listed
            .into_iter()
            .filter(|issue| issue.pull_request.is_none())
            .map(Into::into)
            .collect())
    }

    async fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>> {
        let events: Vec<Value> =
            self.http.all(self.url(&format!("issues/{}/events", issue.number), &[])?, None).await?;
        let is_it = |event: &&Value| {
            event["event"] == "labeled"
                && event["label"]["name"]
                    .as_str()
                    .is_some_and(|name| name.to_lowercase() == label.to_lowercase())
        };
        let Some(labelled) = events.iter().rfind(is_it) else { return Ok(None) };
        let when = |time: &Value| time.as_str().map(time_of);
        let time = when(&labelled["created_at"]).unwrap_or(issue.updated);
        let query =
            "query($id: ID!) { node(id: $id) { ... on Issue { lastEditedAt editor { login } } } }";
        let edit = self.graphql(query, json!({"id": issue.node})).await?["node"].take();
        let renames = events
            .iter()
            .rfind(|event| event["event"] == "renamed")
            .map(|event| (&event["created_at"], &event["actor"]));
        let mut is_outdated = false;
        for (edited, editor) in
            renames.into_iter().chain([(&edit["lastEditedAt"], &edit["editor"])])
        {
            is_outdated |=
                when(edited) >= Some(time) && !self.may_write(&login_of(editor), "").await?;
        }
        let by_writer = self.may_write(&login_of(&labelled["actor"]), "").await?;
        Ok(Some(Labelling {
            id: labelled["id"].as_u64().unwrap_or_default(),
            time,
            by_writer,
            is_outdated,
        }))
    }

    async fn comments(&self, on: Conversation) -> Result<Vec<Comment>> {
        let (Conversation::Issue(number) | Conversation::Pull(number)) = on;
        let comment = |Remark { id, user, body, updated_at, by_writer, .. }| Comment {
            id,
            author: login_of(&user),
            by_writer,
            body: body.unwrap_or_default(),
            updated: time_of(&updated_at),
        };
        Ok(self
            .remarks(&format!("issues/{number}/comments"))
            .await?
            .into_iter()
            .map(comment)
            .collect())
    }

    async fn comment(&self, on: Conversation, replaces: Option<u64>, body: &str) -> Result<()> {
        let (Conversation::Issue(number) | Conversation::Pull(number)) = on;
        let (method, path) = match replaces {
            Some(id) => (Method::PATCH, format!("issues/comments/{id}")),
            None => (Method::POST, format!("issues/{number}/comments")),
        };
        self.change(method, &path, json!({"body": body})).await.map(drop)
    }

    /// The REST API tells this only to a person's token. It writes an App's login with `[bot]`, and GraphQL may not.
    async fn own_login(&self) -> Result<String> {
        let login =
            login_of(&self.graphql("query { viewer { login } }", json!({})).await?["viewer"]);
        Ok(match self.http.credentials {
            Credentials::App(_) => format!("{}[bot]", login.trim_end_matches("[bot]")),
            _ => login,
        })
    }

    async fn token(&self) -> Result<Option<String>> {
        self.http.credentials.token().await
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/pull/{number}/head")
    }
}

impl From<Listed> for Issue {
    fn from(
        Listed { number, html_url, title, body, user, node_id, updated_at, .. }: Listed,
    ) -> Self {
        Self {
            number,
            url: html_url,
            title,
            body: body.unwrap_or_default(),
            author: login_of(&user),
            node: node_id,
            updated: time_of(&updated_at),
        }
    }
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let Issue { number, node, url, title, body, updated, .. } = pull.listed.into();
        Self {
            number,
            node,
            url,
            title,
            body,
            state: match (&pull.merged_at, pull.state.as_str()) {
                (Some(_), _) => State::Merged,
                (None, "open") => State::Open,
                (None, _) => State::Closed,
            },
            draft: pull.draft,
            head: pull.head.sha,
            branch: pull.head.r#ref,
            is_from_fork: pull.head.repo["id"] != pull.base.repo["id"],
            base: pull.base.r#ref,
            mergeable: pull.mergeable,
            merge_commit: pull.merged_at.and(pull.merge_commit_sha),
            created: time_of(&pull.created_at),
            updated,
        }
    }
}

/// GitHub shows a deleted account as `ghost`, or as null.
fn login_of(user: &Value) -> String {
    user["login"].as_str().unwrap_or("ghost").to_owned()
}
