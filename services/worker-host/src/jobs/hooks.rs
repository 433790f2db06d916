//! Runs the user's commit hooks on a change, in the sandbox and in a clean worktree.
//!
//! The hooks' own files are the user's, and the files that they are guided by are the base's, so a
//! change cannot switch off what guards it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regatta_git::{Difference, nul_separated};
use regatta_inspect::commit_message;
use regatta_proto::{Failure, FailureKind, GitSettings};

use super::commit::heads_in;
use super::process::{Finished, Patience};
use super::{Error, Run};
use crate::files;
use crate::mirror::Mirror;
use crate::worktree::{Builder, Worktree};

const PRE_COMMIT: &str = "pre-commit";
const MESSAGE_FILE: &str = ".git/COMMIT_EDITMSG";
/// The starts of the names of the files that tell the usual hook managers and scanners what to do.
const CONFIGS: &str = ".pre-commit-config. lefthook .lefthook .lintstagedrc lint-staged.config. .commitlintrc \
    commitlint.config. .overcommit. .gitleaks .gitallowed .secrets.baseline .talismanrc .gitlint";
/// These put the staged files in the worktree while they run, so no guide of a change's may be staged.
const MANAGERS: [&str; 3] = ["pre_commit", "lint-staged", "lefthook"];
/// The words that come before the script which a command runs.
const PREFIXES: &str =
    "! if then else elif do { exec env sh bash zsh . source python python3 node ruby perl php";

/// A change as the hooks left it.
pub struct Verified {
    /// Flattened.
    pub files: String,
    pub message: String,
    pub refusal: Option<Refusal>,
}

/// The commit that a hook is run for.
#[derive(Default)]
pub struct Staged<'a> {
    pub parent: &'a str,
    pub message: &'a str,
    /// The changed files that guide the hooks, and so have to be as the parent has them.
    pub guides: &'a [PathBuf],
}

/// A hook's no.
pub struct Refusal {
    hook: &'static str,
    /// How it ended, as a phrase.
    cause: String,
}

impl Refusal {
    pub fn is_about_message(&self) -> bool {
        self.hook != PRE_COMMIT
    }

    /// As a phrase that follows the change's name.
    pub fn describe(&self) -> String {
        let what = if self.is_about_message() { "has a message that is" } else { "is" };
        format!("{what} refused by the {} hook, which {}", self.hook, self.cause)
    }

    /// The hold on a landing.
    pub fn failure(&self, mission_id: &str) -> Failure {
        let remedy = match self.is_about_message() {
            true => format!("`regatta land {mission_id} --edit` rewords a race's message"),
            false => format!("`regatta logs {mission_id}` has its output"),
        };
        Failure::new(FailureKind::Hook, format!("the commit {}", self.describe()))
            .with_hint(format!("{remedy}; `regatta land {mission_id} --no-verify` skips the hooks"))
    }
}

