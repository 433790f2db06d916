//! Taking a screenshot through the DevTools Protocol. Chromium runs in the job's sandbox, since a page
//! is an agent's code, and is reached through two named pipes, which work whatever its network is.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_agents::{Environment, one_line};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;

const PROGRAMS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// Starts the Chromium that `$1` names, and becomes the shell command `$0`. If either ends, so does the other.
pub const SCRIPT: &str = r#"(
    cd "$TMPDIR" && HOME=$TMPDIR XDG_CONFIG_HOME=$TMPDIR "$@" --headless --remote-debugging-pipe --user-data-dir=chromium \
        --disable-gpu --disable-dev-shm-usage --hide-scrollbars --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --use-mock-keychain about:blank 3< to-chromium 4> from-chromium > chromium.log 2>&1
    echo "Chromium has ended: $(tail -n 1 chromium.log)"
    kill $$
) &
exec /bin/sh -c "$0""#;
/// A page that never stops loading is taken as it is after this long.
const LOADING: Duration = Duration::from_secs(20);
/// A development server may compile a page when it is first asked for.
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_PIXELS: f64 = 4096.0;
const MAX_MESSAGE_BYTES: u64 = 32 << 20;
const MAX_ERRORS: usize = 10;

/// A window's size.
pub struct Viewport {
    pub name: &'static str,
    width: u32,
    height: u32,
    is_mobile: bool,
}

pub const VIEWPORTS: [Viewport; 2] = [
    Viewport { name: "desktop", width: 1280, height: 800, is_mobile: false },
    Viewport { name: "phone", width: 390, height: 844, is_mobile: true },
];

/// A page as a PNG, with the errors in its console.
pub struct Capture {
    pub image: Vec<u8>,
    pub errors: Vec<String>,
}

pub struct Chromium {
    commands: Sender,
    replies: BufReader<Receiver>,
    /// What has been read of the next message.
    message: Vec<u8>,
    last_id: u64,
    tab: Tab,
}

/// What is known of the tab that is open.
#[derive(Default)]
struct Tab {
    session: Option<String>,
    /// The loads whose network has gone quiet.
    settled: Vec<Value>,
    errors: Vec<String>,
}

pub fn find(env: &Environment) -> Option<PathBuf> {
    PROGRAMS.into_iter().find_map(|name| which::which_in(name, env.get("PATH"), "/").ok())
}

