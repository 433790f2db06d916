//! Each job's temporary folder.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use regatta_agents::Environment;
use regatta_runtime::ids;

use crate::files;

/// Holds those of all jobs. Not under the home, whose path may be too long for the sockets that programs make here.
pub fn parent() -> PathBuf {
    std::env::temp_dir().join(format!("regatta-{}", rustix::process::geteuid().as_raw()))
}

pub fn folder_of(job_folder: &Path) -> PathBuf {
    parent().join(&ids::sha256(job_folder.as_os_str().as_encoded_bytes())[..12])
}

/// Makes a job's, empty.
pub fn make(folder: &Path) -> io::Result<()> {
    let create = |path: &Path| {
        std::fs::DirBuilder::new().mode(0o700).recursive(true).create(path).map_err(|error| {
            io::Error::new(error.kind(), format!("failed to create `{}`: {error}", path.display()))
        })
    };
    create(&parent())?;
    let found = fs_err::symlink_metadata(parent())?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        let message = format!(
            "`{}` is another user's; set TMPDIR to a folder of your own",
            parent().display()
        );
        return Err(io::Error::new(ErrorKind::PermissionDenied, message));
    }
    files::remove(folder).and_then(|()| create(folder))
}

/// For a sandbox in which `/tmp` is closed: points at `folder` the programs that do not heed `TMPDIR`.
pub fn point_at(env: &mut Environment, folder: &Path) {
    // For pnpm's locks, Claude Code's files, tmux's socket and zsh's here-documents.
    let places = [
        ("XDG_RUNTIME_DIR", ""),
        ("CLAUDE_CODE_TMPDIR", ""),
        ("TMUX_TMPDIR", ""),
        ("TMPPREFIX", "zsh"),
    ];
    env.extend(places.map(|(name, inner)| (name.to_owned(), folder.join(inner).into())));
    super::add_java_property(env, "java.io.tmpdir", folder);
}
