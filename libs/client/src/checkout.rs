//! Guards the files in a user's checkout while git writes to it.
//!
//! Git overwrites ignored files without asking, and when a write fails it leaves the checkout half
//! changed. So look for what is in the way first, and keep a copy to put back.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Relative to a checkout's root.
pub type Paths = BTreeSet<PathBuf>;

/// The files that writing `paths` would displace: those at them, inside them, or where one of
/// their folders belongs.
pub fn occupants(root: &Path, paths: &Paths) -> io::Result<Paths> {
    let is_folder = |path: &Path| {
        fs_err::symlink_metadata(root.join(path)).ok().map(|metadata| metadata.is_dir())
    };
    let mut found = Paths::new();
    let mut pending: Vec<PathBuf> = paths.iter().cloned().collect();
    while let Some(path) = pending.pop() {
        // The outermost, since anything seen through a link is not in the checkout.
        if let Some(file) = path.ancestors().filter(|above| is_folder(above) == Some(false)).last()
        {
            found.insert(file.to_owned());
        } else if is_folder(&path).is_some() {
            for entry in fs_err::read_dir(root.join(&path))? {
                pending.push(path.join(entry?.file_name()));
            }
        }
    }
    Ok(found)
}

/// The first few paths, for a message.
pub fn name_some(paths: &Paths) -> String {
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    regatta_graph::name_some(&names)
}

/// Some paths of a checkout as they were.
pub struct Backup {
    root: PathBuf,
    paths: Paths,
    saved: Paths,
    copies: TempDir,
}

impl Backup {
    /// Copies those of the paths that are there.
    pub fn take(root: &Path, paths: Paths) -> io::Result<Self> {
        let (saved, copies) = (&occupants(root, &paths)? & &paths, tempfile::tempdir()?);
        saved.iter().try_for_each(|path| copy(&root.join(path), &copies.path().join(path)))?;
        Ok(Self { root: root.to_owned(), paths, saved, copies })
    }

    /// Puts the paths back. If that fails too, the copies are kept and the error says where.
    pub fn restore(self) -> io::Result<()> {
        self.put_back().map_err(|error| {
            io::Error::other(format!(
                "{error}; your files as they were are in {}",
                self.copies.keep().display()
            ))
        })
    }

    fn put_back(&self) -> io::Result<()> {
        for path in &occupants(&self.root, &self.paths)? & &self.paths {
            fs_err::remove_file(self.root.join(&path))?;
            // A folder that was made for it may stand where a file belongs.
            let folders = path
                .ancestors()
                .skip(1)
                .filter(|folder| folder.ancestors().any(|above| self.saved.contains(above)));
            folders.for_each(|folder| drop(fs_err::remove_dir(self.root.join(folder))));
        }
        self.saved
            .iter()
            .try_for_each(|path| copy(&self.copies.path().join(path), &self.root.join(path)))
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(fs_err::create_dir_all).transpose()?;
    match fs_err::read_link(from) {
        Ok(target) => fs_err::os::unix::fs::symlink(target, to),
        Err(_) => fs_err::copy(from, to).map(drop),
    }
}
