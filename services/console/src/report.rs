//! The compare page as one file, which loads nothing and can decide nothing.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_proto::{Attempt, Blob};
use regatta_runtime::{Connection, Problem};
use serde_json::{Value, json};
use tonic::Result;

use crate::assets;
use crate::compare::{self, Comparison};

/// `report.js`, and what it imports.
const MODULES: [&str; 5] = ["report.js", "compare.js", "diff.js", "dom.js", "format.js"];
const START: &str = "import 'report.js';";

/// The page for some tasks of one mission. A reader without scripts gets `summary` and the plain diffs.
pub async fn page(
    api: &Connection,
    title: &str,
    tasks: &[Comparison],
    summary: &str,
) -> Result<String> {
    let (mut diffs, mut plain) = (BTreeMap::new(), summary.to_owned());
    for task in tasks {
        let attempts: Vec<&Attempt> = task.mission.attempts().collect();
        for right in &attempts {
            let Some(diff) = diff_of(right) else { continue };
            plain += &format!(
                "\n\n# {}\n{}",
                right.id,
                compare::text(api, Some(diff))
                    .await
                    .unwrap_or_else(|error| error.message().to_owned())
            );
            for left in
                attempts.iter().filter_map(|attempt| diff_of(attempt)).map(Some).chain([None])
            {
                let shown = compare::diff(api, [left, Some(diff)])
                    .await
                    .map_or_else(failure, |files| json!(files));
                diffs.insert(
                    format!("{} {}", left.map_or("", |diff| &diff.digest), diff.digest),
                    shown,
                );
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
    let data = json!({"tasks": tasks, "diffs": diffs}).to_string().replace('<', "\\u003c");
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
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src data: 'sha256-{imports_hash}' 'sha256-{start_hash}'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'">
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

fn diff_of(attempt: &Attempt) -> Option<&Blob> {
    attempt.candidate.as_ref()?.diff.as_ref()
}

fn failure(status: tonic::Status) -> Value {
    let Problem { message, hint, .. } = status.into();
    json!({"error": {"message": message, "hint": hint}})
}
