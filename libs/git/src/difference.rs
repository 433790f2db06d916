//! The paths that differ between two trees.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::{Error, Git, nul_separated};

/// One path that differs. A side on which it is absent has zeros for its mode and id.
#[derive(Clone, Debug)]
pub struct Difference {
    /// From the root.
    pub path: PathBuf,
    /// The mode before, and after.
    pub modes: [String; 2],
    /// The object before, and after.
    pub ids: [String; 2],
}

impl Difference {
    /// Whether the path is only in the second tree.
    pub fn is_added(&self) -> bool {
        self.modes[0] == "000000"
    }

    /// Whether the path is only in the first tree.
    pub fn is_deleted(&self) -> bool {
        self.modes[1] == "000000"
    }

    /// Whether it is a symbolic link on either side.
    pub fn is_link(&self) -> bool {
        self.modes.iter().any(|mode| mode == "120000")
    }

    /// Whether it is a submodule on either side.
    pub fn is_submodule(&self) -> bool {
        self.modes.iter().any(|mode| mode == "160000")
    }

    /// Whether it is a folder on either side. Only `-t` lists those.
    pub fn is_tree(&self) -> bool {
        self.modes.iter().any(|mode| mode == "040000")
    }

    /// One side, 0 or 1, as `update-index -z --index-info` reads it.
    pub fn index_entry(&self, side: usize) -> Vec<u8> {
        let object = format!("{} {}\t", self.modes[side], self.ids[side]);
        [object.as_bytes(), self.path.as_os_str().as_encoded_bytes(), b"\0"].concat()
    }
}

impl Git {
    /// The files that differ between two trees or commits, with a rename as two of them.
    /// `more` are further arguments for `diff-tree`.
    pub async fn differences(
        &self,
        from: &str,
        to: &str,
        more: &[&str],
    ) -> Result<Vec<Difference>, Error> {
        let listing = self
            .command(["diff-tree", "-r", "-z", "--no-renames", from, to])
            .args(more)
            .run()
            .await?;
        let fields: Vec<&OsStr> = nul_separated(&listing).collect();
        let difference = |fields: &[&OsStr]| {
            let mut words =
                fields[0].to_str()?.trim_start_matches(':').split(' ').map(str::to_owned);
            let mut pair = || Some([words.next()?, words.next()?]);
            Some(Difference { path: fields[1].into(), modes: pair()?, ids: pair()? })
        };
        Ok(fields.chunks_exact(2).filter_map(difference).collect())
    }
}
