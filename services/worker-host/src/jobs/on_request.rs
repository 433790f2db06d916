//! Work that no engine has issued and no ledger records: reading a file, a preview, and readying a
//! folder for a person's shell. It runs as a job does, without a claim or a slot.

use std::path::Path;

use regatta_git::lfs;
use regatta_proto::{
    AgentReport, Failure, FailureKind, File, FileQuery, Job, RunPreviewRequest, SetUpFolderRequest,
    SetUpFolderResponse, Ticket,
};
use regatta_runtime::{FileLock, ids};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Error, Run};
use crate::cooldown::Turn;
use crate::worktree::Worktree;
use crate::{Host, files};

/// It has to fit one message.
const MAX_FILE_BYTES: u64 = 3 << 20;
/// Enough for a whole race and its base.
const MAX_PREVIEWS: usize = 20;

pub async fn read_file(host: &Host, query: FileQuery) -> Result<File, Failure> {
    let FileQuery { source, access, candidate, path, before } = query;
    let absent =
        || Failure::new(FailureKind::Source, format!("the candidate changes no file `{path}`"));
    let candidate = candidate.ok_or_else(absent)?;
    let job = Job {
        source,
        access,
        base: candidate.base.clone(),
        link: candidate.link.clone(),
        ..Job::default()
    };
    let ticket = own_ticket();
    let mut run = Run::on_request(host, &job, &ticket, &host.stopping);
    let read = async {
        run.begin().await?;
        let mirror = run.mirror().await?;
        run.fetch(&mirror, &candidate).await?;
        let (from, to) =
            tokio::try_join!(mirror.flatten(&candidate.base), mirror.flatten(&candidate.commit))?;
        // Whoever may read a mission may see what it changed, and no more of its repository.
        let changes = mirror.changed(&from, &to).await?;
        let is_there = |change: &&regatta_git::Difference| {
            !change.is_submodule() && !if before { change.is_added() } else { change.is_deleted() }
        };
        let change = changes
            .iter()
            .filter(is_there)
            .find(|change| change.path == Path::new(&path))
            .ok_or_else(absent)?;
        let id = &change.ids[usize::from(!before)];
        require_small(
            &path,
            mirror.git().command(["cat-file", "-s", id]).text().await?.parse().unwrap_or(0),
        )?;
        let mut content = mirror.git().command(["cat-file", "blob", id]).run().await?;
        if let Some(object) = lfs::pointee(&content)
            .map(|id| lfs::object_path(&mirror.lfs_store(), id))
            .filter(|object| object.exists())
        {
            require_small(&path, fs_err::metadata(&object)?.len())?;
            content = fs_err::read(object)?;
        }
        Ok(File {
            content: String::from_utf8(content).map_or_else(
                |binary| binary.into_bytes(),
                |text| host.secrets.redact(&text).into(),
            ),
        })
    };
    let outcome = read.await;
    run.end(outcome)
}

fn require_small(path: &str, size: u64) -> Result<(), Failure> {
    let message =
        format!("{path} has more than the {} MiB that can be shown", MAX_FILE_BYTES >> 20);
    (size <= MAX_FILE_BYTES).then_some(()).ok_or(
        Failure::new(FailureKind::TooLarge, message)
            .with_hint("`regatta shell` opens the candidate"),
    )
}

pub async fn preview(
    host: &Host,
    request: RunPreviewRequest,
    stop: &CancellationToken,
    announce: impl FnOnce(String),
) -> Result<(), Failure> {
    // A preview that was killed leaves its worktree held, for the next with the same number.
    let free = |number| {
        Some((
            number,
            FileLock::try_exclusive(&host.settings.folder.join(format!("preview-{number}.lock")))
                .ok()??,
        ))
    };
    let (number, _lock) = (1..=MAX_PREVIEWS).find_map(free).ok_or_else(|| {
        Failure::new(FailureKind::Limit, format!("{MAX_PREVIEWS} previews are running already"))
            .with_hint("stop some of them")
    })?;
    let (job, ticket) = (
        Job {
            worktree_key: format!("preview/{number}"),
            ..request.job.clone().unwrap_or_default()
        },
        own_ticket(),
    );
    let mut run = Run::on_request(host, &job, &ticket, stop);
    let served = async {
        run.begin().await?;
        run.preview(&request, announce).await
    }
    .await;
    let released = host.pool.release_one(&job.worktree_key).await.map_err(Error::from);
    run.end(if let Err(Error::Stopped) = served { released } else { served.and(released) })
}

pub async fn set_up_folder(
    host: &Host,
    request: SetUpFolderRequest,
    stop: &CancellationToken,
) -> Result<SetUpFolderResponse, Failure> {
    let (job, ticket) =
        (Job { worktree_key: String::new(), ..request.job.unwrap_or_default() }, own_ticket());
    let mut run = Run::on_request(host, &job, &ticket, stop);
    let set_up = async {
        if !Path::new(&request.folder).is_absolute()
            || fs_err::read_dir(&request.folder)?.next().is_some()
        {
            return Err(Failure::new(
                FailureKind::Source,
                format!("{} is not an empty folder", request.folder),
            )
            .into());
        }
        run.begin().await?;
        let mirror = run.mirror().await?;
        let worktree = Worktree::outside_pool(&mirror, request.folder.into());
        let failure = match run.set_up_candidate(&worktree, request.candidate.as_ref()).await {
            Err(Error::Failed(failure)) if failure.kind() == FailureKind::Setup => {
                Some(run.secrets.scrub(failure))
            }
            outcome => outcome.map(|()| None)?,
        };
        Ok(SetUpFolderResponse { made: worktree.made_by_setup().await?, failure })
    };
    let outcome = set_up.await;
    run.end(outcome)
}

/// What a host keeps for a mission goes by its id, so work on request has an id of its own.
fn own_ticket() -> Ticket {
    let id = format!("request-{}", ids::random(12));
    Ticket { mission_id: id.clone(), job_id: id, ..Ticket::default() }
}

impl<'a> Run<'a> {
    fn on_request(
        host: &'a Host,
        job: &'a Job,
        ticket: &'a Ticket,
        stop: &'a CancellationToken,
    ) -> Self {
        let progress = watch::channel(AgentReport::default()).0;
        Self { keeps_logs: false, ..Self::new(host, job, ticket, stop, progress, Turn::default()) }
    }

    fn end<T>(self, outcome: Result<T, Error>) -> Result<T, Failure> {
        self.host.knowledge.forget(&self.ticket.mission_id);
        let _ = files::remove(&self.failed_setup_file());
        let outcome = outcome.map_err(|error| self.secrets.scrub(Failure::from(error)));
        self.discard();
        outcome
    }
}
