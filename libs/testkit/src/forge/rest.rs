//! The stand-in's answers as GitHub.

use serde_json::{Value, json};

use super::{NOW, Site, git};

/// Fewer than a client asks for, as a server may give.
const PAGE: usize = 2;

/// The status, the answer, and the query of the next page if there is one.
pub fn answer(
    site: &mut Site,
    url: &str,
    repository: &str,
    method: &str,
    path: &str,
    query: &str,
    given: Value,
) -> (u16, Value, Option<String>) {
    let folder = site.root.join(format!("{repository}.git"));
    let git = |args: &[&str]| git(&folder, args);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let refuse = |status, message: &str| (status, json!({"message": message}), None);
    let parameter =
        |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let page = |all: Vec<Value>, field: Option<&str>| {
        let number = parameter("page").map_or(1, |page| page.parse().unwrap());
        let others: String = query
            .split('&')
            .filter(|pair| !pair.starts_with("page="))
            .map(|pair| format!("&{pair}"))
            .collect();
        let next = (all.len() > number * PAGE).then(|| format!("page={}{others}", number + 1));
        let list = json!(all.iter().skip((number - 1) * PAGE).take(PAGE).collect::<Vec<_>>());
        (
            200,
            field.map_or(list.clone(), |field| json!({"total_count": all.len(), field: list})),
            next,
        )
    };

    // A pull request follows its branch, and what is known of merging it holds for one head.
    for (_, pull) in site.entries.iter_mut().filter(|(name, entry)| {
        name == repository && entry["state"] == "open" && entry["head"].is_object()
    }) {
        let head = git(&["rev-parse", &text(&pull["head"]["ref"])]).unwrap();
        if pull["head"]["sha"] != head {
            git(&["update-ref", &format!("refs/pull/{}/head", pull["number"]), &head]);
            (pull["head"]["sha"], pull["mergeable"]) = (head.into(), Value::Null);
        }
    }
    let own =
        || site.entries.iter().filter(|entry| entry.0 == repository).map(|entry| entry.1.clone());
    let words: Vec<&str> = path.split('/').collect();
    let at = words
        .get(1)
        .and_then(|word| word.parse::<usize>().ok())
        .filter(|number| (1..=site.entries.len()).contains(number))
        .map(|number| number - 1);
    match (method, words.as_slice(), at) {
        ("GET", ["pulls"], _) => {
            let head = parameter("head")
                .map(|given| given.replace("%2F", "/").split_once("%3A").unwrap().1.to_owned());
            let pulls = own().filter(|pull| {
                pull["head"].is_object()
                    && (parameter("state") == Some("all") || pull["state"] == "open")
            });
            let listed =
                |mut pull: Value| pull.as_object_mut().unwrap().remove("mergeable").map(|_| pull);
            page(
                pulls
                    .filter(|entry| head.as_ref().is_none_or(|head| entry["head"]["ref"] == **head))
                    .filter_map(listed)
                    .collect(),
                None,
            )
        }
        ("GET", ["issues"], _) => {
            let has_label = |entry: &Value| {
                parameter("labels").is_none_or(|label| entry["labels"][0]["name"] == label)
            };
            page(own().filter(|entry| entry["state"] == "open" && has_label(entry)).collect(), None)
        }
        ("POST", [kind @ ("pulls" | "issues")], _) => {
            let number = site.entries.len() + 1;
            let mut entry = json!({
                "number": number, "node_id": format!("PR_{number}"), "state": "open", "title": given["title"], "body": given["body"],
                "html_url": format!("{url}/{repository}/{}/{number}", if *kind == "pulls" { "pull" } else { kind }),
                "created_at": NOW, "updated_at": NOW, "user": {"login": "author"},
            });
            if *kind == "pulls" {
                if own()
                    .any(|known| known["state"] == "open" && known["head"]["ref"] == given["head"])
                {
                    return refuse(422, "A pull request already exists.");
                }
                for side in ["head", "base"] {
                    let Some(sha) = git(&["rev-parse", "--verify", &text(&given[side])]) else {
                        return refuse(422, "Validation Failed");
                    };
                    entry[side] = json!({"ref": given[side], "sha": sha, "repo": {"id": 1}});
                }
                git(&[
                    "update-ref",
                    &format!("refs/pull/{number}/head"),
                    &text(&entry["head"]["sha"]),
                ]);
                (entry["draft"], entry["mergeable"], entry["pull_request"]) =
                    ((given["draft"] == true).into(), Value::Null, json!({}));
                // Until a merge this is a trial one's.
                entry["merge_commit_sha"] = entry["base"]["sha"].clone();
            }
            site.entries.push((repository.to_owned(), entry.clone()));
            (201, entry, None)
        }
        ("GET", ["pulls" | "issues", _], Some(at)) => {
            let (shown, pull) = (site.entries[at].1.clone(), &mut site.entries[at].1);
            // Asking starts the work of finding out.
            if pull["head"].is_object() && pull["undecided"] != true {
                pull["mergeable"] = git(&[
                    "merge-tree",
                    "--write-tree",
                    &text(&pull["base"]["ref"]),
                    &text(&pull["head"]["sha"]),
                ])
                .is_some()
                .into();
            }
            (200, shown, None)
        }
        ("PATCH", ["pulls", _], Some(at)) => {
            site.entries[at].1["state"] = given["state"].clone();
            (200, site.entries[at].1.clone(), None)
        }
        ("PUT", ["pulls", _, "merge"], Some(_)) if site.settings.merge_queue => {
            refuse(405, "Changes must be made through the merge queue")
        }
        ("GET", ["commits", _, "check-runs"], _) if site.settings.fine_grained_token => {
            refuse(403, "Resource not accessible by personal access token")
        }
        ("GET", ["actions", "runs"], _) => {
            let runs = site.lists.get(path).into_iter().flatten();
            page(
                runs.filter(|run| run["head_sha"].as_str() == parameter("head_sha"))
                    .cloned()
                    .collect(),
                Some("workflow_runs"),
            )
        }
        ("GET", ["collaborators", login, "permission"], _) => (
            200,
            json!({"permission": if *login == "maintainer" { "write" } else { "read" }}),
            None,
        ),
        ("PUT", ["pulls", _, "merge"], Some(at)) => {
            let pull = &mut site.entries[at].1;
            let (base, head) = (text(&pull["base"]["ref"]), text(&pull["head"]["sha"]));
            if given["sha"].as_str().is_some_and(|sha| sha != head) {
                return refuse(409, "Head branch was modified. Review and try the merge again.");
            }
            let tree = git(&["merge-tree", "--write-tree", &base, &head])
                .filter(|_| pull["state"] == "open" && pull["draft"] == false);
            let Some(tree) = tree else { return refuse(405, "Pull Request is not mergeable") };
            let merge = git(&[
                "commit-tree",
                &tree,
                "-p",
                &base,
                "-p",
                &head,
                "-m",
                &format!("Merge pull request #{}", at + 1),
            ])
            .unwrap();
            git(&["update-ref", &format!("refs/heads/{base}"), &merge]);
            (pull["state"], pull["merged_at"], pull["merge_commit_sha"]) =
                ("closed".into(), NOW.into(), merge.clone().into());
            (200, json!({"merged": true, "sha": merge}), None)
        }
        ("POST", ["issues", _, "comments"], Some(at)) => {
            (201, site.comment(at + 1, site.viewer(), given["body"].clone()), None)
        }
        ("PATCH", ["issues", "comments", id], _) => {
            let comment = site
                .lists
                .values_mut()
                .flatten()
                .find(|comment| comment["id"].as_u64() == id.parse().ok())
                .unwrap();
            comment["body"] = given["body"].clone();
            (200, comment.clone(), None)
        }
        ("GET", ["pulls" | "issues" | "commits", _, list], _) => {
            let field = [("check-runs", "check_runs"), ("status", "statuses")]
                .into_iter()
                .find(|known| known.0 == *list);
            page(site.lists.get(path).cloned().unwrap_or_default(), field.map(|known| known.1))
        }
        ("POST", ["graphql"], _) => {
            (200, graphql(site, &text(&given["query"]), &given["variables"]), None)
        }
        _ => refuse(404, "Not Found"),
    }
}

fn graphql(site: &mut Site, query: &str, variables: &Value) -> Value {
    if query.contains("viewer") {
        return json!({"data": {"viewer": {"login": site.viewer()}}});
    }
    let has_queue = site.settings.merge_queue;
    let mut entries = site.entries.iter_mut().map(|entry| &mut entry.1);
    let pull = entries.find(|entry| entry["node_id"] == variables["id"]).unwrap();
    if query.contains("lastEditedAt") {
        return json!({"data": {"node": {"lastEditedAt": pull["edited_by"].as_str().map(|_| NOW), "editor": {"login": pull["edited_by"]}}}});
    } else if query.contains("markPullRequestReadyForReview") {
        pull["draft"] = false.into();
    } else if query.contains("enqueuePullRequest") {
        if !has_queue || variables["head"] != pull["head"]["sha"] {
            return json!({"errors": [{"message": "The pull request cannot be queued"}]});
        }
        pull["queued"] = true.into();
    }
    let status = pull["mergeable_state"].as_str().unwrap_or("clean").to_uppercase();
    json!({"data": {"node": {"isMergeQueueEnabled": has_queue, "isInMergeQueue": pull["queued"] == true, "mergeStateStatus": status}}})
}
