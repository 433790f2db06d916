//! Links beside a worktree, by which a dependency such as `file:../five` is found from it too.

use std::io;
use std::path::{Path, PathBuf};

use super::Worktree;
use crate::files;
use crate::mirror::Origin;

/// What the host itself keeps beside a worktree's root, where no link may take its place.
pub const RESERVED: &str = "as-baseline base build-folders builder builds candidate changes checked-out excludes \
    included index index.lock last-files layer layers lenders mount salvaged.pack scratch-index setup setup-files setup-tree \
    sitecustomize stamps tree user-excludes work";

/// A folder outside the user's checkout.
pub struct Sibling {
    /// Where a job looks for it.
    pub link: PathBuf,
    pub target: PathBuf,
}

impl Worktree<'_> {
    /// The one at `../NAME` or `../../NAME` from the checkout, if this host has that and the name is free.
    pub fn sibling(&self, path: &str) -> Option<Sibling> {
        let Origin::Local(source) = &self.mirror.origin else { return None };
        let name = Path::new(path).file_name()?.to_str()?;
        let folder = self.root().ancestors().nth(path.matches("../").count())?.to_owned();
        // Two levels up are the other worktrees, which have numbers.
        let is_taken = name.parse::<u64>().is_ok() || RESERVED.split(' ').any(|own| own == name);
        let target = fs_err::canonicalize(source.root.join(path)).ok().filter(|_| !is_taken)?;
        Some(Sibling { link: folder.join(name), target })
    }

    pub fn link_siblings(&self, siblings: &[Sibling]) -> io::Result<()> {
        for Sibling { link, target } in siblings {
            if fs_err::read_link(link).ok().as_ref() != Some(target) {
                // Made aside and renamed, since another worktree may share the link.
                let draft = self.note("").join(".sibling");
                files::remove(&draft)?;
                fs_err::os::unix::fs::symlink(target, &draft)?;
                fs_err::rename(draft, link)?;
            }
        }
        Ok(())
    }
}
