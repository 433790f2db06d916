//! Pictures for the pages, as data URLs. Those have no origin, so not even an SVG can run a script.

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_client::client::Client;
use regatta_proto::{Blob, GetFileRequest};
use regatta_runtime::Problem;
use serde::Deserialize;
use tonic::Result;

use crate::calls::Subject;
use crate::compare;

/// Where a picture is: in the ledger, or among the files that a candidate changes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Picture {
    pub blob: Option<Blob>,
    pub attempt_id: String,
    pub path: String,
    pub before: bool,
}

impl Picture {
    /// What a report keeps it under.
    pub fn key(&self) -> String {
        self.blob
            .as_ref()
            .map_or(format!("{} {} {}", self.attempt_id, self.before, self.path), |blob| {
                blob.digest.clone()
            })
    }
}

/// A file's media type, if it is a picture. A screenshot has no name.
pub fn media_type(path: &str) -> Option<&'static str> {
    Some(match path.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "png" | "" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "ico" => "image/x-icon",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

pub async fn data_url(client: &Client, subject: &Subject, picture: &Picture) -> Result<String> {
    let kind = media_type(&picture.path)
        .ok_or_else(|| Problem::invalid("path", "that is not a picture"))?;
    let content = match &picture.blob {
        Some(blob) => compare::bytes(client, blob, "the picture").await?,
        None => {
            let (Subject { mission_id, task_id }, attempt_id) =
                (subject.clone(), picture.attempt_id.clone());
            let request = GetFileRequest {
                mission_id,
                task_id,
                attempt_id,
                path: picture.path.clone(),
                before: picture.before,
            };
            client.scheduler().get_file(request).await?.into_inner().content
        }
    };
    Ok(format!("data:{kind};base64,{}", BASE64_STANDARD.encode(content)))
}