impl Run<'_> {
    pub(super) fn sent_settings(&self) -> Option<&GitSettings> {
        self.job.included_files.as_ref()?.git.as_ref()
    }

    /// The user's settings, if they have hooks that this job is to run.
    pub(super) async fn hooks(&self, mirror: &Mirror) -> Result<Option<GitSettings>, Error> {
        if !self.job.run_hooks {
            return Ok(None);
        }
        Ok(Some(mirror.git_settings(self.sent_settings()).await?).filter(GitSettings::has_hooks))
    }

    /// Puts the change from one commit to the next through the hooks, as `git commit` would.
    pub(super) async fn verify(
        &mut self,
        worktree: &Worktree<'_>,
        settings: &GitSettings,
        [parent, commit]: [&str; 2],
        message: &str,
    ) -> Result<Verified, Error> {
        let mirror = worktree.mirror;
        let files = mirror.tree(&mirror.flatten(commit).await?).await?;
        let mut change = Verified { files, message: message.to_owned(), refusal: None };
        let mut hooks = Vec::from_iter(
            GitSettings::COMMIT_HOOKS.into_iter().rev().filter(|hook| settings.has_hook(hook)),
        );
        let (mut is_staged, mut has_tried_again) = (false, false);
        while let Some(hook) = hooks.pop() {
            if !is_staged {
                match self.stage(worktree, [parent, commit], &change.files).await {
                    Err(Error::Failed(failure)) if failure.kind() == FailureKind::Setup => {
                        let cause = format!("could not be run: {}", failure.message);
                        return Ok(Verified {
                            refusal: Some(Refusal { hook: PRE_COMMIT, cause }),
                            ..change
                        });
                    }
                    staged => staged?,
                }
            }
            let changed = mirror.changed(&mirror.flatten(parent).await?, &change.files).await?;
            let guides = changed.iter().filter(|file| guides_hooks(file, settings));
            let guides = Vec::from_iter(guides.map(|file| file.path.clone()));
            let staged = Staged { parent, message: &change.message, guides: &guides };
            let finished = self.run_hook(worktree, settings, hook, staged, self.patience()).await?;
            let mut has_edited = false;
            if hook == PRE_COMMIT {
                let edited =
                    self.with_hooks_edits(worktree, &change.files, &changed, &guides).await?;
                has_edited = std::mem::replace(&mut change.files, edited) != change.files;
            }
            is_staged = !has_edited;
            if has_edited && !finished.succeeded() && !std::mem::replace(&mut has_tried_again, true)
            {
                // A hook that mends files commonly fails as well, so that the user commits again.
                hooks.push(hook);
            } else if !finished.succeeded() {
                return Ok(Verified {
                    refusal: Some(Refusal { hook, cause: finished.describe() }),
                    ..change
                });
            } else if hook != PRE_COMMIT
                && let Some(edited) = files::small_text(&worktree.root().join(MESSAGE_FILE))
                && !edited.trim().is_empty()
            {
                change.message = self.secrets.redact(&commit_message::with_trailers(&edited, &[]));
            }
        }
        Ok(change)
    }

    /// Sets the worktree up with `files`, which are those of a commit but for a hook's edits.
    async fn stage(
        &mut self,
        worktree: &Worktree<'_>,
        [parent, commit]: [&str; 2],
        files: &str,
    ) -> Result<(), Error> {
        let mirror = worktree.mirror;
        let tree = mirror.fold(files, parent, &heads_in(mirror, commit).await?, "Stage\n").await?;
        let staged = mirror.commit(&tree, Some(parent), "Stage\n").await?;
        self.set_up(worktree, &staged, Builder::Checks).await.map(drop)
    }

    /// The tree `files`, with what a hook did to those that were `changed`, or that it staged.
    async fn with_hooks_edits(
        &self,
        worktree: &Worktree<'_>,
        files: &str,
        changed: &[Difference],
        guides: &[PathBuf],
    ) -> Result<String, Error> {
        let listed = files::small_text(&self.temporary_folder().join("staged")).unwrap_or_default();
        let staged = nul_separated(listed.as_bytes()).map(PathBuf::from);
        let paths = staged.chain(changed.iter().map(|file| file.path.clone()));
        self.with_edits(worktree, files, &paths.filter(|path| !guides.contains(path)).collect())
            .await
    }

    /// Runs one hook, for a commit of the worktree's index.
    pub(super) async fn run_hook(
        &mut self,
        worktree: &Worktree<'_>,
        settings: &GitSettings,
        hook: &str,
        Staged { parent, message, guides }: Staged<'_>,
        patience: Patience,
    ) -> Result<Finished, Error> {
        // The setup may have left links in the worktree, so the files are copied there from inside the sandbox.
        let folder = self.temporary_folder().join("hooks");
        files::remove(&folder)?;
        let own =
            settings.hooks.iter().map(|file| (&*file.path, &file.content[..], file.executable));
        for (path, content, is_executable) in own.chain([(MESSAGE_FILE, message.as_bytes(), false)])
        {
            if path.split('/').all(|part| !matches!(part, "" | "..")) {
                let file = folder.join(path);
                fs_err::create_dir_all(file.parent().unwrap_or(&folder))?;
                fs_err::write(&file, content)?;
                fs_err::set_permissions(
                    file,
                    PermissionsExt::from_mode(if is_executable { 0o755 } else { 0o644 }),
                )?;
            }
        }
        let config = settings.config.iter().map(|setting| (&*setting.key, &*setting.value));
        let config = config.chain([("core.hooksPath", &*settings.hooks_folder)]);
        let config: String = config
            .map(|(key, value)| format!(" -c {}", quoted(&format!("{key}={value}"))))
            .collect();
        let arguments = match hook {
            PRE_COMMIT => String::new(),
            "commit-msg" => MESSAGE_FILE.to_owned(),
            _ => format!("{MESSAGE_FILE} message"),
        };
        let (branch, hooks) =
            (quoted(&format!("refs/heads/{}", self.job.branch)), quoted(&settings.hooks_folder));
        let is_managed = settings.hooks.iter().any(|hook| {
            let text = String::from_utf8_lossy(&hook.content);
            MANAGERS.iter().any(|manager| text.contains(manager))
        });
        let places = if is_managed { "--worktree --staged" } else { "--worktree" };
        let restore = |path: &PathBuf| {
            let path = quoted(&path.to_string_lossy());
            format!(
                "git --literal-pathspecs restore --source={parent} {places} -- {path} 2>/dev/null || rm -f {path}\n"
            )
        };
        let restores: String = guides.iter().map(restore).collect();
        let script = format!(
            r#"git update-ref {branch} {parent} && git symbolic-ref HEAD {branch} || exit
            {restores}rm -rf {hooks} && cp -Rf "$TMPDIR/hooks/." . || exit
            REGATTA_IN_HOOK=1 GIT_EDITOR=: git{config} hook run {hook} -- {arguments}
            status=$?
            git diff --cached --name-only --no-renames -z > "$TMPDIR/staged"
            exit $status"#
        );
        self.shell(worktree, hook, &script, patience).await
    }
}

/// A word for the shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// Whether a changed file is among the hooks, is a hook manager's settings, or is a script that a hook runs.
fn guides_hooks(file: &Difference, settings: &GitSettings) -> bool {
    let (path, name) = (&file.path, file.path.file_name().unwrap_or_default().to_string_lossy());
    let folder = Path::new(settings.hooks_folder.trim_end_matches("/_"));
    let is_run_by = |hook: &[u8]| {
        let text = String::from_utf8_lossy(hook).replace(['"', '\''], "");
        let is_prefix = |word: &&str| {
            word.starts_with('-')
                || word.contains('=')
                || PREFIXES.split(' ').any(|prefix| prefix == *word)
        };
        let commands = text.split(['\n', ';', '&', '|', '(', ')']);
        let mut programs =
            commands.filter_map(|command| command.split_whitespace().find(|word| !is_prefix(word)));
        programs.any(|program| Path::new(program).ends_with(path))
    };
    path.starts_with(folder)
        || CONFIGS.split(' ').any(|start| name.starts_with(start))
        || settings.hooks.iter().any(|hook| is_run_by(&hook.content))
}
