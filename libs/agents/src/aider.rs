//! aider. It prints plain text, in which its usage is rounded, so its cost stays unknown.

use std::io;
use std::path::{Path, PathBuf};

use regatta_proto::{Agent, Permissions};

use crate::{Invocation, Surroundings, home};

/// Regatta makes the commit, and nothing of aider's own belongs in it.
const FLAGS: &str = "--no-auto-commits --no-dirty-commits --no-gitignore --no-check-update --no-show-release-notes \
    --no-show-model-warnings --no-analytics --no-detect-urls";
const SHARED: [&str; 3] =
    [".aider.conf.yml", ".aider.model.settings.yml", ".aider.model.metadata.json"];

pub fn invocation(
    Agent { model, effort, .. }: &Agent,
    around: &Surroundings,
) -> io::Result<Invocation> {
    let (own, users) =
        (around.home, PathBuf::from(around.env.get("HOME").cloned().unwrap_or_default()));
    // It has no setting for the folder that it writes to, so it gets a home of its own.
    home::link(&users, own, |name| SHARED.contains(&name))?;
    let mut invocation = home::for_any_provider(around.env, &["AIDER_", "OLLAMA_API_"]);
    invocation.set.insert("HOME".to_owned(), own.into());
    invocation.readable.extend(SHARED.map(|name| users.join(name)));
    let file = |flag: &str, path: &Path| format!("--{flag}={}", path.display());
    let args = &mut invocation.args;
    args.extend(FLAGS.split(' ').chain(["--yes-always"]).map(str::to_owned));
    args.extend(
        ["chat-history-file", "input-history-file"].map(|flag| file(flag, &own.join(flag))),
    );
    args.extend((!model.is_empty()).then(|| format!("--model={model}")));
    args.extend((!effort.is_empty()).then(|| format!("--reasoning-effort={effort}")));
    args.extend(
        (around.permissions == Permissions::ReadOnly).then(|| "--chat-mode=ask".to_owned()),
    );
    match around.pane {
        // It exits after a message that is given as an option, and stays after commands from a file.
        Some(pane) => {
            let script = own.join("first-message");
            let (task, name) =
                (around.prompt_file.display(), around.prompt_file.file_name().unwrap_or_default());
            let commands =
                format!("/read-only \"{task}\"\n/code Do what the read-only file {name:?} says.\n");
            home::write(&script, &format!("{commands}/run touch {:?}\n", pane.turn_ended))?;
            args.push(file("load", &script));
            invocation.is_interactive = true;
        }
        None => {
            args.extend([
                "--no-pretty".to_owned(),
                "--no-fancy-input".to_owned(),
                file("message-file", around.prompt_file),
            ]);
            // Otherwise it breaks its lines at 80.
            invocation.set.insert("COLUMNS".to_owned(), "1000".into());
        }
    }
    Ok(invocation)
}

/// The caches of its map of the repository, which it always keeps at the root.
pub fn caches(worktree: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(worktree).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().to_string_lossy().starts_with(".aider.tags.cache."))
        .map(|it| it.path())
        .collect()
}
