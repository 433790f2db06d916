//! Conversations as files: finding one, taking it out of an agent's home, and putting it into another.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use regatta_proto::{IncludedFile, IncludedFiles};
use serde_json::Value;

use crate::json::{items, text};
use crate::{Environment, Kind, home};

/// The most that a conversation may have, with those that it was forked from.
pub const MAX_BYTES: u64 = 128 << 20;
/// Codex keeps a session three folders down, and Claude Code a subagent's.
const MAX_DEPTH: usize = 4;
/// How much of a conversation's end an agent is told that cannot take it up.
const MAX_RECAP_BYTES: usize = 32 << 10;
/// How far into a file its folder is looked for.
const HEAD_BYTES: u64 = 1 << 20;

/// Where a Claude Code session is put that is to be forked.
pub(crate) fn claude_file(id: &str) -> String {
    format!("projects/earlier/{id}.jsonl")
}

/// Every session file in a home. Links are not followed, since an agent may have made them.
pub(crate) fn files(kind: Kind, home: &Path) -> Vec<PathBuf> {
    let is_direct =
        |place: &Path| place.parent().is_some_and(|above| above == home || !above.is_symlink());
    let places = places(kind).iter().map(|place| home.join(place)).filter(|place| is_direct(place));
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(places.map(|place| (place, 0))));
    while let Some((path, depth)) = pending.pop() {
        match fs_err::symlink_metadata(&path) {
            Ok(file_type) if file_type.is_dir() && depth <= MAX_DEPTH => {
                let entries = fs_err::read_dir(&path).into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| (entry.path(), depth + 1)));
            }
            Ok(file_type) if file_type.is_file() && has_its_format(kind, &path) => found.push(path),
            _ => {}
        }
    }
    found
}

/// Where in its home an agent keeps sessions, and no setting or login.
fn places(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Claude => &["projects"],
        Kind::Codex => &["sessions"],
        Kind::Acp => &[
            "projects.json",
            "tmp",
            "goose/sessions",
            "logs/session",
            "opencode.db",
            "opencode.db-wal",
            "projects",
            "session-state",
            "sessions",
        ],
        _ => &[],
    }
}

fn has_its_format(kind: Kind, file: &Path) -> bool {
    kind == Kind::Acp || file.extension().is_some_and(|extension| extension == "jsonl")
}

/// Whether `id` looks like a session's, and so can be an argument and a file's name.
pub fn is_id(id: &str) -> bool {
    id.len() == 36
        && !id.starts_with('-')
        && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn id_of(file: &Path) -> Option<&str> {
    let stem = file.file_stem()?.to_str()?;
    stem.get(stem.len().checked_sub(36)?..).filter(|id| is_id(id))
}

/// The session that this process is a command of, if it is one.
pub fn current(kind: Kind, env: &Environment) -> Option<String> {
    let name = match kind {
        Kind::Claude => "CLAUDE_CODE_SESSION_ID",
        Kind::Codex => "CODEX_THREAD_ID",
        _ => return None,
    };
    home::variable(env, name).filter(|id| is_id(id))
}

/// The session that was written last among those that work in `checkout` or below it, and when.
pub fn latest(kind: Kind, home: &Path, checkout: &Path) -> Option<(SystemTime, String)> {
    let dated = files(kind, home)
        .into_iter()
        .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file)));
    let mut dated: Vec<_> = dated.collect();
    dated.sort();
    dated.iter().rev().find_map(|(time, file)| {
        let id = id_of(file)?;
        let head = BufReader::new(fs_err::File::open(file).ok()?.take(HEAD_BYTES));
        let mut records = head
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let folder = records.find_map(|record| {
            record["cwd"].as_str().or(record["payload"]["cwd"].as_str()).map(PathBuf::from)
        })?;
        folder.starts_with(checkout).then(|| (*time, id.to_owned()))
    })
}

