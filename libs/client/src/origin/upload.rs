//! Sending a checkout's commits to a cluster, and bringing the winner back.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use regatta_admission::source::MAX_INCLUDED_BYTES;
use regatta_git::{Git, Parcel, Repository};
use regatta_proto::{Blob, Bundle, GetUploadRequest, IncludedFile, IncludedFiles, Mission, Upload};
use regatta_runtime::ids;

use super::checkouts::{copy_here, repository_for};
use crate::client::Client;
use crate::error::{Error, Exit, Result};

/// Past this many the history is sent afresh as one pack, so that a new host need not apply them all.
const MAX_BUNDLES: usize = 48;

/// An upload that holds `commits`, with their submodules and Git LFS files. Only what earlier
/// uploads lack is sent.
pub async fn upload(
    client: &Client,
    repository: &Repository,
    commits: &[String],
) -> Result<Upload> {
    let parts = parts(repository, commits).await?;
    let mut shallow: Vec<String> = Vec::new();
    for (part, _) in &parts {
        let boundary = fs_err::read_to_string(part.common_dir.join("shallow")).unwrap_or_default();
        shallow.extend(boundary.lines().map(str::to_owned));
    }
    shallow.sort();
    shallow.dedup();
    let boundary: String = shallow.iter().map(|commit| format!("{commit}\n")).collect();
    let tips: Vec<String> = parts.iter().map(|(_, commit)| commit.clone()).collect();
    let scratch = tempfile::tempdir()?;
    let git = as_one(&parts, &boundary, scratch.path()).await?;

    // Every clone of a repository has the same first commits. A partial one's packs have holes, so
    // no upload of other commits can build on them.
    let roots = git.command(["rev-list", "--max-parents=0", &commits[0], "--"]).text().await?;
    let partial =
        if parts.iter().any(|(part, _)| part.is_partial()) { tips.concat() } else { String::new() };
    let name = ids::sha256(format!("{roots}\n{boundary}{partial}"));
    let request = GetUploadRequest { repository: name.clone() };
    let earlier = client.scheduler().get_upload(request).await?.into_inner();

    let (mut bundles, mut known) = (earlier.bundles, Vec::new());
    if bundles.len() >= MAX_BUNDLES {
        bundles.clear();
    }
    for tip in bundles.iter().flat_map(|bundle| &bundle.tips) {
        known.extend(git.commit(tip).await?.map(|tip| format!("^{tip}")));
    }
    let revisions: String =
        tips.iter().chain(&known).map(|revision| format!("{revision}\n")).collect();
    if !git
        .command(["rev-list", "--max-count=1", "--stdin"])
        .input(revisions.clone())
        .run()
        .await?
        .is_empty()
    {
        let file = scratch.path().join("pack");
        let pack = git.command(["pack-objects", "--quiet", "--delta-base-offset", "--stdout"]);
        let pack = if partial.is_empty() {
            pack.args(["--revs", "--thin"]).input(revisions)
        } else {
            let present = git.command(["rev-list", "--objects", "--missing=allow-any", "--stdin"]);
            pack.input(present.input(revisions).run().await?)
        };
        pack.output_file(&file)?.run().await?;
        bundles.push(Bundle { pack: Some(client.blobs().upload(&file).await?), tips });
    }
    Ok(Upload {
        repository: name,
        bundles,
        shallow,
        checkout: super::utf8(&repository.root)?,
        excludes: String::from_utf8_lossy(&repository.excludes().await?).into_owned(),
        lfs_objects: lfs_objects(client, repository, commits, &earlier.lfs_objects).await?,
        branches: branches(repository, &commits[0]).await?,
        normalize_line_ends: repository.normalizes_line_ends().await?,
    })
}

/// An upload of one commit without its history, which builds on no other upload.
pub async fn upload_alone(
    client: &Client,
    repository: &Repository,
    commit: &str,
) -> Result<Upload> {
    let commits = [commit.to_owned()];
    let parts = parts(repository, &commits).await?;
    let tips: Vec<String> = parts.iter().map(|(_, commit)| commit.clone()).collect();
    let (boundary, scratch) = (tips.join("\n") + "\n", tempfile::tempdir()?);
    let (git, file) =
        (as_one(&parts, &boundary, scratch.path()).await?, scratch.path().join("pack"));
    let pack =
        git.command(["pack-objects", "--quiet", "--delta-base-offset", "--stdout", "--revs"]);
    pack.input(boundary.clone()).output_file(&file)?.run().await?;
    Ok(Upload {
        repository: ids::sha256(format!("alone {boundary}")),
        bundles: vec![Bundle {
            pack: Some(client.blobs().upload(&file).await?),
            tips: tips.clone(),
        }],
        shallow: tips,
        checkout: super::utf8(&repository.root)?,
        excludes: String::from_utf8_lossy(&repository.excludes().await?).into_owned(),
        lfs_objects: lfs_objects(client, repository, &commits, &[]).await?,
        branches: BTreeMap::new(),
        normalize_line_ends: repository.normalizes_line_ends().await?,
    })
}

/// A tag's own object is in no upload, so only branches go with one.
async fn branches(repository: &Repository, base: &str) -> Result<BTreeMap<String, String>> {
    let refs = repository.git().refs_at(base, "").await?;
    let mut branches =
        Vec::from_iter(refs.into_iter().filter(|(name, _)| !name.starts_with("refs/tags/")));
    branches.sort_by_key(|(name, _)| name.rsplit('/').next().map(str::len));
    Ok(branches.into_iter().take(regatta_admission::source::MAX_BRANCHES).collect())
}

