//! GitLab, through its REST API. A merge request is its pull request, and a merge train its merge queue.

use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::http::{self, Http};
use crate::{
    Address, Checks, Comment, Conversation, Credentials, Error, Forge, Issue, Labelling, Merge,
    NewPull, PullRequest, Request, Result, State, Writers, time_of,
};

/// The lowest access level that may push.
const DEVELOPER: u64 = 30;
const OLDEST_FIRST: [(&str, &str); 2] = [("order_by", "created_at"), ("sort", "asc")];
/// A title that starts with one of these marks a draft.
const DRAFT_MARKS: [&str; 3] = ["Draft:", "[Draft]", "(Draft)"];
/// How GitLab's own notes tell that an issue was edited.
const EDITS: [&str; 2] = ["changed the description", "changed title from"];
/// A pipeline is one check, since which jobs it has depends on what was changed.
const PIPELINE: &str = "pipeline";

/// One project there.
pub struct GitLab {
    address: Address,
    http: Http,
}

#[derive(Deserialize)]
struct Listed {
    iid: u64,
    web_url: String,
    title: String,
    description: Option<String>,
    updated_at: String,
    author: User,
}

#[derive(Deserialize)]
struct MergeRequest {
    #[serde(flatten)]
    listed: Listed,
    state: String,
    draft: bool,
    /// Null until its diff has been worked out.
    sha: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    detailed_merge_status: String,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    created_at: String,
    /// Not in lists.
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    project_id: u64,
    sha: String,
    status: String,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: User,
    body: String,
    /// GitLab's own words, such as "changed the title".
    system: bool,
    /// Null or absent unless it is in a thread.
    resolved: Option<bool>,
    #[serde(default)]
    position: Value,
    updated_at: String,
    #[serde(skip)]
    by_writer: bool,
}

#[derive(Deserialize)]
struct LabelEvent {
    id: u64,
    /// Null once the account is deleted.
    user: Option<User>,
    action: String,
    /// Null once the label is deleted.
    label: Value,
    created_at: String,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: String,
}

impl GitLab {
    /// It makes no call yet.
    pub fn new(address: Address, credentials: Credentials) -> Result<Self> {
        Ok(Self { address, http: Http::new(credentials, &[])? })
    }

    /// `path` is empty, or starts with a slash.
    fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let project = format!("{}/{}", self.address.owner, self.address.name).replace('/', "%2F");
        http::url(&format!("{}/projects/{project}{path}", self.address.apis()[0]), query)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.http.call(Method::GET, self.url(path, &[])?, None).await
    }

    /// Null if there is no such thing, or the project's plan or the token has no access to it.
    async fn find(&self, path: &str) -> Result<Value> {
        match self.get(path).await {
            Err(Error::Refused { status: 403 | 404, .. }) => Ok(Value::Null),
            found => found,
        }
    }

    async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        self.http.all(self.url(path, query)?, None).await
    }

    async fn change(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.http.call(method, self.url(path, &[])?, Some(body)).await
    }

    async fn merge_requests(&self, filter: (&str, &str)) -> Result<Vec<PullRequest>> {
        let query = [&[filter][..], &OLDEST_FIRST].concat();
        let listed: Vec<MergeRequest> = self.list("/merge_requests", &query).await?;
        Ok(listed.into_iter().map(Into::into).collect())
    }

    async fn may_write(&self, user: &User) -> Result<bool> {
        let member = self.find(&format!("/members/all/{}", user.id)).await?;
        Ok(member["access_level"].as_u64() >= Some(DEVELOPER))
    }

    /// Oldest first, with GitLab's own.
    async fn notes(&self, on: Conversation) -> Result<Vec<Note>> {
        let discussions: Vec<Discussion> =
            match self.list(&format!("{}/discussions", path_of(on)), &[]).await {
                // Even a public project's notes need a token.
                Err(Error::Refused { status: 401, .. })
                    if matches!(self.http.credentials, Credentials::Anonymous) =>
                {
                    Vec::new()
                }
                listed => listed?,
            };
        let mut notes =
            Vec::from_iter(discussions.into_iter().flat_map(|discussion| discussion.notes));
        let mut writers = Writers::default();
        for note in &mut notes {
            note.by_writer =
                writers.has(&note.author.username, self.may_write(&note.author)).await?;
        }
        notes.sort_by_key(|note| note.id);
        Ok(notes)
    }

    /// A merge request's pipeline may run on a merge of its head, and for a while is an earlier head's.
    async fn pipeline(&self, commit: &str, head_of: Option<u64>) -> Result<Option<Pipeline>> {
        let Some(number) = head_of else {
            let url = self.url("/pipelines", &[("sha", commit)])?;
            let newest_first: Vec<Pipeline> = self.http.call(Method::GET, url, None).await?;
            return Ok(newest_first.into_iter().next());
        };
        match self.get::<MergeRequest>(&format!("/merge_requests/{number}")).await?.head_pipeline {
            Some(pipeline) if pipeline.sha != commit => {
                let merge = self.find(&format!("/repository/commits/{}", pipeline.sha)).await?;
                Ok((merge["parent_ids"][1] == commit).then_some(pipeline))
            }
            pipeline => Ok(pipeline),
        }
    }

    async fn failed_jobs(&self, pipeline: &Pipeline) -> Result<String> {
        let (api, Pipeline { project_id, id, .. }) = (&self.address.apis()[0], pipeline);
        let url = http::url(
            &format!("{api}/projects/{project_id}/pipelines/{id}/jobs"),
            &[("scope[]", "failed")],
        )?;
        let jobs: Vec<Value> = self.http.all(url, None).await?;
        let counted = jobs.iter().filter(|job| job["allow_failure"] != true);
        Ok(Vec::from_iter(counted.filter_map(|job| job["name"].as_str())).join(", "))
    }
}

