//! A stand-in for GitHub Enterprise or GitLab, written from the documentation of their APIs, over real
//! git repositories that it also serves.

mod app;
mod gitlab;
mod rest;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Server, World};

/// The time of all that happens there.
const NOW: &str = "2999-01-01T00:00:00Z";

/// It has the world's repository as `acme/app`, which is that one's `origin`. Of its users, `maintainer` may
/// write and `author` opens everything.
pub struct StandIn {
    server: Server,
    site: Arc<Mutex<Site>>,
}

/// What goes wrong with one call.
pub enum Fault {
    /// It is answered with this status, and not carried out.
    Status(u16),
    /// It is carried out, and answered with 502.
    Lost,
    /// The primary rate limit is used up for a second or two.
    Primary,
    /// A secondary one holds for a second.
    Secondary,
    /// This shell code runs in the repository first.
    After(String),
}

/// How its repositories and its token are set up.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// Every branch has one, and refuses a direct merge.
    pub merge_queue: bool,
    /// The token may not read check runs.
    pub fine_grained_token: bool,
    /// Git has to give the token as its password.
    pub is_private: bool,
}

#[derive(Default)]
struct Site {
    root: PathBuf,
    /// Each repository's pull requests and issues, as `OWNER/NAME` and the API's JSON.
    entries: Vec<(String, Value)>,
    /// By path: the lists that a test has put there.
    lists: std::collections::BTreeMap<String, Vec<Value>>,
    faults: Vec<(String, Fault)>,
    calls: Vec<String>,
    limited_until: Option<Instant>,
    settings: Settings,
    /// The public key of the App that is installed, and then the token that was last made for it.
    app: Option<(Vec<u8>, String)>,
    /// The id of the last comment or event.
    last_id: u64,
}

impl StandIn {
    /// The only token that it accepts.
    pub const TOKEN: &str = "a-dummy-token";

    /// Starts one, and gives the world's commands its token.
    pub fn start(world: &mut World) -> Self {
        let site = Arc::new(Mutex::new(Site { root: world.path("forge"), ..Site::default() }));
        let server = Server::start(axum::Router::new().fallback(handle).with_state(site.clone()));
        world
            .set("GH_HOST", server.url.trim_start_matches("http://"))
            .set("GH_ENTERPRISE_TOKEN", Self::TOKEN);
        let forge = Self { server, site };
        world.git(&["remote", "add", "origin", &forge.host(world, "acme/app")]);
        forge
    }

    /// Starts one that the world's commands take for GitLab. Tests still set it up in GitHub's words.
    pub fn start_gitlab(world: &mut World) -> Self {
        let forge = Self::start(world);
        world
            .unset("GH_HOST")
            .set("GITLAB_HOST", &forge.server.url)
            .set("GITLAB_TOKEN", Self::TOKEN);
        forge
    }

    /// Adds a copy of the world's repository under this name, and returns its URL.
    pub fn host(&self, world: &World, name: &str) -> String {
        world.git(&[
            "clone",
            "--quiet",
            "--bare",
            "--config",
            "http.receivepack=true",
            ".",
            &format!("../forge/{name}.git"),
        ]);
        format!("{}/{name}.git", self.server.url)
    }

    /// From now on.
    pub fn configure(&self, settings: Settings) {
        self.site.lock().unwrap().settings = settings;
    }

    /// Runs git in `acme/app`.
    pub fn git(&self, args: &[&str]) -> String {
        git(&self.site.lock().unwrap().root.join("acme/app.git"), args).unwrap()
    }

    /// Calls the API of `acme/app` as another user would.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        rest::answer(
            &mut self.site.lock().unwrap(),
            &self.server.url,
            "acme/app",
            method,
            path,
            "",
            body,
        )
        .1
    }

    /// Changes a pull request's or an issue's own record.
    pub fn set(&self, number: usize, field: &str, value: impl Into<Value>) {
        self.site.lock().unwrap().entries[number - 1].1[field] = value.into();
    }

    /// Adds to a list of `acme/app`, such as `pulls/1/reviews`.
    pub fn add(&self, path: &str, entry: Value) {
        self.site.lock().unwrap().lists.entry(path.to_owned()).or_default().push(entry);
    }

    /// Puts a label on an issue, as this user.
    pub fn label(&self, number: usize, label: &str, login: &str) {
        self.set(number, "labels", json!([{"name": label}]));
        let event = json!({"event": "labeled", "label": {"name": label}, "actor": {"login": login}, "created_at": NOW});
        self.site.lock().unwrap().append(&format!("issues/{number}/events"), event);
    }

    /// Comments on an issue or a pull request, as this user.
    pub fn say(&self, number: usize, login: &str, body: &str) {
        self.site.lock().unwrap().comment(number, login, body.into());
    }

    /// The text of the comments that were made there with the token.
    pub fn reports(&self, number: usize) -> Vec<String> {
        let site = self.site.lock().unwrap();
        let comments = site.lists.get(&format!("issues/{number}/comments")).into_iter().flatten();
        let own = comments.filter(|comment| comment["user"]["login"] == site.viewer());
        own.map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    /// The pull requests and issues of all its repositories, oldest first.
    pub fn entries(&self) -> Vec<Value> {
        self.site.lock().unwrap().entries.iter().map(|entry| entry.1.clone()).collect()
    }

    /// For the next call whose method and path have this text in them.
    pub fn fail(&self, call: &str, fault: Fault) {
        self.site.lock().unwrap().faults.push((call.to_owned(), fault));
    }

    /// The method and path of each call to the API. One that came while a limit held is marked `EARLY`.
    pub fn calls(&self) -> Vec<String> {
        self.site.lock().unwrap().calls.clone()
    }
}

