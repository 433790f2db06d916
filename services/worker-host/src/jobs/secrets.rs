//! Keeping credentials out of what a job hands in.

use std::io::BufReader;
use std::path::Path;

use regatta_graph::{name_some, paths};
use regatta_proto::{Blob, Failure, FailureKind};

use super::{Error, Run};
use crate::files;
use crate::surroundings::private;
use crate::worktree::Included;

impl Run<'_> {
    /// From now on these are redacted too.
    pub(super) fn keep_secret(&mut self, values: Vec<String>) {
        if !values.is_empty() {
            self.secrets = self.secrets.with(values).into();
            if let Some(for_live_logs) = self.host.job_secrets().get_mut(&self.ticket.job_id) {
                *for_live_logs = self.secrets.clone();
            }
        }
    }

    pub(super) fn learn_secrets_in(&mut self, included: &Included) {
        self.keep_secret(match included {
            Included::Sent(sent) => sent
                .iter()
                .flat_map(|file| private::secrets_in(file.path.as_ref(), &file.content))
                .collect(),
            Included::InCheckout(root, paths) => {
                let read = |path: &Path| {
                    private::secrets_in(
                        path,
                        files::small_text(&root.join(path)).unwrap_or_default().as_bytes(),
                    )
                };
                paths
                    .iter()
                    .filter(|path| path.to_string_lossy().contains("env"))
                    .flat_map(|path| read(path))
                    .collect()
            }
        });
    }

    /// Stores a log without its secrets.
    pub(super) async fn store_log(&self, log: &Path) -> Result<Blob, Error> {
        let (secrets, from, clean) =
            (self.secrets.clone(), fs_err::File::open(log)?, self.folder.join("redacted"));
        let to = fs_err::File::create(&clean)?;
        tokio::task::spawn_blocking(move || secrets.copy(from, to))
            .await
            .map_err(std::io::Error::from)??;
        Ok(self.host.blobs.upload(&clean).await?)
    }

    /// Refuses a diff that adds a credential. A fixture may have one's shape, and never a real one's value.
    pub(super) async fn require_no_secret(&self, diff: &Path) -> Result<(), Error> {
        let (secrets, diff) = (self.secrets.clone(), BufReader::new(fs_err::File::open(diff)?));
        let added = tokio::task::spawn_blocking(move || secrets.added_by(diff))
            .await
            .map_err(std::io::Error::from)??;
        let is_fixture = |path: &str| {
            self.job
                .access
                .iter()
                .flat_map(|access| &access.allow_secrets)
                .any(|pattern| paths::covers(pattern, path))
        };
        let refused = added.iter().filter(|secret| secret.is_known || !is_fixture(&secret.path));
        let places: Vec<String> = refused
            .map(|secret| format!("{} at {}:{}", secret.name, secret.path, secret.line))
            .collect();
        if places.is_empty() {
            return Ok(());
        }
        let message =
            format!("it adds {}, so its change is kept out of the ledger", name_some(&places));
        Err(Failure::new(FailureKind::Secret, message)
            .with_hint("replace a real one; for a fixture, add its path to `allow_secrets`")
            .into())
    }
}
