//! Which sources a caller may name. One on another machine must never reach a host's own files.

use regatta_proto::source::Location;
use regatta_proto::{Caller, IncludedFiles, MissionSpec, PullGrant, Upload};
use regatta_runtime::{Problem, ids, scope};
use tonic::Code;

use super::fields::commit_id;

const SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];
const MAX_BUNDLES: usize = 64;
/// The most branches that an upload may name.
pub const MAX_BRANCHES: usize = 200;
const MAX_EXCLUDES_BYTES: usize = 64 << 10;
/// The most that an upload's included files may have in all. They travel in one message with a job.
pub const MAX_INCLUDED_BYTES: usize = 1 << 20;

/// Refuses a source, a path or a variable that is not this caller's to name.
pub fn check(spec: &MissionSpec, caller: &Caller) -> Result<(), Problem> {
    match &spec.source().location {
        Some(Location::Path(path)) if path.starts_with('/') => {}
        Some(Location::Url(url)) => check_url(url)?,
        Some(Location::Upload(upload)) => check_upload("spec.source.upload", upload)?,
        _ => {
            return Err(Problem::invalid(
                "spec.source",
                "the source must be an absolute path, a URL or an upload",
            ));
        }
    }
    let is_granted = |grant: &PullGrant| {
        grant.repository.is_empty()
            || scope::covers(&caller.repositories, &grant.repository.to_lowercase())
    };
    if !scope::reaches(caller, spec.source()) || !spec.grant.iter().all(is_granted) {
        return Err(scope::refusal(caller));
    } else if !caller.repositories.is_empty() && spec.access.iter().any(|access| access.sql) {
        return Err(scope::refusal(caller)
            .with_hint("the project database takes a token without such a limit"));
    }
    if !caller.local
        && (spec.source().is_local()
            || spec.access.iter().any(|access| access.writable.len() + access.readable.len() > 0))
    {
        return Err(Problem::new(Code::PermissionDenied, "HOST_PATH", "a remote caller cannot name a path on a host")
            .with_hint("give a URL or an upload as the source, and leave writable and readable paths to the hosts' own settings"));
    }
    // They hold a host's token, and under `regatta up` the database's address.
    if let Some(name) = spec
        .access
        .iter()
        .flat_map(|access| &access.env)
        .find(|name| !caller.local && name.starts_with("REGATTA_"))
    {
        return Err(Problem::new(
            Code::PermissionDenied,
            "HOST_VARIABLE",
            format!("a remote caller cannot ask for {name}"),
        ));
    }
    Ok(())
}

fn check_url(url: &str) -> Result<(), Problem> {
    let invalid = |message: &str| Problem::invalid("spec.source.url", message);
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let authority = rest.split('/').next().unwrap_or_default();
    let known = match scheme {
        // Git reads `host:path` as ssh, `helper::address` as a program to run, and the rest as a path.
        "" => authority.contains(':') && !authority.contains("::") && !authority.starts_with(':'),
        "file" => true,
        scheme => SCHEMES.contains(&scheme) && !authority.is_empty(),
    };
    if !known || authority.starts_with('-') || url.contains(char::is_control) {
        return Err(invalid("the source is not a URL that hosts fetch")
            .with_hint("use https, http, ssh or git, or user@host:path"));
    }
    // Over HTTP even a bare user name is commonly a token.
    if authority
        .split_once('@')
        .is_some_and(|(user, _)| user.contains(':') || scheme.starts_with("http"))
    {
        return Err(invalid(
            "the source's URL holds credentials, which would be recorded in the ledger",
        )
        .with_hint("give the hosts a git credential helper"));
    }
    Ok(())
}

/// Refuses an upload that is malformed or past its limits.
pub fn check_upload(field: &str, upload: &Upload) -> Result<(), Problem> {
    let stored = upload.packs().filter(|pack| ids::is_hex(&pack.digest, &[64])).count();
    if !ids::is_hex(&upload.repository, &[64])
        || !(1..=MAX_BUNDLES).contains(&stored)
        || stored < upload.bundles.len()
    {
        return Err(Problem::invalid(
            field,
            format!(
                "an upload has a SHA-256 as its repository, and 1 to {MAX_BUNDLES} stored packs"
            ),
        ));
    }
    if upload.excludes.len() > MAX_EXCLUDES_BYTES {
        return Err(Problem::invalid(
            field,
            format!("the list of ignored paths is longer than {} KiB", MAX_EXCLUDES_BYTES >> 10),
        ));
    }
    let too_many = format!("an upload may name at most {MAX_BRANCHES} branches");
    crate::fields::require(upload.branches.len() <= MAX_BRANCHES, field, too_many)?;
    upload.branches.keys().try_for_each(|name| crate::fields::branch_name(field, name))?;
    upload
        .bundles
        .iter()
        .flat_map(|bundle| &bundle.tips)
        .chain(&upload.shallow)
        .chain(upload.branches.values())
        .try_for_each(|commit| commit_id(field, commit))
}

/// Refuses included files that are malformed or past their limit.
pub fn check_included(files: Option<&IncludedFiles>) -> Result<(), Problem> {
    if files.is_some_and(|files| prost::Message::encoded_len(files) > MAX_INCLUDED_BYTES) {
        let message = format!(
            "the included files and the commit hooks have more than {} MiB",
            MAX_INCLUDED_BYTES >> 20
        );
        return Err(
            Problem::invalid("included_files", message).with_hint("name fewer in .worktreeinclude")
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use regatta_proto::Source;

    use super::*;

    fn remote_may_name(location: Location) -> bool {
        let spec = MissionSpec {
            source: Some(Source { location: Some(location) }),
            ..MissionSpec::default()
        };
        check(&spec, &Caller { root: true, ..Caller::default() }).is_ok()
    }

    #[test]
    fn a_remote_caller_names_only_what_is_fetched_over_a_network() {
        for url in [
            "https://example.com/a.git",
            "ssh://git@example.com/a",
            "git@example.com:a/b.git",
            "git://127.0.0.1:9418/a",
        ] {
            assert!(remote_may_name(Location::Url(url.into())), "{url}");
        }
        let local = [
            "/etc",
            "./a:b",
            "../a",
            "file:///etc",
            "FILE:///etc",
            "ext::sh -c id",
            "fd::3",
            "-oProxyCommand=id:a",
            "ssh://-o/a",
            "https:///a",
            "",
        ];
        for url in local
            .into_iter()
            .chain(["https://me:secret@example.com/a", "https://token@example.com/a"])
        {
            assert!(!remote_may_name(Location::Url(url.into())), "{url}");
        }
        assert!(!remote_may_name(Location::Path("/etc".into())));
    }
}