impl Site {
    /// The login of the token's holder.
    fn viewer(&self) -> &'static str {
        if self.app.is_some() { "helper[bot]" } else { "helper" }
    }

    fn append(&mut self, path: &str, mut entry: Value) -> Value {
        self.last_id += 1;
        entry["id"] = (1000 + self.last_id).into();
        self.lists.entry(path.to_owned()).or_default().push(entry.clone());
        entry
    }

    fn comment(&mut self, number: usize, login: &str, body: Value) -> Value {
        self.entries[number - 1].1["updated_at"] =
            format!("2999-01-01T00:00:{:02}Z", self.last_id % 60).into();
        let comment = json!({"user": {"login": login}, "author_association": "NONE", "body": body, "updated_at": NOW});
        self.append(&format!("issues/{number}/comments"), comment)
    }

    fn takes(&self, token: &str) -> bool {
        token == StandIn::TOKEN
            || self.app.as_ref().is_some_and(|(_, made)| !made.is_empty() && made == token)
    }
}

fn git(repository: &Path, args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.com"]).args(args);
    let output =
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(repository).output().unwrap();
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

async fn handle(State(site): State<Arc<Mutex<Site>>>, request: Parts, body: Bytes) -> Response {
    let mut site = site.lock().unwrap();
    let header = |name: &str| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
    let Some(path) = path.strip_prefix("/api/") else {
        let login = header("authorization")
            .strip_prefix("Basic ")
            .and_then(|login| BASE64_STANDARD.decode(login).ok());
        let login = String::from_utf8(login.unwrap_or_default()).unwrap();
        if site.settings.is_private
            && !login.split_once(':').is_some_and(|(_, password)| site.takes(password))
        {
            return Response::builder()
                .status(401)
                .header("www-authenticate", "Basic realm=\"git\"")
                .body(Default::default())
                .unwrap();
        }
        return serve_git(&site.root, &request, &body);
    };
    let (call, url) =
        (format!("{} {path}?{query}", request.method), format!("http://{}", header("host")));
    let is_early = site.limited_until.is_some_and(|until| Instant::now() < until);
    site.calls.push(format!("{}{call}", if is_early { "EARLY " } else { "" }));
    let reply =
        |status: u16| Response::builder().status(status).header("content-type", "application/json");
    let refusal = |reply: axum::http::response::Builder, message: &str| {
        reply.body(serde_json::json!({"message": message}).to_string().into()).unwrap()
    };
    let token = header("authorization").trim_start_matches("Bearer ");
    if let Some(answer) = app::answer(&mut site, token, path, &body) {
        return reply(200).body(answer.to_string().into()).unwrap();
    } else if !site.takes(token) || header("user-agent").is_empty() {
        return refusal(reply(401), "Bad credentials");
    }
    let fault = site
        .faults
        .iter()
        .position(|(part, _)| call.contains(part))
        .map(|at| site.faults.remove(at).1);
    match &fault {
        Some(Fault::Status(status)) => return refusal(reply(*status), "Server Error"),
        Some(Fault::Secondary) => {
            site.limited_until = Some(Instant::now() + Duration::from_secs(1));
            return refusal(
                reply(403).header("retry-after", 1),
                "You have exceeded a secondary rate limit.",
            );
        }
        Some(Fault::Primary) => {
            site.limited_until = Some(Instant::now() + Duration::from_secs(1));
            let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
            return refusal(
                reply(403).header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", reset),
                "API rate limit exceeded",
            );
        }
        Some(Fault::After(script)) => {
            assert!(
                Command::new("sh")
                    .args(["-ec", script])
                    .current_dir(site.root.join("acme/app.git"))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        Some(Fault::Lost) | None => {}
    }
    let words: Vec<&str> = path.splitn(5, '/').collect();
    let (repository, rest) = match words[..] {
        ["v3", "repos", owner, name, rest] => (format!("{owner}/{name}"), rest),
        _ => ("acme/app".to_owned(), path),
    };
    let given = serde_json::from_slice(&body).unwrap_or_default();
    let method = request.method.as_str();
    let (status, answer, next) = match path.strip_prefix("v4/projects/") {
        _ if path == "v4/user" => (200, json!({"id": 9, "username": site.viewer()}), None),
        Some(path) => gitlab::answer(&mut site, &url, method, path, query, given),
        None => rest::answer(&mut site, &url, &repository, method, rest, query, given),
    };
    if matches!(fault, Some(Fault::Lost)) {
        return refusal(reply(502), "Bad Gateway");
    }
    let link = next.map(|query| {
        format!(r#"<{url}/api/{path}?page=1>; rel="first", <{url}/api/{path}?{query}>; rel="next""#)
    });
    link.into_iter()
        .fold(reply(status), |reply, link| reply.header("link", link))
        .body(answer.to_string().into())
        .unwrap()
}

/// Git's own CGI program does the work.
fn serve_git(root: &Path, request: &Parts, body: &[u8]) -> Response {
    let header = |name: &str| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| std::io::Seek::rewind(&mut input)).unwrap();
    let variables = [
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_PROTOCOL", header("git-protocol")),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("REQUEST_METHOD", request.method.as_str()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
    ];
    let mut backend = Command::new("git");
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs(variables)
        .stdin(input)
        .stderr(Stdio::null());
    let mut output = backend.output().unwrap().stdout;
    let content =
        output.split_off(output.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let headers = String::from_utf8(output).unwrap();
    let reply = headers.lines().filter_map(|line| line.split_once(": ")).fold(
        Response::builder(),
        |reply, (name, value)| match name {
            "Status" => reply.status(&value[..3]),
            _ => reply.header(name, value),
        },
    );
    reply.body(content.into()).unwrap()
}
