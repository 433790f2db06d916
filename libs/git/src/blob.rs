//! Telling whether a file holds exactly one of git's blobs.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

/// Whether `git hash-object --no-filters` would give this id for a plain file.
pub fn is_blob(path: &Path, id: &str) -> io::Result<bool> {
    let metadata = fs_err::symlink_metadata(path)?;
    if !metadata.is_file() {
        return Ok(false);
    }
    let mut hash = Context::new(if id.len() == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    hash.update(format!("blob {}\0", metadata.len()).as_bytes());
    let mut file = BufReader::new(fs_err::File::open(path)?);
    while let chunk @ [_, ..] = file.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(hash.finish()) == id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Git;

    #[tokio::test]
    async fn it_agrees_with_git_in_both_formats() {
        for format in ["--object-format=sha1", "--object-format=sha256"] {
            let folder = tempfile::tempdir().unwrap();
            let (git, file) = (Git::isolated(folder.path()), folder.path().join("file"));
            git.command(["init", "--quiet", format]).run().await.unwrap();
            fs_err::write(&file, "a line\r\n".repeat(5000)).unwrap();
            let id = git.command(["hash-object", "--no-filters", "file"]).text().await.unwrap();
            assert!(is_blob(&file, &id).unwrap());
            fs_err::write(&file, "a line\n".repeat(5000)).unwrap();
            assert!(!is_blob(&file, &id).unwrap());
        }
    }
}