#[async_trait::async_trait]
impl Forge for GitLab {
    async fn pull(&self, number: u64) -> Result<PullRequest> {
        self.get::<MergeRequest>(&format!("/merge_requests/{number}")).await.map(Into::into)
    }

    async fn open_pulls(&self) -> Result<Vec<PullRequest>> {
        self.merge_requests(("state", "opened")).await
    }

    async fn pull_from(&self, branch: &str) -> Result<Option<PullRequest>> {
        let found = self.merge_requests(("source_branch", branch)).await?;
        Ok(found.into_iter().find(|pull| pull.branch == branch && !pull.is_from_fork))
    }

    async fn open(&self, new: &NewPull) -> Result<PullRequest> {
        let title =
            if new.draft { format!("{} {}", DRAFT_MARKS[0], new.title) } else { new.title.clone() };
        let body = json!({"title": title, "description": as_text(&new.body), "source_branch": new.head, "target_branch": new.base});
        let opened = self.http.call::<MergeRequest>(
            Method::POST,
            self.url("/merge_requests", &[])?,
            Some(body),
        );
        opened.await.map(Into::into)
    }

    async fn merge(&self, pull: &PullRequest, head: &str, method: &str) -> Result<Merge> {
        let (number, body) = (pull.number, json!({"sha": head, "squash": method == "squash"}));
        let outcome = if self.get::<Value>("").await?["merge_trains_enabled"] == true {
            let path = format!("/merge_trains/merge_requests/{number}");
            self.change(Method::POST, &path, body).await.map(|_| Merge::Queued)
        } else {
            self.change(Method::PUT, &format!("/merge_requests/{number}/merge"), body)
                .await
                .map(|_| Merge::Done)
        };
        match outcome {
            // The token has just been taken, so here this status is about the branch.
            Err(Error::Refused { status: 401, .. }) => {
                Ok(Merge::Refused(format!("this account may not merge into {}", pull.base)))
            }
            outcome => Merge::unless_refused(outcome),
        }
    }

    async fn is_queued(&self, pull: &PullRequest) -> Result<bool> {
        Ok(!self.find(&format!("/merge_trains/merge_requests/{}", pull.number)).await?.is_null())
    }

    async fn close(&self, number: u64, comment: &str) -> Result<()> {
        let path = format!("/merge_requests/{number}");
        self.change(Method::PUT, &path, json!({"state_event": "close"})).await?;
        self.comment(Conversation::Pull(number), None, comment).await
    }

    async fn mark_ready(&self, pull: &PullRequest) -> Result<()> {
        let title = json!({"title": without_draft_marks(&pull.title)});
        self.change(Method::PUT, &format!("/merge_requests/{}", pull.number), title).await.map(drop)
    }

    async fn requests(&self, number: u64) -> Result<Vec<Request>> {
        let (path, mut requests) = (format!("/merge_requests/{number}"), Vec::new());
        for Reviewer { user, state } in self.list(&format!("{path}/reviewers"), &[]).await? {
            if state == "requested_changes" && self.may_write(&user).await? {
                let text = "A reviewer has asked for changes.".to_owned();
                requests.push(Request { id: format!("review-{}", user.id), text, blocks: true });
            }
        }
        for note in self
            .notes(Conversation::Pull(number))
            .await?
            .into_iter()
            .filter(|note| note.by_writer && !note.system && note.resolved == Some(false))
        {
            let line = note.position["new_line"]
                .as_u64()
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let place = note.position["new_path"].as_str().map(|path| format!("{path}{line}: "));
            let text = place.unwrap_or_default() + &note.body;
            requests.push(Request { id: format!("comment-{}", note.id), text, blocks: false });
        }
        Ok(requests)
    }

    async fn checks(&self, commit: &str, head_of: Option<u64>) -> Result<Checks> {
        let Some(pipeline) = self.pipeline(commit, head_of).await? else {
            return Ok(Checks::default());
        };
        let mut checks = Checks { reported: vec![PIPELINE.to_owned()], ..Checks::default() };
        match pipeline.status.as_str() {
            "success" | "skipped" => {}
            "failed" if head_of.is_none() => checks.failed.push(format!("{PIPELINE}: failed.")),
            "failed" => checks
                .failed
                .push(format!("{PIPELINE}: failed. {}", self.failed_jobs(&pipeline).await?)),
            "canceled" | "canceling" | "manual" => checks.stalled.push(PIPELINE.to_owned()),
            _ => checks.pending.push(PIPELINE.to_owned()),
        }
        Ok(checks)
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        self.get::<Listed>(&format!("/issues/{number}")).await.map(Into::into)
    }

