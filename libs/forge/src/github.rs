//! GitHub and GitHub Enterprise, through their REST API. Only marking a draft ready needs GraphQL.

use std::collections::BTreeMap;
use std::time::SystemTime;

use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::Http;
use crate::{Address, Checks, Error, Forge, Issue, NewPull, PullRequest, Request, Result, State};

/// Anyone can comment on a public repository, and only these may set agents to work by it.
const TRUSTED: [&str; 3] = ["OWNER", "MEMBER", "COLLABORATOR"];
const OLDEST_FIRST: [(&str, &str); 2] = [("sort", "created"), ("direction", "asc")];

/// One repository there.
pub struct GitHub {
    address: Address,
    http: Http,
}

#[derive(Deserialize)]
struct Listed {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    /// Present if the issue is one.
    pull_request: Option<Value>,
}

#[derive(Deserialize)]
struct Pull {
    #[serde(flatten)]
    listed: Listed,
    node_id: String,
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

/// A review, or a comment in one.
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
}

impl GitHub {
    /// Without a token it can only read what is public.
    pub fn new(address: Address, token: Option<String>) -> Result<Self> {
        Ok(Self { address, http: Http::new(token)? })
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let ([rest, _], Address { owner, name, .. }) = (self.address.apis(), &self.address);
        let mut url = parse_url(&format!("{rest}/repos/{owner}/{name}/{path}"))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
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
        let mut remarks: Vec<Remark> = self.http.all(self.url(path, &[])?, None).await?;
        remarks.retain(|remark| TRUSTED.contains(&&*remark.author_association));
        Ok(remarks)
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

    async fn merge(&self, number: u64, head: &str, method: &str) -> Result<()> {
        let body = json!({"sha": head, "merge_method": method});
        self.change(Method::PUT, &format!("pulls/{number}/merge"), body).await.map(drop)
    }

    async fn close(&self, number: u64, comment: &str) -> Result<()> {
        self.change(Method::PATCH, &format!("pulls/{number}"), json!({"state": "closed"})).await?;
        self.change(Method::POST, &format!("issues/{number}/comments"), json!({"body": comment}))
            .await
            .map(drop)
    }

    async fn mark_ready(&self, pull: &PullRequest) -> Result<()> {
        let query = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
        let body = json!({"query": query, "variables": {"id": pull.node}});
        let answer: Value =
            self.http.call(Method::POST, parse_url(&self.address.apis()[1])?, Some(body)).await?;
        // GraphQL fails with a status of success.
        let refusal = answer["errors"][0]["message"].as_str();
        refusal.map_or(Ok(()), |message| {
            Err(Error::Refused { status: 200, message: message.to_owned() })
        })
    }

    async fn requests(&self, number: u64) -> Result<Vec<Request>> {
        // Each reviewer's latest verdict stands, and a mere comment is none.
        let reviews = self.remarks(&format!("pulls/{number}/reviews")).await?;
        let verdicts = reviews
            .into_iter()
            .filter(|review| !matches!(review.state.as_deref(), Some("COMMENTED" | "PENDING")));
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
            comment.line.is_some() || comment.subject_type.as_deref() == Some("file")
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

    async fn checks(&self, commit: &str) -> Result<Checks> {
        let list = async |path, field| {
            self.http
                .all::<Value>(self.url(&format!("commits/{commit}/{path}"), &[])?, Some(field))
                .await
        };
        let (runs, statuses) =
            (list("check-runs", "check_runs").await?, list("status", "statuses").await?);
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

    async fn open_issues(&self) -> Result<Vec<Issue>> {
        let listed: Vec<Listed> = self.http.all(self.url("issues", &OLDEST_FIRST)?, None).await?;
        Ok(listed
            .into_iter()
            .filter(|issue| issue.pull_request.is_none())
            .map(Into::into)
            .collect())
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/pull/{number}/head")
    }
}

impl From<Listed> for Issue {
    fn from(Listed { number, html_url, title, body, .. }: Listed) -> Self {
        Self { number, url: html_url, title, body: body.unwrap_or_default() }
    }
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let Issue { number, url, title, body } = pull.listed.into();
        Self {
            number,
            node: pull.node_id,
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
            created: humantime::parse_rfc3339(&pull.created_at)
                .unwrap_or_else(|_| SystemTime::now()),
        }
    }
}

fn parse_url(url: &str) -> Result<Url> {
    url.parse().map_err(|error| Error::Failed(format!("`{url}` is no URL: {error}")))
}
