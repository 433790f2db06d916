//! The files in `web/`, which are built in. They hold no data, and so need no login.

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../web/", $name)))),*]
    };
}

pub const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "style.css" "agents.js" "api.js" "app.js" "comments.js" "compare.js" "decide.js" "diff.js"
    "dom.js" "format.js" "frame.js" "graph.js" "hosts.js" "inbox.js" "ledger.js" "live.js" "login.js" "mission.js"
    "missions.js" "patch.js" "pictures.js" "previews.js" "race.js" "replays.js" "report.js" "rows.js" "terms.js"
    "timeline.js"
};

pub fn file(name: &str) -> Option<&'static str> {
    FILES.iter().find(|file| file.0 == name).map(|file| file.1)
}

pub async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix('/').filter(|rest| !rest.is_empty()).unwrap_or("index.html");
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    file(name)
        .map(|text| ([(header::CONTENT_TYPE, content_type)], text))
        .ok_or_else(crate::calls::unknown)
        .into_response()
}