    async fn open_issues(&self, label: Option<&str>) -> Result<Vec<Issue>> {
        let filters = [("state", "opened")].into_iter().chain(label.map(|label| ("labels", label)));
        let query = Vec::from_iter(filters.chain(OLDEST_FIRST));
        Ok(self.list::<Listed>("/issues", &query).await?.into_iter().map(Into::into).collect())
    }

    async fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>> {
        let events: Vec<LabelEvent> =
            self.list(&format!("/issues/{}/resource_label_events", issue.number), &[]).await?;
        let added = events
            .into_iter()
            .filter(|event| event.action == "add" && event.label["name"] == label);
        let Some(LabelEvent { id, user: Some(user), created_at, .. }) =
            added.max_by_key(|event| event.id)
        else {
            return Ok(None);
        };
        let (time, notes) =
            (time_of(&created_at), self.notes(Conversation::Issue(issue.number)).await?);
        let is_outdated = EDITS.iter().any(|words| {
            let edit = notes.iter().rfind(|note| note.system && note.body.contains(words));
            edit.is_some_and(|edit| !edit.by_writer && time_of(&edit.updated_at) >= time)
        });
        Ok(Some(Labelling { id, time, by_writer: self.may_write(&user).await?, is_outdated }))
    }

    async fn comments(&self, on: Conversation) -> Result<Vec<Comment>> {
        let comment = |Note { id, author, body, by_writer, updated_at, .. }| Comment {
            id,
            author: author.username,
            by_writer,
            body,
            updated: time_of(&updated_at),
        };
        let notes = self.notes(on).await?.into_iter();
        Ok(notes.filter(|note| !note.system && note.position.is_null()).map(comment).collect())
    }

    async fn comment(&self, on: Conversation, replaces: Option<u64>, body: &str) -> Result<()> {
        let (method, path) = match replaces {
            Some(id) => (Method::PUT, format!("{}/notes/{id}", path_of(on))),
            None => (Method::POST, format!("{}/notes", path_of(on))),
        };
        self.change(method, &path, json!({"body": as_text(body)})).await.map(drop)
    }

    async fn own_login(&self) -> Result<String> {
        let url = http::url(&format!("{}/user", self.address.apis()[0]), &[])?;
        Ok(self.http.call::<User>(Method::GET, url, None).await?.username)
    }

    async fn token(&self) -> Result<Option<String>> {
        self.http.credentials.token().await
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/head")
    }
}

impl From<Listed> for Issue {
    fn from(Listed { iid, web_url, title, description, author, updated_at }: Listed) -> Self {
        Self {
            number: iid,
            url: web_url,
            title,
            body: description.unwrap_or_default(),
            author: author.username,
            node: String::new(),
            updated: time_of(&updated_at),
        }
    }
}

impl From<MergeRequest> for PullRequest {
    fn from(request: MergeRequest) -> Self {
        let Issue { number, node, url, title, body, updated, .. } = request.listed.into();
        let state = match request.state.as_str() {
            "merged" => State::Merged,
            "closed" => State::Closed,
            _ => State::Open,
        };
        // A fast-forward makes no commit of its own.
        let merged_as =
            request.merge_commit_sha.or(request.squash_commit_sha).or(request.sha.clone());
        Self {
            number,
            node,
            url,
            title,
            body,
            state,
            draft: request.draft,
            head: request.sha.unwrap_or_default(),
            branch: request.source_branch,
            is_from_fork: request.source_project_id != Some(request.target_project_id),
            base: request.target_branch,
            mergeable: match request.detailed_merge_status.as_str() {
                "unchecked" | "checking" | "preparing" | "approvals_syncing"
                | "ci_still_running" => None,
                status => Some(status == "mergeable"),
            },
            merge_commit: merged_as.filter(|_| state == State::Merged),
            created: time_of(&request.created_at),
            updated,
        }
    }
}

fn path_of(conversation: Conversation) -> String {
    match conversation {
        Conversation::Issue(number) => format!("/issues/{number}"),
        Conversation::Pull(number) => format!("/merge_requests/{number}"),
    }
}

/// GitLab carries out a line that starts with a slash, such as `/merge`.
fn as_text(markdown: &str) -> String {
    let indent = |line: &str| format!("{}{line}", if line.starts_with('/') { " " } else { "" });
    markdown.replace('\r', "").split_inclusive('\n').map(indent).collect()
}

fn without_draft_marks(title: &str) -> &str {
    let starts_with =
        |mark: &&str| title.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark));
    match DRAFT_MARKS.into_iter().find(starts_with) {
        Some(mark) => without_draft_marks(title[mark.len()..].trim_start()),
        None => title,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_of_a_draft_comes_off() {
        let titles = ["Draft: Mend it", "[draft] (Draft) Mend it", "Drafts: ça", "çççç"];
        assert_eq!(titles.map(without_draft_marks), ["Mend it", "Mend it", "Drafts: ça", "çççç"]);
    }
}
