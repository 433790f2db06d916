//! Serving a commit in the sandbox, and taking screenshots of its pages.

use std::time::{Duration, Instant};

use regatta_launcher::Process;
use regatta_proto::{Failure, FailureKind, Screenshot, Screenshots, TakeScreenshots, time};

use super::preview::{self, PREVIEW_LOG};
use super::process::supervised;
use super::{Containment, Error, Run};
use crate::mirror::Mirror;
use crate::pages::chromium::{self, Capture, Chromium, VIEWPORTS, Viewport};
use crate::pages::difference;

impl Run<'_> {
    pub(super) async fn take_screenshots(
        &mut self,
        mirror: &Mirror,
        work: &TakeScreenshots,
    ) -> Result<(), Error> {
        let program = match self.containment() {
            Containment::Container => "chromium".into(),
            _ => chromium::find(&self.host.settings.environment).ok_or_else(|| {
                Failure::new(
                    FailureKind::Setup,
                    format!(
                        "the host {} has no Chromium or Chrome on its PATH",
                        self.host.settings.name
                    ),
                )
            })?,
        };
        let (worktree, _) = self.worktree(mirror).await?;
        self.set_up_candidate(&worktree, work.candidate.as_ref()).await?;
        let command = work.preview.as_ref().map_or("", |preview| &preview.command);
        let (server, port) = self.preview_process(&worktree, command)?;
        let mut args = Vec::from(
            ["-c", chromium::SCRIPT, command, &program.to_string_lossy()].map(str::to_owned),
        );
        // Chromium's own sandbox starts neither inside another, nor as root.
        args.extend(
            (self.result.confined || rustix::process::geteuid().is_root())
                .then(|| "--no-sandbox".to_owned()),
        );
        let server = Process { args, timeout: time::to_std(self.job.check_timeout), ..server };

        let (mut browser, mut taken) =
            (Chromium::connect(&self.temporary_folder()).await?, Screenshots::default());
        let stop = self.stop.child_token();
        let outcome = {
            let mut serving = std::pin::pin!(supervised(self.host, &server, &stop));
            tokio::select! {
                exit = &mut serving => Err(self.preview_ended(exit?)),
                outcome = self.take_each(&mut browser, port, work, &mut taken) => {
                    stop.cancel();
                    serving.await?;
                    outcome
                }
            }
        };
        self.result.screenshots = Some(taken);
        self.keep_log(PREVIEW_LOG).await.and(outcome)
    }

    /// A page that cannot be taken does not keep the others from it.
    async fn take_each(
        &self,
        browser: &mut Chromium,
        port: u16,
        work: &TakeScreenshots,
        taken: &mut Screenshots,
    ) -> Result<(), Error> {
        let (origin, started, mut outcome) =
            (format!("http://localhost:{port}"), Instant::now(), Ok(()));
        for page in work.preview.iter().flat_map(|preview| &preview.screenshots) {
            for viewport in &VIEWPORTS {
                let capture = loop {
                    match browser.capture(&format!("{origin}{page}"), viewport).await.transpose() {
                        Some(capture) => break capture,
                        None if started.elapsed() > preview::START_TIMEOUT => {
                            return Err(preview::silent().into());
                        }
                        None => tokio::time::sleep(Duration::from_millis(300)).await,
                    }
                };
                match capture {
                    Ok(mut capture) => {
                        capture
                            .errors
                            .iter_mut()
                            .for_each(|error| *error = error.replace(&origin, ""));
                        taken.pages.push(
                            self.store_screenshot(page, viewport, capture, work.base.as_ref())
                                .await?,
                        );
                    }
                    Err(error) => {
                        let message = format!("{page} on a {}: {error}", viewport.name);
                        outcome =
                            outcome.and(Err(Failure::new(FailureKind::Check, message).into()));
                    }
                }
            }
        }
        outcome
    }

    async fn store_screenshot(
        &self,
        page: &str,
        viewport: &Viewport,
        Capture { image, errors }: Capture,
        base: Option<&Screenshots>,
    ) -> Result<Screenshot, Error> {
        let blobs = &self.host.blobs;
        let mut shot = Screenshot {
            page: page.to_owned(),
            viewport: viewport.name.to_owned(),
            image: Some(blobs.upload_bytes(&image).await?),
            errors,
            ..Screenshot::default()
        };
        let mut of_base = base.into_iter().flat_map(|base| &base.pages);
        if let Some(before) = of_base
            .find(|before| before.page == page && before.viewport == viewport.name)
            .and_then(|before| before.image.as_ref())
        {
            let before = blobs.download_bytes(before).await?;
            let compared =
                tokio::task::spawn_blocking(move || difference::between(&before, &image));
            let unreadable = |error: std::io::Error| {
                Failure::new(FailureKind::Check, format!("{page}: {error}"))
            };
            let (share, marked) =
                compared.await.map_err(std::io::Error::from)?.map_err(unreadable)?;
            shot.changed = Some(share);
            if let Some(marked) = marked {
                shot.difference = Some(blobs.upload_bytes(&marked).await?);
            }
        }
        Ok(shot)
    }
}
