//! Checks of one field, which any part of a spec may have. Each fault names its field.

use std::time::Duration;

use regatta_proto::{Blob, time};
use regatta_runtime::{Problem, ids};

pub const MAX_ID_BYTES: usize = 40;
pub const MAX_PATHS: usize = 64;
const MAX_PATTERNS: usize = 256;
/// For a command or an approach. Linux passes no argument of more than 128 KiB.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Nothing, or the first fault that was found.
pub type Checked = Result<(), Problem>;

pub fn id(field: &str, id: &mut String, default: &str) -> Checked {
    if id.is_empty() {
        default.clone_into(id);
    }
    let rule = format!("the id `{id}` must be up to {MAX_ID_BYTES} letters, digits, `-` and `_`");
    require(ids::is_name(id) && id.len() <= MAX_ID_BYTES, field, rule)
}

/// Hosts put the name into refspecs, where these characters would mean something else.
pub fn branch_name(field: &str, name: &str) -> Checked {
    let plain =
        !name.is_empty() && !name.contains(|c: char| c.is_control() || " :*?[^~\\".contains(c));
    require(plain, field, format!("`{name}` is not the name of a branch"))
}

/// Refuses anything but a commit's full id.
pub fn commit_id(field: &str, id: &str) -> Checked {
    require(ids::is_hex(id, &[40, 64]), field, format!("`{id}` is not the full id of a commit"))
        .map_err(|problem| problem.with_hint("`git rev-parse HEAD` prints one"))
}

pub fn text(field: &str, what: &str, text: &str) -> Checked {
    require(!text.trim().is_empty(), field, format!("{what} is empty"))?;
    require(!text.contains('\0'), field, format!("{what} holds a NUL character"))?;
    require(
        text.len() <= MAX_TEXT_BYTES,
        field,
        format!("{what} is longer than {} KiB", MAX_TEXT_BYTES >> 10),
    )
}

/// Makes each a plain path from the repository's root.
pub fn paths(field: &str, paths: &mut [String]) -> Checked {
    require(
        paths.len() <= MAX_PATHS,
        field,
        format!("`{field}` may have at most {MAX_PATHS} paths"),
    )?;
    for path in paths {
        text(field, "a path", path)?;
        let parts: Vec<&str> =
            path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        let inside = !parts.is_empty()
            && !path.starts_with(['/', ':'])
            && !parts.iter().any(|part| matches!(*part, ".." | ".git"));
        require(inside, field, format!("`{path}` is not a path inside the repository"))?;
        *path = parts.join("/");
    }
    Ok(())
}

/// Puts patterns for paths in their plain form, sorted and each once.
pub fn patterns(field: &str, written: &mut Vec<String>) -> Checked {
    let too_many = || {
        Problem::invalid(field, format!("there are more than {MAX_PATTERNS} paths"))
            .with_hint("name their folders")
    };
    let mut plain = Vec::new();
    for (index, path) in written.iter().enumerate() {
        plain.extend(
            regatta_graph::paths::normalize(path)
                .map_err(|cause| Problem::invalid(format!("{field}[{index}]"), cause))?,
        );
        if plain.len() > MAX_PATTERNS {
            return Err(too_many());
        }
    }
    plain.sort();
    plain.dedup();
    *written = plain;
    Ok(())
}

pub fn timeout(field: &str, timeout: &mut Option<time::Duration>, default: Duration) -> Checked {
    let limit = time::to_std(Some(*timeout.get_or_insert(default.into())));
    require(
        !limit.is_zero() && limit <= MAX_TIMEOUT,
        field,
        "a timeout must be more than zero and at most 7 days",
    )
}

/// Whether it has a digest such as the ledger gives.
pub fn is_stored(blob: &Blob) -> bool {
    ids::is_hex(&blob.digest, &[64])
}

/// Refuses `field` with `message`, unless the condition `holds`.
pub fn require(holds: bool, field: impl Into<String>, message: impl std::fmt::Display) -> Checked {
    if holds { Ok(()) } else { Err(Problem::invalid(field, message)) }
}
