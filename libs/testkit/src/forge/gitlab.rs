//! The stand-in's answers as GitLab, which are made from those as GitHub.

use serde_json::{Value, json};

use super::{NOW, Site, git, rest};

/// The id of `maintainer`.
const MAINTAINER: &str = "2";

/// The status, the answer, and the query of the next page if there is one. `path` starts with the project.
pub fn answer(
    site: &mut Site,
    url: &str,
    method: &str,
    path: &str,
    query: &str,
    given: Value,
) -> (u16, Value, Option<String>) {
    let words = Vec::from_iter(path.split('/'));
    let (folder, has_trains) = (site.root.join("acme/app.git"), site.settings.merge_queue);
    let found = |value| (200, value, None);
    let parameter =
        |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let index = |number: &str| number.parse::<usize>().unwrap() - 1;
    let listed = site.lists.get(&words[1..].join("/")).cloned().unwrap_or_default();
    let on_github = |list: &str| {
        site.lists
            .get(&format!("issues/{}/{list}", words.get(2).unwrap_or(&"")))
            .cloned()
            .unwrap_or_default()
    };
    let (comments, events) = (on_github("comments"), on_github("events"));
    let mut github = |method: &str, path: &str, query: &str, given| {
        let (status, answer, next) =
            rest::answer(site, url, "acme/app", method, path, query, given);
        let translate = |entry: &Value| {
            if let Some(head) = entry["head"]["sha"].as_str() {
                git(
                    &folder,
                    &["update-ref", &format!("refs/merge-requests/{}/head", entry["number"]), head],
                );
            }
            if entry["number"].is_u64() { in_gitlabs_words(entry) } else { entry.clone() }
        };
        let answer = answer
            .as_array()
            .map_or_else(|| translate(&answer), |all| all.iter().map(translate).collect());
        (status, answer, next)
    };
    match (method, words[0], &words[1..]) {
        (_, project, _) if project != "acme%2Fapp" && project != "1" => {
            (404, json!({"message": "404 Project Not Found"}), None)
        }
        ("GET", _, []) => found(json!({"merge_trains_enabled": has_trains})),
        ("GET", _, ["merge_requests"]) => match parameter("source_branch") {
            Some(branch) => {
                github("GET", "pulls", &format!("state=all&head=acme%3A{branch}"), given)
            }
            None => github("GET", "pulls", query, given),
        },
        ("POST", _, ["merge_requests"]) => {
            let is_draft = given["title"].as_str().unwrap().starts_with("Draft:");
            let new = json!({"title": given["title"], "body": given["description"], "head": given["source_branch"], "base": given["target_branch"], "draft": is_draft});
            github("POST", "pulls", "", new)
        }
        ("GET", _, ["merge_requests" | "issues", number]) => {
            github("GET", &format!("pulls/{number}"), "", given)
        }
        ("PUT", _, ["merge_requests", number, "merge"]) => {
            github("PUT", &format!("pulls/{number}/merge"), "", given)
        }
        ("GET", _, ["issues"]) => {
            let (status, mut issues, next) = github("GET", "issues", query, given);
            issues.as_array_mut().unwrap().retain(|issue| issue["sha"].is_null());
            (status, issues, next)
        }
        ("POST", _, [_, number, "notes"]) => {
            github("POST", &format!("issues/{number}/comments"), "", given)
        }
        ("PUT", _, [_, _, "notes", id]) => {
            github("PATCH", &format!("issues/comments/{id}"), "", given)
        }
        ("POST", _, ["merge_trains", "merge_requests", number]) if has_trains => {
            site.entries[index(number)].1["queued"] = true.into();
            (201, json!([]), None)
        }
        ("GET", _, ["merge_trains", "merge_requests", number])
            if site.entries[index(number)].1["queued"] == true =>
        {
            found(json!({"status": "fresh"}))
        }
        ("GET", _, ["members", "all", id]) => {
            found(json!({"access_level": if *id == MAINTAINER { 40 } else { 20 }}))
        }
        ("GET", _, ["repository", "commits", commit]) => {
            let parents = git(&folder, &["log", "-1", "--format=%P", commit]).unwrap();
            found(json!({"parent_ids": Vec::from_iter(parents.split(' '))}))
        }
        ("GET", _, [_, _, "discussions"]) => {
            let note = |comment: &Value| {
                json!({"notes": [{
                    "id": comment["id"], "author": user(&comment["user"]), "body": comment["body"], "system": false, "updated_at": NOW,
                }]})
            };
            found(listed.into_iter().chain(comments.iter().map(note)).collect())
        }
        ("GET", _, ["issues", _, "resource_label_events"]) => {
            let added = |event: &Value| json!({"id": event["id"], "user": user(&event["actor"]), "action": "add", "label": event["label"], "created_at": NOW});
            found(events.iter().map(added).collect())
        }
        ("GET", _, ["pipelines"] | [_, _, "reviewers" | "jobs"]) => found(listed.into()),
        _ => (404, json!({"message": "404 Not found"}), None),
    }
}

fn user(on_github: &Value) -> Value {
    let id: u64 = if on_github["login"] == "maintainer" { MAINTAINER.parse().unwrap() } else { 1 };
    json!({"id": id, "username": on_github["login"]})
}

fn in_gitlabs_words(entry: &Value) -> Value {
    let is_merged = entry["merged_at"].is_string();
    let state = match entry["state"].as_str() {
        _ if is_merged => "merged",
        Some("open") => "opened",
        _ => "closed",
    };
    let status = entry["mergeable"]
        .as_bool()
        .map_or("checking", |merges| if merges { "mergeable" } else { "conflict" });
    let page = entry["html_url"]
        .as_str()
        .unwrap()
        .replace("/pull/", "/-/merge_requests/")
        .replace("/issues/", "/-/issues/");
    json!({
        "iid": entry["number"], "web_url": page, "title": entry["title"], "description": entry["body"],
        "author": {"id": 1, "username": "author"}, "state": state, "draft": entry["draft"], "sha": entry["head"]["sha"],
        "source_branch": entry["head"]["ref"], "target_branch": entry["base"]["ref"],
        "source_project_id": 1, "target_project_id": 1, "detailed_merge_status": status,
        "merge_commit_sha": is_merged.then(|| &entry["merge_commit_sha"]), "squash_commit_sha": null,
        "created_at": "2999-01-01T00:00:00.000Z", "updated_at": entry["updated_at"], "head_pipeline": entry["head_pipeline"],
    })
}