/// A session's file, and after it those that it was forked from. None if it is not in this home.
///
/// Regatta cannot read those of an agent that is run by the protocol, so it takes all that there are.
pub fn collect(kind: Kind, home: &Path, id: &str) -> io::Result<Option<IncludedFiles>> {
    let (all, mut files, mut room) = (self::files(kind, home), Vec::new(), MAX_BYTES);
    let mut read = |file: &PathBuf| {
        let mut content = Vec::new();
        fs_err::File::open(file)?.take(room + 1).read_to_end(&mut content)?;
        room = room.checked_sub(content.len() as u64).ok_or_else(|| {
            io::Error::other(format!("the conversation has more than {} MiB", MAX_BYTES >> 20))
        })?;
        let path = file.strip_prefix(home).unwrap_or(file).to_string_lossy().into_owned();
        Ok::<_, io::Error>(IncludedFile { path, content, executable: false })
    };
    if kind == Kind::Acp && !id.is_empty() {
        return Ok(Some(IncludedFiles {
            files: all.iter().map(read).collect::<io::Result<_>>()?,
            git: None,
        }));
    }
    let mut next = Some(id.to_owned());
    while let Some(file) = next.and_then(|id| all.iter().find(|file| id_of(file) == Some(&id))) {
        let IncludedFile { path, mut content, .. } = read(file)?;
        // Its agent may be in the middle of a line.
        content.truncate(content.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        let parent =
            |meta: Value| meta["payload"]["history_base"]["thread_id"].as_str().map(str::to_owned);
        next = records(&content).next().and_then(parent).filter(|_| files.len() < all.len());
        files.push(IncludedFile { path, content, executable: false });
    }
    Ok((!files.is_empty()).then_some(IncludedFiles { files, git: None }))
}

/// Puts a session into a job's home, from where it can be forked.
pub fn restore(kind: Kind, home: &Path, id: &str, session: &IncludedFiles) -> io::Result<()> {
    session.files.iter().try_for_each(|file| match kind {
        Kind::Claude => put(kind, home, &claude_file(id), &file.content),
        _ => put(kind, home, &file.path, &file.content),
    })
}

/// Puts a session that worked in `folder` among the user's own, as one that works in `checkout`.
/// Files that they have are left as they are.
pub fn hand_over(
    kind: Kind,
    home: &Path,
    session: &IncludedFiles,
    folder: &str,
    checkout: &Path,
) -> io::Result<()> {
    let Some((own, ancestors)) = session.files.split_first() else { return Ok(()) };
    let checkout = checkout.to_string_lossy();
    // Only where it is a whole value: text inside a reply may be signed by the provider.
    let [old, new] = [folder, &checkout].map(|path| Value::from(path).to_string());
    let content = String::from_utf8_lossy(&own.content).replace(&old, &new);
    let path = match (kind, id_of(own.path.as_ref())) {
        (Kind::Claude, Some(id)) => {
            format!(
                "projects/{}/{id}.jsonl",
                checkout.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            )
        }
        _ => own.path.clone(),
    };
    ancestors.iter().try_for_each(|file| put(kind, home, &file.path, &file.content))?;
    put(kind, home, &path, content.as_bytes())
}

/// Writes a session file unless it is there. Its path comes from another machine, so it is checked.
fn put(kind: Kind, home: &Path, path: &str, content: &[u8]) -> io::Result<()> {
    let inner = Path::new(path);
    let is_plain = inner.components().all(|part| matches!(part, Component::Normal(_)));
    let is_in_place = places(kind).iter().any(|place| inner.starts_with(place));
    if !is_plain || !is_in_place || !has_its_format(kind, inner) {
        return Err(io::Error::other(format!("`{path}` is not the path of a session")));
    }
    let file = home.join(inner);
    file.parent().map(fs_err::create_dir_all).transpose()?;
    if fs_err::symlink_metadata(&file).is_ok() { Ok(()) } else { fs_err::write(file, content) }
}

/// The end of what was said, as plain text.
pub fn recap(session: &IncludedFiles) -> String {
    let turns =
        session.files.iter().rev().flat_map(|file| records(&file.content)).filter_map(|record| {
            let message =
                if record["payload"].is_object() { &record["payload"] } else { &record["message"] };
            let role =
                message["role"].as_str().filter(|role| matches!(*role, "user" | "assistant"))?;
            let blocks = items(&message["content"]).iter().map(|block| text(&block["text"]));
            // What starts with a tag is the agent's own note to its model.
            let said = blocks
                .chain([text(&message["content"])])
                .map(str::trim)
                .filter(|text| !text.is_empty() && !text.starts_with('<'));
            let said = said.collect::<Vec<_>>().join("\n");
            (!said.is_empty()).then(|| format!("{role}: {said}\n\n"))
        });
    let all: String = turns.collect();
    all[all.ceil_char_boundary(all.len().saturating_sub(MAX_RECAP_BYTES))..].to_owned()
}

fn records(content: &[u8]) -> impl Iterator<Item = Value> {
    content.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(digit: char) -> String {
        format!("{digit}0000000-0000-0000-0000-000000000000")
    }

    fn rollout(home: &Path, own: char, parent: Option<char>, said: &str) {
        let base = parent.map(|parent| json!({"thread_id": id(parent)}));
        let meta = json!({"payload": {"cwd": format!("/work/{own}"), "history_base": base}});
        let message = json!({"payload": {"role": "user", "content": [{"text": said}]}});
        let path = format!("sessions/2026/rollout-{}.jsonl", id(own));
        put(Kind::Codex, home, &path, format!("{meta}\n{message}\n{{\"half").as_bytes()).unwrap();
    }

    #[test]
    fn a_session_moves_with_its_ancestors_and_no_others() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        rollout(from.path(), 'a', None, "First.");
        rollout(from.path(), 'b', Some('a'), "Second.");
        rollout(from.path(), 'c', None, "Private.");
        let session = collect(Kind::Codex, from.path(), &id('b')).unwrap().unwrap();
        assert_eq!(recap(&session), "user: First.\n\nuser: Second.\n\n");

        hand_over(Kind::Codex, to.path(), &session, "/work/b", "/mine".as_ref()).unwrap();
        assert_eq!(files(Kind::Codex, to.path()).len(), 2);
        assert_eq!(latest(Kind::Codex, to.path(), "/mine".as_ref()).unwrap().1, id('b'));
        assert_eq!(collect(Kind::Codex, to.path(), &id('c')).unwrap(), None);
    }

    #[test]
    fn a_path_that_is_no_sessions_is_refused() {
        let home = tempfile::tempdir().unwrap();
        for path in
            ["sessions/../../x.jsonl", "/sessions/x.jsonl", "config.toml", "sessions/hook.sh"]
        {
            assert!(put(Kind::Codex, home.path(), path, b"").is_err(), "{path}");
        }
    }
}
