//! Sending a checkout's commits to a cluster, and bringing the winner back.

use regatta_git::Repository;
use regatta_proto::{Bundle, GetUploadRequest, Mission, Upload};
use regatta_runtime::ids;

use crate::client::Client;
use crate::error::{Error, Exit, Result};

/// Past this many the history is sent afresh as one pack, so that a new host need not apply them all.
const MAX_BUNDLES: usize = 48;

/// An upload that holds `commits`. Only what earlier uploads lack is sent.
pub async fn upload(
    client: &Client,
    repository: &Repository,
    commits: &[String],
) -> Result<Upload> {
    let git = repository.git();
    let shallow = fs_err::read_to_string(repository.common_dir.join("shallow")).unwrap_or_default();
    // Every clone of a repository has the same first commits.
    let roots = git.command(["rev-list", "--max-parents=0", &commits[0], "--"]).text().await?;
    let name = ids::sha256(format!("{roots}\n{shallow}"));
    let earlier = client
        .scheduler()
        .get_upload(GetUploadRequest { repository: name.clone() })
        .await?
        .into_inner();

    let (mut bundles, mut known) = (earlier.bundles, Vec::new());
    if bundles.len() >= MAX_BUNDLES {
        bundles.clear();
    }
    for tip in bundles.iter().flat_map(|bundle| &bundle.tips) {
        known.extend(git.commit(tip).await?.map(|tip| format!("^{tip}")));
    }
    let revisions: String =
        commits.iter().chain(&known).map(|revision| format!("{revision}\n")).collect();
    if !git
        .command(["rev-list", "--max-count=1", "--stdin"])
        .input(revisions.clone())
        .run()
        .await?
        .is_empty()
    {
        let file = tempfile::NamedTempFile::new()?;
        let pack = git.command([
            "pack-objects",
            "--quiet",
            "--revs",
            "--thin",
            "--delta-base-offset",
            "--stdout",
        ]);
        pack.input(revisions).output_file(file.path())?.run().await?;
        bundles.push(Bundle {
            pack: Some(client.blobs().upload(file.path()).await?),
            tips: commits.to_vec(),
        });
    }
    Ok(Upload {
        repository: name,
        bundles,
        shallow: shallow.lines().map(str::to_owned).collect(),
        checkout: super::utf8(&repository.root)?,
        excludes: String::from_utf8_lossy(&repository.excludes().await?).into_owned(),
    })
}

/// Leaves an uploaded mission's winner as its branch. Hosts do that for any other source.
pub async fn leave_branch(client: &Client, mission: &Mission) -> Result<()> {
    let uploaded = mission.spec.as_ref().is_some_and(|spec| spec.source().upload().is_some());
    let Some(candidate) =
        mission.winner().and_then(|winner| winner.candidate.clone()).filter(|_| uploaded)
    else {
        return Ok(());
    };
    let repository = super::checkout_for(mission).await?;
    let pack = tempfile::NamedTempFile::new()?;
    client.blobs().download(&candidate.pack.unwrap_or_default(), pack.path()).await?;
    let replaceable: Vec<&str> =
        mission.attempts().map(|attempt| attempt.commit.as_str()).collect();
    match repository
        .leave_branch(&mission.branch, &candidate.commit, pack.path(), &replaceable)
        .await?
    {
        None => Ok(()),
        Some(cause) => Err(Error::new(
            Exit::NoResult,
            format!("the winner could not be left as the branch {}: {cause}", mission.branch),
        )
        .with_hint(format!("put that right and run `regatta resume {}`", mission.id))),
    }
}
