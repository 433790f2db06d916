//! The compare page as one file, which loads nothing and can decide nothing.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_client::client::Client;
use regatta_inspect::display::File;
use regatta_proto::{Attempt, Blob, Mission};
use regatta_runtime::Problem;
use serde_json::{Value, json};
use tonic::Result;

use crate::assets;
use crate::calls::Subject;
use crate::compare::{self, Comparison};
use crate::pictures::{self, Picture};

/// `report.js`, and what it imports.
const MODULES: [&str; 7] =
    ["report.js", "compare.js", "diff.js", "dom.js", "format.js", "patch.js", "pictures.js"];
/// Pictures past this are left out.
const MAX_PICTURE_BYTES: usize = 64 << 20;
const START: &str = "import 'report.js';";

/// The page for some tasks of one mission. A reader without scripts gets `summary` and the plain diffs.
pub async fn page(
    client: &Client,
    title: &str,
    tasks: &[Comparison],
    summary: &str,
) -> Result<String> {
    let (mut diffs, mut embedded, mut plain) =
        (BTreeMap::new(), BTreeMap::new(), summary.to_owned());
    let mut room = MAX_PICTURE_BYTES;
    for Comparison { mission, .. } in tasks {
        let mut wanted = stored_pictures(mission);
        for right in mission.attempts() {
            let Some(diff) = diff_of(right) else { continue };
            let text = compare::text(client, Some(diff))
                .await
                .unwrap_or_else(|error| error.message().to_owned());
            plain += &format!("\n\n# {}\n{text}", right.id);
            for left in mission.attempts().filter_map(diff_of).map(Some).chain([None]) {
                let shown = compare::diff(client, [left, Some(diff)]).await;
                wanted.extend(
                    shown
                        .iter()
                        .flatten()
                        .filter(|_| left.is_none())
                        .flat_map(|file| changed_pictures(right, file)),
                );
                let key = format!("{} {}", left.map_or("", |diff| &diff.digest), diff.digest);
                diffs.insert(key, shown.map_or_else(failure, |files| json!(files)));
            }
        }
        let subject =
            Subject { mission_id: mission.id.clone(), task_id: mission.tasks[0].id.clone() };
        for picture in wanted.iter().filter(|picture| pictures::media_type(&picture.path).is_some())
        {
            if let Some(url) = pictures::data_url(client, &subject, picture)
                .await
                .ok()
                .filter(|url| url.len() <= room)
            {
                room -= url.len();
                embedded.insert(format!("{} {}", subject.task_id, picture.key()), url);
            }
        }
    }
    let source = |name: &str| {
        // A module in a data URL can import only by bare names.
        let text = assets::file(name).unwrap_or_default().replace("from './", "from '");
        format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(text))
    };
    let imports =
        json!({"imports": BTreeMap::from(MODULES.map(|name| (name, source(name))))}).to_string();
    let data = json!({"tasks": tasks, "diffs": diffs, "pictures": embedded})
        .to_string()
        .replace('<', "\\u003c");
    let style = assets::file("style.css").unwrap_or_default();
    let [imports_hash, start_hash, style_hash] = [&imports, START, style].map(|text| {
        BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
    });
    let [title, plain] =
        [title, &plain].map(|text| text.replace('&', "&amp;").replace('<', "&lt;"));
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src data: 'sha256-{imports_hash}' 'sha256-{start_hash}'; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<main><noscript><pre>{plain}</pre></noscript></main>
<script type="application/json" id="data">{data}</script>
<script type="importmap">{imports}</script>
<script type="module">{START}</script>
</html>
"#
    ))
}

/// A task's screenshots, its attachments, and what its checks wrote.
fn stored_pictures(mission: &Mission) -> Vec<Picture> {
    let screenshots = mission
        .attempts()
        .flat_map(|attempt| &attempt.screenshots)
        .chain(&mission.tasks[0].base_screenshots);
    let screenshots =
        screenshots.flat_map(|taken| taken.blobs()).map(|blob| (Some(blob.clone()), ""));
    let inputs = mission.spec.iter().flat_map(|spec| &spec.tasks).flat_map(|task| &task.inputs);
    let written = mission.attempts().flat_map(Attempt::checks).flat_map(|check| &check.images);
    let named = inputs
        .map(|input| (input.content.clone(), &*input.name))
        .chain(written.map(|image| (image.content.clone(), &*image.path)));
    screenshots
        .chain(named)
        .map(|(blob, path)| Picture { blob, path: path.to_owned(), ..Picture::default() })
        .collect()
}

fn changed_pictures(attempt: &Attempt, file: &File) -> impl Iterator<Item = Picture> + use<> {
    let sides = [
        (file.old_path.clone(), true),
        (Some(file.path.clone()).filter(|_| !file.is_deleted), false),
    ];
    sides
        .map(|(path, before)| {
            Some(Picture { blob: None, attempt_id: attempt.id.clone(), path: path?, before })
        })
        .into_iter()
        .flatten()
}

fn diff_of(attempt: &Attempt) -> Option<&Blob> {
    attempt.candidate.as_ref()?.diff.as_ref()
}

fn failure(status: tonic::Status) -> Value {
    let Problem { message, hint, .. } = status.into();
    json!({"error": {"message": message, "hint": hint}})
}