/// `commits` and those of their submodules, each with the repository that has all its files.
async fn parts(repository: &Repository, commits: &[String]) -> Result<Vec<(Repository, String)>> {
    let mut parts = Vec::new();
    for commit in commits {
        parts.push((repository.clone(), commit.clone()));
        for member in repository.members(commit).await? {
            if !member.has_commit {
                return Err(member.out_of_date().into());
            }
            parts.push((member.repository, member.commit));
        }
    }
    for (part, commit) in &parts {
        part.complete(commit).await?;
    }
    Ok(parts)
}

/// Makes `folder` a repository that reads the objects of all the parts.
async fn as_one(
    parts: &[(Repository, String)],
    shallow: &str,
    folder: &std::path::Path,
) -> Result<Git> {
    let git = Git::isolated(folder).with_env("GIT_DIR", folder);
    let init =
        ["init", "--quiet", "--bare", "--template=", "--object-format", &parts[0].0.object_format];
    git.command(init).run().await?;
    let lenders = parts
        .iter()
        .map(|(part, _)| [part.common_dir.as_os_str().as_encoded_bytes(), b"/objects\n"].concat());
    fs_err::write(folder.join("objects/info/alternates"), lenders.flatten().collect::<Vec<u8>>())?;
    if !shallow.is_empty() {
        fs_err::write(folder.join("shallow"), shallow)?;
    }
    Ok(git)
}

async fn lfs_objects(
    client: &Client,
    repository: &Repository,
    commits: &[String],
    sent: &[Blob],
) -> Result<Vec<Blob>> {
    let (mut objects, mut blobs) = (BTreeMap::new(), Vec::new());
    for commit in commits {
        objects.extend(repository.lfs_objects(commit).await?);
    }
    for (id, file) in objects {
        blobs.push(match sent.iter().find(|blob| blob.digest == id) {
            Some(blob) => blob.clone(),
            None => client.blobs().upload(&file).await?,
        });
    }
    Ok(blobs)
}

/// The ignored files that `.worktreeinclude` names, and the user's git settings. A link is sent as
/// the file that it leads to.
pub async fn included_files(repository: &Repository) -> Result<IncludedFiles> {
    let (mut files, mut size) = (Vec::new(), 0);
    for path in repository.included_files().await? {
        let file = repository.root.join(&path);
        let Some(metadata) = fs_err::metadata(&file).ok().filter(|metadata| metadata.is_file())
        else {
            continue;
        };
        size += metadata.len();
        if size > MAX_INCLUDED_BYTES as u64 {
            let (limit, path) = (MAX_INCLUDED_BYTES >> 20, path.display());
            return Err(Error::bad_input(format!("with {path}, the files in .worktreeinclude pass the {limit} MiB that a cluster takes"))
                .with_hint("name fewer, and have the setup make the rest"));
        }
        let executable = metadata.permissions().mode() & 0o100 != 0;
        files.push(IncludedFile {
            path: super::utf8(&path)?,
            content: fs_err::read(file)?,
            executable,
        });
    }
    Ok(IncludedFiles { files, git: Some(repository.git_settings().await?) })
}

/// The included files that a further step of an uploaded mission may need, if its checkout is here.
pub async fn included_files_for(mission: &Mission) -> Result<Option<IncludedFiles>> {
    if !is_uploaded(mission) {
        return Ok(None);
    }
    let copy = copy_here(mission).await.ok().flatten();
    match repository_for(copy.as_ref(), mission).await {
        Ok(repository) => included_files(&repository).await.map(Some),
        Err(_) => Ok(None),
    }
}

fn is_uploaded(mission: &Mission) -> bool {
    mission.spec.as_ref().is_some_and(|spec| spec.source().upload().is_some())
}

/// Leaves an uploaded mission's result as its branch. Hosts do that for any other source.
pub async fn leave_branch(
    client: &Client,
    copy: Option<&Repository>,
    mission: &Mission,
) -> Result<()> {
    let Some(candidate) =
        mission.result().cloned().filter(|_| is_uploaded(mission) && !mission.branch.is_empty())
    else {
        return Ok(());
    };
    let repository = repository_for(copy, mission).await?;
    let objects = client.objects_of(&candidate).await?;
    let parcel = Parcel { candidate: &candidate, folder: objects.path() };
    let has_rounds = mission.graph.is_none() && mission.tasks.iter().any(|task| task.round > 1);
    let jobs = if has_rounds { client.jobs(&mission.id).await? } else { Vec::new() };
    let earlier = jobs
        .iter()
        .filter_map(|job| Some(job.result.as_ref()?.candidate.as_ref()?.commit.as_str()));
    let replaceable: Vec<&str> = match &mission.graph {
        Some(graph) => graph.delivered.iter().map(String::as_str).collect(),
        None => mission.attempts().map(|attempt| attempt.commit.as_str()).chain(earlier).collect(),
    };
    match repository.deliver(&mission.branch, parcel, &replaceable).await? {
        None => Ok(()),
        Some(cause) => Err(Error::new(
            Exit::NoResult,
            format!("the winner could not be left as the branch {}: {cause}", mission.branch),
        )
        .with_hint(format!("put that right and run `regatta resume {}`", mission.id))),
    }
}