impl Chromium {
    /// Makes the pipes in a job's temporary folder. They are opened before the job starts, so that it
    /// cannot put a link in their place.
    pub async fn connect(folder: &Path) -> io::Result<Self> {
        let [commands, replies] = ["to-chromium", "from-chromium"].map(|name| folder.join(name));
        [&commands, &replies].into_iter().try_for_each(|pipe| crate::files::remove(pipe))?;
        tokio::process::Command::new("/bin/sh")
            .args(["-c", r#"command -p mkfifo "$0" "$1""#])
            .args([&commands, &replies])
            .status()
            .await?;
        let open = |pipe| {
            io::Result::Ok(OwnedFd::from(
                fs_err::OpenOptions::new().read(true).write(true).open(pipe)?.into_file(),
            ))
        };
        Ok(Self {
            commands: Sender::from_owned_fd(open(commands)?)?,
            replies: BufReader::new(Receiver::from_owned_fd(open(replies)?)?),
            message: Vec::new(),
            last_id: 0,
            tab: Tab::default(),
        })
    }

    /// Opens a page in a new profile, and takes all of it. None if nothing listens there yet.
    pub async fn capture(&mut self, url: &str, viewport: &Viewport) -> io::Result<Option<Capture>> {
        let late = |_| io::Error::other(format!("it did not load in {}s", PAGE_TIMEOUT.as_secs()));
        self.tab = Tab::default();
        let context = timeout(PAGE_TIMEOUT, self.call("Target.createBrowserContext", json!({})))
            .await
            .map_err(late)??;
        let capture =
            timeout(PAGE_TIMEOUT, self.capture_in(&context["browserContextId"], url, viewport))
                .await;
        self.tab = Tab::default();
        self.send("Target.disposeBrowserContext", context).await?;
        capture.map_err(late)?
    }

    async fn capture_in(
        &mut self,
        context: &Value,
        url: &str,
        viewport: &Viewport,
    ) -> io::Result<Option<Capture>> {
        let target = self
            .call("Target.createTarget", json!({"url": "about:blank", "browserContextId": context}))
            .await?;
        let attached = self
            .call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}))
            .await?;
        self.tab.session = attached["sessionId"].as_str().map(str::to_owned);
        let Viewport { width, height, is_mobile, .. } = viewport;
        for (method, parameters) in [
            ("Page.enable", json!({})),
            ("Runtime.enable", json!({})),
            ("Log.enable", json!({})),
            ("Page.setLifecycleEventsEnabled", json!({"enabled": true})),
            (
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_mobile}),
            ),
            (
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-reduced-motion", "value": "reduce"}]}),
            ),
        ] {
            self.call(method, parameters).await?;
        }
        let load = self.call("Page.navigate", json!({"url": url})).await?;
        match load["errorText"].as_str() {
            Some("net::ERR_CONNECTION_REFUSED") => return Ok(None),
            // An error's page is worth seeing, and its status is in the console.
            None | Some("net::ERR_HTTP_RESPONSE_CODE_FAILURE") => {}
            Some(error) => return Err(io::Error::other(error.to_owned())),
        }
        let settle = async {
            while !self.tab.settled.contains(&load["loaderId"]) {
                self.next().await?;
            }
            io::Result::Ok(())
        };
        timeout(LOADING, settle).await.unwrap_or(Ok(()))?;

        // All of its width is taken too, so that what does not fit a phone can be seen.
        let content = &self.call("Page.getLayoutMetrics", json!({})).await?["cssContentSize"];
        let [width, height] = ["width", "height"]
            .map(|side| content[side].as_f64().unwrap_or(1.0).clamp(1.0, MAX_PIXELS));
        let clip = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        let taken = self
            .call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}))
            .await?;
        let image = BASE64_STANDARD
            .decode(taken["data"].as_str().unwrap_or_default())
            .map_err(io::Error::other)?;
        Ok(Some(Capture { image, errors: std::mem::take(&mut self.tab.errors) }))
    }

    async fn call(&mut self, method: &str, parameters: Value) -> io::Result<Value> {
        let id = self.send(method, parameters).await?;
        loop {
            let mut message = self.next().await?;
            match message["error"]["message"].as_str() {
                _ if message["id"] != id => {}
                Some(error) => return Err(io::Error::other(format!("{method}: {error}"))),
                None => return Ok(message["result"].take()),
            }
        }
    }

    async fn send(&mut self, method: &str, parameters: Value) -> io::Result<u64> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.tab.session {
            command["sessionId"] = json!(session);
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).await.map(|()| self.last_id)
    }

    /// Reads one message, and takes note of it if it is an event of the open tab.
    async fn next(&mut self) -> io::Result<Value> {
        (&mut self.replies).take(MAX_MESSAGE_BYTES).read_until(0, &mut self.message).await?;
        let bytes = std::mem::take(&mut self.message);
        // A page can log half of a surrogate pair, which is no JSON that Rust reads.
        let message: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").unwrap_or_default())
            .unwrap_or_default();
        let event = &message["params"];
        match message["method"]
            .as_str()
            .filter(|_| message["sessionId"].as_str() == self.tab.session.as_deref())
        {
            Some("Page.lifecycleEvent") if event["name"] == "networkIdle" => {
                self.tab.settled.push(event["loaderId"].clone())
            }
            Some("Page.javascriptDialogOpening") => {
                self.send("Page.handleJavaScriptDialog", json!({"accept": false})).await?;
            }
            Some(method) if self.tab.errors.len() < MAX_ERRORS => {
                self.tab.errors.extend(error_in(method, event))
            }
            _ => {}
        }
        Ok(message)
    }
}

/// What a browser's console would show in red.
fn error_in(method: &str, event: &Value) -> Option<String> {
    let shown = |object: &Value| match (&object["description"], &object["value"]) {
        (Value::String(text), _) | (_, Value::String(text)) => {
            text.lines().next().unwrap_or_default().to_owned()
        }
        (_, value) => value.to_string(),
    };
    let (entry, thrown) = (&event["entry"], &event["exceptionDetails"]);
    let url = entry["url"].as_str().unwrap_or_default();
    Some(one_line(&match method {
        "Runtime.exceptionThrown" => format!("Uncaught {}", shown(&thrown["exception"])),
        "Runtime.consoleAPICalled" if event["type"] == "error" => {
            Vec::from_iter(event["args"].as_array()?.iter().map(shown)).join(" ")
        }
        "Log.entryAdded" if entry["level"] == "error" && !url.ends_with("/favicon.ico") => {
            format!("{} {url}", entry["text"].as_str()?)
        }
        _ => return None,
    }))
}
