//! Locks between the commands that share a home. The system frees them when a process dies.

use std::fs::TryLockError;
use std::io;
use std::path::Path;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(5);

/// A lock on a file, held until dropped.
#[derive(Debug)]
pub struct FileLock(std::fs::File);

impl FileLock {
    /// Takes the lock alone, unless someone holds it.
    pub fn try_exclusive(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, std::fs::File::try_lock)
    }

    /// Takes the lock beside other sharers, unless someone holds it alone.
    pub fn try_shared(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, std::fs::File::try_lock_shared)
    }

    /// Waits until the lock can be had alone.
    pub async fn exclusive(path: &Path) -> io::Result<Self> {
        Self::wait(|| Self::try_exclusive(path)).await
    }

    /// Waits until the lock can be shared.
    pub async fn shared(path: &Path) -> io::Result<Self> {
        Self::wait(|| Self::try_shared(path)).await
    }

    /// Whether someone holds the lock alone. Two callers that ask at once do not see each other.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        Ok(path.exists() && Self::try_shared(path)?.is_none())
    }

    async fn wait(attempt: impl Fn() -> io::Result<Option<Self>>) -> io::Result<Self> {
        loop {
            if let Some(lock) = attempt()? {
                return Ok(lock);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn attempt(
        path: &Path,
        lock: fn(&std::fs::File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        let file = fs_err::OpenOptions::new().create(true).append(true).open(path)?.into_file();
        match lock(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(io::Error::new(
                error.kind(),
                format!("failed to lock `{}`: {error}", path.display()),
            )),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excludes_until_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("lock");
        assert!(!FileLock::is_held(&path).unwrap());
        let lock = FileLock::try_exclusive(&path).unwrap().unwrap();
        assert!(FileLock::is_held(&path).unwrap());
        assert!(FileLock::try_exclusive(&path).unwrap().is_none());
        drop(lock);
        let _shared = FileLock::try_shared(&path).unwrap().unwrap();
        assert!(!FileLock::is_held(&path).unwrap());
        assert!(FileLock::try_exclusive(&path).unwrap().is_none());
    }
}
