//! The user's commit hooks, merge drivers and attributes, in a form that a job can use in its sandbox.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regatta_proto::{GitSetting, GitSettings, IncludedFile};

use crate::{Error, Repository, nul_separated};

/// The settings that merges and the common hooks read. Any other could hold a credential.
const KEYS: &str = r"^(user\.(name|email)|core\.hookspath|(hooks|secrets|gerrit)\..*|merge\.(default|.*\.driver))$";
const OWN_HOOKS: &str = ".git/hooks";
/// Where a job has the hooks of a folder outside the checkout. Those may call the repository's own.
const OUTSIDE_HOOKS: &str = ".git/outside-hooks";

impl Repository {
    /// What the user's git would do on a commit or a merge here.
    pub async fn git_settings(&self) -> Result<GitSettings, Error> {
        let listing = self.git().command(["config", "-z", "--get-regexp", KEYS]).answer();
        let (listing, global) =
            tokio::try_join!(listing, self.global_file("core.attributesFile", "attributes"))?;
        let setting = |entry: &std::ffi::OsStr| {
            let (key, value) = entry.to_str()?.split_once('\n')?;
            Some(GitSetting { key: key.to_owned(), value: value.to_owned() })
        };
        // Git, too, goes on without a file that it cannot read.
        let read = |file: PathBuf| fs_err::read_to_string(file).unwrap_or_default();
        let mut settings = GitSettings {
            config: nul_separated(listing.unwrap_or_default().as_bytes())
                .filter_map(setting)
                .collect(),
            global_attributes: global.map(read).unwrap_or_default(),
            local_attributes: read(self.common_dir.join("info/attributes")),
            hooks: files_in(&self.common_dir.join("hooks"), OWN_HOOKS.as_ref())?,
            hooks_folder: OWN_HOOKS.to_owned(),
        };
        if settings.setting("core.hookspath").is_some() {
            self.follow_hooks_path(&mut settings).await?;
        }
        if !settings.has_hooks() {
            settings.hooks.clear();
        }
        Ok(settings)
    }

    async fn follow_hooks_path(&self, settings: &mut GitSettings) -> Result<(), Error> {
        let ask = ["rev-parse", "--path-format=absolute", "--git-path", "hooks"];
        let folder = PathBuf::from(self.git().command(ask).text().await?);
        let inside = folder.strip_prefix(&self.root).ok().filter(|_| self.has_checkout);
        let place = inside.filter(|path| *path != "").unwrap_or(OUTSIDE_HOOKS.as_ref());
        settings.hooks_folder = place.display().to_string();
        // Husky keeps stubs in `.husky/_`, which call the hooks in the folder above.
        let [from, to] = [&*folder, place]
            .map(|path| path.parent().filter(|_| place.ends_with("_")).unwrap_or(path));
        settings.hooks.extend(files_in(from, to)?);
        Ok(())
    }
}

/// The files in a folder of hooks and in its own folders, with their paths from `place`. A link is
/// read as the file that it leads to.
fn files_in(folder: &Path, place: &Path) -> Result<Vec<IncludedFile>, Error> {
    let children = |folder: &Path| fs_err::read_dir(folder).into_iter().flatten().flatten();
    let paths = children(folder).flat_map(|entry| children(&entry.path()).chain([entry]));
    let mut files = Vec::new();
    for path in paths.map(|entry| entry.path()).filter(|path| path.is_file()) {
        if path.extension().is_none_or(|extension| extension != "sample") {
            files.push(IncludedFile {
                path: place.join(path.strip_prefix(folder).unwrap_or(&path)).display().to_string(),
                executable: fs_err::metadata(&path)?.permissions().mode() & 0o100 != 0,
                content: fs_err::read(&path)?,
            });
        }
    }
    Ok(files)
}
